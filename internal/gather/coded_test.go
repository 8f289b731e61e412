package gather_test

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestRowsOfRecordsThatAreCodedDifferently(t *testing.T) {
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	defer mem.AssertSize(t, 0)
	plain := func(json string) arrow.RecordBatch {
		return testenv.Record(t, testenv.Column{Name: "x", Type: str, JSON: json})
	}
	coded := func(dictionary string, codes ...uint16) arrow.RecordBatch {
		values := plain(dictionary)
		data := gather.NewCoded(memory.NewBufferBytes(pool.Bytes(codes)), values.Column(0).Data())
		return gather.Record(values.Schema(), []arrow.ArrayData{data}, len(codes))
	}
	records := []arrow.RecordBatch{coded(`[null, "a", "b"]`, 2, 0), plain(`["c"]`), coded(`[null, "more than sixteen bytes"]`, 1)}
	got, err := gather.Records(mem, records, []gather.Row{{Part: 2}, {Index: 1}, {Part: 1}, {}})
	require.NoError(t, err)
	defer got.Release()
	require.True(t, got.Schema().Equal(records[1].Schema()))
	require.Equal(t, `["more than sixteen bytes" (null) "c" "b"]`, got.Column(0).String())
}
