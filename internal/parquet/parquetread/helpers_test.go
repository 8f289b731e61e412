package parquetread

import (
	"context"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/files"
)

// A memFile is a file in memory that counts what is read of it.
type memFile struct {
	data         []byte
	remote       bool
	bytes, reads atomic.Int64
	onRead       func() error
	closeErr     error
}

func (f *memFile) Name() string                               { return "test.parquet" }
func (f *memFile) Location() string                           { return f.Name() }
func (f *memFile) Size() int64                                { return int64(len(f.data)) }
func (f *memFile) Remote() bool                               { return f.remote }
func (f *memFile) Open(context.Context) (files.Reader, error) { return f, nil }
func (f *memFile) Close() error                               { return f.closeErr }

func (f *memFile) ReadAt(_ context.Context, p []byte, offset int64) error {
	f.reads.Add(1)
	f.bytes.Add(int64(len(p)))
	if offset < 0 || offset+int64(len(p)) > f.Size() {
		return io.ErrUnexpectedEOF
	}
	copy(p, f.data[offset:])
	if f.onRead != nil {
		return f.onRead()
	}
	return nil
}

func load(t testing.TB, path string) *memFile {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return &memFile{data: data}
}

func open(t testing.TB, file files.File) *File {
	t.Helper()
	f, err := Open(t.Context(), file)
	require.NoError(t, err)
	return f
}

// checked returns an allocator that must be empty when the test ends.
func checked(t testing.TB) *memory.CheckedAllocator {
	mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
	t.Cleanup(func() { mem.AssertSize(t, 0) })
	return mem
}

func allColumns(f *File) []int {
	columns := make([]int, f.Schema().NumFields())
	for i := range columns {
		columns[i] = i
	}
	return columns
}

// readAll returns one record for each row group that has rows. They are released when the test ends.
func readAll(t testing.TB, f *File, mem memory.Allocator) (records []arrow.RecordBatch, err error) {
	for i, g := range f.groups {
		req := source.Request{Group: i, Ranges: partition.Append(nil, partition.Range{Hi: g.rows}), Mem: mem}
		result, err := f.Read(t.Context(), allColumns(f), req)
		if err != nil {
			return nil, err
		}
		t.Cleanup(result.Release)
		records = append(records, result.Records...)
	}
	return records, nil
}

func randomRanges(rng *rand.Rand, rows int64) (ranges []partition.Range) {
	step := max(1, rows>>rng.IntN(5))
	for at := rng.Int64N(rows); at < rows; {
		r := partition.Range{Lo: at, Hi: min(rows, at+1+rng.Int64N(step)>>rng.IntN(4))}
		ranges, at = append(ranges, r), r.Hi+rng.Int64N(step+1)
	}
	return ranges
}

// requireRows requires the records to hold exactly the given rows of want.
func requireRows(t testing.TB, want arrow.RecordBatch, ranges []partition.Range, got []arrow.RecordBatch) {
	t.Helper()
	var at int64
	for _, record := range got {
		var from int64
		for _, r := range partition.Cut(ranges, partition.Range{Lo: at, Hi: at + record.NumRows()}) {
			for i, column := range record.Columns() {
				if !sameValues(want.Column(i), r, column, from) {
					t.Fatalf("rows %v of %v differ in column %q", r, ranges, record.ColumnName(i))
				}
			}
			from += r.Len()
		}
		at += record.NumRows()
	}
	require.Equal(t, partition.Rows(ranges), at)
}

func sameValues(want arrow.Array, r partition.Range, got arrow.Array, from int64) bool {
	if want.DataType().ID() != arrow.DICTIONARY && array.SliceEqual(want, r.Lo, r.Hi, got, from, from+r.Len()) {
		return true
	}
	a, b := array.NewSlice(want, r.Lo, r.Hi), array.NewSlice(got, from, from+r.Len())
	defer a.Release()
	defer b.Release()
	if want.DataType().ID() != arrow.DICTIONARY {
		return a.String() == b.String() // a NaN differs from itself
	}
	for i := range a.Len() {
		if a.ValueStr(i) != b.ValueStr(i) {
			return false
		}
	}
	return true
}

