package millrace_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"go.uber.org/goleak"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/transform"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A table is a source whose rows are worked out from their numbers, so that a row that came apart shows.
type table struct {
	layout source.Layout
	before func(ctx context.Context, req source.Request) error // called at each read
	read   atomic.Int64                                        // rows
}

var tableSchema = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64},
	{Name: "name", Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "wide", Type: arrow.FixedSizeListOf(5, arrow.PrimitiveTypes.Int64)},
}, nil)

const tableRowBytes = 60

// newTable returns a table with one file, of one group, for each length.
func newTable(lengths ...int64) *table {
	t := new(table)
	for i, rows := range lengths {
		t.layout.Files = append(t.layout.Files, source.File{Name: fmt.Sprintf("part-%d", i), Digest: uint64(i)})
		t.layout.Groups = append(t.layout.Groups, source.Group{File: i, Rows: rows, Bytes: rows * tableRowBytes, Stored: rows * tableRowBytes})
	}
	return t
}

func (t *table) Schema() *arrow.Schema { return tableSchema }
func (t *table) Layout() source.Layout { return t.layout }
func (t *table) Close() error          { return nil }

func (t *table) Read(ctx context.Context, req source.Request) (source.Result, error) {
	if t.before != nil {
		if err := t.before(ctx, req); err != nil {
			return source.Result{}, err
		}
	}
	first := source.Layout{Groups: t.layout.Groups[:req.Group]}.Rows()
	b := array.NewRecordBuilder(req.Mem, tableSchema)
	defer b.Release()
	var result source.Result
	for _, r := range req.Ranges {
		for id := first + r.Lo; id < first+r.Hi; id++ {
			b.Field(0).(*array.Int64Builder).Append(id)
			if id%5 == 0 {
				b.Field(1).AppendNull()
			} else {
				b.Field(1).(*array.StringBuilder).Append(fmt.Sprint(id))
			}
			wide := b.Field(2).(*array.FixedSizeListBuilder)
			wide.Append(true)
			wide.ValueBuilder().(*array.Int64Builder).AppendValues([]int64{id, 1, 2, 3, -id}, nil)
		}
		t.read.Add(r.Len())
		result.Fetched += r.Len() * tableRowBytes
		result.Records = append(result.Records, b.NewRecordBatch())
	}
	return result, nil
}

// A row is what a test keeps of a delivered one.
type row struct {
	id, noise int64
	padding   bool
}

func rowsOf(t *testing.T, batch arrow.RecordBatch) []row {
	t.Helper()
	rows := make([]row, batch.NumRows())
	names, wide := batch.Column(1).(*array.String), batch.Column(2).(*array.FixedSizeList)
	for i, id := range batch.Column(0).(*array.Int64).Int64Values() {
		_, end := wide.ValueOffsets(i)
		if names.IsNull(i) != (id%5 == 0) || names.IsValid(i) && names.Value(i) != fmt.Sprint(id) || wide.ListValues().(*array.Int64).Value(int(end)-1) != -id {
			t.Fatalf("row %d came apart: %v", id, batch)
		}
		rows[i].id = id
		for c, column := range batch.Columns() {
			switch batch.ColumnName(c) {
			case "noise":
				rows[i].noise = column.(*array.Int64).Value(i)
			case transform.PaddingColumn:
				rows[i].padding = column.(*array.Boolean).Value(i)
			}
		}
	}
	return rows
}

// withLoader runs use on a loader, and fails if a buffer outlives it.
func withLoader(t *testing.T, src source.Source, opts millrace.Options, use func(*millrace.Loader)) {
	t.Helper()
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	opts.Allocator = mem
	loader, err := millrace.New(src, opts)
	if err != nil {
		t.Fatalf("%+v: %v", opts, err)
	}
	defer loader.Close()
	use(loader)
	if err := loader.Close(); err != nil {
		t.Fatal(err)
	}
	mem.AssertSize(t, 0)
}

// take returns up to limit steps of an epoch, or all of them if limit is negative.
func take(t *testing.T, loader *millrace.Loader, epoch, limit int) (steps [][]row) {
	t.Helper()
	if limit == 0 {
		return nil
	}
	for batch, err := range loader.Epoch(t.Context(), epoch).All() {
		if err != nil {
			t.Fatal(err)
		}
		if !batch.Schema().Equal(loader.Schema()) {
			t.Fatalf("a batch has %v, not %v", batch.Schema(), loader.Schema())
		}
		steps = append(steps, rowsOf(t, batch))
		if batch.Release(); len(steps) == limit {
			break
		}
	}
	return steps
}

func epochOf(t *testing.T, src source.Source, opts millrace.Options, epoch int) (steps [][]row) {
	t.Helper()
	withLoader(t, src, opts, func(loader *millrace.Loader) { steps = take(t, loader, epoch, -1) })
	return steps
}

func sameSteps(t *testing.T, what string, got, want [][]row) {
	t.Helper()
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// idsOf lists the rows that are not padding.
func idsOf(steps [][]row) (ids []int64) {
	for _, r := range slices.Concat(steps...) {
		if !r.padding {
			ids = append(ids, r.id)
		}
	}
	return ids
}

func eachOnce(t *testing.T, ids []int64, rows int64) {
	t.Helper()
	ids = slices.Sorted(slices.Values(ids))
	if int64(len(ids)) != rows || int64(len(slices.Compact(ids))) != rows || ids[rows-1] != rows-1 {
		t.Fatalf("want each of %d rows once, got %v", rows, ids)
	}
}

// throughJSON returns a state as a later process would have it.
func throughJSON(t *testing.T, state millrace.State) *millrace.State {
	t.Helper()
	text, err := json.Marshal(state)
	if err != nil {
		t.Fatal(err)
	}
	read := new(millrace.State)
	if err := json.Unmarshal(text, read); err != nil {
		t.Fatal(err)
	}
	return read
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("want an error with %q, got: %v", part, err)
		}
	}
}

func keep(_ context.Context, _ transform.Call, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	in.Retain()
	return in, nil
}

// noise adds a random column, which shows whether a transform saw the same batch with the same random numbers.
var noise = transform.Map("noise", func(_ context.Context, call transform.Call, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	b := array.NewInt64Builder(call.Mem)
	defer b.Release()
	for range in.NumRows() {
		b.Append(call.Rand.Int64N(1000))
	}
	column := b.NewArray()
	defer column.Release()
	schema := arrow.NewSchema(append(in.Schema().Fields(), noiseField), nil)
	return array.NewRecordBatch(schema, append(slices.Clone(in.Columns()), column), -1), nil
}).Adds(noiseField)

var noiseField = arrow.Field{Name: "noise", Type: arrow.PrimitiveTypes.Int64}

// thinOut drops random rows, and now and then a whole batch.
var thinOut = transform.Filter("thin", func(_ context.Context, call transform.Call, in arrow.RecordBatch) ([]bool, error) {
	mask, share := make([]bool, in.NumRows()), call.Rand.IntN(4)
	for i := range mask {
		mask[i] = call.Rand.IntN(3) < share
	}
	return mask, nil
})
