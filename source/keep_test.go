package source_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
	inmemory "github.com/millrace-io/millrace/source/memory"
	"github.com/millrace-io/millrace/source/sourcetest"
)

// A ledger is a source that makes its rows as they are read, and notes each request. Its column id counts the rows,
// has zones of 1,000 rows, and is all that it has: it is no Projector.
type ledger struct {
	layout source.Layout
	hook   func(source.Request) error

	mu       sync.Mutex
	requests []source.Request
	fine     []int // the groups whose fine zones were asked for
	closed   int
}

// newLedger returns a ledger with a file for each group.
func newLedger(groups ...int64) *ledger {
	l := &ledger{}
	for i, rows := range groups {
		l.layout.Files = append(l.layout.Files, source.File{Name: fmt.Sprintf("part-%d", i), Digest: uint64(100 + i)})
		l.layout.Groups = append(l.layout.Groups, source.Group{File: i, Rows: rows, Bytes: 8 * rows, Stored: 8 * rows})
	}
	return l
}

func (l *ledger) Schema() *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil)
}
func (l *ledger) Layout() source.Layout { return l.layout }
func (l *ledger) Close() error          { l.closed++; return nil }

func (l *ledger) firstID(group int) int64 {
	return source.Layout{Groups: l.layout.Groups[:group]}.Rows()
}

func (l *ledger) Read(_ context.Context, req source.Request) (source.Result, error) {
	l.mu.Lock()
	l.requests = append(l.requests, req)
	l.mu.Unlock()
	if l.hook != nil {
		if err := l.hook(req); err != nil {
			return source.Result{}, err
		}
	}
	rows := int(partition.Rows(req.Ranges))
	buffer := pool.Buffer(req.Mem, 8*rows)
	defer buffer.Release()
	ids, first := pool.Cast[int64](buffer.Bytes())[:0], l.firstID(req.Group)
	for _, r := range req.Ranges {
		for row := r.Lo; row < r.Hi; row++ {
			ids = append(ids, first+row)
		}
	}
	data := array.NewData(arrow.PrimitiveTypes.Int64, rows, []*memory.Buffer{nil, buffer}, nil, 0, 0)
	defer data.Release()
	column := array.MakeFromData(data)
	defer column.Release()
	whole := array.NewRecordBatch(l.Schema(), []arrow.Array{column}, int64(rows))
	defer whole.Release()
	cut := int64(rows / 3)
	records := []arrow.RecordBatch{whole.NewSlice(0, cut), whole.NewSlice(cut, cut), whole.NewSlice(cut, int64(rows))}
	return source.Result{Records: records, Fetched: int64(8 * rows)}, nil
}

func (l *ledger) Zones(_ context.Context, req source.ZoneRequest) (result source.ZoneResult, _ error) {
	rows, first := l.layout.Groups[req.Group].Rows, l.firstID(req.Group)
	step := rows
	if req.Fine {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.fine, step, result.Fetched = append(l.fine, req.Group), 1000, 1
	}
	for lo := int64(0); lo < rows; lo += step {
		hi := min(lo+step, rows)
		result.Zones = append(result.Zones, filter.Zone{Rows: partition.Range{Lo: lo, Hi: hi}, Min: first + lo, Max: first + hi - 1})
	}
	return result, nil
}

func idColumn(records []arrow.RecordBatch) []int64 {
	ids := []int64{}
	for _, record := range records {
		ids = append(ids, record.Column(record.Schema().FieldIndices("id")[0]).(*array.Int64).Int64Values()...)
	}
	return ids
}

func mustKeep(t testing.TB, src source.Source, rows ...*roaring.Bitmap) *source.Selected {
	t.Helper()
	kept, err := source.Keep(src, rows)
	require.NoError(t, err)
	return kept
}

func everyNth(n, rows uint32) *roaring.Bitmap {
	kept := roaring.New()
	for row := uint32(0); row < rows; row += n {
		kept.Add(row)
	}
	return kept
}

func TestKeepEveryType(t *testing.T) {
	records := []arrow.RecordBatch{testenv.EveryType(0, 300), testenv.EveryType(300, 20), testenv.EveryType(320, 20), testenv.EveryType(340, 200)}
	rows := []*roaring.Bitmap{everyNth(3, 300), roaring.New(), nil, roaring.BitmapOf(1, 2, 3, 199)}
	open := func(t *testing.T) source.Source {
		src, err := inmemory.New(records...)
		require.NoError(t, err)
		return mustKeep(t, src, rows...)
	}
	sourcetest.Run(t, open)

	var want []arrow.RecordBatch
	for i, record := range records {
		for row := range record.NumRows() {
			if rows[i] == nil || rows[i].Contains(uint32(row)) {
				want = append(want, record.NewSlice(row, row+1))
			}
		}
	}
	sourcetest.Equal(t, want, sourcetest.ReadAll(t, open(t)))
}

