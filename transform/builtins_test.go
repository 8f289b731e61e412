package transform_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/transform"
)

func sample(t *testing.T) arrow.RecordBatch {
	return testenv.Record(t,
		col("n", i64, `[1, 300]`), col("x", f64, `[0.5, null]`), col("s", str, `["b", "a"]`),
		col("i", arrow.ListOf(i32), `[[0, 2, 2], [1]]`), col("v", arrow.ListOf(i8), `[[1, 100, 100], [4]]`),
		col("short", arrow.ListOf(f32), `[[1], [2]]`), col("holes", arrow.ListOf(f32), `[[1, 2, 3], [null]]`))
}

func TestMistakesAreRefusedBeforeAnyDataIsRead(t *testing.T) {
	for text, want := range map[string]string{
		"select(nn)":                          `select(nn): no column "nn"; the columns are n, x, s, i, v, short, holes`,
		"log1p(x, x)":                         "named twice",
		"drop(n, x, s, i, v, short, holes)":   "no column would be left",
		"rename(n, x)":                        `already a column "x"`,
		"log1p(x, s)":                         `column "s": the column is utf8, but must hold numbers`,
		"fill_null(n, 0.5)":                   `"0.5" is not a value of type int64`,
		"fill_null(v, 300)":                   "300 does not fit in int8",
		"standardize(x, s)":                   "must hold numbers",
		"standardize(x, mean=1)":              "1 means and 0 deviations",
		"standardize(x, mean=[1, 2], std=1)":  "do not match",
		"standardize(x, mean=1, std=0)":       "above 0",
		"normalize_l2(x)":                     "lists of numbers",
		"encode_labels(x)":                    "strings, integers or booleans",
		"encode_labels(n, classes=[a])":       `the class "a" is not a value of type int64`,
		"encode_labels(s, classes=[a, b, a])": "given twice",
		"hash(x)":                             "must hold strings",
		"mask(n, keep=2)":                     "cast it to string first",
		"pad(n, 3)":                           "must hold lists",
		"pad(i, 3, mask=n)":                   `already a column "n"`,
		"pad(i, 9999999999)":                  "must be from 1 to",
		"densify":                             `no column "X_indices"`,
		"densify(i, v)":                       "give the width",
		"densify(short, v, 3)":                "lists of integers",
		"stack(n, i)":                         "pad it first",
		"concat(s, i)":                        "strings, numbers or booleans",
		"concat(s, n, into=x)":                `already a column "x"`,
		"stack(n, into=s)":                    `already a column "s"`,
	} {
		var scans [][]string
		_, err := parseAll(t, text)[0].Bind(t.Context(), inputOf(sample(t), 1, &scans))
		assert.ErrorContains(t, err, want, text)
		assert.Empty(t, scans, text)
	}
}

func TestBadValuesAreErrors(t *testing.T) {
	for text, want := range map[string]string{
		"cast(n, int8)":                       "cast(n, to=int8): 300 does not fit in int8",
		"cast(n, x, int32)":                   `column "x": 0.5 has no exact value in int32`,
		"cast(n, bool)":                       "only 0 and 1",
		"cast(s, int32)":                      `"b" is not a value of type int32`,
		"stack(n, x, type=int8)":              `column "n": 300 does not fit`,
		"encode_labels(s, classes=[a])":       `the label "b" is not among the classes (a)`,
		"standardize(i)":                      "a list has 1 items, not 3",
		"standardize(i, mean=[1, 2], std=1)":  "a list has 3 items, not 2",
		"densify(i, v, 2)":                    "the index 2 is outside a row of 2",
		"densify(i, v, 3)":                    "add up to more than int8 holds",
		"densify(i, short, 3)":                "3 indices and 1 values",
		"densify(i, holes, width=3, into=id)": "null index or value",
	} {
		_, err := transformed(t, sample(t), parseAll(t, text)...)
		assert.ErrorContains(t, err, want, text)
	}
}

// Every transform either refuses a type, or gives valid arrays of the types that it declared, sliced or not.
func TestEveryType(t *testing.T) {
	in, worked := testenv.EveryType(0, 40), 0
	for _, field := range in.Schema().Fields() {
		for _, form := range []string{
			"cast(%s, string)", "cast(%s, float64)", "fill_null(%s, 1)", "log1p(%s)", "standardize(%s)", "normalize_l2(%s)",
			"encode_labels(%s)", "hash(%s)", "hash(%s, salt=x)", "mask(%s)", "pad(%s, 2)", "stack(%s)", "concat(%s)",
		} {
			t.Run(fmt.Sprintf(form, field.Name), func(t *testing.T) {
				bound, err := bind(t, in, parseAll(t, fmt.Sprintf(form, field.Name))...)
				if err != nil {
					return
				}
				whole, err := applyTo(t, bound, in)
				if err != nil {
					require.ErrorContains(t, err, "is not a value of type float64")
					return
				}
				part, err := applyTo(t, bound, in.NewSlice(11, 30))
				require.NoError(t, err)
				for i, column := range whole.Columns() {
					require.NoError(t, array.ValidateFull(column))
					for row := range part.Column(i).Len() {
						require.Equal(t, column.ValueStr(11+row), part.Column(i).ValueStr(row))
					}
				}
				worked++
			})
		}
	}
	assert.Greater(t, worked, 100)
}

