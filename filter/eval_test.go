package filter_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/testenv"
)

var (
	int32s  = arrow.PrimitiveTypes.Int32
	texts   = arrow.BinaryTypes.String
	pairOf  = arrow.StructOf(arrow.Field{Name: "n", Type: int32s, Nullable: true})
	newYork = &arrow.TimestampType{Unit: arrow.Second, TimeZone: "America/New_York"}
)

func column(name string, t arrow.DataType, json string) testenv.Column {
	return testenv.Column{Name: name, Type: t, JSON: json}
}

// These are the types and spellings that the comparison with DuckDB leaves out.
func TestEval(t *testing.T) {
	for _, c := range []struct {
		t     arrow.DataType
		json  string
		wants map[string][]int
	}{
		{arrow.PrimitiveTypes.Int64, `[9007199254740992, "9007199254740993", null, -1]`, map[string][]int{
			"x = 9007199254740993.0": {1}, "x < 1e300": {0, 1, 3}, "x > -inf": {0, 1, 3}, "x >= nan": {}, "x is not nan": {0, 1, 3},
			"x = ' -1 '": {3}, "x in []": {}, "x not in []": {0, 1, 3}, "x == None": {2}, "x = null": {}, "not null": {}, "not false": {0, 1, 2, 3},
		}},
		{arrow.PrimitiveTypes.Float32, `[0.1, 3e38, "+Inf", "NaN", "-Inf"]`, map[string][]int{
			"x = 1e-1": {0}, "x > 1e300": {2, 3}, "x = 1e300": {}, "x >= -1e300": {0, 1, 2, 3}, "x between 1 and nan": {1, 2, 3},
		}},
		{arrow.FixedWidthTypes.Float16, `[0.5, 65504, null, -2]`, map[string][]int{"x = 0.50001": {0}, "x < 70000": {0, 1, 3}, "x < 0": {3}}},
		{&arrow.Decimal32Type{Precision: 5, Scale: 2}, `["1.10", "-1.11", null]`, map[string][]int{"x = 1.1": {0}, "x < -1.105": {1}}},
		{&arrow.Decimal256Type{Precision: 60, Scale: 1}, `["1e50", "-1e50", "0.1"]`, map[string][]int{"x > 1e49": {0}, "x in (-1e50, .1)": {1, 2}}},
		{arrow.FixedWidthTypes.Date32, `["2024-01-31", "2024-02-01"]`, map[string][]int{
			"x = '2024/1/31'": {0}, "x > '2024-01-31 12:00'": {1}, "x = '2024-01-31 12:00'": {}, "x = date('2024-02-01')": {1},
		}},
		{arrow.FixedWidthTypes.Date64, `["2024-01-31", "2024-02-01"]`, map[string][]int{"x < '2024-02-01'": {0}}},
		{newYork, `[0, 18000, 19800]`, map[string][]int{
			"x = '1970-01-01'": {1}, "x = '1970-01-01T00:00:00Z'": {0}, "x = '1970-01-01 11:00+05:30'": {2},
			"x = '1970-01-01 05:00:00 UTC'": {1}, "x = '1969-12-31 16:00:00-08'": {0}, "x < '1970-01-01 00:00:00.5'": {0, 1},
		}},
		{arrow.FixedWidthTypes.Timestamp_ns, `[0, 1]`, map[string][]int{"x < '9999-12-31'": {0, 1}, "x = '1970-01-01 00:00:00.000000001'": {1}}},
		{arrow.FixedWidthTypes.Time32s, `[3600, 3601]`, map[string][]int{"x > '1:00'": {1}}},
		{arrow.FixedWidthTypes.Duration_ms, `[5400000, 86400000, 1]`, map[string][]int{
			"x = interval '1 hour 30 minutes'": {0}, "x = '1h30m'": {0}, "x = '01:30:00'": {0}, "x = '1 day'": {1}, "x < '1500us'": {2},
		}},
		{arrow.FixedWidthTypes.Boolean, `[true, null, false]`, map[string][]int{"x = 1": {0}, "x == 'False'": {2}, "~x": {2}}},
		{arrow.PrimitiveTypes.Uint8, `[1, 0]`, map[string][]int{"x == True": {0}}},
		{arrow.BinaryTypes.Binary, `["/wA=", "YQ==", null]`, map[string][]int{"x > x'fe'": {0}, "x = 'a'": {1}, "starts_with(x, x'ff')": {0}}},
		{arrow.BinaryTypes.BinaryView, `["YQ==", null]`, map[string][]int{"x != 'b'": {0}}},
		{extensions.NewUUIDType(), `["00000000-0000-4000-8000-00000000000a", null]`, map[string][]int{"x = '00000000-0000-4000-8000-00000000000A'": {0}}},
		{arrow.RunEndEncodedOf(int32s, texts), `["a", "a", null, null, "b", "a"]`, map[string][]int{"x = 'a'": {0, 1, 5}, "x is null": {2, 3}, "x <= x": {0, 1, 4, 5}}},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint64, ValueType: int32s}, `[7, null, 8, 7]`, map[string][]int{"x < 7.5": {0, 3}}},
		{arrow.Null, `[null, null]`, map[string][]int{"x is null": {0, 1}, "x != 'a'": {}, "not x > 1": {}}},
		{pairOf, `[{"n": 1}, null, {"n": null}]`, map[string][]int{"X.N = 1": {0}, `"x.n" is null`: {1, 2}, "x is null": {1}}},
	} {
		record := testenv.Record(t, column("x", c.t, c.json))
		for text, want := range c.wants {
			p := bind(t, text, record.Schema())
			for first := range int(record.NumRows()) + 1 {
				rest := []int{}
				for _, row := range want {
					if row >= first {
						rest = append(rest, row-first)
					}
				}
				assert.Equal(t, rest, eval(t, p, record.NewSlice(int64(first), record.NumRows())), "%s: %s, from row %d", c.t, text, first)
			}
			for row := range int(record.NumRows()) {
				zone := filter.Constant(record.Column(0), row, filter.Range{Hi: 5})
				may, must, err := p.Prune(5, func(path []string) ([]filter.Zone, error) { return []filter.Zone{zone}[:2-len(path)], nil })
				require.NoError(t, err)
				selected := slices.Contains(want, row)
				assert.True(t, selected && len(may) == 1 || !selected && len(must) == 0, "%s: %s, row %d as a constant", c.t, text, row)
			}
		}
	}
}

