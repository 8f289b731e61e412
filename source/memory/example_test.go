package memory_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowmemory "github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source/memory"
)

func ExampleNew() {
	schema := arrow.NewSchema([]arrow.Field{{Name: "x", Type: arrow.PrimitiveTypes.Int64}}, nil)
	record, _, err := array.RecordFromJSON(arrowmemory.DefaultAllocator, schema, strings.NewReader(`[{"x": 1}, {"x": 2}, {"x": 3}]`))
	if err != nil {
		log.Fatal(err)
	}
	defer record.Release()

	src, err := memory.New(record)
	if err != nil {
		log.Fatal(err)
	}
	defer src.Close()
	loader, err := millrace.New(src, millrace.Options{BatchSize: 2, NoShuffle: true})
	if err != nil {
		log.Fatal(err)
	}
	defer loader.Close()
	for batch, err := range loader.Epoch(context.Background(), 0).All() {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(batch.Column(0))
		batch.Release()
	}
	// Output:
	// [1 2]
	// [3]
}
