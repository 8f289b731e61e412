package transform_test

import (
	"context"
	"encoding/json"
	"iter"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/transform"
)

var (
	i8, i32, i64 = arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64
	f32, f64     = arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64
	str          = arrow.BinaryTypes.String
)

func col(name string, t arrow.DataType, json string) testenv.Column {
	return testenv.Column{Name: name, Type: t, JSON: json}
}

// inputOf scans a record in pieces of the given size, and notes the columns that each scan asked for.
func inputOf(record arrow.RecordBatch, piece int64, scans *[][]string) transform.Input {
	return transform.Input{Schema: record.Schema(), Scan: func(_ context.Context, names ...string) iter.Seq2[arrow.RecordBatch, error] {
		*scans = append(*scans, names)
		chosen := record
		if len(names) > 0 {
			var fields []arrow.Field
			var columns []arrow.Array
			for _, name := range names {
				i := record.Schema().FieldIndices(name)[0]
				fields, columns = append(fields, record.Schema().Field(i)), append(columns, record.Column(i))
			}
			chosen = array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, record.NumRows())
		}
		return func(yield func(arrow.RecordBatch, error) bool) {
			for lo := int64(0); lo < chosen.NumRows() && yield(chosen.NewSlice(lo, min(lo+piece, chosen.NumRows())), nil); lo += piece {
				continue
			}
		}
	}}
}

func bind(t testing.TB, in arrow.RecordBatch, transforms ...transform.Transform) (transform.Bound, error) {
	return transform.Chain(transforms...).Bind(t.Context(), inputOf(in, 101, new([][]string)))
}

func parseAll(t testing.TB, texts ...string) (transforms []transform.Transform) {
	for _, text := range texts {
		parsed, err := transform.Parse(text)
		require.NoError(t, err)
		transforms = append(transforms, parsed)
	}
	return transforms
}

// transformsOf returns the transforms that a Python script named in a record's metadata.
func transformsOf(t testing.TB, record arrow.RecordBatch) []transform.Transform {
	var texts []string
	text, _ := record.Schema().Metadata().GetValue("transforms")
	require.NoError(t, json.Unmarshal([]byte(text), &texts))
	return parseAll(t, texts...)
}

// A soiled allocator hands out memory that is full of ones, as a pool may.
type soiled struct{ memory.Allocator }

func (s soiled) Free(b []byte) {
	memory.Set(b[:cap(b)], 0xff)
	s.Allocator.Free(b)
}

// applyTo applies bound, and checks at the end of the test that nothing has leaked.
func applyTo(t *testing.T, bound transform.Bound, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	mem := memory.NewCheckedAllocator(soiled{memory.DefaultAllocator})
	t.Cleanup(func() { mem.AssertSize(t, 0) })
	out, err := bound.Apply(t.Context(), transform.Call{Mem: mem, Rand: rand.New(rand.NewPCG(1, 2))}, in)
	if err == nil {
		t.Cleanup(out.Release)
	}
	return out, err
}

// usedPool returns a pool whose idle buffers are full of ones.
func usedPool() *pool.Pool {
	mem := pool.Heap()
	var buffers [][]byte
	for size := 4 << 10; size < 512<<10; size += size / 16 {
		buffers = append(buffers, mem.Allocate(size))
	}
	for _, b := range buffers {
		soiled{mem}.Free(b)
	}
	return mem
}

func transformed(t *testing.T, in arrow.RecordBatch, transforms ...transform.Transform) (arrow.RecordBatch, error) {
	bound, err := bind(t, in, transforms...)
	if err != nil {
		return nil, err
	}
	return applyTo(t, bound, in)
}

// requireColumns checks the names, types and values of a record.
func requireColumns(t *testing.T, got arrow.RecordBatch, want ...testenv.Column) {
	t.Helper()
	requireClose(t, testenv.Record(t, want...), got, 0)
}

// requireClose allows floats to differ by a share of their size.
func requireClose(t *testing.T, want, got arrow.RecordBatch, share float64) {
	t.Helper()
	require.Equal(t, want.NumCols(), got.NumCols(), "%v", got.Schema())
	require.Equal(t, want.NumRows(), got.NumRows())
	for i, column := range want.Columns() {
		require.Equal(t, want.ColumnName(i), got.ColumnName(i))
		require.Equal(t, column.DataType().String(), got.Column(i).DataType().String())
		require.NoError(t, array.ValidateFull(got.Column(i)))
		for row := range column.Len() {
			if !closeAt(column, got.Column(i), row, row, share) {
				t.Fatalf("column %q, row %d: got %v, want %v", want.ColumnName(i), row, got.Column(i).GetOneForMarshal(row), column.GetOneForMarshal(row))
			}
		}
	}
}

func closeAt(want, got arrow.Array, i, j int, share float64) bool {
	if want.IsNull(i) || got.IsNull(j) {
		return want.IsNull(i) == got.IsNull(j)
	}
	near := func(a, b float64) bool {
		return a == b || math.IsNaN(a) && math.IsNaN(b) || !math.IsInf(a, 0) && math.Abs(a-b) <= share*math.Abs(a)
	}
	switch want := want.(type) {
	case array.ListLike:
		lo, hi := want.ValueOffsets(i)
		from, to := got.(array.ListLike).ValueOffsets(j)
		same := hi-lo == to-from
		for k := int64(0); same && k < hi-lo; k++ {
			same = closeAt(want.ListValues(), got.(array.ListLike).ListValues(), int(lo+k), int(from+k), share)
		}
		return same
	case *array.Float16:
		return want.Value(i) == got.(*array.Float16).Value(j)
	case *array.Float32:
		return near(float64(want.Value(i)), float64(got.(*array.Float32).Value(j)))
	case *array.Float64:
		return near(want.Value(i), got.(*array.Float64).Value(j))
	}
	return want.ValueStr(i) == got.ValueStr(j)
}
