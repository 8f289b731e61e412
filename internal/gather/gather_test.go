package gather_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/pool"
)

var (
	i32, str = arrow.PrimitiveTypes.Int32, arrow.BinaryTypes.String
	fields   = []arrow.Field{{Name: "n", Type: i32, Nullable: true}, {Name: "s", Type: str, Nullable: true}}

	numbers = []string{"1", "2", "null", "100", "0"}
	texts   = []string{`""`, `"a"`, "null", `"exactly 16 bytes"`, `"a string that is longer than any short one"`, `"` + strings.Repeat("long", 13) + `"`}
	lists   = []string{"[]", "[1]", "null", "[2,null,3]", "[4,5,6,7,8,9,10,11,12]"}
	unions  = []string{"[0,1]", `[1,"x"]`, "[0,null]", `[1,"yz"]`}
)

var cases = []struct {
	typ    arrow.DataType
	values []string
}{
	{arrow.Null, []string{"null"}},
	{arrow.FixedWidthTypes.Boolean, []string{"true", "false", "null"}},
	{arrow.PrimitiveTypes.Int8, numbers},
	{arrow.FixedWidthTypes.Float16, numbers},
	{i32, numbers},
	{arrow.PrimitiveTypes.Float64, numbers},
	{&arrow.Decimal32Type{Precision: 5}, numbers},
	{&arrow.Decimal128Type{Precision: 20}, numbers},
	{&arrow.Decimal256Type{Precision: 50}, numbers},
	{&arrow.FixedSizeBinaryType{ByteWidth: 3}, []string{`"YWJj"`, `"eHl6"`, "null"}},
	{str, texts},
	{arrow.BinaryTypes.LargeString, texts},
	{arrow.BinaryTypes.StringView, texts},
	{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int16, ValueType: str}, texts},
	{arrow.RunEndEncodedOf(i32, str), texts},
	{arrow.ListOf(i32), lists},
	{arrow.LargeListOf(i32), lists},
	{arrow.ListViewOf(i32), lists},
	{arrow.LargeListViewOf(i32), lists},
	{arrow.FixedSizeListOf(2, str), []string{`["a","bc"]`, `[null,""]`, "null"}},
	{arrow.ListOf(arrow.FixedWidthTypes.Boolean), []string{"[]", "null", "[" + strings.Repeat("true,null,false,", 40) + "true]"}},
	{arrow.ListOf(arrow.StructOf(fields...)), []string{"[]", "null", `[{"n":1,"s":"a"},null,{"s":"b"}]`}},
	{arrow.StructOf(fields...), []string{`{"n":1,"s":"a"}`, `{"n":2}`, "null"}},
	{arrow.MapOf(str, i32), []string{"[]", "null", `[{"key":"a","value":1},{"key":"b","value":null}]`}},
	{arrow.SparseUnionOf(fields, []arrow.UnionTypeCode{0, 1}), unions},
	{arrow.DenseUnionOf(fields, []arrow.UnionTypeCode{0, 1}), unions},
	{extensions.NewUUIDType(), []string{`"00000000-0000-0000-0000-000000000001"`, "null"}},
}

// randomSlice returns a one-column record that starts somewhere inside its buffers.
func randomSlice(t *testing.T, rng *rand.Rand, typ arrow.DataType, values []string) arrow.RecordBatch {
	rows := make([]string, 10+rng.IntN(150))
	values = values[:1+rng.IntN(len(values))] // so that some parts have no nulls
	for i := range rows {
		rows[i] = values[rng.IntN(len(values))]
	}
	column, _, err := array.FromJSON(memory.DefaultAllocator, typ, strings.NewReader("["+strings.Join(rows, ",")+"]"))
	if err != nil {
		t.Fatal(err)
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: "x", Type: typ, Nullable: true}}, nil)
	return array.NewRecordBatch(schema, []arrow.Array{column}, -1).NewSlice(rng.Int64N(10), int64(len(rows)))
}

