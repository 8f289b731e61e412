package parquetread

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/source"
)

var vectors = sync.OnceValue(func() arrow.RecordBatch {
	return newGenerator(1, 0, 200).record(3000, arrow.FixedSizeListOf(100, float32s), arrow.ListOf(float32s), int32s)
})

func TestReadsOnlyThePagesAskedFor(t *testing.T) {
	eachLayout(t, []compress.Compression{compress.Codecs.Snappy, compress.Codecs.Gzip}, func(t *testing.T, l layout) {
		file := &memFile{data: write(t, vectors(), l.options(64<<10, plain, parquet.WithCompressionLevel(1))...)}
		f, mem := open(t, file), pool.Heap()
		first, second := read(t, f, mem, rowsFrom(2000, 2010)), read(t, f, mem, rowsFrom(1000, 1010))
		requireRows(t, vectors(), rowsFrom(1000, 1010), second.Records)
		require.Less(t, second.Fetched, file.Size()/7)
		require.Less(t, first.Fetched, file.Size()/2, "finding the pages takes part of each, at most")
		_, peak := mem.Used()
		require.Less(t, peak, file.Size()/4)
	})
}

func TestAWholeGroupIsFetchedOnce(t *testing.T) {
	f := open(t, &memFile{data: write(t, vectors(), layout{}.options(4<<10)...)})
	groups, err := f.Groups(t.Context(), allColumns(f))
	require.NoError(t, err)
	require.Equal(t, groups[0].Stored, read(t, f, checked(t), rowsFrom(0, 3000)).Fetched)
}

func TestTheDictionaryIsFetchedOnlyIfNeeded(t *testing.T) {
	record := newGenerator(1, 0, 0).record(100_000, int32s)
	data := write(t, record, layout{index: true}.options(4<<10, parquet.WithDictionaryPageSizeLimit(100<<10),
		parquet.WithCompression(compress.Codecs.Snappy))...)
	for _, remote := range []bool{false, true} {
		f := open(t, &memFile{data: data, remote: remote})
		require.Less(t, read(t, f, checked(t), rowsFrom(90_000, 90_010)).Fetched, int64(20<<10))
		require.Greater(t, read(t, f, checked(t), rowsFrom(20_000, 20_010)).Fetched, int64(100<<10))
	}
}

func TestRoundTripsToRemoteFiles(t *testing.T) {
	eachLayout(t, snappy, func(t *testing.T, l layout) {
		data := write(t, vectors(), l.options(16<<10, parquet.WithDictionaryPageSizeLimit(100<<10))...)
		synctest.Test(t, func(t *testing.T) {
			file := &memFile{data: data, remote: true, onRead: func() error { time.Sleep(time.Second); return nil }}
			trips := func(do func()) int {
				start := time.Now()
				do()
				return int(time.Since(start) / time.Second)
			}
			var f *File
			require.Equal(t, 1, trips(func() { f = open(t, file) }))
			require.Equal(t, 1, trips(func() { read(t, f, checked(t), rowsFrom(0, 3000)) }))
			// Without an index, each header up to the last rows takes a trip.
			first := trips(func() { read(t, f, checked(t), rowsFrom(2990, 3000)) })
			require.Equal(t, l.index, first == 2, first)
			require.Equal(t, 1, trips(func() { read(t, f, checked(t), rowsFrom(200, 210)) }))
			scattered := append(rowsFrom(220, 230), rowsFrom(2900, 2910)...)
			require.Equal(t, 1, trips(func() { read(t, f, checked(t), scattered) }))
		})
	})
}

func TestLargeRemoteChunksAreScannedInBlocks(t *testing.T) {
	defer func(size int64) { remoteScan = size }(remoteScan)
	remoteScan = 300 << 10
	file := &memFile{data: write(t, vectors(), layout{}.options(4<<10, plain)...), remote: true}
	mem := pool.Heap()
	requireRows(t, vectors(), rowsFrom(5, 50), read(t, open(t, file), mem, rowsFrom(5, 50)).Records)
	_, peak := mem.Used()
	require.Less(t, peak, file.Size()/3)
	require.Less(t, file.reads.Load(), int64(30))
}

func TestRemotePagesAreFoundByTheirHeadersAndOnlyAsFarAsNeeded(t *testing.T) {
	lists := newGenerator(1, 0.1, 60).record(20_000, arrow.ListOf(int64s))
	for _, record := range []arrow.RecordBatch{vectors(), lists} {
		data := write(t, record, layout{}.options(64<<10, plain)...)
		file := &memFile{data: data, remote: true}
		f, rows := open(t, file), record.NumRows()
		var walked int
		for _, at := range []int64{0, rows / 4, rows / 8, rows / 2, rows - 3} {
			ranges, before := rowsFrom(at, at+3), file.bytes.Load()
			requireRows(t, record, ranges, read(t, f, checked(t), ranges).Records)
			require.Less(t, file.bytes.Load()-before, file.Size()/4)
			chunks := f.groups[0].kept.chunks
			largest := 0
			for i := range chunks {
				if chunks[i].size() > chunks[largest].size() {
					largest = i
				}
			}
			m := *chunks[largest].pageMap.Load()
			require.Equal(t, at == rows-3, m.covers(rows))
			require.GreaterOrEqual(t, len(m), walked)
			walked = len(m)
		}
		requireRanges(t, data, []arrow.RecordBatch{record}, 20)
	}
}

