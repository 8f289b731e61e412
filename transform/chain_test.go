package transform_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/transform"
)

func returning(record arrow.RecordBatch) transform.Func {
	return func(context.Context, transform.Call, arrow.RecordBatch) (arrow.RecordBatch, error) {
		if record != nil {
			record.Retain()
		}
		return record, nil
	}
}

func masking(mask ...bool) transform.Transform {
	return transform.Filter("mask", func(context.Context, transform.Call, arrow.RecordBatch) ([]bool, error) { return mask, nil })
}

func TestOutputsAreHeldToWhatWasDeclared(t *testing.T) {
	in := testenv.Record(t, col("a", i64, `[1, null]`))
	for want, step := range map[string]transform.Transform{
		"f returned no record":                            transform.Map("f", returning(nil)),
		"f returned 1 rows for 2":                         transform.Map("f", returning(in.NewSlice(0, 1))),
		"f returned the columns (a), not (a, b); declare": transform.Map("f", returning(in)).Adds(arrow.Field{Name: "b", Type: i64}),
		`f returned the column "a" as int64, not int32`:   transform.FlatMap("f", returning(in)).Adds(arrow.Field{Name: "a", Type: i32}),
		`f returned nulls in the column "a"`:              transform.Map("f", returning(in)).Returns(arrow.Field{Name: "a", Type: i64}),
		"the mask has 1 elements for 2 rows":              masking(true),
		"f: the function is nil":                          transform.Filter("f", nil),
		"a transform is nil":                              nil,
	} {
		_, err := transformed(t, in, step)
		assert.ErrorContains(t, err, want)
	}
}

func TestLabelsThatChangeNoValueMayDiffer(t *testing.T) {
	tagged := arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{"7"})
	nested := func(item arrow.Field, tag arrow.Metadata) arrow.DataType {
		return arrow.StructOf(arrow.Field{Name: "l", Type: arrow.ListOfField(item), Nullable: true, Metadata: tag})
	}
	in := testenv.Record(t, col("a", nested(arrow.Field{Name: "element", Type: i32}, tagged), `[{"l": [1]}]`))
	made := testenv.Record(t, col("a", nested(arrow.Field{Name: "item", Type: i32, Nullable: true}, arrow.Metadata{}), `[{"l": [2]}]`))
	out, err := transformed(t, in, transform.Map("f", returning(made)))
	require.NoError(t, err)
	assert.True(t, arrow.TypeEqual(in.Column(0).DataType(), out.Column(0).DataType(), arrow.CheckMetadata()))
	assert.Equal(t, `{[[2]]}`, out.Column(0).String())

	wider := testenv.Record(t, col("a", nested(arrow.Field{Name: "element", Type: i64}, tagged), `[{"l": [2]}]`))
	_, err = transformed(t, in, transform.Map("f", returning(wider)))
	assert.ErrorContains(t, err, `returned the column "a" as`)
}

func TestFilterKeepsRowsOfEveryType(t *testing.T) {
	in := testenv.EveryType(0, 6).NewSlice(1, 6)
	for _, c := range []struct {
		mask   []bool
		lo, hi int64
	}{{[]bool{false, true, true, true, false}, 1, 4}, {make([]bool, 5), 0, 0}, {[]bool{true, true, true, true, true}, 0, 5}} {
		out, err := transformed(t, in, masking(c.mask...))
		require.NoError(t, err)
		require.Equal(t, c.hi-c.lo, out.NumRows())
		for i, column := range out.Columns() {
			for row := range column.Len() {
				assert.Equal(t, in.Column(i).ValueStr(int(c.lo)+row), column.ValueStr(row))
			}
		}
	}
}

func TestAScanReadsOnlyWhatItsColumnIsMadeFrom(t *testing.T) {
	var scans [][]string
	scaler := transform.Standardize("z")
	steps := parseAll(t, "hash(s)", "sleep(call=1h)", "stack(n, x, into=m)", "fill_null(m, 0)", "densify(i, v, 1)", "rename(m, z)")
	_, err := transform.Chain(transform.Chain(steps...), scaler).Bind(t.Context(), inputOf(sample(t), 1, &scans))
	require.NoError(t, err)
	assert.Equal(t, [][]string{{"n", "x"}}, scans)
	assert.Equal(t, []float64{150.5, 0.25}, scaler.Moments("z").Mean)
}

