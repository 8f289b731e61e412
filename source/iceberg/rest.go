package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/cenkalti/backoff/v7"

	"github.com/millrace-io/millrace/source/remote"
)

const (
	restTimeout = time.Minute
	restTries   = 6
	// vendedLifetime is how long credentials are used when the catalog does not say when they expire.
	vendedLifetime = 10 * time.Minute
)

// A restTable is a table in a REST catalog.
type restTable struct {
	catalog           string
	name              []string
	options           []rest.Option
	token, credential string
}

// A reply is what the catalog said of its own settings and of the table.
type reply struct {
	Defaults, Config, Overrides map[string]string

	Location    string `json:"metadata-location"`
	Metadata    json.RawMessage
	Credentials []rest.StorageCredential `json:"storage-credentials"`
}

func (m *metadata) fromREST(ctx context.Context, u *url.URL, name []string, opts Options) ([]byte, error) {
	t, err := newRESTTable(*u, name, opts)
	if err != nil {
		return nil, err
	}
	r, err := t.load(ctx)
	if err != nil {
		return nil, err
	}
	if mode := r.settings("")["scan-planning-mode"]; strings.EqualFold(mode, "server") {
		return nil, errors.New("the catalog requires its own planning of scans (scan-planning-mode is server), which Millrace " +
			"does not use; ask for client planning on this table, or export it")
	}
	m.store = oneStore(t.storage(opts.Storage, r, r.Location))
	for _, credential := range r.Credentials {
		if credential.Prefix != "" {
			m.store[credential.Prefix] = remote.New(t.storage(opts.Storage, r, credential.Prefix))
		}
	}
	return r.Metadata, nil
}

// storage fills the options that the user has left unset with the catalog's for a location.
func (t *restTable) storage(storage remote.Options, r *reply, location string) remote.Options {
	settings := r.settings(location)
	storage.Region = cmp.Or(storage.Region, settings[iceio.S3Region], settings[iceio.S3ClientRegion])
	if endpoint := settings[iceio.S3EndpointURL]; storage.Endpoint == "" && endpoint != "" {
		storage.Endpoint = endpoint
		storage.VirtualHosted = settings[iceio.S3ForceVirtualAddressing] == "true" || settings["s3.path-style-access"] == "false"
	}
	if storage.Credentials == nil && settings[iceio.S3AccessKeyID] != "" {
		storage.Credentials = t.vended(settings, location)
	}
	return storage
}

func newRESTTable(u url.URL, name []string, opts Options) (*restTable, error) {
	t := &restTable{name: name, token: opts.Token, credential: opts.Credential}
	if t.token == "" && t.credential == "" {
		t.token = os.Getenv("MILLRACE_ICEBERG_TOKEN")
		t.credential = os.Getenv("MILLRACE_ICEBERG_CREDENTIAL")
	}
	t.token = strings.TrimSpace(t.token)
	t.credential = strings.TrimSpace(t.credential)
	query := u.Query()
	if u.User != nil || query.Has("token") || query.Has("credential") {
		return nil, errors.New("secrets do not go in the URL; set MILLRACE_ICEBERG_TOKEN or MILLRACE_ICEBERG_CREDENTIAL")
	}
	t.options = []rest.Option{rest.WithOAuthToken(t.token), rest.WithCredential(t.credential)}
	for _, key := range slices.Sorted(maps.Keys(query)) {
		value := query.Get(key)
		switch key {
		case "warehouse":
			t.options = append(t.options, rest.WithWarehouseLocation(value))
		case "prefix":
			t.options = append(t.options, rest.WithPrefix(value))
		case "scope":
			t.options = append(t.options, rest.WithScope(value))
		case "oauth2-server-uri":
			server, err := url.Parse(value)
			if err != nil {
				return nil, errors.New("oauth2-server-uri is not a valid URL")
			}
			t.options = append(t.options, rest.WithAuthURI(server))
		case "signing-name", "signing-region":
			t.options = append(t.options, rest.WithSigV4RegionSvc(query.Get("signing-region"), query.Get("signing-name")))
		default:
			return nil, fmt.Errorf("unknown setting %q; a REST catalog takes warehouse, prefix, scope, "+
				"oauth2-server-uri, signing-name and signing-region", key)
		}
	}
	u.RawQuery = ""
	t.catalog = u.String()
	return t, nil
}

// load asks the catalog for the table, in a session of its own.
func (t *restTable) load(ctx context.Context) (*reply, error) {
	ctx, cancel := context.WithTimeout(ctx, restTimeout)
	defer cancel()
	tap := &tap{transport: &http.Transport{Proxy: http.ProxyFromEnvironment}}
	defer tap.transport.CloseIdleConnections()
	options := append(slices.Clip(t.options), rest.WithCustomTransport(tap))
	client, err := rest.NewCatalog(ctx, "", t.catalog, options...)
	if err == nil {
		defer client.Close()
		_, err = client.LoadTable(ctx, t.name)
	}
	switch {
	case tap.reply.Metadata != nil: // if iceberg-go could not parse it, parsing it again will say why
		return &tap.reply, nil
	case errors.Is(err, catalog.ErrNoSuchTable):
		return nil, noTable(t.name)
	case tap.status == http.StatusUnauthorized || tap.status == http.StatusForbidden:
		return nil, fmt.Errorf("the catalog answered %d %s; set a valid MILLRACE_ICEBERG_TOKEN or MILLRACE_ICEBERG_CREDENTIAL",
			tap.status, http.StatusText(tap.status))
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, ctx.Err()
	case tap.status == http.StatusNotFound:
		return nil, errors.New("no REST catalog or warehouse at this address; give the part of its URL before /v1/")
	}
	return nil, fmt.Errorf("the REST catalog cannot be read: %.500s", t.hideSecrets(fmt.Sprint(err)))
}