func TestConcurrentReadsShareThePageMap(t *testing.T) {
	data := write(t, vectors(), layout{}.options(4<<10, plain)...)
	alone, together := &memFile{data: data}, &memFile{data: data}
	f, shared, mem := open(t, alone), open(t, together), checked(t)
	var readers sync.WaitGroup
	results, errs := make([]source.Result, 8), make([]error, 8)
	for i := range int64(8) {
		ranges := rowsFrom(300*i, 300*i+20)
		read(t, f, mem, ranges)
		readers.Go(func() {
			results[i], errs[i] = shared.Read(t.Context(), allColumns(shared), source.Request{Ranges: ranges, Mem: mem})
		})
	}
	readers.Wait()
	require.NoError(t, errors.Join(errs...))
	for i, result := range results {
		requireRows(t, vectors(), rowsFrom(300*int64(i), 300*int64(i)+20), result.Records)
		result.Release()
	}
	require.Equal(t, alone.bytes.Load(), together.bytes.Load())
}

func TestRecordsAreSplitBeforeOffsetsOverflow(t *testing.T) {
	defer func(limit int) { maxOffset = limit }(maxOffset)
	for _, kind := range []arrow.DataType{texts, arrow.ListOf(int32s), arrow.ListOf(message)} {
		record := newGenerator(1, 0.1, 9).record(500, int64s, kind)
		f := open(t, &memFile{data: write(t, record, layout{}.options(100)...)})
		maxOffset = 700
		result := read(t, f, checked(t), rowsFrom(0, 500))
		require.Greater(t, len(result.Records), 2)
		requireRows(t, record, rowsFrom(0, 500), result.Records)
		maxOffset = 2
		_, err := readAll(t, f, checked(t))
		require.ErrorIs(t, err, errTooLarge)
	}
}

func TestNullFixedSizeLists(t *testing.T) {
	record := testenv.Record(t, testenv.Column{Name: "v", Type: arrow.ListOf(texts), JSON: `[["a", null], null, ["b", "c"], ["d", "e"], null]`})
	want := testenv.Record(t, testenv.Column{Name: "v", Type: arrow.FixedSizeListOf(2, texts), JSON: `[["a", null], null, ["b", "c"], ["d", "e"], null]`})
	storedAs := func(kind arrow.DataType) *memFile {
		var origin footer
		data := write(t, testenv.Record(t, testenv.Column{Name: "v", Type: kind, JSON: `[]`}))
		rewriteFooter(t, data, func(meta *footer) { origin = *meta })
		return rewriteFooter(t, write(t, record), func(meta *footer) { meta.Metadata = origin.Metadata })
	}
	requireRanges(t, storedAs(want.Column(0).DataType()).data, []arrow.RecordBatch{want}, 20)
	_, err := readAll(t, open(t, storedAs(arrow.FixedSizeListOf(3, texts))), checked(t))
	require.ErrorContains(t, err, "a list of 2 items, but the file's Arrow schema says 3")
}

func TestDictionariesHoldEveryValue(t *testing.T) {
	record := newGenerator(1, 0.1, 0).record(500, category)
	want := record.Column(0).(*array.Dictionary).Dictionary()
	for _, option := range []parquet.WriterProperty{plain, parquet.WithDictionaryDefault(true)} {
		file := &memFile{data: write(t, record, layout{}.options(100, option)...), remote: true}
		dictionaries, err := open(t, file).Dictionaries(t.Context(), 0)
		require.NoError(t, err)
		require.Len(t, dictionaries, 1)
		require.True(t, array.Equal(want, dictionaries[0]))
	}
}

func TestChosenColumns(t *testing.T) {
	record := newGenerator(1, 0.1, 3).record(200, message, texts, int32s)
	f := open(t, &memFile{data: write(t, record, layout{}.options(100)...)})
	for _, columns := range [][]int{{2, 0}, {1, 1}, {}} {
		result, err := f.Read(t.Context(), columns, source.Request{Ranges: rowsFrom(10, 90), Mem: checked(t)})
		require.NoError(t, err)
		got := result.Records[0]
		require.EqualValues(t, 80, got.NumRows())
		require.Len(t, got.Columns(), len(columns))
		for i, column := range columns {
			require.Equal(t, record.ColumnName(column), got.ColumnName(i))
			require.True(t, array.SliceEqual(record.Column(column), 10, 90, got.Column(i), 0, 80))
		}
		result.Release()
	}
}

