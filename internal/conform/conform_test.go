package conform_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/conform"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/source/sourcetest"
)

var (
	p, fixed = arrow.PrimitiveTypes, arrow.FixedWidthTypes
	text     = arrow.BinaryTypes.String
	large    = arrow.BinaryTypes.LargeString
)

func coded(index, values arrow.DataType) *arrow.DictionaryType {
	return &arrow.DictionaryType{IndexType: index, ValueType: values}
}

func field(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

func stamp(unit arrow.TimeUnit, zone string) arrow.DataType {
	return &arrow.TimestampType{Unit: unit, TimeZone: zone}
}

func values(t *testing.T, typ arrow.DataType, json string) arrow.ArrayData {
	return testenv.Record(t, testenv.Column{Type: typ, JSON: json}).Column(0).Data()
}

func requireEqual(t *testing.T, want, got arrow.ArrayData) {
	t.Helper()
	record := func(data arrow.ArrayData) arrow.RecordBatch {
		return gather.Record(arrow.NewSchema([]arrow.Field{field("x", data.DataType())}, nil), []arrow.ArrayData{data}, data.Len())
	}
	a, b := record(want), record(got)
	defer b.Release()
	require.NoError(t, array.ValidateRecordFull(b))
	sourcetest.Equal(t, []arrow.RecordBatch{a}, []arrow.RecordBatch{b})
}

// requireCast casts every slice that starts within the first byte of a bitmap, or just past it.
func requireCast(t *testing.T, in, want arrow.ArrayData, to arrow.DataType) {
	t.Helper()
	mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
	for lo := range int64(min(10, in.Len()+1)) {
		got, err := conform.Cast(mem, array.NewSliceData(in, lo, int64(in.Len())), to)
		require.NoError(t, err)
		require.True(t, arrow.TypeEqual(to, got.DataType()))
		requireEqual(t, array.NewSliceData(want, lo, int64(in.Len())), got)
		got.Release()
	}
	mem.AssertSize(t, 0)
}

func TestDrift(t *testing.T) {
	decimal := func(precision, scale int32) arrow.DataType {
		return &arrow.Decimal128Type{Precision: precision, Scale: scale}
	}
	for _, c := range []struct {
		a, b, want arrow.DataType
		values     string // of either type
	}{
		{p.Int8, p.Int64, p.Int64, `-128,127`},
		{p.Uint8, p.Uint32, p.Uint32, `255,0`},
		{p.Uint8, p.Int8, p.Int16, `127,0`},
		{p.Uint32, p.Int16, p.Int64, `32767,1`},
		{p.Int16, p.Float32, p.Float32, `-32768,7`},
		{p.Int32, p.Float32, p.Float64, `16777216,-3`},
		{p.Int64, p.Float64, p.Float64, `9007199254740992,-1`},
		{p.Uint64, p.Float32, p.Float64, `1024,0`},
		{fixed.Float16, p.Float32, p.Float32, `0.5,-2048`},
		{p.Float32, p.Float64, p.Float64, `0.25,-1024`},
		{arrow.Null, arrow.ListOf(text), arrow.ListOf(text), `null,null`},
		{text, large, large, `"é",""`},
		{arrow.BinaryTypes.StringView, text, large, `"short","longer than twelve bytes"`},
		{&arrow.FixedSizeBinaryType{ByteWidth: 3}, arrow.BinaryTypes.Binary, arrow.BinaryTypes.Binary, `"YWJj","eHl6"`},
		{coded(p.Int8, text), text, text, `"a","b"`},
		{coded(p.Int8, p.Int32), p.Int64, p.Int64, `5,-6`},
		{decimal(5, 2), decimal(9, 4), decimal(9, 4), `"-123.45","0.01"`},
		{&arrow.Decimal64Type{Precision: 9, Scale: 0}, decimal(38, 35), &arrow.Decimal256Type{Precision: 44, Scale: 35}, `"-999","1"`},
		{stamp(arrow.Second, ""), stamp(arrow.Nanosecond, ""), stamp(arrow.Nanosecond, ""), `"2024-02-29T01:02:03","1960-01-01T00:00:00"`},
		{stamp(arrow.Millisecond, "+02:00"), stamp(arrow.Microsecond, "UTC"), stamp(arrow.Microsecond, "UTC"), `"2024-02-29T01:02:03Z","1960-01-01T00:00:00Z"`},
		{fixed.Date32, fixed.Date64, fixed.Date64, `"2024-02-29","1960-01-01"`},
		{fixed.Time32s, fixed.Time32ms, fixed.Time32ms, `"01:02:03","23:59:59"`},
		{fixed.Time32ms, fixed.Time64ns, fixed.Time64ns, `"01:02:03.004","23:59:59"`},
		{fixed.Duration_s, fixed.Duration_us, fixed.Duration_us, `"3s","-60s"`},
		{arrow.ListOf(arrow.Null), arrow.ListOf(p.Int32), arrow.ListOf(p.Int32), `[],[null]`},
		{arrow.ListOfNonNullable(p.Int32), arrow.LargeListOf(p.Int64), arrow.LargeListOf(p.Int64), `[1,2],[]`},
		{arrow.FixedSizeListOf(2, p.Float32), arrow.FixedSizeListOf(2, p.Float64), arrow.FixedSizeListOf(2, p.Float64), `[1,2],[3,null]`},
		{arrow.FixedSizeListOf(2, p.Int8), arrow.ListOf(p.Int16), arrow.ListOf(p.Int16), `[1,2],[3,null]`},
		{arrow.MapOf(text, p.Int8), arrow.MapOf(large, p.Int32), arrow.MapOf(large, p.Int32), `[{"key":"a","value":1}],[]`},
		{
			arrow.ListOf(arrow.StructOf(field("a", p.Int8), field("b", text))),
			arrow.ListOf(arrow.StructOf(field("c", fixed.Boolean), field("a", p.Int32))),
			arrow.ListOf(arrow.StructOf(field("a", p.Int32), field("b", text), field("c", fixed.Boolean))),
			`[{"a":1},null],[{"a":null}]`,
		},
	} {
		t.Run(fmt.Sprint(c.a, " and ", c.b), func(t *testing.T) {
			got, err := conform.Unify(c.a, c.b)
			require.NoError(t, err)
			require.Equal(t, c.want.String(), got.String())
			json := "[" + strings.Repeat(c.values+",null,", 5) + c.values + "]"
			for _, from := range []arrow.DataType{c.a, c.b} {
				requireCast(t, values(t, from, json), values(t, got, json), got)
			}
		})
	}
}

func TestConflicts(t *testing.T) {
	json, _ := extensions.NewJSONType(text)
	for _, c := range [][2]arrow.DataType{
		{p.Int32, text}, {p.Int64, p.Uint64}, {fixed.Boolean, p.Int8}, {fixed.Date32, p.Int32},
		{stamp(arrow.Second, ""), stamp(arrow.Second, "UTC")}, {fixed.Date32, stamp(arrow.Second, "")},
		{arrow.ListOf(p.Int8), p.Int8}, {arrow.ListOf(p.Int8), arrow.ListOf(text)}, {extensions.NewUUIDType(), json},
		{&arrow.Decimal256Type{Precision: 76}, &arrow.Decimal128Type{Precision: 5, Scale: 2}},
	} {
		for _, pair := range [][2]arrow.DataType{c, {c[1], c[0]}} {
			_, err := conform.Unify(pair[0], pair[1])
			require.ErrorContains(t, err, "have no common type", pair)
		}
	}
}

// Whatever type two integers or floats are given holds the extremes of both.
func TestNumbersAreNeverRounded(t *testing.T) {
	extremes := map[arrow.DataType]string{
		p.Int8: `[-128,127]`, p.Int16: `[-32768,32767]`, p.Int32: `[-2147483648,2147483647]`,
		p.Uint8: `[255]`, p.Uint16: `[65535]`, p.Uint32: `[4294967295]`, p.Float32: `[0.5,16777216]`, p.Float64: `[0.1]`,
		p.Int64: `[9223372036854775807]`, p.Uint64: `[18446744073709551615]`,
	}
	for a, json := range extremes {
		for b := range extremes {
			to, err := conform.Unify(a, b)
			if err != nil {
				require.Contains(t, []arrow.DataType{a, b}, p.Uint64)
			} else if to == p.Float64 && (a == p.Int64 || a == p.Uint64) {
				_, err := conform.Cast(memory.DefaultAllocator, values(t, a, json), to)
				require.ErrorContains(t, err, "is not exact as float64")
			} else {
				requireCast(t, values(t, a, json), values(t, to, json), to)
			}
		}
	}
}

func TestATimeOutOfRangeIsRefused(t *testing.T) {
	mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
	_, err := conform.Cast(mem, values(t, stamp(arrow.Second, ""), `["9999-12-31T00:00:00"]`), stamp(arrow.Nanosecond, ""))
	require.ErrorContains(t, err, "is out of range as timestamp[ns]")
	mem.AssertSize(t, 0)
}

func TestHalvesAreExact(t *testing.T) {
	halves := []uint16{0x0001, 0x83ff, 0x7bff, 0xfc00}
	in := array.NewData(fixed.Float16, 4, []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(halves))}, nil, 0, 0)
	got, err := conform.Cast(memory.DefaultAllocator, in, p.Float64)
	require.NoError(t, err)
	require.Equal(t, []float64{0x1p-24, -1023 * 0x1p-24, 65504, math.Inf(-1)}, arrow.GetValues[float64](got, 1))
}

