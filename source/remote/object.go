package remote

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/millrace-io/millrace/internal/byterange"
	"github.com/millrace-io/millrace/source/files"
	"github.com/millrace-io/millrace/source/remote/internal/cache"
	"github.com/millrace-io/millrace/source/remote/internal/service"
)

// progress is the least that a server must send within a timeout.
const progress = 16 << 10

// A getter makes one request for length bytes of an object. It returns their body and the version that they are from.
type getter func(ctx context.Context, offset, length int64) (io.ReadCloser, service.Version, error)

// An object is one version of a remote file. It is its own reader, since every response is checked as it arrives.
type object struct {
	store          *Store
	name, location string
	address        string // tells it from any other object; unlike location, it may hold a secret
	version        service.Version
	firstTag       atomic.Pointer[string] // of the first response, for an object that was listed without one
	get            getter
}

func (o *object) Name() string                               { return o.name }
func (o *object) Location() string                           { return o.location }
func (o *object) Size() int64                                { return o.version.Size }
func (o *object) Remote() bool                               { return true }
func (o *object) Open(context.Context) (files.Reader, error) { return o, nil }
func (o *object) Close() error                               { return nil }

// Version implements [files.Versioned].
func (o *object) Version() string {
	if o.version.Tag == "" {
		return ""
	}
	return fmt.Sprintf("%x-%s", o.version.Size, o.version.Tag)
}

func (o *object) ReadAt(ctx context.Context, p []byte, offset int64) error {
	if offset < 0 || int64(len(p)) > o.Size()-offset {
		return fmt.Errorf("reading %d bytes at %d of %d: %w", len(p), offset, o.Size(), io.ErrUnexpectedEOF)
	}
	return byterange.Fetch(ctx, o.read, connections, byterange.Read{Into: p, Offset: offset})
}

func (o *object) read(ctx context.Context, p []byte, offset int64) error {
	c := o.store.options.Cache
	if c == nil || o.version.Tag == "" || o.version.Coarse {
		return o.fill(ctx, cache.Parts{p}, offset)
	}
	return c.blocks.ReadAt(ctx, cache.Object{Key: o.address + "\x00" + o.Version(), Size: o.Size(), Fetch: o.fill}, p, offset)
}

// fill reads into the parts. When a body breaks off it asks for the rest, and at once if that body made progress.
func (o *object) fill(ctx context.Context, parts cache.Parts, offset int64) error {
	for done, size := int64(0), parts.Size(); done < size; {
		err := o.store.retry(ctx, func(ctx context.Context, alive func()) error {
			n, err := o.readSome(ctx, parts.Cut(done, size), offset+done, alive)
			done += n
			if n >= progress {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readSome makes one request for the parts, and returns how many bytes arrived.
func (o *object) readSome(ctx context.Context, parts cache.Parts, offset int64, alive func()) (n int64, _ error) {
	body, got, err := o.get(ctx, offset, parts.Size())
	if err != nil {
		return 0, err
	}
	defer body.Close()
	if !o.is(got) {
		return 0, service.Permanent{Err: files.ErrChanged}
	}
	var reported int64
	for _, p := range parts {
		for len(p) > 0 {
			more, err := body.Read(p)
			p = p[more:]
			n += int64(more)
			if err != nil && len(p) > 0 {
				return n, fmt.Errorf("the response broke off: %w", err)
			}
			if n-reported >= progress {
				alive()
				reported = n
			}
		}
	}
	return n, nil
}

// is reports whether a response is from the object's version.
func (o *object) is(got service.Version) bool {
	want := o.version.Tag
	if want == "" {
		o.firstTag.CompareAndSwap(nil, &got.Tag)
		want = *o.firstTag.Load()
	}
	return got.Size == o.version.Size && got.Tag == want
}
