//go:build !linux

package cache

import (
	"context"
	"errors"
	"sync/atomic"
)

// A Cache cannot be opened here, since it needs Linux's locks on ranges of open files.
type Cache struct{ Hit, Missed atomic.Int64 }

var errNeedsLinux = errors.New("the cache needs Linux; leave it out, or copy the files to a local folder")

// Open fails.
func Open(string, int64) (*Cache, error) { return nil, errNeedsLinux }

// ReadAt fails.
func (*Cache) ReadAt(context.Context, Object, []byte, int64) error { return errNeedsLinux }
