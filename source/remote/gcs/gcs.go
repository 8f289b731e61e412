// Package gcs lets package remote read gs:// locations, from Google Cloud Storage.
//
//	import _ "github.com/millrace-io/millrace/source/remote/gcs"
//
// Credentials are Google's application default ones. Without any, requests are anonymous, which is enough for a public
// bucket. STORAGE_EMULATOR_HOST names another server, which gets no credentials.
package gcs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/millrace-io/millrace/source/remote/internal/service"
)

const (
	readOnly     = "https://www.googleapis.com/auth/devstorage.read_only"
	tokenTimeout = time.Minute
	maxAnswer    = 64 << 20
)

func init() { service.Openers["gcs"] = open }

// A bucket speaks the JSON API. Google's own client would link gRPC for these three requests.
type bucket struct {
	name    string
	objects string // the URL of its objects
	web     http.RoundTripper
	tokens  oauth2.TokenSource // nil without credentials
}

func open(_ context.Context, name string, web *http.Transport) (service.Bucket, error) {
	if name == "" || strings.ContainsAny(name, ":@*?[ ") {
		return nil, errors.New("no bucket is named; write gs://BUCKET/KEY")
	}
	if emulator := os.Getenv("STORAGE_EMULATOR_HOST"); emulator != "" {
		if !strings.Contains(emulator, "://") {
			emulator = "http://" + emulator
		}
		return newBucket(emulator, name, web), nil
	}
	b := newBucket("https://storage.googleapis.com", name, web)
	return b, b.signIn()
}

func newBucket(endpoint, name string, web http.RoundTripper) *bucket {
	return &bucket{name: name, objects: strings.TrimRight(endpoint, "/") + "/storage/v1/b/" + url.PathEscape(name) + "/o", web: web}
}

func (b *bucket) signIn() error {
	// Tokens are renewed with this context, long after the call that opened the bucket.
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Transport: b.web, Timeout: tokenTimeout})
	credentials, err := google.FindDefaultCredentials(ctx, readOnly)
	if err == nil {
		b.tokens = credentials.TokenSource
	} else if os.Getenv("GOOGLE_APPLICATION_CREDENTIALS") != "" {
		return fmt.Errorf("the Google credentials cannot be read: %w", err)
	}
	return nil
}

func (b *bucket) Address() string { return b.objects }
func (b *bucket) Close() error    { return nil }

// A resource describes an object. Its generation changes whenever it is written.
type resource struct {
	Name       string
	Size       int64 `json:",string"`
	Generation string
}

func (r resource) version() service.Version { return service.Version{Size: r.Size, Tag: r.Generation} }

func (b *bucket) Stat(ctx context.Context, key string) (service.Version, error) {
	var found resource
	err := b.getJSON(ctx, "/"+url.PathEscape(key), &found)
	return found.version(), err
}

func (b *bucket) List(ctx context.Context, prefix, token string) (page service.Page, _ error) {
	query := url.Values{"prefix": {prefix}, "maxResults": {fmt.Sprint(service.PageSize)}, "fields": {"kind,nextPageToken,items(name,size,generation)"}}
	if token != "" {
		query.Set("pageToken", token)
	}
	var listing struct {
		Kind, NextPageToken string
		Items               []resource
	}
	switch err := b.getJSON(ctx, "?"+query.Encode(), &listing); {
	case errors.Is(err, service.ErrNoObject):
		return page, service.Refusal{Status: http.StatusNotFound, Reason: fmt.Sprintf("there is no bucket %q; check its name", b.name)}
	case err != nil:
		return page, err
	case listing.Kind == "":
		return page, service.ErrBrokenPage
	}
	for _, item := range listing.Items {
		page.Objects = append(page.Objects, service.Object{Key: item.Name, Version: item.version()})
	}
	page.Next = listing.NextPageToken
	return page, nil
}

func (b *bucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, service.Version, error) {
	response, err := b.get(ctx, "/"+url.PathEscape(key)+"?alt=media", http.Header{"Range": {service.Range(offset, length)}})
	if err != nil {
		return nil, service.Version{}, err
	}
	size, err := service.SizeOf(response.Header.Get("Content-Range"), response.ContentLength, offset)
	if err != nil {
		response.Body.Close()
		return nil, service.Version{}, err
	}
	return response.Body, service.Version{Size: size, Tag: response.Header.Get("X-Goog-Generation")}, nil
}

func (b *bucket) getJSON(ctx context.Context, path string, into any) error {
	response, err := b.get(ctx, path, http.Header{})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return fmt.Errorf("the response broke off: %w", err)
	}
	if json.Unmarshal(body, into) != nil {
		return errors.New("the server's answer is cut short, or is not Google Cloud Storage's")
	}
	return nil
}

// get makes one request, and returns its response if that is a success.
func (b *bucket) get(ctx context.Context, path string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, b.objects+path, nil)
	if err != nil {
		return nil, service.Permanent{Err: errors.New("STORAGE_EMULATOR_HOST is not a valid address")}
	}
	request.Header = header
	if err := b.authorize(request); err != nil {
		return nil, err
	}
	response, err := b.web.RoundTrip(request)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	response.Body.Close()
	refusal := service.Refused(response)
	switch {
	case refusal.Status == http.StatusNotFound:
		refusal = service.ErrNoObject
	case refusal.Denied() && b.tokens == nil:
		refusal.Reason = "the bucket is not public and no Google credentials were found; " + howToSignIn
	case refusal.Denied():
		refusal.Reason = "access was denied; check that the credentials allow storage.objects.get and storage.objects.list"
	}
	return nil, refusal
}

const howToSignIn = "set GOOGLE_APPLICATION_CREDENTIALS, or run gcloud auth application-default login"

func (b *bucket) authorize(request *http.Request) error {
	if b.tokens == nil {
		return nil
	}
	token, err := b.tokens.Token()
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // which quotes the server
		refusal := service.Refused(refused.Response)
		refusal.Reason = "no Google token can be had: " + refusal.Reason + "; " + howToSignIn
		return refusal
	}
	if err != nil {
		return fmt.Errorf("no Google token can be had: %w", err)
	}
	token.SetAuthHeader(request)
	return nil
}