func TestEveryTypeMatchesItsRowsReadOneByOne(t *testing.T) {
	for _, c := range cases {
		t.Run(c.typ.String(), func(t *testing.T) {
			rng, mem := rand.New(rand.NewPCG(1, 2)), memory.NewCheckedAllocator(memory.DefaultAllocator)
			defer mem.AssertSize(t, 0)
			for range 10 {
				var records []arrow.RecordBatch
				var spans, singles, wholes []gather.Span
				var rows []gather.Row
				for part := range 3 {
					records = append(records, randomSlice(t, rng, c.typ, c.values))
					wholes = append(wholes, gather.Span{Part: part, Hi: int(records[part].NumRows())})
				}
				for range rng.IntN(30) {
					s := wholes[rng.IntN(3)]
					s.Lo = rng.IntN(s.Hi)
					spans = append(spans, gather.Span{Part: s.Part, Lo: s.Lo, Hi: s.Lo + rng.IntN(s.Hi-s.Lo+1)})
					singles = append(singles, gather.Span{Part: s.Part, Lo: s.Lo, Hi: s.Lo + 1})
					rows = append(rows, gather.Row{Part: uint32(s.Part), Index: uint32(s.Lo)})
				}
				expect := func(want []gather.Span) func(arrow.RecordBatch, error) {
					return func(got arrow.RecordBatch, err error) { check(t, records, want, got, err) }
				}
				expect(singles)(gather.Records(mem, records, rows))
				expect(spans)(gather.RecordSpans(mem, records, spans))
				expect(wholes)(gather.Concat(mem, records))
				if gather.Flat(c.typ) {
					checkTake(t, rng, mem, records[0])
					joined, _ := gather.Concat(memory.DefaultAllocator, records)
					checkTake(t, rng, mem, joined)
				}

				head, tail := records[0].NewSlice(0, 1), records[0].NewSlice(1, records[0].NumRows())
				joined, err := gather.Concat(mem, []arrow.RecordBatch{head, tail})
				if mem.CurrentAlloc() != 0 {
					t.Fatal("adjacent slices were copied")
				}
				check(t, records, wholes[:1], joined, err)
			}
		})
	}
}

func checkTake(t *testing.T, rng *rand.Rand, mem memory.Allocator, record arrow.RecordBatch) {
	t.Helper()
	indices := make([]uint32, 1+rng.IntN(200))
	var want []gather.Span
	for i := range indices {
		row := rng.IntN(int(record.NumRows()))
		indices[i], want = uint32(row), append(want, gather.Span{Lo: row, Hi: row + 1})
	}
	whole, err := gather.NewWhole(mem, []arrow.ArrayData{record.Column(0).Data()})
	if err != nil {
		t.Fatal(err)
	}
	defer whole.Release()
	data, err := whole.Take(indices)
	if err != nil {
		t.Fatal(err)
	}
	defer data.Release()
	check(t, []arrow.RecordBatch{record}, want, gather.Record(record.Schema(), []arrow.ArrayData{data}, len(indices)), nil)
}

func check(t *testing.T, records []arrow.RecordBatch, want []gather.Span, got arrow.RecordBatch, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	defer got.Release()
	at, nulls := 0, 0
	for _, s := range want {
		from := records[s.Part].Column(0)
		for row := s.Lo; row < s.Hi; row, at = row+1, at+1 {
			if have, want := got.Column(0).ValueStr(at), from.ValueStr(row); have != want {
				t.Fatalf("row %d is %s, want %s", at, have, want)
			}
			if from.IsNull(row) || from.DataType() == arrow.Null {
				nulls++
			}
		}
	}
	if got.Column(0).Len() != at || got.Column(0).DataType() != arrow.Null && got.Column(0).NullN() != nulls {
		t.Fatalf("%d rows and %d nulls, want %d and %d", got.Column(0).Len(), got.Column(0).NullN(), at, nulls)
	}
}

func TestOffsetOverflowIsAnError(t *testing.T) {
	b := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	b.Append(make([]byte, 1<<20))
	_, err := gather.Rows(pool.Heap(), []arrow.ArrayData{b.NewArray().Data()}, make([]gather.Row, 2048))
	if err == nil || !strings.Contains(err.Error(), "lower the batch sizes") {
		t.Fatalf("got %v", err)
	}
}

func TestSizeOfASliceIsItsOwn(t *testing.T) {
	column, _, err := array.FromJSON(memory.DefaultAllocator, arrow.ListOf(str), strings.NewReader(`[["abc"],["de","f"],["ghij"]]`))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := gather.Size(array.NewSlice(column, 1, 2).Data()), int64(4+2*4+3); got != want {
		t.Fatalf("got %d, want %d", got, want)
	}
}
