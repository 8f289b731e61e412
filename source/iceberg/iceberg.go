// Package iceberg streams one snapshot of an Apache Iceberg table. Catalogs and planning come from iceberg-go, and the
// data files go through Millrace's own Parquet reader.
//
// A location is one of:
//
//	warehouse/events, s3://bucket/events                 a table's folder, even if it was moved
//	events/metadata/00042-1f0c.metadata.json             one version of a table
//	iceberg+https://host/catalog/db.events?warehouse=w   a table in a REST catalog
//	iceberg+sqlite:///catalog.db/db.events               a table in a SQL catalog; also iceberg+postgresql://
//
// Deleted rows are taken out when the table is opened, before any plan is made, so ranks get equal shares.
package iceberg

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/alias"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/remote"
)

// Options say what to read of a table. The zero value reads every column of the current snapshot.
type Options struct {
	// Columns are the columns to deliver, in order: names, patterns such as "f*", or fields such as "user.age". None
	// means all.
	Columns []string
	// Filter selects rows. Files that it rules out, by partition or by statistics, are never opened.
	Filter filter.Expr

	// Snapshot is the id of the snapshot to read, with the schema that the table had then.
	Snapshot int64
	// Branch is the branch or the tag to read.
	Branch string
	// Resume takes the source settings of a checkpoint. The table is then opened at the checkpoint's snapshot and
	// schema, whatever has been committed since.
	Resume map[string]string

	// Token is a REST catalog's bearer token. The default is MILLRACE_ICEBERG_TOKEN.
	Token string
	// Credential is "id:secret", which a REST catalog exchanges for a token. The default is
	// MILLRACE_ICEBERG_CREDENTIAL.
	Credential string
	// Storage says how to reach the files. A REST catalog's own settings and credentials fill what it leaves unset.
	Storage remote.Options
}

// A Source is the live rows of one snapshot. It is also a [source.Projector].
type Source struct {
	*source.Selected
	readsAs
	store      stores
	snapshot   int64
	properties map[string]string
}

type readsAs = alias.Alias

// Open opens a table. It reads the manifests, the footers of the data files, the delete files and whatever the filter
// needs, and it never writes.
func Open(ctx context.Context, location string, opts Options) (*Source, error) {
	src, err := open(ctx, location, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", remote.Redact(location), err)
	}
	return src, nil
}

func open(ctx context.Context, location string, opts Options) (_ *Source, err error) {
	t, err := load(ctx, location, opts)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			t.store.Close()
		}
	}()
	v, err := t.view(opts)
	if err != nil {
		return nil, err
	}
	data, err := v.plan(ctx, opts.Filter)
	if err != nil {
		return nil, err
	}
	stored, err := v.join(ctx, data, opts.Columns)
	if err != nil {
		return nil, err
	}
	live, err := v.dropDeleted(ctx, stored, data)
	if err != nil {
		return nil, errors.Join(err, stored.Close())
	}
	selected := live
	if !opts.Filter.IsZero() {
		selected, err = source.Select(ctx, live, source.Selection{Filter: opts.Filter})
		if err != nil {
			return nil, errors.Join(err, live.Close())
		}
	}
	src := &Source{Selected: selected, store: t.store, snapshot: v.snapshot, properties: t.Properties()}
	src.readsAs = alias.New(src, selected)
	return src, nil
}

// Snapshot returns the id of the snapshot that was opened, or 0 if the table had none. Ranks that open a table while
// it is being written may get different ones: they should compare it, or all be given the first rank's.
func (s *Source) Snapshot() int64 { return s.snapshot }

// Properties returns the table's properties.
func (s *Source) Properties() map[string]string { return maps.Clone(s.properties) }

// Close frees the source and its connections.
func (s *Source) Close() error { return errors.Join(s.Selected.Close(), s.store.Close()) }