func recordOf(name string, values arrow.Array) arrow.RecordBatch {
	schema := arrow.NewSchema([]arrow.Field{{Name: name, Type: values.DataType(), Nullable: true}}, nil)
	return array.NewRecordBatch(schema, []arrow.Array{values}, int64(values.Len()))
}

func TestSubnormalHalves(t *testing.T) {
	b := array.NewFloat16Builder(memory.DefaultAllocator)
	b.AppendValues([]float16.Num{float16.FromBits(1), float16.FromBits(0x8002), float16.FromBits(0)}, nil)
	record := recordOf("x", b.NewArray())
	assert.Equal(t, []int{0, 1}, eval(t, bind(t, "x in (6e-8, -1.2e-7)", record.Schema()), record))
}

func TestEachDictionaryHasItsOwnAnswer(t *testing.T) {
	coded := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: texts}
	indices := testenv.Record(t, column("x", coded.IndexType, `[0, 1, null, 2]`)).Column(0)
	with := func(values string) arrow.RecordBatch {
		return recordOf("x", array.NewDictionaryArray(coded, indices, testenv.Record(t, column("x", texts, values)).Column(0)))
	}
	first, second := with(`["a", "b", null]`), with(`["b", "a", "a"]`)
	p := bind(t, "x != 'b' or x is null", first.Schema())
	for range 2 {
		assert.Equal(t, []int{0, 2, 3}, eval(t, p, first))
		assert.Equal(t, []int{1, 2}, eval(t, p, first.NewSlice(1, 4)))
		assert.Equal(t, []int{1, 2, 3}, eval(t, p, second))
	}
}

