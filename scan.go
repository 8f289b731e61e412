package millrace

import (
	"context"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/source"
)

// scan is the Scan of the transforms' input: a loader of its own, over every row in stored order.
func (e *engine) scan(ctx context.Context, columns ...string) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		src := e.src
		if projector, ok := src.(source.Projector); ok && len(columns) > 0 {
			var err error
			if src, err = projector.Project(ctx, columns); err != nil {
				yield(nil, err)
				return
			}
			defer src.Close()
		}
		// The batches must be the same on every rank, or sums over them could round differently.
		bytes, _ := rowBytes(src.Layout(), src.Schema(), src.Schema())
		loader, err := NewContext(ctx, src, Options{
			NoShuffle: true, BatchSize: int(max(min(source.ReadBytes/bytes, 1<<16), 1)), Epochs: 1,
			Workers: e.opts.Workers, Memory: e.opts.Memory, Allocator: e.opts.Allocator,
		})
		if err != nil {
			yield(nil, err)
			return
		}
		defer loader.Close()
		for batch, err := range loader.Epoch(ctx, 0).All() {
			more := yield(batch, err)
			if err == nil {
				batch.Release()
			}
			if !more {
				return
			}
		}
	}
}
