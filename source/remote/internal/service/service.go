// Package service is what a kind of storage gives to package remote: single requests. Retries, version checks, merging of
// ranges and the cache are above it.
package service

import (
	"context"
	"io"
	"net/http"
	"strings"
)

// A Bucket holds objects under keys. Each call makes one attempt. An error that another attempt would only repeat is a
// [Refusal] or [Permanent].
type Bucket interface {
	// Address tells this bucket from any other of the same name. It holds no credentials.
	Address() string
	Stat(ctx context.Context, key string) (Version, error)
	// List returns a page of the objects whose keys start with prefix. The first page's token is empty.
	List(ctx context.Context, prefix, token string) (Page, error)
	// Get returns length bytes of an object, and the version that they are from.
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, Version, error)
	Close() error
}

// PageSize is how many objects to ask for in a page. Tests lower it.
var PageSize int32 = 1000

// A Page is part of a listing. It may have objects outside the prefix.
type Page struct {
	Objects []Object
	// Next is the token of the next page, if there is one.
	Next string
	// Folders are prefixes that must be listed too.
	Folders []string
}

// An Object is an entry of a listing.
type Object struct {
	Key string
	Version
}

// A Version identifies an object's contents.
type Version struct {
	Size int64
	// Tag changes when the object is written. It is empty if the server did not say.
	Tag string
	// Coarse is set if two writes within a second may give the same Tag.
	Coarse bool
}

// Tagged returns the version with a size and an ETag.
func Tagged(size int64, etag string) Version {
	quoted := strings.TrimPrefix(etag, "W/")
	return Version{Size: size, Tag: strings.Trim(quoted, `"`)}
}

// An Opener connects to the bucket that is written between the "://" of a location and the next slash.
type Opener func(ctx context.Context, name string, web *http.Transport) (Bucket, error)

// Openers has an opener under the name of each service's package that is linked. Those packages add to it as they are initialised.
var Openers = map[string]Opener{}
