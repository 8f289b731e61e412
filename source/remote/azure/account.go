package azure

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// A place is a container in a storage account. The account is empty if only the environment can tell.
type place struct{ container, account, domain string }

// written matches "container" and "container@account.dfs.core.windows.net". It allows only Azure's own domains, since a
// table's metadata can name any host, and that host would get the user's token.
var written = regexp.MustCompile(`^([a-z0-9$-]+)(?:@([a-z0-9-]+)\.(?:dfs|blob)\.` +
	`(core\.windows\.net|core\.chinacloudapi\.cn|core\.usgovcloudapi\.net|fabric\.microsoft\.com))?$`)

func parse(name string) (place, error) {
	parts := written.FindStringSubmatch(strings.ToLower(name))
	if parts == nil {
		return place{}, errors.New("no container in Azure is named; write az://CONTAINER/KEY or abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/KEY")
	}
	return place{parts[1], parts[2], cmp.Or(parts[3], "core.windows.net")}, nil
}

// connect returns a client with the first credentials that are for the place's account. It makes no request.
func (p place) connect(web http.RoundTripper) (*container.Client, error) {
	options := new(container.ClientOptions)
	options.Transport = direct{web}
	options.Retry = policy.RetryOptions{MaxRetries: -1}

	if text := strings.TrimSpace(os.Getenv("AZURE_STORAGE_CONNECTION_STRING")); text != "" && p.isNamedIn(text) {
		client, err := container.NewClientFromConnectionString(text, p.container, options)
		if err != nil { // which may quote the key
			return nil, errors.New("AZURE_STORAGE_CONNECTION_STRING is not a connection string; copy it from the account's access keys")
		}
		return client, nil
	}
	own := cmp.Or(os.Getenv("AZURE_STORAGE_ACCOUNT"), os.Getenv("AZURE_STORAGE_ACCOUNT_NAME"))
	account := cmp.Or(p.account, own)
	if account == "" {
		return nil, errors.New("no storage account is named; set AZURE_STORAGE_ACCOUNT, or write abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/KEY")
	}
	address := fmt.Sprintf("https://%s.blob.%s/%s", account, p.domain, p.container)
	key := cmp.Or(os.Getenv("AZURE_STORAGE_KEY"), os.Getenv("AZURE_STORAGE_ACCOUNT_KEY"))
	signature := strings.TrimPrefix(os.Getenv("AZURE_STORAGE_SAS_TOKEN"), "?")
	switch {
	case own != "" && own != account: // the key and the signature are another account's
	case key != "":
		credential, err := container.NewSharedKeyCredential(account, key)
		if err != nil {
			return nil, errors.New("AZURE_STORAGE_KEY is not base64; copy it from the account's access keys")
		}
		return container.NewClientWithSharedKeyCredential(address, credential, options)
	case signature != "":
		return container.NewClientWithNoCredential(address+"?"+signature, options)
	}
	if os.Getenv("AZURE_STORAGE_ANON") == "true" {
		return container.NewClientWithNoCredential(address, options)
	}
	credential, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, err
	}
	return container.NewClient(address, credential, options)
}

// isNamedIn reports whether a connection string is for the place's account.
func (p place) isNamedIn(connection string) bool {
	return p.account == "" || strings.Contains(";"+connection+";", ";AccountName="+p.account+";") ||
		strings.Contains(connection, "://"+p.account+".")
}

// direct is an HTTP client that follows no redirects, and whose errors do not quote the URL.
type direct struct{ http.RoundTripper }

func (d direct) Do(request *http.Request) (*http.Response, error) { return d.RoundTrip(request) }
