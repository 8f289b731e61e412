// Package source says what a table must do to be streamed, and holds the two stages that turn a plan into batches:
// [Read] fetches each window's rows and [Mix] permutes them.
//
// [Select], [Keep] and [WithRowIDs] make one source from another: some of its rows, or its rows with their numbers.
//
// Each format is a subpackage. To add one, implement [Source] and run the suite in package sourcetest against it.
package source

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source/internal/kept"
)

// A Source is a table whose rows can be read by position. Its rows, schema and layout never change while it is open,
// and are the same on every machine. All methods may be called at once from many goroutines.
type Source interface {
	// Schema is the schema of every record that Read returns. A dictionary column has the same dictionary in all.
	Schema() *arrow.Schema
	// Layout describes how the rows are stored. The caller must not modify it.
	Layout() Layout
	// Read returns exactly the requested rows, in order. The caller releases the records; on an error there are none.
	// The error need not name the file or the rows, which the caller adds.
	Read(ctx context.Context, req Request) (Result, error)
	// Close frees the source. Records that were read stay valid until they are released.
	Close() error
}

// A Layout is all that planning knows of a source. It decides the default order, so it must come from the data's
// metadata alone: never from the machine, or from where the data is kept. Only Readers and each file's
// Version are exempt.
type Layout struct {
	// Files are the stored objects, in the order of their rows.
	Files []File
	// Groups are the runs of rows, in order. Rows are numbered from 0 through them. A group may be empty.
	Groups []Group
	// Settings are whatever besides the files decides the rows, such as a filter or a snapshot, under the name of its
	// pipebench flag. A checkpoint records them, and is refused by a source whose settings differ.
	Settings map[string]string
	// Selected is a digest of which stored rows the groups hold, or 0 for all. [Keep] sets it, and a checkpoint records it.
	Selected uint64
	// Readers is how many reads should be in flight if they mostly wait, as on a network. Zero means one a worker.
	Readers int
	// Derived is the bytes of each row that are worked out only after a shuffle, and take no room in its window. The groups
	// do not count them.
	Derived int64
	// Parts are the sources that a blend was made of, in order. Other sources have none.
	Parts []Part
}

// A Part is one of a blend's sources.
type Part struct {
	// Name is for messages, and holds no credentials.
	Name string
	// Files and Groups count those of the blend's that are this source's.
	Files, Groups int
	// Settings and Selected are as in the source's own [Layout].
	Settings map[string]string
	Selected uint64
}

// A File is one stored object of a source.
type File struct {
	// Name is for messages. It is relative to what was opened, and holds no credentials.
	Name string
	// Digest changes when the contents do, and not when they are moved or copied.
	Digest uint64
	// Version is for a file whose Digest covers only a part of its contents. It changes whenever the file is written, and
	// may change when it is copied. It is [UnknownVersion] if the storage cannot tell.
	Version string
}

// UnknownVersion is the Version of a file that may have been rewritten at any time.
const UnknownVersion = "?"

// A Group is a run of rows that are stored together, such as a Parquet row group. No chunk or read spans two.
// Its sizes count only the source's columns.
type Group struct {
	File  int   // index into Layout.Files
	First int64 // the number of its first row within that file, for messages
	Rows  int64

	Bytes  int64 // estimated size as Arrow
	Stored int64 // what one read of the whole group fetches
	// Overhead is the expected extra fetch for each cut of the group into one more read: a page of each column that
	// is fetched twice, and the dictionaries. It is 0 if cuts are free, and Stored if the group is read whole or not
	// at all.
	Overhead int64
	// PageRows, if it is not 0, says that the pages end at its multiples. A cut there costs only AlignedOverhead.
	PageRows, AlignedOverhead int64
}

// A Request asks for some rows of one group.
type Request struct {
	Group int
	// Ranges are ascending, disjoint and not empty, and count from the group's first row.
	Ranges []partition.Range
	// Mem allocates the records' buffers and any large scratch space. It counts them against the memory budget. If they
	// do not fit, the read's context ends, and the rows are asked for again in smaller requests.
	Mem memory.Allocator
	// Borrow, if set, lets the records point into storage that others can change, such as a mapped file. A source that
	// uses it calls it before Read returns. The caller then touches the values only to copy them, under
	// [runtime/debug.SetPanicOnFault], and trusts the copy only if the lender is unchanged afterwards.
	Borrow func(Lender)
}

// A Lender is storage that records point into. Lenders of the same storage are equal.
type Lender interface {
	// Unchanged fails if the storage may have changed since the source was opened.
	Unchanged() error
}

// A Result answers a [Request].
type Result struct {
	// Records hold the rows. They may be cut anywhere, and may be slices of memory that the source keeps.
	Records []arrow.RecordBatch
	// Fetched counts the bytes taken from storage.
	Fetched int64
}

// Release releases the records.
func (r Result) Release() { kept.Release(r.Records) }

func (r Result) rows() (rows int64) {
	for _, record := range r.Records {
		rows += record.NumRows()
	}
	return rows
}

// ErrNoColumn is in the error of a [Projector] that lacks a column.
var ErrNoColumn = errors.New("no column")

// A Projector is a source that can give other columns of the same rows without reading the rest.
type Projector interface {
	// Project returns a source of the named columns, in that order. They may be any of the underlying table's, even
	// those that the receiver was opened without. Files and each group's rows are the receiver's. Closing the result
	// leaves the receiver open, and must come first.
	Project(ctx context.Context, columns []string) (Source, error)
}

// A Sparse source leaves out some of its files' rows.
type Sparse interface {
	// FileRow returns the number within its file of a group's row.
	FileRow(group int, row int64) int64
}

// Rows returns the number of rows in all groups.
func (l Layout) Rows() int64 {
	var rows int64
	for _, group := range l.Groups {
		rows += group.Rows
	}
	return rows
}

// Bytes returns the estimated size of all groups as Arrow.
func (l Layout) Bytes() int64 {
	var bytes int64
	for _, group := range l.Groups {
		bytes += group.Bytes
	}
	return bytes
}

// GroupRows returns the number of rows in each group.
func (l Layout) GroupRows() []int64 {
	rows := make([]int64, len(l.Groups))
	for i, group := range l.Groups {
		rows[i] = group.Rows
	}
	return rows
}