func TestAScanGoesThroughUsersFunctions(t *testing.T) {
	labels := transform.EncodeLabels("s", transform.LabelOptions{})
	_, err := bind(t, sample(t), transform.FilterColumn("small", "n", func(n int64) bool { return n < 9 }), labels)
	require.NoError(t, err)
	assert.Equal(t, []string{"b"}, labels.Classes())

	_, err = bind(t, sample(t), transform.MapColumn("s", "s", func(string) string { panic("boom") }), transform.EncodeLabels("s", transform.LabelOptions{}))
	assert.ErrorContains(t, err, "boom")

	_, err = transform.Standardize("x").Bind(t.Context(), transform.Input{Schema: sample(t).Schema()})
	assert.ErrorContains(t, err, "cannot be scanned")
}

type closing struct{ closed *int }

func (c closing) Bind(_ context.Context, in transform.Input) (transform.Bound, error) {
	return transform.Bound{Schema: in.Schema, Apply: returning(nil), Close: func() error { *c.closed++; return nil }}, nil
}

func TestAFailedBindClosesWhatWasBound(t *testing.T) {
	closed := 0
	_, err := bind(t, sample(t), closing{&closed}, closing{&closed}, transform.Select("missing"))
	require.Error(t, err)
	assert.Equal(t, 2, closed)
}

func TestAPanicLeaksNothing(t *testing.T) {
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	defer mem.AssertSize(t, 0)
	bound, err := bind(t, sample(t), transform.Log1p("i"), transform.MapColumn("i", "j", func(float64) int8 { panic("boom") }))
	require.NoError(t, err)
	assert.Panics(t, func() { _, _ = bound.Apply(t.Context(), transform.Call{Mem: mem}, sample(t)) })
}

func TestMapColumn(t *testing.T) {
	in := testenv.Record(t, col("s", &arrow.DictionaryType{IndexType: i8, ValueType: str}, `["x", "ab", null]`), col("l", arrow.ListOf(i32), `[[9], [1, null, 2], null]`))
	out, err := transformed(t, in.NewSlice(1, 3),
		transform.MapColumn("s", "s", func(s string) string { return strings.Repeat(s, 50) }),
		transform.MapColumn("l", "odd", func(n int64) bool { return n%2 == 1 }),
		transform.MapColumn("odd", "l", func(odd bool) float32 { return map[bool]float32{true: 0.5}[odd] }))
	require.NoError(t, err)
	requireColumns(t, out, col("s", str, `["`+strings.Repeat("ab", 50)+`", null]`),
		col("l", arrow.ListOf(f32), `[[0.5, null, 0], null]`), col("odd", arrow.ListOf(arrow.FixedWidthTypes.Boolean), `[[true, null, false], null]`))
}

func TestMatrices(t *testing.T) {
	in := testenv.Record(t, col("m", arrow.ListOf(f32), `[[9], [1, 2], [3, 4], null]`))
	double := transform.MapMatrix("m", func(_ transform.Call, m transform.Matrix[float32]) error {
		m.Row(m.Rows - 1)[0] *= 2
		return nil
	})
	out, err := transformed(t, in.NewSlice(1, 3), double)
	require.NoError(t, err)
	requireColumns(t, out, col("m", arrow.ListOf(f32), `[[1, 2], [6, 4]]`))

	m, err := transform.MatrixOf[float32](in.NewSlice(1, 3), "m")
	require.NoError(t, err)
	assert.Equal(t, transform.Matrix[float32]{Rows: 2, Cols: 2, Values: []float32{1, 2, 3, 4}}, m, "the input is as it was")
	assert.Same(t, &in.Column(0).(*array.List).ListValues().(*array.Float32).Float32Values()[1], &m.Values[0])

	_, err = transform.MatrixOf[float64](in, "m")
	assert.ErrorContains(t, err, "cast it first")
	_, err = transformed(t, in.NewSlice(0, 2), double)
	assert.ErrorContains(t, err, "pad the lists")
	_, err = transformed(t, in.NewSlice(1, 4), double)
	assert.ErrorContains(t, err, "cannot hold nulls")
	errMine := errors.New("mine")
	_, err = transformed(t, in.NewSlice(1, 3), transform.DeriveMatrix("m", "n", 3, func(_ transform.Call, _, _ transform.Matrix[int8]) error { return errMine }))
	assert.ErrorIs(t, err, errMine)
}
