package transform_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowmemory "github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source/memory"
	"github.com/millrace-io/millrace/transform"
)

// show prints a small table after the given transforms.
func show(transforms ...transform.Transform) {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "label", Type: arrow.BinaryTypes.String},
		{Name: "emb", Type: arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32)},
	}, nil)
	rows := `[{"label": "dog", "emb": [3, -4]}, {"label": "cat", "emb": [0, 2]}]`
	table, _, err := array.RecordFromJSON(arrowmemory.DefaultAllocator, schema, strings.NewReader(rows))
	check(err)
	src, err := memory.New(table)
	check(err)
	loader, err := millrace.New(src, millrace.Options{NoShuffle: true, Transforms: transforms})
	check(err)
	defer loader.Close()
	for batch, err := range loader.Epoch(context.Background(), 0).All() {
		check(err)
		for i, column := range batch.Columns() {
			fmt.Println(batch.ColumnName(i), column)
		}
		batch.Release()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleMapColumn() {
	show(transform.MapColumn("label", "is_cat", func(label string) bool { return label == "cat" }))
	// Output:
	// label ["dog" "cat"]
	// emb [[3 -4] [0 2]]
	// is_cat [false true]
}

func ExampleMapMatrix() {
	show(transform.MapMatrix("emb", func(_ transform.Call, m transform.Matrix[float32]) error {
		for i, v := range m.Values {
			m.Values[i] = max(v, 0)
		}
		return nil
	}))
	// Output:
	// label ["dog" "cat"]
	// emb [[3 0] [0 2]]
}

func ExampleDeriveMatrix() {
	show(transform.DeriveMatrix("emb", "sum", 1, func(_ transform.Call, in, out transform.Matrix[float32]) error {
		for i := range in.Rows {
			out.Row(i)[0] = in.Row(i)[0] + in.Row(i)[1]
		}
		return nil
	}))
	// Output:
	// label ["dog" "cat"]
	// emb [[3 -4] [0 2]]
	// sum [[-1] [2]]
}

func ExampleFilterColumn() {
	show(transform.FilterColumn("no cats", "label", func(label string) bool { return label != "cat" }))
	// Output:
	// label ["dog"]
	// emb [[3 -4]]
}

func ExampleMap() {
	field := arrow.Field{Name: "epoch", Type: arrow.PrimitiveTypes.Int64}
	show(transform.Map("epoch", func(_ context.Context, call transform.Call, in arrow.RecordBatch) (arrow.RecordBatch, error) {
		builder := array.NewInt64Builder(call.Mem)
		defer builder.Release()
		for range in.NumRows() {
			builder.Append(int64(call.Epoch))
		}
		epochs := builder.NewArray()
		defer epochs.Release()
		schema := arrow.NewSchema(append(in.Schema().Fields(), field), nil)
		return array.NewRecordBatch(schema, append(slices.Clone(in.Columns()), epochs), in.NumRows()), nil
	}).Adds(field))
	// Output:
	// label ["dog" "cat"]
	// emb [[3 -4] [0 2]]
	// epoch [0 0]
}

func ExampleEncodeLabels() {
	labels := transform.EncodeLabels("label", transform.LabelOptions{})
	show(labels, transform.NormalizeL2("emb"))
	fmt.Println(labels.Classes())
	fmt.Println(labels.Decode(1))
	// Output:
	// label [1 0]
	// emb [[0.6 -0.8] [0 1]]
	// [cat dog]
	// dog true
}

func ExampleParse() {
	pad, err := transform.Parse("pad(emb, 3, value=-1)")
	check(err)
	show(pad)
	// Output:
	// label ["dog" "cat"]
	// emb [[3 -4 -1] [0 2 -1]]
	// emb_mask [[true true false] [true true false]]
}