func TestNestedDictionariesBecomePlain(t *testing.T) {
	word := coded(p.Int8, text)
	pair := []arrow.Field{field("n", p.Int8), field("w", word)}
	for typ, json := range map[arrow.DataType]string{
		arrow.StructOf(pair...):                               `[{"w":"a"},null,{"n":1,"w":"b"}]`,
		arrow.MapOf(word, arrow.FixedSizeListOf(1, word)):     `[[{"key":"a","value":["b"]}],null,[]]`,
		arrow.ListViewOf(word):                                `[["a","b"],null,["a"]]`,
		arrow.DenseUnionOf(pair, []arrow.UnionTypeCode{0, 3}): `[[3,"a"],[0,1],[3,"b"]]`,
	} {
		plain := conform.Plain(typ)
		require.NotContains(t, plain.String(), "dictionary")
		requireCast(t, values(t, typ, json), values(t, plain, json), plain)
	}
}

func TestDictionary(t *testing.T) {
	for typ, stored := range map[arrow.DataType][]string{
		text:    {`["b","a",null,"b"]`, `["b"]`, `["c",null,"a","c","d"]`, `[null]`},
		p.Int64: {`[2,1,null,2]`, `[2]`, `[3,null,1,3,4]`, `[null]`},
	} {
		d := conform.NewDictionary(coded(p.Int8, typ))
		for _, json := range stored {
			require.NoError(t, d.Add(values(t, coded(p.Int8, typ), json).Dictionary()))
		}
		require.Equal(t, coded(p.Int8, typ), d.Finish())
		mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
		for i, want := range []string{"[0 1 (null) 0]", "[0]", "[2 (null) 1 2 3]", "[(null)]"} {
			in := values(t, coded(p.Int16, typ), stored[i])
			got, err := d.Encode(mem, in)
			require.NoError(t, err)
			requireEqual(t, in, got)
			codes := array.NewDictionaryData(got)
			require.Equal(t, want, codes.Indices().String())
			codes.Release()
			got.Release()

			last := array.NewSliceData(in, int64(in.Len()-1), int64(in.Len())) // fewer rows than values
			got, err = d.Encode(mem, last)
			require.NoError(t, err)
			requireEqual(t, last, got)
			got.Release()
		}
		_, err := d.Encode(mem, values(t, coded(p.Int8, typ), strings.NewReplacer("b", "z", "2", "9").Replace(stored[0])))
		require.ErrorContains(t, err, "was not there when the file was opened")
		mem.AssertSize(t, 0)
	}
}

func TestDictionaryStaysOrderedOnlyIfFilesAgree(t *testing.T) {
	for second, want := range map[string]bool{`["mid","high"]`: true, `["high","mid"]`: false, `["lowest"]`: false} {
		d := conform.NewDictionary(&arrow.DictionaryType{IndexType: p.Int8, ValueType: text, Ordered: true})
		require.NoError(t, d.Add(values(t, text, `["low","mid"]`)))
		require.NoError(t, d.Add(values(t, text, second)))
		require.Equal(t, want, d.Finish().Ordered)
	}
}
