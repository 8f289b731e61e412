package ipc_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/files"
	"github.com/millrace-io/millrace/source/ipc"
)

// seeds are small files of one column each.
func seeds(t testing.TB) (seeds [][]byte) {
	record := testenv.EveryType(0, 20)
	for c := range int(record.NumCols()) {
		one := []arrow.RecordBatch{only(record, c)}
		seeds = append(seeds, encode(t, c%2 == 0, one), encode(t, c%2 != 0, one, codecs[[]string{"lz4", "zstd", "zstd"}[c%3]]...))
	}
	return seeds
}

// survive reads a file of any contents. It may be refused, but what is read must be safe to use. It reports whether
// everything was read.
func survive(t *testing.T, contents []byte) bool {
	src, err := ipc.OpenFiles(t.Context(), []files.File{&held{contents: contents}}, ipc.Options{})
	if err != nil {
		return false
	}
	mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
	defer mem.AssertSize(t, 0)
	for g, group := range src.Layout().Groups {
		rows := min(group.Rows, 100)
		for _, r := range []partition.Range{{Hi: rows}, {Lo: rows / 2, Hi: rows}} {
			result, err := src.Read(t.Context(), source.Request{Group: g, Ranges: []partition.Range{r}, Mem: mem})
			if err != nil {
				return false
			}
			for _, record := range result.Records {
				var backwards []gather.Row
				for i := range record.NumRows() {
					backwards = append(backwards, gather.Row{Index: uint32(record.NumRows() - 1 - i)})
				}
				if mixed, err := gather.Records(mem, []arrow.RecordBatch{record}, backwards); err == nil {
					mixed.Release()
				}
			}
			result.Release()
		}
	}
	return true
}

func FuzzRead(f *testing.F) {
	for _, seed := range seeds(f) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, contents []byte) { survive(t, contents) })
}

func TestDamage(t *testing.T) {
	const trials = 60
	random, refused, all := rand.New(rand.NewPCG(1, 2)), 0, seeds(t)
	for _, seed := range all {
		require.True(t, survive(t, seed))
		for range trials {
			contents := slices.Clone(seed)
			contents[random.IntN(len(contents))] = []byte{0, 1, 0x7f, 0x80, 0xff}[random.IntN(5)]
			if !survive(t, contents) {
				refused++
			}
		}
	}
	require.Greater(t, refused, len(all)*trials/5, "the rest hit values and padding")
}
