package gather_test

import (
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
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

// Every part has the same 1,000 strings in another order, which together are too many for short codes, or else strings of
// its own. One short part is plain.
func TestAWholeOfManyDictionariesAndAStraggler(t *testing.T) {
	for _, shared := range []bool{true, false} {
		mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
		parts := []arrow.ArrayData{testenv.Record(t, testenv.Column{Name: "x", Type: str, JSON: `["plain", null]`}).Column(0).Data()}
		parts[0].Retain()
		want := []string{"plain", array.NullValueStr}
		for part := range 70 {
			b := array.NewStringBuilder(memory.DefaultAllocator)
			b.AppendNull()
			for i := range 1000 {
				value := (i + part) % 1000
				if !shared {
					value += 1000 * part
				}
				b.Append(strconv.Itoa(value))
			}
			dictionary, codes := b.NewArray(), make([]uint16, 8100)
			for i := range codes {
				codes[i] = uint16(i * 7 % 1001)
				want = append(want, dictionary.ValueStr(int(codes[i])))
			}
			parts = append(parts, gather.NewCoded(memory.NewBufferBytes(pool.Bytes(codes)), dictionary.Data()))
		}

		require.NoError(t, gather.CodeStragglers(mem, parts))
		require.True(t, gather.AllCoded(parts, 1<<30))
		whole, err := gather.NewWhole(mem, parts)
		require.NoError(t, err)
		rows := []uint32{1, 0}
		for row := uint32(2); row < uint32(len(want)); row += 97 {
			rows = append(rows, row)
		}
		taken := make([]arrow.ArrayData, 1)
		taken[0], err = whole.Take(rows)
		require.NoError(t, err)
		require.Equal(t, shared, gather.IsCoded(taken[0]))
		require.NoError(t, gather.Decode(mem, taken))
		got := array.MakeFromData(taken[0])
		for i, row := range rows {
			require.Equal(t, want[row], got.ValueStr(i))
		}
		got.Release()
		whole.Release()
		gather.Release(append(parts, taken...))
		mem.AssertSize(t, 0)
	}
}