func TestCommonPreparationOfCells(t *testing.T) {
	in := testenv.Record(t, col("X_indices", arrow.ListOf(i64), `[[0, 2], []]`), col("X_values", arrow.ListOf(f32), `[[1, 3], []]`))
	fields := in.Schema().Fields()
	fields[0].Metadata = arrow.NewMetadata([]string{transform.WidthKey}, []string{"3"})
	in = array.NewRecordBatch(arrow.NewSchema(fields, nil), in.Columns(), 2)
	out, err := transformed(t, in, parseAll(t, "cast(X_indices, int32)", "normalize_total(X_values)", "densify")...)
	require.NoError(t, err)
	requireColumns(t, out, col("X", arrow.FixedSizeListOf(3, f32), `[[2500, 0, 7500], [0, 0, 0]]`))
}

// Stored hashes must keep their meaning, so these never change.
func TestHashesAreStable(t *testing.T) {
	t.Setenv("SALT", "pepper")
	in := testenv.Record(t, col("a", str, `["millrace"]`), col("b", i32, `[-7]`), col("c", str, `["millrace"]`), col("d", i32, `[-7]`))
	out, err := transformed(t, in, parseAll(t, "hash(a, b)", "hash(c, d, salt_env=SALT)")...)
	require.NoError(t, err)
	var hashes []int64
	for _, column := range out.Columns() {
		hashes = append(hashes, column.(*array.Int64).Value(0))
	}
	assert.Equal(t, []int64{1115066422189812901, -3607984339107086412, 6410563092291551307, 4351812494253826708}, hashes)
}

func TestFittedParametersAreKeptForOtherData(t *testing.T) {
	train := testenv.Record(t, col("y", i32, `[10, 9, null, 10]`), col("x", f64, `[1, 5, 1, 5]`))
	other := testenv.Record(t, col("y", i64, `[10]`), col("x", f64, `[7]`))
	labels, scaler := transform.EncodeLabels("y", transform.LabelOptions{}), transform.Standardize("x")
	_, err := bind(t, train, labels, scaler)
	require.NoError(t, err)
	assert.Equal(t, []string{"9", "10"}, labels.Classes())
	assert.Equal(t, transform.Moments{Mean: []float64{3}, Std: []float64{2}}, scaler.Moments("x"))
	_, ok := labels.Decode(2)
	assert.False(t, ok)

	out, err := transformed(t, other, labels, scaler)
	require.NoError(t, err)
	requireColumns(t, out, col("y", i64, `[1]`), col("x", f64, `[2]`))
	assert.Equal(t, `["9","10"]`, out.Schema().Field(0).Metadata.ToMap()[transform.ClassesKey])

	out, err = transformed(t, other, labels, transform.Mask(0, "y"))
	require.NoError(t, err)
	assert.Zero(t, out.Schema().Field(0).Metadata.Len())
}

func TestFittingDoesNotDependOnHowTheScanIsCut(t *testing.T) {
	in := testenv.EveryType(0, 500)
	fit := func(piece int64) transform.Moments {
		scaler := transform.Standardize("fixed_list")
		_, err := transform.Chain(transform.Log1p("fixed_list"), scaler).Bind(t.Context(), inputOf(in, piece, new([][]string)))
		require.NoError(t, err)
		return scaler.Moments("fixed_list")
	}
	assert.Equal(t, fit(500), fit(7))
}

func TestNothingIsAllocatedForEachRow(t *testing.T) {
	small, large, mem := testenv.EveryType(0, 1200), testenv.EveryType(0, 2400), usedPool()
	for _, text := range []string{
		"cast(decimal, string)", "cast(id, string)", "cast(large_string, string)", "fill_null(string_view, dictionary, 1)",
		"log1p(list)", "standardize(fixed_list)", "normalize_l2(list)", "encode_labels(string_view)", "hash(string, id, salt=x)",
		"mask(string, keep=2)", "mask(bool, id)", "pad(list, 3)", "stack(id, fixed_list)",
	} {
		bound, err := bind(t, large, parseAll(t, text)...)
		require.NoError(t, err)
		allocations := func(in arrow.RecordBatch) float64 {
			return testing.AllocsPerRun(3, func() {
				out, err := bound.Apply(t.Context(), transform.Call{Mem: mem}, in)
				require.NoError(t, err)
				out.Release()
			})
		}
		assert.Less(t, allocations(large), allocations(small)+20, text)
	}
}

func TestSleepWaitsForEachCallAndRow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := transformed(t, sample(t), transform.Sleep(time.Hour, time.Minute))
		require.NoError(t, err)
		assert.Equal(t, time.Hour+2*time.Minute, time.Since(start))
	})
}

func TestSimulationsTakeTheirTimeUnlessCancelled(t *testing.T) {
	start := time.Now()
	_, err := transformed(t, sample(t), transform.Spin(time.Millisecond, 2*time.Millisecond))
	require.NoError(t, err)
	assert.GreaterOrEqual(t, time.Since(start), 5*time.Millisecond)

	for _, simulation := range parseAll(t, "spin(call=1h)", "sleep(call=1h)") {
		bound, err := bind(t, sample(t), simulation)
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		_, err = bound.Apply(ctx, transform.Call{}, sample(t))
		cancel()
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	}
}
