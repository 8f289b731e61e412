package iceberg

import (
	"context"
	"errors"
	"strings"

	"github.com/millrace-io/millrace/source/files"
	"github.com/millrace-io/millrace/source/remote"
)

// stores reach a table's files, by the prefixes of their locations. A catalog may have other credentials for each. The empty
// prefix is always there.
type stores map[string]*remote.Store

func oneStore(options remote.Options) stores { return stores{"": remote.New(options)} }

// of returns the store with the longest prefix of a location.
func (s stores) of(location string) *remote.Store {
	var longest string
	for prefix := range s {
		if len(prefix) > len(longest) && hasPrefix(location, prefix) {
			longest = prefix
		}
	}
	return s[longest]
}

func hasPrefix(location, prefix string) bool {
	return strings.HasPrefix(canonical(location), canonical(prefix))
}

func (s stores) List(ctx context.Context, location string) ([]files.File, error) {
	return s.of(location).List(ctx, location)
}

func (s stores) Stat(ctx context.Context, location string) (files.File, error) {
	return s.of(location).Stat(ctx, location)
}

func (s stores) Close() (err error) {
	for _, store := range s {
		err = errors.Join(err, store.Close())
	}
	return err
}
