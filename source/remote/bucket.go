package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/millrace-io/millrace/internal/parallel"
	"github.com/millrace-io/millrace/internal/scheme"
	"github.com/millrace-io/millrace/source/files"
	"github.com/millrace-io/millrace/source/remote/internal/service"
)

// A bucket finds files in a bucket of any service.
type bucket struct {
	service.Bucket
	store *Store
	root  string // its location, with a slash at the end
}

// bucket splits a location into its bucket and its key. A key is taken as it is written, with no unescaping.
func (s *Store) bucket(ctx context.Context, location string) (_ *bucket, key string, _ error) {
	kind := scheme.Of(location)
	open := service.Openers[scheme.Service(location)]
	switch {
	case scheme.IsS3(location):
		kind, open = "s3", s.openS3
	case open == nil && scheme.Service(location) != "":
		return nil, "", fmt.Errorf(`this program cannot read %s:// locations; import _ "github.com/millrace-io/millrace/source/remote/%s"`,
			kind, scheme.Service(location))
	case open == nil:
		return nil, "", fmt.Errorf("%s:// locations are not supported; use s3://, gs://, az://, hdfs://, https:// or a mounted folder", kind)
	}
	name, key, _ := strings.Cut(location[strings.Index(location, "://")+len("://"):], "/")
	root := kind + "://" + name + "/"

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.buckets[root] == nil {
		opened, err := open(ctx, name, s.web)
		if err != nil {
			return nil, "", err
		}
		s.buckets[root] = &bucket{opened, s, root}
	}
	return s.buckets[root], key, nil
}

func (b *bucket) object(key, name string, pinned service.Version) *object {
	get := func(ctx context.Context, offset, length int64) (io.ReadCloser, service.Version, error) {
		return b.Get(ctx, key, offset, length)
	}
	return &object{store: b.store, name: name, location: b.root + key, address: b.Address() + "/" + key, version: pinned, get: get}
}

// find returns the single object with a key, or else those that may belong to it and the pattern that they must match.
func (b *bucket) find(ctx context.Context, key string) (all []files.File, pattern string, single bool, err error) {
	if key != "" && !strings.HasSuffix(key, "/") {
		// An empty object may mark a folder, and a policy may deny a key yet allow those below it.
		o, err := b.stat(ctx, key)
		if err == nil && o.Size() > 0 {
			return []files.File{o}, "", true, nil
		}
		if err != nil && !isFinalRefusal(err) {
			return nil, "", false, err
		}
	}
	folder, pattern := files.SplitGlob(key)
	asFolder := strings.TrimSuffix(key, "/") + "/"
	all, err = b.list(ctx, strings.TrimPrefix(asFolder, "/"))
	if len(all) > 0 || pattern == "" || err != nil && !isFinalRefusal(err) {
		return all, "", false, err
	}
	beforeWildcard := pattern[:strings.IndexAny(pattern, `*?[{\`)]
	all, err = b.list(ctx, folder+beforeWildcard)
	return all, pattern, false, err
}

func (b *bucket) stat(ctx context.Context, key string) (*object, error) {
	var found service.Version
	err := b.store.retry(ctx, func(ctx context.Context, _ func()) (err error) {
		found, err = b.Stat(ctx, key)
		return err
	})
	return b.object(key, path.Base(key), found), err
}

// list returns the objects whose keys start with prefix, named by what follows the prefix's last slash.
func (b *bucket) list(ctx context.Context, prefix string) (all []files.File, _ error) {
	folder := strings.LastIndex(prefix, "/") + 1
	for level := []string{prefix}; len(level) > 0; {
		listings := make([]service.Page, len(level))
		err := parallel.For(ctx, connections, len(level), func(ctx context.Context, i int) (err error) {
			listings[i], err = b.listPages(ctx, level[i])
			return err
		})
		if err != nil {
			return nil, err
		}
		level = nil
		for _, listing := range listings {
			for _, entry := range listing.Objects {
				all = append(all, b.object(entry.Key, entry.Key[folder:], entry.Version))
			}
			level = append(level, listing.Folders...)
		}
	}
	return all, nil
}

// listPages returns all pages of one listing as one, with only what starts with prefix.
func (b *bucket) listPages(ctx context.Context, prefix string) (all service.Page, _ error) {
	for asked := map[string]bool{}; !asked[all.Next]; {
		asked[all.Next] = true
		var page service.Page
		err := b.store.retry(ctx, func(ctx context.Context, _ func()) (err error) {
			page, err = b.List(ctx, prefix, all.Next)
			return err
		})
		if err != nil {
			return all, err
		}
		for _, entry := range page.Objects {
			if strings.HasPrefix(entry.Key, prefix) {
				all.Objects = append(all.Objects, entry)
			}
		}
		for _, folder := range page.Folders {
			if strings.HasPrefix(folder, prefix) && folder != prefix {
				all.Folders = append(all.Folders, folder)
			}
		}
		all.Next = page.Next
	}
	if all.Next != "" {
		return all, errors.New("the server's listing goes in a circle; list the files by name")
	}
	return all, nil
}