func TestGroupsEstimateSizes(t *testing.T) {
	prompts := testenv.Record(t, testenv.Column{
		Name: "prompt", Type: texts, JSON: "[" + strings.Repeat(`"`+strings.Repeat("p", 2000)+`",`, 999) + "null]",
	})
	for _, record := range []arrow.RecordBatch{vectors(), prompts, newGenerator(1, 0, 9).record(3000, everyKind...)} {
		data := write(t, record, layout{codec: compress.Codecs.Snappy}.options(16<<10)...)
		for _, file := range []*memFile{{data: data}, rewriteFooter(t, data, func(meta *footer) {
			for i := range meta.RowGroups[0].Columns {
				meta.RowGroups[0].Columns[i].Meta.Sizes.Text.Reset()
			}
		})} {
			f := open(t, file)
			groups, err := f.Groups(t.Context(), allColumns(f))
			require.NoError(t, err)
			require.InEpsilon(t, gather.RecordSize(read(t, f, checked(t), rowsFrom(0, record.NumRows())).Records[0]),
				groups[0].Bytes, 0.4, "%d columns", record.NumCols()) // a dictionary does not say how often each string is used
		}
	}
}

func TestOverheadIsTheCostOfACut(t *testing.T) {
	data := write(t, vectors(), layout{index: true}.options(16<<10, parquet.WithDictionaryPageSizeLimit(100<<10))...)
	f, rng := open(t, &memFile{data: data}), rand.New(rand.NewPCG(1, 1))
	groups, err := f.Groups(t.Context(), allColumns(f))
	require.NoError(t, err)
	var fetched, cuts int64
	for at := int64(0); at < 3000; cuts++ {
		end := min(3000, at+1+rng.Int64N(100))
		fetched, at = fetched+read(t, f, pool.Heap(), rowsFrom(at, end)).Fetched, end
	}
	require.InEpsilon(t, (fetched-groups[0].Stored)/(cuts-1), groups[0].Overhead, 0.3)
}

func TestDigestAndSharedSchemas(t *testing.T) {
	one, other := write(t, newGenerator(1, 0, 0).record(9, int64s)), write(t, newGenerator(2, 0, 0).record(9, int64s))
	a, moved, b := open(t, &memFile{data: one}), open(t, &memFile{data: one, remote: true}), open(t, &memFile{data: other})
	require.Equal(t, a.Digest(), moved.Digest())
	require.NotEqual(t, a.Digest(), b.Digest())
	require.Same(t, a.Schema(), b.Schema())
}

func TestFailuresAtEveryRead(t *testing.T) {
	data, broken := write(t, newGenerator(1, 0.1, 3).record(300, message, category), layout{}.options(300)...), errors.New("broken")
	for _, remote := range []bool{false, true} {
		for _, how := range []string{"fail", "cancel", "panic"} {
			for after, err := int64(1), broken; err != nil; after++ {
				file := &memFile{data: data, remote: remote}
				f := open(t, file)
				ctx, cancel := context.WithCancel(t.Context())
				file.reads.Store(0)
				file.onRead = func() error {
					switch {
					case file.reads.Load() < after:
					case how == "fail":
						return broken
					case how == "cancel":
						cancel()
					default:
						panic(broken)
					}
					return nil
				}
				var result source.Result
				result, err = f.Read(ctx, allColumns(f), source.Request{Ranges: rowsFrom(150, 200), Mem: checked(t)})
				require.True(t, err != nil || after > 1)
				if result.Release(); err != nil {
					require.ErrorIs(t, err, map[string]error{"fail": broken, "cancel": context.Canceled, "panic": errPanic}[how])
					require.Empty(t, result.Records)
				}
				cancel()
			}
		}
	}
}

func TestAChangedFileGivesNoRows(t *testing.T) {
	file := &memFile{data: write(t, newGenerator(1, 0, 0).record(9, texts))}
	f := open(t, file)
	file.closeErr = errors.New("changed")
	_, err := readAll(t, f, checked(t))
	require.Equal(t, file.closeErr, err)
	clear(file.data)
	_, err = readAll(t, f, checked(t))
	require.Equal(t, file.closeErr, err, "the change, not the damage, is reported")
}

func TestBadRequests(t *testing.T) {
	f := open(t, &memFile{data: write(t, newGenerator(1, 0, 0).record(9, texts))})
	for _, req := range []source.Request{
		{Group: 1}, {Ranges: rowsFrom(0, 10)}, {Ranges: rowsFrom(3, 3)}, {Ranges: append(rowsFrom(2, 5), rowsFrom(4, 6)...)},
	} {
		_, err := f.Read(t.Context(), []int{0}, req)
		require.ErrorContains(t, err, "row group")
	}
}
