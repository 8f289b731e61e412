// Package open opens whatever pipebench opens: Parquet, Arrow, Iceberg or SOMA, on a local disk or in object storage.
//
//	src, err := open.Table(ctx, open.Options{Subset: "train"}, "s3://bucket/imdb")
//
// It links every format and the AWS SDK. A program that reads one format is smaller with that format's own package.
package open

import (
	"cmp"
	"context"
	"errors"

	"github.com/millrace-io/millrace/internal/alias"
	"github.com/millrace-io/millrace/internal/redact"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/pack"
	"github.com/millrace-io/millrace/source/remote"
	_ "github.com/millrace-io/millrace/source/remote/azure" // every kind of storage
	_ "github.com/millrace-io/millrace/source/remote/gcs"
	_ "github.com/millrace-io/millrace/source/remote/hdfs"
)

// A Source holds the rows that the options select. Like any [source.Selected], it has the optional interfaces of the
// format's own source, and reads as fast.
type Source struct {
	*source.Selected
	readsAs
	format string
	native source.Source
	store  *remote.Store
	packed *pack.Counts
}

type readsAs = alias.Alias

// Table recognises the format of one or more locations, and opens them as one table. A location is a file, a folder, a
// glob or a URL. Only Parquet or Arrow files can come from several locations.
//
// The same options give the same rows, in the same order, as pipebench and Python give. So each resumes the others'
// checkpoints.
func Table(ctx context.Context, opts Options, locations ...string) (*Source, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	store := remote.New(opts.storage())
	src, err := openWith(ctx, store, opts, locations)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return src, nil
}

func openWith(ctx context.Context, store *remote.Store, opts Options, locations []string) (*Source, error) {
	req := &request{Options: opts, locations: locations, store: store}
	format, err := req.recognise(ctx)
	if err != nil {
		return nil, redact.Error(err)
	}
	if err := format.refuseOtherOptions(opts); err != nil {
		return nil, err
	}
	native, err := format.open(ctx, req)
	if err != nil {
		return nil, err
	}
	src := &Source{format: format.name, native: native, store: store}
	if src.Selected, err = src.selectRows(ctx, native, req.Options); err != nil {
		return nil, err
	}
	src.readsAs = alias.New(src, src.Selected)
	return src, nil
}

// selectRows applies the filter and the split, packs, and adds the row ids. If it fails, it closes src.
func (s *Source) selectRows(ctx context.Context, src source.Source, opts Options) (*source.Selected, error) {
	if opts.selects() {
		selected, err := source.Select(ctx, src, opts.selection())
		if err != nil {
			return nil, errors.Join(err, src.Close())
		}
		src = selected
	}
	if opts.Pack.Column != "" {
		opts.Pack.KeepOthers = opts.Pack.KeepOthers || len(opts.Columns) > 0
		opts.Pack.Workers = cmp.Or(opts.Pack.Workers, opts.Workers)
		packed, err := pack.New(ctx, src, opts.Pack)
		if err != nil {
			return nil, errors.Join(err, src.Close())
		}
		src, s.packed = packed, new(packed.Counts())
	}
	if opts.RowIDs {
		numbered, err := source.WithRowIDs(src)
		if err != nil {
			return nil, errors.Join(err, src.Close())
		}
		src = numbered
	}
	if selected, ok := src.(*source.Selected); ok {
		return selected, nil
	}
	return source.Select(ctx, src, source.Selection{}) // it keeps every row, and cannot fail
}

// Format returns the name of the format, such as "Parquet", "Arrow", "Iceberg" or "SOMA".
func (s *Source) Format() string { return s.format }

// Native returns the source that the format's package opened, such as an *iceberg.Source or a *soma.Source. Use it for
// what only that format knows. It may have rows that the options leave out, and it is closed with s.
func (s *Source) Native() source.Source { return s.native }

// Packed returns what packing does with the rows, or nil if they are not packed.
func (s *Source) Packed() *pack.Counts { return s.packed }

// Close frees the source and its connections.
func (s *Source) Close() error { return errors.Join(s.Selected.Close(), s.store.Close()) }
