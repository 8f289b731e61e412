package testenv

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// A Column is a nullable column, with its values as a JSON array.
type Column struct {
	Name string
	Type arrow.DataType
	JSON string
}

// Record returns a record that needs no release.
func Record(t testing.TB, columns ...Column) arrow.RecordBatch {
	t.Helper()
	record, err := build(columns)
	if err != nil {
		t.Fatal(err)
	}
	return record
}

func build(columns []Column) (arrow.RecordBatch, error) {
	fields, arrays := make([]arrow.Field, len(columns)), make([]arrow.Array, len(columns))
	for i, c := range columns {
		var err error
		if arrays[i], _, err = array.FromJSON(memory.NewGoAllocator(), c.Type, strings.NewReader(c.JSON)); err != nil {
			return nil, fmt.Errorf("column %q: %w", c.Name, err)
		}
		fields[i] = arrow.Field{Name: c.Name, Type: arrays[i].DataType(), Nullable: true}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, -1), nil
}

// EveryType returns rows from first on, of an endless table with a column of each Arrow layout. Its column "id" counts
// the rows, and the others have nulls. It needs no release.
func EveryType(first, rows int) arrow.RecordBatch {
	number, text := arrow.PrimitiveTypes.Int32, arrow.BinaryTypes.String
	word := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int16, ValueType: text}
	pair := []arrow.Field{{Name: "n", Type: number, Nullable: true}, {Name: "s", Type: text, Nullable: true}}
	// In a value, # is the row's number, and | separates forms that take turns.
	columns := []Column{
		{"id", arrow.PrimitiveTypes.Int64, `#`},
		{"null", arrow.Null, `null`},
		{"bool", arrow.FixedWidthTypes.Boolean, `true|false|null|true|true`},
		{"int8", arrow.PrimitiveTypes.Int8, `-7|null|100`},
		{"float32", arrow.PrimitiveTypes.Float32, `#.5|null|-#`},
		{"decimal", &arrow.Decimal128Type{Precision: 20, Scale: 2}, `"#.25"|null`},
		{"timestamp", arrow.FixedWidthTypes.Timestamp_us, `#|#|null`},
		{"string", text, `"é#"|""|null|"row number #"`},
		{"large_string", arrow.BinaryTypes.LargeString, `"#"|null|""`},
		{"string_view", arrow.BinaryTypes.StringView, `"#"|null|"too long to be inline #"`},
		{"fixed_binary", &arrow.FixedSizeBinaryType{ByteWidth: 3}, `"YWJj"|"eHl6"|null`},
		{"uuid", extensions.NewUUIDType(), `"00000000-0000-4000-8000-000000000001"|null|"00000000-0000-4000-8000-000000000002"`},
		{"dictionary", word, `"a"|"w#"|null|"b"|"c"`},
		{"list", arrow.ListOf(number), `[#,null,1]|[]|null|[#]`},
		{"large_list", arrow.LargeListOf(arrow.ListOf(text)), `[["#"],null,[]]|null|[["x","y"]]`},
		{"fixed_list", arrow.FixedSizeListOf(3, arrow.PrimitiveTypes.Float32), `[#,1,2]|null|[null,#,0]`},
		{"list_view", arrow.ListViewOf(number), `[#,2]|null|[]`},
		{"struct", arrow.StructOf(pair...), `{"n":#,"s":null}|null|{"n":null,"s":"#"}`},
		{"map", arrow.MapOf(text, number), `[{"key":"k#","value":#},{"key":"z","value":null}]|null|[]`},
		{"nested_dictionary", arrow.ListOf(word), `["w#","a"]|null|[null,"b"]`},
		{"sparse_union", arrow.SparseUnionOf(pair, []arrow.UnionTypeCode{0, 5}), `[0,#]|[5,"#"]|[0,null]`},
		{"dense_union", arrow.DenseUnionOf(pair, []arrow.UnionTypeCode{0, 5}), `[5,"#"]|[0,#]|[0,#]`},
		{"runs", arrow.RunEndEncodedOf(number, text), `"a"|"a"|"a"|"#"|null|null`},
	}
	for c := range columns {
		forms, values := strings.Split(columns[c].JSON, "|"), make([]string, rows)
		for i := range values {
			values[i] = strings.ReplaceAll(forms[(first+i)%len(forms)], "#", fmt.Sprint(first+i))
		}
		columns[c].JSON = "[" + strings.Join(values, ",") + "]"
	}
	record, err := build(columns)
	if err != nil {
		panic(err)
	}
	return record
}