// hideSecrets returns a server's message on one line, without the token or the secret, which a server may repeat.
func (t *restTable) hideSecrets(message string) string {
	message = strings.Join(strings.Fields(message), " ")
	clientSecret := t.credential[strings.Index(t.credential, ":")+1:] // the whole credential if it has no id
	for _, secret := range []string{t.token, clientSecret} {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "***")
		}
	}
	return message
}

// settings returns the table's settings for a location. Of several credentials, the one with the longest prefix applies.
func (r *reply) settings(location string) map[string]string {
	settings := map[string]string{}
	layers := []map[string]string{r.Defaults, r.Overrides, r.Config}
	byLength := func(a, b rest.StorageCredential) int { return len(a.Prefix) - len(b.Prefix) }
	for _, credential := range slices.SortedStableFunc(slices.Values(r.Credentials), byLength) {
		if len(r.Credentials) == 1 || hasPrefix(location, credential.Prefix) {
			layers = append(layers, credential.Config)
		}
	}
	for _, layer := range layers {
		maps.Copy(settings, layer)
	}
	return settings
}

// vended provides the credentials that came with the table. Training outlasts them, so later calls, which the SDK
// makes one at a time as they expire, ask the catalog again.
func (t *restTable) vended(first map[string]string, location string) aws.CredentialsProviderFunc {
	return func(ctx context.Context) (aws.Credentials, error) {
		settings := first
		first = nil
		if settings == nil {
			r, err := t.load(ctx)
			if err != nil {
				return aws.Credentials{}, err
			}
			settings = r.settings(location)
		}
		keys := aws.Credentials{
			AccessKeyID:     settings[iceio.S3AccessKeyID],
			SecretAccessKey: settings[iceio.S3SecretAccessKey],
			SessionToken:    settings[iceio.S3SessionToken],
			Expires:         time.Now().Add(vendedLifetime),
		}
		keys.CanExpire = keys.SessionToken != ""
		if ms, err := strconv.ParseInt(settings["s3.session-token-expires-at-ms"], 10, 64); err == nil {
			keys.Expires = time.UnixMilli(ms)
		}
		return keys, nil
	}
}

// A tap carries iceberg-go's requests. It retries them, and keeps the replies, since iceberg-go shows neither the
// storage settings in them nor the metadata as it was written.
type tap struct {
	transport *http.Transport
	status    int
	reply     reply
}

func (t *tap) RoundTrip(request *http.Request) (*http.Response, error) {
	// http.Client drops a token on a redirect to another host, but iceberg-go adds it again in its own transport.
	for at := request; at.Response != nil; at = at.Response.Request {
		from := at.Response.Request.URL
		downgraded := from.Scheme == "https" && request.URL.Scheme != "https"
		if from.Host != request.URL.Host || downgraded {
			return nil, fmt.Errorf("redirected to %s; use that address if you trust it", remote.Redact(request.URL.String()))
		}
	}
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval = 50 * time.Millisecond
	delays.Multiplier = 2
	response, err := backoff.Retry(request.Context(), func() (*http.Response, error) { return t.try(request) },
		backoff.WithBackOff(delays), backoff.WithMaxTries(restTries))
	return response, backoff.LastError(err)
}

func (t *tap) try(request *http.Request) (response *http.Response, err error) {
	request = request.Clone(request.Context())
	if request.GetBody != nil {
		request.Body, err = request.GetBody()
		if err != nil {
			return nil, err
		}
	}
	response, err = t.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	t.status = response.StatusCode
	if t.status == http.StatusTooManyRequests || t.status >= http.StatusInternalServerError {
		return nil, fmt.Errorf("it answered %d %s", t.status, http.StatusText(t.status))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxMetadata))
	if err != nil {
		return nil, err
	}
	if t.status == http.StatusOK {
		_ = json.Unmarshal(body, &t.reply) // iceberg-go reports what is not JSON
		body = withEverySnapshot(body, request)
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	response.ContentLength = int64(len(body))
	return response, nil
}

// withEverySnapshot takes out of the catalog's configuration its wish to send only the snapshots of branches and tags.
// A checkpoint's snapshot is mostly an older one.
func withEverySnapshot(body []byte, request *http.Request) []byte {
	var config map[string]any
	if !strings.HasSuffix(request.URL.Path, "/v1/config") || json.Unmarshal(body, &config) != nil {
		return body
	}
	for _, layer := range config {
		if settings, ok := layer.(map[string]any); ok {
			delete(settings, "snapshot-loading-mode")
		}
	}
	body, _ = json.Marshal(config) // it came from JSON
	return body
}
