package azure

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A recorder keeps a request, and sends none.
type recorder struct{ request *http.Request }

func (r *recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	r.request = request
	return nil, errors.New("not sent")
}

func TestCredentialsGoOnlyToTheirOwnAccount(t *testing.T) {
	const connection, account, key, signature = "AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_KEY", "AZURE_STORAGE_SAS_TOKEN"
	for _, c := range []struct {
		name   string
		env    map[string]string
		url    string
		signed bool
	}{
		{"data", map[string]string{account: "mine", key: "a2V5"}, "https://mine.blob.core.windows.net/data/a", true},
		{"data@mine.dfs.core.chinacloudapi.cn", map[string]string{key: "a2V5"}, "https://mine.blob.core.chinacloudapi.cn/data/a", true},
		{"data", map[string]string{account: "mine", signature: "?sig=x"}, "https://mine.blob.core.windows.net/data/a?sig=x", false},
		{"data@other.blob.core.windows.net", map[string]string{account: "mine", signature: "sig=x"}, "https://other.blob.core.windows.net/data/a", false},
		{"data@other.dfs.core.windows.net", map[string]string{connection: "AccountName=mine;AccountKey=a2V5"}, "https://other.blob.core.windows.net/data/a", false},
	} {
		for _, variable := range []string{connection, account, account + "_NAME", key, account + "_KEY", signature} {
			t.Setenv(variable, c.env[variable])
		}
		t.Setenv("AZURE_STORAGE_ANON", "true") // in place of the default chain, which asks the machine
		p, err := parse(c.name)
		require.NoError(t, err)
		var web recorder
		client, err := p.connect(&web)
		require.NoError(t, err)
		_, err = (&bucket{client: client}).Stat(t.Context(), "a")
		require.ErrorContains(t, err, "not sent")
		assert.Equal(t, c.url, web.request.URL.String())
		assert.Equal(t, c.signed, web.request.Header.Get("Authorization") != "")
	}
	_, err := parse("data@mine.dfs.example.com")
	assert.ErrorContains(t, err, "no container in Azure is named")
}
