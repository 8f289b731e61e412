package transform

import (
	"cmp"
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/machine"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/stage"
)

// ApplyOptions configure [Apply].
type ApplyOptions struct {
	// Workers is the number of calls at once. The default is one for each core.
	Workers int
	// Memory, if it is not 0, lowers the number of calls at once while their batches take more than that many bytes.
	Memory int64
	// Key seeds the random numbers of the batch that starts at a position in an epoch. The default is the batch's Seeder,
	// which depends on the seed and the rank too.
	Key func(epoch int, row int64) (uint64, uint64)
	// Allocator is the calls' Mem. The default reuses buffers on the Go heap.
	Allocator memory.Allocator
	// Clocks, if set, gets the time of each transform in a [Chain].
	Clocks *Clocks
}

// Apply adds the stage that calls a bound transform for each batch, on a pool of workers.
func Apply(in *stage.Stream[Batch], bound Bound, opts ApplyOptions) *stage.Stream[Batch] {
	mem := pool.Or(opts.Allocator)
	config := stage.Config{Name: "transform", Workers: cmp.Or(opts.Workers, machine.Workers()), Bytes: opts.Memory}
	return stage.Map(in, config, func(ctx context.Context, batch Batch) (Batch, error) {
		input := batch.Record
		first := batch.Start.Position()
		var output uint64
		call := Call{Mem: mem, Epoch: batch.Epoch, output: &output}
		call.seed(batch, opts.Key)
		err := stage.Catch(func() (err error) {
			batch.Record, err = bound.Apply(withClocks(ctx, opts.Clocks), call, input)
			return err
		})
		if err != nil {
			last := first + input.NumRows() - 1
			return Batch{}, fmt.Errorf("rows %d-%d of this rank's epoch %d: %w", first, last, batch.Epoch, err)
		}
		batch.Start = stage.Cursor{Row: first, Output: output}
		batch.End = batch.Start.After(batch.Record.NumRows())
		batch.Bytes = gather.RecordSize(batch.Record)
		batch.Record = gather.ViewIfWanted(ctx, batch.Record)
		return batch, nil
	})
}
