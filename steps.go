package millrace

import (
	"context"
	"iter"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/stage"
)

// This file ends epochs after Options.Steps. That happens ahead of the prefetch queue, so that the next epoch is read
// while the trainer finishes this one.

// rowsToRead returns the rows of a position's share from its cursor on, without those that its steps will not reach.
func (e *engine) rowsToRead(at position) partition.Range {
	rows := partition.Range{Lo: at.cursor.Row, Hi: at.share.Rows + at.share.Padding}
	if e.opts.Steps == 0 || e.bound.ChangesRows {
		return rows
	}
	reached := at.share.Before(at.step + e.stepsLeft(at))
	if len(e.opts.Transforms) > 0 {
		size := e.sizes.TransformBatch
		reached = intmath.CeilDiv(reached, size) * size // the transforms see the batches of a whole epoch
	}
	rows.Hi = min(rows.Hi, reached)
	return rows
}

// cutEpochs passes on each epoch's first steps, and drops the few that were made beyond them.
func (e *engine) cutEpochs(in *Stream, from position) *Stream {
	left := e.stepsLeft(from)
	return stage.Each(in, stage.Config{}, func(batch source.Batch, emit func(source.Batch) bool) error {
		ended := batch.Last
		if left > 0 {
			batch.Retain()
			emit(countStep(batch, &left))
		}
		if ended {
			left = e.stepsLeft(e.fresh)
		}
		return nil
	})
}

// epochsApart is cutEpochs for a transform that changes the row count. Nothing says beforehand how many rows an epoch
// needs, so each has stages of its own, which are closed when it has its steps.
func (e *engine) epochsApart(ctx context.Context, p *stage.Pipeline, from position, end int) *Stream {
	// The first stages are added at once, so that the statistics list them before the queue.
	inner := stage.New(ctx, &e.meters)
	batches := e.compose(inner, from, from.epoch+1)
	return stage.Generate(p, stage.Config{}, func(ctx context.Context, emit func(source.Batch) bool) error {
		defer func() { inner.Close() }()
		for at := from; ; {
			if err := passSteps(batches.All(ctx), e.stepsLeft(at), emit); err != nil {
				return err
			}
			at = e.nextEpoch(at)
			if at.epoch == end {
				return nil
			}
			inner.Close()
			inner = stage.New(ctx, &e.meters)
			batches = e.compose(inner, at, at.epoch+1)
		}
	})
}

func passSteps(batches iter.Seq2[source.Batch, error], left int64, emit func(source.Batch) bool) error {
	for batch, err := range batches {
		if err != nil {
			return err
		}
		if !emit(countStep(batch, &left)) {
			return stage.ErrClosed
		}
		if left == 0 {
			break
		}
	}
	return nil
}

// countStep takes a batch off the steps that are left, and marks it if it is the last of them.
func countStep(batch source.Batch, left *int64) source.Batch {
	if batch.Record.NumRows() > 0 {
		*left--
	}
	batch.Last = batch.Last || *left == 0
	return batch
}
