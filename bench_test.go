package millrace_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/prefetch"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/parquet"
	"github.com/millrace-io/millrace/stage"
	"github.com/millrace-io/millrace/transform"
)

// BenchmarkEpoch times shuffled epochs for bench/interfaces.py.
func BenchmarkEpoch(b *testing.B) {
	var batch, chunk, window int64
	job := testenv.Need(b, "MILLRACE_JOB", "a batch, chunk and window size and a Parquet source, with spaces between")
	must(fmt.Sscan(job, &batch, &chunk, &window))
	src := must(parquet.Open(b.Context(), strings.SplitN(job, " ", 4)[3], parquet.Options{}))
	defer src.Close()

	b.Run("Loader", func(b *testing.B) {
		loader := must(millrace.New(src, millrace.Options{BatchSize: int(batch), ChunkSize: int(chunk), WindowSize: int(window)}))
		defer loader.Close()
		b.ReportAllocs()
		for epoch := 0; b.Loop(); epoch++ {
			for batch, err := range loader.Epoch(b.Context(), epoch).All() {
				must(batch, err).Release()
			}
		}
	})

	b.Run("stages", func(b *testing.B) {
		p := stage.New(b.Context(), nil)
		defer p.Close()
		share := must(partition.NewShare(src.Layout().Rows(), batch, 0, partition.Leg{WorldSize: 1}))
		epochs := partition.ShuffleStage(partition.ChunkStage(p, src.Layout().GroupRows(), chunk, 0, math.MaxInt), 0)
		pieces := partition.PartitionStage(epochs, partition.Mixing{WindowSize: window}, func(int) (partition.Share, int64) { return share, 0 })
		blocks := source.Mix(source.Read(pieces, src, source.ReadOptions{}), source.MixOptions{})
		queue := prefetch.New(transform.Rebatch(blocks, transform.RebatchOptions{Size: batch}), 16, nil)
		b.ReportAllocs()
		for b.Loop() {
			for range share.Steps {
				must(queue.Next(b.Context())).Release()
			}
		}
	})
}
