package millrace

import (
	"context"
	"fmt"

	"github.com/millrace-io/millrace/internal/uncut"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/stage"
	"github.com/millrace-io/millrace/transform"
)

// steps adds every stage before the prefetch queue, for the steps from a position up to the start of the epoch end.
func (e *engine) steps(ctx context.Context, p *stage.Pipeline, from position, end int) *Stream {
	var batches *Stream
	switch {
	case uncut.Wanted(ctx):
		batches = e.rows(p, from, end)
	case e.opts.Steps == 0:
		batches = e.compose(p, from, end)
	case e.bound.ChangesRows:
		batches = e.epochsApart(ctx, p, from, end)
	default:
		batches = e.cutEpochs(e.compose(p, from, end), from)
	}
	return e.afterBatch.addTo(batches)
}

// compose adds the stages that make whole epochs of steps.
func (e *engine) compose(p *stage.Pipeline, from position, end int) *Stream {
	shareOf := func(epoch int) share {
		if epoch == from.epoch {
			return from.share
		}
		return e.fresh.share
	}
	return e.batch(e.rows(p, from, end), from.cursor, shareOf)
}

// rows adds the stages up to the transforms.
func (e *engine) rows(p *stage.Pipeline, from position, end int) *Stream {
	batches := e.readAndMix(from.order.pieces(p, from, end))
	batches = e.afterMix.addTo(batches)
	return e.transform(batches, from.cursor)
}

// startInRun returns where an epoch starts, in a run that began at a position.
func (e *engine) startInRun(from position, epoch int) position {
	if epoch == from.epoch {
		return from
	}
	return e.freshAt(from, epoch)
}

func (e *engine) readAndMix(pieces *stage.Stream[partition.Piece]) *Stream {
	windows := source.Read(pieces, e.src, source.ReadOptions{
		Workers:   e.budget.Readers,
		Memory:    e.budget.Windows,
		Ahead:     e.budget.Ahead,
		Fetching:  e.budget.Fetching,
		Allocator: e.windowMem,
		Coded:     true,
		Traffic:   &e.traffic,
	})
	return source.Mix(windows, source.MixOptions{
		BlockSize:  e.budget.Block,
		BlockBytes: e.budget.BlockBytes,
		StepSize:   e.sizes.Batch,
		BatchSize:  e.budget.ReadBatch,
		Workers:    e.budget.Busy,
		Scratch:    max(e.budget.Column, 1), // 0 would mean the default
		Allocator:  e.batchMem,
	})
}

func (e *engine) transform(batches *Stream, from stage.Cursor) *Stream {
	if len(e.opts.Transforms) == 0 {
		return batches
	}
	batches = transform.Rebatch(batches, transform.RebatchOptions{Size: e.sizes.TransformBatch, Allocator: e.batchMem})
	batches = transform.Apply(batches, e.bound, transform.ApplyOptions{
		Workers:   e.budget.Busy,
		Memory:    e.budget.TransformBytes,
		Allocator: e.batchMem,
		Clocks:    &e.transformClocks,
	})
	if from.Output != 0 {
		batches = e.checkFirstOutput(batches, from.Output)
	}
	return batches
}

// batch cuts the rows into steps. The plan gives each step's size, unless a transform has changed the row count.
func (e *engine) batch(batches *Stream, from stage.Cursor, shareOf func(epoch int) share) *Stream {
	cut := transform.RebatchOptions{Name: "batch", Size: e.sizes.Batch, Skip: from.Skip, Allocator: e.batchMem}
	tail := transform.TailOptions{Size: e.sizes.Batch, Drop: e.opts.Tail == Drop, Pad: e.opts.Tail == Pad, Allocator: e.batchMem}
	if !e.bound.ChangesRows {
		cut.SizeAt = func(epoch int, row int64) int64 { return shareOf(epoch).BatchAt(row) }
		tail.Planned = func(epoch int) int64 { return shareOf(epoch).Rows }
	}
	batches = transform.Rebatch(batches, cut)
	if tail.Pad || e.bound.ChangesRows {
		batches = transform.Tail(batches, tail)
	}
	return batches
}

// checkFirstOutput refuses to resume inside a transform batch that now gives other rows.
func (e *engine) checkFirstOutput(in *Stream, want uint64) *Stream {
	checked := false
	return stage.Each(in, stage.Config{}, func(batch source.Batch, emit func(source.Batch) bool) error {
		if !checked && batch.Start.Output != want {
			return fmt.Errorf("cannot resume: the batch in progress gives other rows from %s than when the state was saved, "+
				"so rows would be lost or repeated; restore the transforms and take their random numbers from the loader, "+
				"or start epoch %d without the state", e.bound.Name, batch.Epoch+1)
		}
		checked = true
		batch.Retain()
		emit(batch)
		return nil
	})
}