// inSmallParts calls run while every page that can be is read in parts, and those are small.
func inSmallParts(run func()) {
	literal, waypoint, mark := minLiteral, waypointBytes, stringMarkBytes
	defer func() { alwaysInParts, minLiteral, waypointBytes, stringMarkBytes = false, literal, waypoint, mark }()
	alwaysInParts, minLiteral, waypointBytes, stringMarkBytes = true, 12, 90, 40
	run()
}

// requireRanges reads random ranges of each group that has rows, locally and as if remote, from whole pages and from
// parts of them, and compares them with want.
func requireRanges(t testing.TB, data []byte, want []arrow.RecordBatch, reads int) {
	t.Helper()
	rng := rand.New(rand.NewPCG(1, uint64(len(data))))
	requireRandomRanges(t, rng, data, want, (reads+1)/2)
	inSmallParts(func() { requireRandomRanges(t, rng, data, want, (reads+1)/2) })
}

func requireRandomRanges(t testing.TB, rng *rand.Rand, data []byte, want []arrow.RecordBatch, reads int) {
	t.Helper()
	mem := checked(t)
	for _, remote := range []bool{false, true} {
		file, want := &memFile{data: data, remote: remote}, want
		f := open(t, file)
		for i, g := range f.groups {
			if g.rows == 0 {
				continue
			}
			requireLengths(t, f, i, want[0])
			for range reads {
				ranges, before := randomRanges(rng, g.rows), file.bytes.Load()
				result, err := f.Read(t.Context(), allColumns(f), source.Request{Group: i, Ranges: ranges, Mem: mem})
				require.NoError(t, err, "rows %v", ranges)
				requireRows(t, want[0], ranges, result.Records)
				require.Equal(t, file.bytes.Load()-before, result.Fetched)
				result.Release()

				result, err = readCoded(t, f, allColumns(f), source.Request{Group: i, Ranges: ranges, Mem: mem})
				require.NoError(t, err, "rows %v as codes", ranges)
				requireRows(t, want[0], ranges, result.Records)
				result.Release()
			}
			want = want[1:]
		}
	}
}

func init() { minCodedRows, minRowsPerCode = 0, 0 }

// readCoded reads as codes whatever has a dictionary, and decodes it.
func readCoded(t testing.TB, f *File, columns []int, req source.Request) (source.Result, error) {
	result, err := f.ReadCoded(t.Context(), columns, slices.Repeat([]bool{true}, len(columns)), req)
	for i, record := range result.Records {
		var arrays []arrow.ArrayData
		for _, column := range record.Columns() {
			column.Data().Retain()
			arrays = append(arrays, column.Data())
		}
		require.NoError(t, gather.Decode(req.Mem, arrays))
		result.Records[i] = gather.Record(record.Schema(), arrays, int(record.NumRows()))
		gather.Release(arrays)
		record.Release()
	}
	return result, err
}

func rowsFrom(lo, hi int64) []partition.Range { return []partition.Range{{Lo: lo, Hi: hi}} }

// read reads rows of the first group. They are released when the test ends.
func read(t testing.TB, f *File, mem memory.Allocator, ranges []partition.Range) source.Result {
	t.Helper()
	result, err := f.Read(t.Context(), allColumns(f), source.Request{Ranges: ranges, Mem: mem})
	require.NoError(t, err)
	t.Cleanup(result.Release)
	return result
}

// requireLengths requires the levels and the footer to tell the lengths of a group's lists.
func requireLengths(t testing.TB, f *File, group int, want arrow.RecordBatch) {
	t.Helper()
	for column, values := range want.Columns() {
		lists, ok := values.(array.ListLike)
		if !ok || f.itemsOf(column) == nil {
			continue
		}
		lengths, count := make([]uint32, lists.Len()), source.ItemCount{}
		for row := range lengths {
			if lo, hi := lists.ValueOffsets(row); lists.IsValid(row) && hi > lo {
				lengths[row] = uint32(hi - lo)
				count.Items += hi - lo
				count.Lists++
			}
		}
		got, err := f.Lengths(t.Context(), column, group)
		require.NoError(t, err)
		require.Equal(t, lengths, got, want.ColumnName(column))
		if counted, ok := f.Items(column, group); ok && lists.ListValues().NullN() == 0 {
			require.Equal(t, count, counted, want.ColumnName(column))
		}
	}
}
