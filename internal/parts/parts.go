// Package parts holds what only Millrace's own formats add to a table.Part, and the helpers that they share.
package parts

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/files"
)

// A Coder is a part that stores some columns as codes into a dictionary.
type Coder interface {
	// ReadCoded is Read, but may return a column for which codable is true as in gather.NewCoded.
	ReadCoded(ctx context.Context, columns []int, codable []bool, req source.Request) (source.Result, error)
}

// A Trimmer is a part that holds metadata for each column.
type Trimmer interface {
	// Trim frees what the part knows of all other columns, and reads it again if they are asked for. It is called at
	// most once, right after the part is opened.
	Trim(columns []int)
}

// A Measurer is a part that is a [source.Measurer] for any of its columns.
type Measurer interface {
	Items(column, group int) (source.ItemCount, bool)
	Lengths(ctx context.Context, column, group int) ([]uint32, error)
}

// A Nester is a part that can read a struct's field without the others.
type Nester interface {
	// Child returns a column that stands for the ith field of a struct column, if the field can be read alone. Its
	// number is past the schema's, and serves in all methods but Dictionaries. It is null where the struct is, and
	// holds plain values in place of any dictionary.
	Child(column, i int) (child int, ok bool)
}

// Unstored returns the list of files for table.Open, for one part that is in no file. The name is for messages.
func Unstored(name string) []files.File { return []files.File{NoFile(name)} }

// A NoFile stands in for the file of a part that has none. Nobody can rewrite it, so it needs no version.
type NoFile string

// Name returns f.
func (f NoFile) Name() string { return string(f) }

// Location returns f.
func (f NoFile) Location() string { return string(f) }

// Size returns 0.
func (NoFile) Size() int64 { return 0 }

// Remote returns false.
func (NoFile) Remote() bool { return false }

// Open always fails.
func (NoFile) Open(context.Context) (files.Reader, error) { return nil, errors.ErrUnsupported }

// maxRowsPerByte is far above what common writers reach, even for a column of nulls.
const maxRowsPerByte = 1 << 20

// CheckRows refuses a small file that claims a huge number of rows. Plans and splits take time for each row before
// they read any.
func CheckRows(rows, size int64) error {
	if rows/maxRowsPerByte <= size {
		return nil
	}
	return fmt.Errorf("the file claims at least %d rows in %d bytes, over the limit of %d rows for each byte; "+
		"if it is not damaged, write it with smaller row groups or batches", rows, size, maxRowsPerByte)
}
