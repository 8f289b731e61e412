package parquetread

import (
	"regexp"
	"slices"
	"strconv"
)

// A writer says which of a file's statistics can be relied on. Many programs store wrong bounds, counts and indexes,
// and nothing in the file shows it. So they are used only from a program that is known to get them right. The zero
// value stands for an unknown program, and trusts nothing.
type writer struct {
	// The orders in which the bounds of whole chunks are right, and those of pages.
	chunkBounds, pageBounds []order
	nulls                   nullCounts
	// The nulls of a list's items include its empty and null lists.
	countsEmptyLists bool
	// Pages start with a row if they are indexed, as the format requires.
	wholeRows bool
	// The file's count of rows may differ from the sum of its row groups'.
	wrongTotal bool
	// Its pages may end after exactly pageRowLimit rows. Other writers pass their limits by some rows.
	limitsPageRows bool
}

// nullCounts says where a writer's counts of nulls are right.
type nullCounts uint8

const (
	nowhere          nullCounts = iota
	ifNotCoded                  // in chunks without a dictionary
	ifZeroOrNotCoded            // in chunks without a dictionary, and wherever the count is zero
	everywhere
)

// countsNulls reports whether a chunk's count of nulls is right.
func (w *writer) countsNulls(chunk *columnMeta) bool {
	switch w.nulls {
	case everywhere:
		return true
	case nowhere:
		return false
	}
	nulls, stated := chunk.Statistics.Nulls.Get()
	if w.nulls == ifZeroOrNotCoded && stated && nulls == 0 {
		return true
	}
	return !slices.ContainsFunc(chunk.Encodings, usesDictionary)
}

var (
	everyOrder = []order{bySigned, byFloat, byUnsigned, byBytes, byDecimal}
	noDecimals = []order{bySigned, byFloat, byUnsigned, byBytes}
	noBytes    = []order{bySigned, byFloat, byUnsigned, byDecimal}
	// Comparing these needs no care for signs or NaN.
	simpleOrders = []order{bySigned, byBytes}

	reliable   = writer{chunkBounds: everyOrder, pageBounds: everyOrder, nulls: everywhere, wholeRows: true}
	rowLimited = writer{chunkBounds: everyOrder, pageBounds: everyOrder, nulls: everywhere, wholeRows: true, limitsPageRows: true, countsEmptyLists: true}
	exported   = writer{chunkBounds: everyOrder, pageBounds: everyOrder, nulls: everywhere, wholeRows: true, countsEmptyLists: true}
)

// A release is a program from one version on.
type release struct {
	program string
	since   []int
	writer
}

// knownWriters lists each program's latest release first.
var knownWriters = []release{
	{"millrace", nil, exported},
	{"DuckDB", nil, reliable},

	// This is parquet-java, which Spark uses. Its bounds used to leave out the floats after a NaN.
	{"parquet-mr", []int{1, 10}, rowLimited},
	{"parquet-mr", nil, writer{chunkBounds: []order{bySigned}, nulls: everywhere}},

	// This is pyarrow. It used to get the nulls and the strings of dictionary arrays wrong, and at first decimals too.
	{"parquet-cpp-arrow", []int{12}, rowLimited},
	{"parquet-cpp-arrow", []int{6}, writer{chunkBounds: noBytes, nulls: everywhere}},
	{"parquet-cpp-arrow", nil, writer{chunkBounds: noBytes, nulls: ifNotCoded}},
	{"parquet-cpp", []int{1, 5}, writer{chunkBounds: []order{bySigned, byFloat, byUnsigned}, nulls: ifNotCoded}},

	// Polars names no version. When it merges the bounds of pages, it leaves out those with a NaN and ignores whether
	// bytes and integers are signed. It gives each page that uses a dictionary the whole chunk's nulls, and sums them.
	{"Polars", nil, writer{chunkBounds: simpleOrders, pageBounds: everyOrder, nulls: ifZeroOrNotCoded, wholeRows: true}},

	// This is arrow-rs, which compares and shortens some decimals as if they were strings.
	{"parquet-rs", []int{41}, writer{chunkBounds: noDecimals, pageBounds: noDecimals, nulls: everywhere, wholeRows: true}},
	{"parquet-rs", []int{1}, writer{chunkBounds: simpleOrders, pageBounds: simpleOrders}},
	{"parquet-rs", nil, writer{wrongTotal: true}},

	// This is arrow-go. Before version 15, its total was the rows of the last row group.
	{"parquet-go", []int{18, 9}, reliable},
	{"parquet-go", []int{15}, writer{chunkBounds: simpleOrders, pageBounds: simpleOrders}},
	{"parquet-go", []int{1}, writer{wrongTotal: true}},

	// fastparquet bounds a categorical column by the order of its categories, and its footer does not show which
	// columns those are. It used to give each file of a folder the whole folder's total.
	{"fastparquet-python", []int{2023}, writer{}},
	{"fastparquet-python", nil, writer{wrongTotal: true}},
}

// createdBy matches "parquet-mr version 1.13.1 (build db41)", "DuckDB version v1.5.1" and "Polars".
var createdBy = regexp.MustCompile(`^(\S+)(?: version v?(\d+)\.(\d+))?`)

// writerOf returns the writer that a footer names.
func writerOf(name string) *writer {
	parts := createdBy.FindStringSubmatch(name)
	if parts == nil {
		return &writer{}
	}
	major, _ := strconv.Atoi(parts[2]) // zero if there is no version
	minor, _ := strconv.Atoi(parts[3])
	for i, known := range knownWriters {
		if known.program == parts[1] && slices.Compare([]int{major, minor}, known.since) >= 0 {
			return &knownWriters[i].writer
		}
	}
	return &writer{}
}