func TestKeepReadsAnyRangesOfAnyRows(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	const rows = 300_000
	for range 20 {
		kept := roaring.New()
		for row := 0; row < rows; { // stretches that are empty, sparse, dense and full
			end, odds := min(row+1+random.IntN(80_000), rows), []int{0, 1, 30, 2500, 4999, 5000}[random.IntN(6)]
			for ; row < end; row++ {
				if random.IntN(5000) < odds {
					kept.Add(uint32(row))
				}
			}
		}
		if random.IntN(2) == 0 {
			kept.RunOptimize()
		}
		l, all := newLedger(rows), kept.ToArray()
		l.layout.Groups[0].Bytes <<= 3 * random.IntN(4)
		req, want := source.Request{Mem: memory.NewCheckedAllocator(memory.DefaultAllocator)}, []int64{}
		for lo := random.IntN(3); lo < len(all); lo += random.IntN(3) * random.IntN(9000) {
			hi := min(lo+1+random.IntN(40_000), len(all))
			req.Ranges = append(req.Ranges, partition.Range{Lo: int64(lo), Hi: int64(hi)})
			for ; lo < hi; lo++ {
				want = append(want, int64(all[lo]))
			}
		}
		read, err := mustKeep(t, l, kept).Read(t.Context(), req)
		require.NoError(t, err)
		require.True(t, slices.Equal(want, idColumn(read.Records)))
		read.Release()
		req.Mem.(*memory.CheckedAllocator).AssertSize(t, 0)
	}
}

func TestKeepSkipsLongGapsAndSaysWhatItFetches(t *testing.T) {
	l, kept := newLedger(1_000_000), everyNth(2, 1000)
	l.layout.Groups[0].Overhead = 100
	kept.Or(roaring.AddOffset(kept, 900_000))
	src := mustKeep(t, l, kept)
	assert.Equal(t, []source.Group{{Rows: 1000, Bytes: 8000, Stored: 2 * (8*999 + 100), Overhead: 100}}, src.Layout().Groups)
	assert.Len(t, idColumn(sourcetest.ReadAll(t, src)), 1000)
	require.Len(t, l.requests, 1)
	assert.Equal(t, []partition.Range{{Lo: 0, Hi: 999}, {Lo: 900_000, Hi: 900_999}}, l.requests[0].Ranges)

	l.layout.Groups[0].Overhead = l.layout.Groups[0].Stored
	assert.Equal(t, []source.Group{{Rows: 1000, Bytes: 8000, Stored: 8e6, Overhead: 8e6}}, mustKeep(t, l, kept).Layout().Groups)
}

func TestKeepHoldsLittleOfAHugeGroup(t *testing.T) {
	const rows = 8_000_000
	l, mem := newLedger(rows), pool.Heap()
	src := mustKeep(t, l, everyNth(1000, rows))
	req := source.Request{Ranges: []partition.Range{{Hi: rows / 1000}}, Mem: mem}
	read, err := src.Read(t.Context(), req)
	require.NoError(t, err)
	assert.Len(t, idColumn(read.Records), rows/1000)
	read.Release()
	_, peak := mem.Used()
	assert.Less(t, peak, int64(5<<20))

	checked := memory.NewCheckedAllocator(memory.DefaultAllocator)
	l.requests, req.Mem = nil, checked
	l.hook = func(source.Request) error { return map[int]error{2: errors.ErrUnsupported}[len(l.requests)] }
	_, err = src.Read(t.Context(), req)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	checked.AssertSize(t, 0)
}

func TestKeepRenumbersZones(t *testing.T) {
	result, err := mustKeep(t, newLedger(4000), roaring.BitmapOf(5, 999, 2000)).Zones(t.Context(), source.ZoneRequest{Path: []string{"id"}, Fine: true})
	require.NoError(t, err)
	assert.Equal(t, source.ZoneResult{Fetched: 1, Zones: []filter.Zone{
		{Rows: partition.Range{Lo: 0, Hi: 2}, Min: int64(0), Max: int64(999)},
		{Rows: partition.Range{Lo: 2, Hi: 3}, Min: int64(2000), Max: int64(2999)},
	}}, result)
}

func TestKeepKnowsWhereItsRowsAreStored(t *testing.T) {
	l := newLedger(100)
	l.layout.Groups[0].First = 1000
	file, row := source.NewIndex(mustKeep(t, mustKeep(t, l, everyNth(10, 100)), roaring.BitmapOf(2, 7))).Origin(0, 1)
	assert.Equal(t, "part-0", file)
	assert.EqualValues(t, 1070, row)
}

func TestKeepRefusesRowsThatAreNotThere(t *testing.T) {
	_, err := source.Keep(newLedger(10), []*roaring.Bitmap{roaring.BitmapOf(10)})
	assert.EqualError(t, err, "part-0: row 10 is to be kept, but its group ends at row 9")
	_, err = source.Keep(newLedger(10), nil)
	assert.ErrorContains(t, err, "for 0 groups, but the source has 1")
}
