// Package remote reads files from object storage: s3:// locations, and http:// or https:// URLs whose server answers
// range requests. Importing the packages gcs, azure and hdfs below it adds their locations.
//
//	store := remote.New(remote.Options{})
//	defer store.Close()
//	src, err := parquet.Open(ctx, "s3://bucket/train/", parquet.Options{Store: store})
//
// A request that fails is repeated, and a body that stalls or breaks is resumed where it stopped. Every response must
// be from the version of the object that was listed, or the read fails with [files.ErrChanged]. No name or error holds
// a password, a token or a URL's query.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/sync/semaphore"

	"github.com/millrace-io/millrace/internal/scheme"
	"github.com/millrace-io/millrace/source/files"
)

// connections limits the requests that a store has in flight. It leaves room under a limit of 256 descriptors.
const connections = 128

// Options configure a [Store]. The zero value takes everything about S3 from the standard AWS variables and files.
type Options struct {
	// Endpoint is the URL of an S3-compatible service. The default is AWS_ENDPOINT_URL, or else AWS itself.
	Endpoint string
	// VirtualHosted puts the bucket in a custom endpoint's host name instead of its path.
	VirtualHosted bool
	// Region is where a bucket is looked for first. The default is AWS_REGION, or else us-east-1.
	Region string
	// Credentials sign requests to S3. The default is the AWS SDK's chain. If there are none, requests are unsigned,
	// which is enough for a public bucket.
	Credentials aws.CredentialsProvider
	// RequesterPays agrees to pay for the requests to an S3 bucket that asks for it.
	RequesterPays bool

	// Token is sent as a bearer token to the host of an HTTP URL, and to no other host that it redirects to.
	Token string

	// Cache, if set, keeps what is fetched.
	Cache *Cache

	// Timeout is how long a server may send nothing, or under 16 KiB, before it is asked again. The default is 15 seconds.
	Timeout time.Duration
	// Patience is how long a request that brings nothing is retried. The default is 2 minutes.
	Patience time.Duration
}

// A Store is a [files.Store] for URLs. It leaves other locations to [files.Local], so one store serves any source.
// It is safe for concurrent use.
type Store struct {
	options Options
	web     *http.Transport
	slots   *semaphore.Weighted
	reached atomic.Bool // some request has succeeded

	mu      sync.Mutex
	account *account // nil until S3 is first used
	buckets map[string]*bucket
}

// New returns a store. It reads no settings and contacts nothing until it is given a URL.
func New(options Options) *Store {
	options.Timeout = cmp.Or(max(options.Timeout, 0), 15*time.Second)
	options.Patience = cmp.Or(max(options.Patience, 0), 2*time.Minute)
	options.Token = strings.TrimSpace(options.Token)
	web := tune(&http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 90 * time.Second})
	return &Store{options: options, web: web, slots: semaphore.NewWeighted(connections), buckets: map[string]*bucket{}}
}

// tune keeps a connection for each request in flight. HTTP/2 would share one, and its bandwidth, among them all.
func tune(transport *http.Transport) *http.Transport {
	transport.MaxIdleConns = connections
	transport.MaxIdleConnsPerHost = connections
	transport.DisableCompression = true
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil
	}
	return transport
}

// Close closes the connections that are kept for reuse. Call it after closing the sources that read from the store.
func (s *Store) Close() (err error) {
	s.web.CloseIdleConnections()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.buckets {
		err = errors.Join(err, b.Close())
	}
	clear(s.buckets)
	return err
}

// List implements [files.Store]. An HTTP URL is one file. Any other location is an object, a folder or a glob, tried in that
// order. If nothing is there the error is [fs.ErrNotExist]; if access is denied, [fs.ErrPermission].
func (s *Store) List(ctx context.Context, location string) ([]files.File, error) {
	if !scheme.IsURL(location) {
		return files.Local.List(ctx, localPath(location))
	}
	if isHTTP(scheme.Of(location)) {
		file, err := s.Stat(ctx, location)
		if err != nil {
			return nil, err
		}
		return []files.File{file}, nil
	}
	bucket, key, err := s.bucket(ctx, location)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", Redact(location), err)
	}
	all, pattern, single, err := bucket.find(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", Redact(location), err)
	}
	if single {
		return all, nil
	}
	return files.Choose(Redact(location), pattern, all)
}

// Stat returns the one file at a location, which is never taken for a folder or a glob.
func (s *Store) Stat(ctx context.Context, location string) (files.File, error) {
	if !scheme.IsURL(location) {
		return statLocal(ctx, localPath(location))
	}
	found, err := s.statURL(ctx, location)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", Redact(location), err)
	}
	return found, nil
}

func (s *Store) statURL(ctx context.Context, location string) (*object, error) {
	if isHTTP(scheme.Of(location)) {
		return s.statHTTP(ctx, location)
	}
	bucket, key, err := s.bucket(ctx, location)
	if err != nil {
		return nil, err
	}
	return bucket.stat(ctx, key)
}

func statLocal(ctx context.Context, path string) (files.File, error) {
	list, err := files.Local.List(ctx, path)
	if err != nil {
		return nil, err
	}
	if list[0].Location() != path { // it is a folder or a glob
		return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	}
	return list[0], nil
}
