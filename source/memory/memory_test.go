package memory_test

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowmemory "github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/memory"
	"github.com/millrace-io/millrace/source/sourcetest"
)

func open(t *testing.T, records ...arrow.RecordBatch) source.Source {
	src, err := memory.New(records...)
	require.NoError(t, err)
	return src
}

func TestEveryType(t *testing.T) {
	records := []arrow.RecordBatch{testenv.EveryType(0, 70), testenv.EveryType(70, 0), testenv.EveryType(60, 90).NewSlice(10, 83)}
	sourcetest.Run(t, func(t *testing.T) source.Source { return open(t, records...) })
	src := open(t, records...)
	require.Equal(t, []int64{70, 0, 73}, src.Layout().GroupRows())
	sourcetest.Equal(t, records, sourcetest.ReadAll(t, src))
}

func TestReadsShareTheRecordsUntilAllAreReleased(t *testing.T) {
	mem := arrowmemory.NewCheckedAllocator(arrowmemory.NewGoAllocator())
	schema := arrow.NewSchema([]arrow.Field{{Name: "x", Type: arrow.PrimitiveTypes.Int64}}, nil)
	record, _, err := array.RecordFromJSON(mem, schema, strings.NewReader(`[{"x": 1}, {"x": 2}]`))
	require.NoError(t, err)
	src, values := open(t, record), record.Column(0).Data().Buffers()[1]
	record.Release()
	t.Run("read", func(t *testing.T) {
		require.Same(t, values, sourcetest.ReadAll(t, src)[0].Column(0).Data().Buffers()[1])
		require.NoError(t, src.Close())
		require.NotZero(t, mem.CurrentAlloc())
	})
	mem.AssertSize(t, 0)
}

func TestDigestFollowsTheValues(t *testing.T) {
	digest := func(record arrow.RecordBatch, column int) uint64 {
		schema := arrow.NewSchema([]arrow.Field{record.Schema().Field(column)}, nil)
		return open(t, array.NewRecordBatch(schema, record.Columns()[column:column+1], record.NumRows())).Layout().Files[0].Digest
	}
	built, around := testenv.EveryType(5, 40), testenv.EveryType(0, 60)
	for c, field := range built.Schema().Fields() {
		if !strings.Contains(field.Type.String(), "dictionary") { // whose codes are part of the data
			require.Equal(t, digest(built, c), digest(around.NewSlice(5, 45), c), field.Name)
		}
		if field.Type.ID() != arrow.NULL {
			require.NotEqual(t, digest(around.NewSlice(5, 45), c), digest(around.NewSlice(6, 46), c), field.Name)
		}
	}
}

func TestBadRecords(t *testing.T) {
	_, err := memory.New()
	require.ErrorContains(t, err, "no records")
	_, err = memory.New(testenv.Record(t, testenv.Column{Name: "x", Type: arrow.PrimitiveTypes.Int64, JSON: "[1]"}),
		testenv.Record(t, testenv.Column{Name: "x", Type: arrow.PrimitiveTypes.Int32, JSON: "[1]"}))
	require.EqualError(t, err, `record 1 has "x" of type int32, but that column is "x" of type int64 in record 0; give every record the same schema`)
}
