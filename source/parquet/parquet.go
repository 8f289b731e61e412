// Package parquet streams rows from Parquet files, whatever wrote them.
//
// It reads inside row groups: only the pages that hold the rows asked for are fetched and decoded. Columns have the
// types and values that pyarrow gives them, except that INT96 timestamps are microseconds, as in Spark.
package parquet

import (
	"context"
	"fmt"

	"github.com/millrace-io/millrace/internal/parquet/parquetread"
	"github.com/millrace-io/millrace/internal/parts"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/files"
	"github.com/millrace-io/millrace/source/table"
)

// Options say what to read. The zero value reads every column of local files.
type Options struct {
	// Columns are the columns to deliver, in order: names, patterns such as "f*", or fields such as "user.age". None
	// means all.
	Columns []string
	// Subset chooses a split of the folder that is given to [Open], such as "train". One with several needs it.
	Subset string
	// Store resolves the location that is given to [Open]. Nil means [files.Local].
	Store files.Store
}

// Open opens a file, a folder or a glob as one table. It reads each file's footer, and keeps no file open.
func Open(ctx context.Context, location string, opts Options) (source.Source, error) {
	listing, err := files.Survey(ctx, opts.Store, location)
	if err != nil {
		return nil, err
	}
	list, format, err := listing.Files(opts.Subset)
	if err != nil {
		return nil, err
	}
	if format != files.Parquet {
		return nil, fmt.Errorf("%s: is %s, not Parquet; open it with package ipc", list[0].Location(), format)
	}
	return table.OpenSplit(ctx, listing, opts.Subset, OpenPart, table.Options{Columns: opts.Columns})
}

// OpenFiles opens the listed files as one table, in their order. [files.Find] lists several locations.
func OpenFiles(ctx context.Context, list []files.File, opts Options) (source.Source, error) {
	return table.Open(ctx, list, OpenPart, table.Options{Columns: opts.Columns})
}

// OpenPart opens one file. It is the format's [table.Opener].
func OpenPart(ctx context.Context, file files.File) (table.Part, error) {
	return parquetread.Open(ctx, file)
}

var (
	_ table.Zoner    = (*parquetread.File)(nil)
	_ parts.Coder    = (*parquetread.File)(nil)
	_ parts.Measurer = (*parquetread.File)(nil)
	_ parts.Trimmer  = (*parquetread.File)(nil)
)
