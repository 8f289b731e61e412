// Package azure lets package remote read az://, abfss:// and wasbs:// locations, from Azure's Blob and Data Lake Storage.
//
//	import _ "github.com/millrace-io/millrace/source/remote/azure"
//
// Credentials come from AZURE_STORAGE_CONNECTION_STRING, AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, and otherwise from
// Azure's default chain. With AZURE_STORAGE_ANON=true, requests are anonymous.
package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/millrace-io/millrace/source/remote/internal/service"
)

func init() { service.Openers["azure"] = open }

type bucket struct {
	name   string
	client *container.Client
}

func open(_ context.Context, name string, web *http.Transport) (service.Bucket, error) {
	p, err := parse(name)
	if err != nil {
		return nil, err
	}
	client, err := p.connect(web)
	return &bucket{p.container, client}, err
}

func (b *bucket) Close() error { return nil }

func (b *bucket) Address() string {
	address, _, _ := strings.Cut(b.client.URL(), "?")
	return address
}

func valueOf[T any](p *T) T { return *cmp.Or(p, new(T)) }

func (b *bucket) Stat(ctx context.Context, key string) (service.Version, error) {
	got, err := b.client.NewBlobClient(key).GetProperties(ctx, nil)
	return service.Tagged(valueOf(got.ContentLength), string(valueOf(got.ETag))), b.explain(err)
}

func (b *bucket) List(ctx context.Context, prefix, token string) (page service.Page, _ error) {
	options := &container.ListBlobsFlatOptions{Prefix: &prefix, MaxResults: new(service.PageSize), Include: container.ListBlobsInclude{Metadata: true}}
	if token != "" {
		options.Marker = &token
	}
	got, err := b.client.NewListBlobsFlatPager(options).NextPage(ctx)
	if err != nil {
		return page, b.explain(err)
	}
	if got.Segment == nil {
		return page, service.ErrBrokenPage
	}
	for _, item := range got.Segment.BlobItems {
		if valueOf(item.Metadata["hdi_isfolder"]) != "true" { // how Data Lake Storage lists a folder
			properties := valueOf(item.Properties)
			version := service.Tagged(valueOf(properties.ContentLength), string(valueOf(properties.ETag)))
			page.Objects = append(page.Objects, service.Object{Key: valueOf(item.Name), Version: version})
		}
	}
	page.Next = valueOf(got.NextMarker)
	return page, nil
}

func (b *bucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, service.Version, error) {
	got, err := b.client.NewBlobClient(key).DownloadStream(ctx, &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: offset, Count: length}})
	if err != nil {
		return nil, service.Version{}, b.explain(err)
	}
	size, err := service.SizeOf(valueOf(got.ContentRange), *cmp.Or(got.ContentLength, new(int64(-1))), offset)
	if err != nil {
		got.Body.Close()
		return nil, service.Version{}, err
	}
	return got.Body, service.Tagged(size, string(valueOf(got.ETag))), nil
}

// explain turns an error from the SDK into one line that says what to do.
func (b *bucket) explain(err error) error {
	failed, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		// The SDK has marked credentials that it cannot get, after retries of its own.
		if final := (interface{ NonRetriable() })(nil); errors.As(err, &final) && strings.Contains(err.Error(), "Credential") {
			cause, _, _ := strings.Cut(err.Error(), "\n")
			return service.Doubtful{Err: fmt.Errorf("no Azure token can be had (%s); run az login, set AZURE_STORAGE_KEY or "+
				"AZURE_STORAGE_SAS_TOKEN, or for a public container set AZURE_STORAGE_ANON=true", cause)}
		}
		return err
	}
	refusal := service.Refused(failed.RawResponse)
	switch {
	case failed.ErrorCode == "ContainerNotFound":
		refusal.Reason = fmt.Sprintf("there is no container %q; check its name and the account", b.name)
	case refusal.Status == http.StatusNotFound:
		refusal = service.ErrNoObject
	case refusal.Denied():
		refusal.Reason = fmt.Sprintf("access was denied (%s); check that the credentials are valid, and may read and list", failed.ErrorCode)
	case failed.ErrorCode != "":
		refusal.Reason += " (" + failed.ErrorCode + ")"
	}
	return refusal
}
