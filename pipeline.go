package millrace

import (
	"cmp"
	"context"
	"math"

	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/prefetch"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/stage"
	"github.com/millrace-io/millrace/transform"
)

// A run is one pipeline. It goes on from each epoch to the next, so that none opens with a stall.
type run struct {
	pipeline  *stage.Pipeline
	queue     *prefetch.Queue[source.Batch]
	ctx       context.Context
	cancel    context.CancelCauseFunc
	unwatch   func() bool // frees it from the open epoch's context
	next, end int         // the epoch that the queue delivers next, and the first that it does not
}

// start composes the stages, from a position on.
func (e *engine) start(ctx context.Context, from position) *run {
	opts, plan := e.opts, e.plan
	r := &run{next: from.epoch, end: max(cmp.Or(opts.Epochs, math.MaxInt), from.epoch+1)}
	if e.fresh.share.Steps == 0 {
		r.end = from.epoch + 1
	}
	r.ctx, r.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	r.pipeline = stage.New(r.ctx, &e.meters)
	at := func(epoch int) position {
		if epoch == from.epoch {
			return from
		}
		return e.fresh
	}

	epochs := partition.ChunkStage(r.pipeline, e.groups, plan.ChunkSize, from.epoch, r.end)
	if !opts.NoShuffle {
		epochs = partition.ShuffleStage(epochs, opts.Seed)
	}
	pieces := partition.PartitionStage(epochs, e.mixing(), func(epoch int) (partition.Share, int64) {
		return at(epoch).share, at(epoch).cursor.Row
	})
	windows := source.Read(pieces, e.src, source.ReadOptions{
		Workers: e.spent.readers, Memory: e.spent.windows, Fetching: e.spent.fetching,
		Allocator: e.windowMem, Coded: true, Traffic: &e.traffic,
	})
	batches := source.Mix(windows, source.MixOptions{
		BlockSize: e.spent.block, BatchSize: plan.ReadBatchSize, Workers: e.spent.busy, Scratch: max(e.spent.scratch, 1), Allocator: e.batchMem,
	})
	if len(opts.Transforms) > 0 {
		batches = transform.Rebatch(batches, transform.RebatchOptions{Size: plan.TransformBatchSize, Allocator: e.batchMem})
		batches = transform.Apply(batches, e.bound, transform.ApplyOptions{
			Workers: e.spent.busy, Allocator: e.batchMem,
			Key: func(epoch int, row int64) (uint64, uint64) {
				rank := partition.NewKey(opts.Seed, epoch, partition.ForTransform, int64(len(at(epoch).history)), int64(opts.Rank))
				return uint64(rank), uint64(partition.NewKey(int64(rank), epoch, partition.ForTransform, row))
			},
		})
	}

	deliver := transform.RebatchOptions{Name: "batch", Size: plan.BatchSize, Skip: from.cursor.Skip, Allocator: e.batchMem}
	tail := transform.TailOptions{Size: plan.BatchSize, Drop: opts.Tail == Drop, Pad: opts.Tail == Pad, Allocator: e.batchMem}
	if !e.bound.ChangesRows {
		deliver.SizeAt = func(epoch int, row int64) int64 { return at(epoch).share.BatchAt(row) }
		tail.Planned = func(epoch int) int64 { return at(epoch).share.Rows }
	}
	if batches = transform.Rebatch(batches, deliver); tail.Pad || e.bound.ChangesRows {
		batches = transform.Tail(batches, tail)
	}
	r.queue = prefetch.New(batches, plan.Prefetch, &e.clock)
	return r
}

// interrupt cancels the pipeline, so that a wait for a batch ends, and takes e.mu.
func (e *engine) interrupt() {
	if r := e.run.Load(); r != nil {
		r.cancel(ErrClosed)
	}
	e.mu.Lock()
}

// abandon stops the pipeline if the epoch with that id has batches left.
func (e *engine) abandon(id int64) {
	if id == 0 || e.open.Load() != id {
		return
	}
	e.interrupt()
	defer e.mu.Unlock()
	e.stop()
}

// stop closes the pipeline, if there is one. It needs e.mu.
func (e *engine) stop() {
	e.open.Store(0)
	if r := e.run.Swap(nil); r != nil {
		r.unwatch()
		r.cancel(ErrClosed)
		r.pipeline.Close()
	}
}