func TestNames(t *testing.T) {
	record := testenv.Record(t, column("orig.ident", texts, `["a", "b"]`), column("orig", texts, `["a", "c"]`),
		column("Ab", int32s, `[1, 2]`), column("aB", int32s, `[2, 1]`), column("s", pairOf, `[null, null]`),
		column("list", arrow.ListOf(int32s), `[[], null]`), column("day", arrow.FixedWidthTypes.Date32, `[0, 1]`))
	for text, want := range map[string]string{
		"ORIG.ident = 'a'":     `"orig.ident" = 'a'`,
		"aB = 1 and S.N = 1":   "aB = 1 and s.n = 1",
		`orig != "orig.ident"`: "orig != `orig.ident`",
		`orig == "orig.ident"`: "orig = 'orig.ident'",
		`orig != "lung"`:       "orig != 'lung'",
	} {
		assert.Equal(t, want, bind(t, text, record.Schema()).String())
	}
	for text, want := range map[string]string{
		"age > 1":              `filter: no column "age"; the columns are "orig.ident", orig, Ab, aB, s, list, day`,
		"orig = cat":           `no column "cat"`,
		"ab = 1":               `ab could be "Ab" or "aB"`,
		"s.m = 1":              `in "s": no column "m"; the columns are n`,
		"Ab.n = 1":             `column "Ab" is int32, which has no field "n"`,
		"orig = 1":             "column orig is utf8: 1 is not text; put it in 'single quotes'",
		"Ab in (1, 'one')":     "column Ab is int32: 'one' is not a number",
		"Ab like '1%'":         "like needs text",
		"orig is nan":          "only a number can be NaN",
		"orig":                 "true is not text",
		"orig < Ab":            "cannot be compared with column Ab, which is int32",
		"day > 2024":           "2024 is not a date such as '2024-01-31'",
		"day > '2023-02-29'":   "is not a date",
		"list = 1":             `only be tested with "is null"`,
		"false and day = true": "is not a date",
	} {
		e, err := filter.Parse(text)
		require.NoError(t, err)
		_, err = e.Bind(record.Schema())
		assert.ErrorContains(t, err, want, text)
	}
	_, err := bind(t, "Ab = 1", record.Schema()).Eval(testenv.Record(t, column("Ab", texts, `["1"]`)))
	assert.ErrorContains(t, err, `no column "Ab" of type int32`)
}

func TestTermAndMask(t *testing.T) {
	record := testenv.EveryType(0, 200)
	p := bind(t, "not (ID <= 60.5 or id between 70 and 127 or float32 = nan and id > 999)", record.Schema())
	assert.Equal(t, []string{"id", "float32"}, p.Columns())
	assert.Equal(t, filter.Term{
		Op: filter.OpBetween, Not: true, Path: []string{"id"}, Type: arrow.PrimitiveTypes.Int64, Values: []any{nil, int64(60)},
	}, p.Term().Terms[0])
	assert.True(t, math.IsNaN(p.Term().Terms[2].Terms[0].Values[0].(float64)))
	mask, err := p.Eval(record)
	require.NoError(t, err)
	rows := slices.Collect(mask.Rows())
	assert.Equal(t, []int{61, 69, 128, 199}, []int{rows[0], rows[8], rows[9], rows[80]})
	assert.Equal(t, 81, mask.Count())
	assert.True(t, mask.Has(69) && !mask.Has(70))
}

func BenchmarkEval(b *testing.B) {
	const rows = 64 << 10
	coded := &arrow.DictionaryType{IndexType: int32s, ValueType: texts}
	for _, c := range []struct {
		t    arrow.DataType
		text string
	}{
		{arrow.PrimitiveTypes.Int64, "x < 50"}, {arrow.PrimitiveTypes.Float32, "x between 25 and 75"},
		{int32s, "x in (1, 5, 9, 20, 30, 40, 50, 60, 70, 80)"}, {&arrow.Decimal128Type{Precision: 20, Scale: 2}, "x < 50"},
		{texts, "x = '50'"}, {texts, "x < '50'"}, {texts, "x like '%5%'"}, {coded, "x < '50'"}, {int32s, "x <= x"},
	} {
		builder, random := array.NewBuilder(memory.DefaultAllocator, c.t), rand.New(rand.NewPCG(1, 2))
		for range rows {
			require.NoError(b, builder.AppendValueFromString(strconv.Itoa(random.IntN(100))))
		}
		record := recordOf("x", builder.NewArray())
		p := bind(b, c.text, record.Schema())
		b.Run(c.t.Name()+" "+c.text, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = p.Eval(record)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row")
		})
	}
}
