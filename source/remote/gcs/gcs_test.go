package gcs

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/source/remote/internal/service"
)

func TestDefaultCredentialsSignRequests(t *testing.T) {
	var tokens atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/token" && tokens.Add(1) == 1:
			http.Error(w, `{"error": "busy with hunter2"}`, http.StatusServiceUnavailable)
		case r.URL.Path == "/token":
			fmt.Fprint(w, `{"access_token": "fresh", "expires_in": 3600}`)
		case r.Header.Get("Authorization") == "Bearer fresh":
			fmt.Fprint(w, `{"size": "5", "generation": "7"}`)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	onlyServer := roundTripper(func(r *http.Request) (*http.Response, error) {
		if "http://"+r.URL.Host != server.URL {
			return nil, fmt.Errorf("%s is not the test's server", r.URL.Host)
		}
		return server.Client().Transport.RoundTrip(r)
	})
	b := newBucket(server.URL, "data", onlyServer)
	_, err := b.Stat(t.Context(), "a")
	assert.ErrorContains(t, err, "no Google credentials were found")

	path := filepath.Join(t.TempDir(), "credentials.json")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
	assert.ErrorContains(t, b.signIn(), "cannot be read")
	text := `{"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "hunter2", "token_uri": "%s/token"}`
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, text, server.URL), 0o600))
	require.NoError(t, b.signIn())

	var refusal service.Refusal
	_, err = b.Stat(t.Context(), "a")
	require.ErrorAs(t, err, &refusal)
	assert.True(t, refusal.Transient())
	assert.NotContains(t, err.Error(), "hunter2")
	version, err := b.Stat(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, service.Version{Size: 5, Tag: "7"}, version)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
