package millrace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/stage"
)

// ErrClosed is what an epoch returns once it or its loader is closed, or another epoch has been started.
var ErrClosed = errors.New("the epoch was closed before its end")

// An Epoch is one iteration over a rank's share. Its batches belong to the caller, who should release each one so that its
// memory is reused; one that is kept is never overwritten, and never stalls the pipeline.
type Epoch struct {
	loader *Loader
	ctx    context.Context
	id     int64

	// Guarded by the loader's mu.
	at  position
	err error
}

// Epoch starts the epoch of that number, and closes the one before. It ends with an error if ctx does.
//
// A resumed loader delivers only what is left: nothing of the epochs before its state's, and the rest of that one.
// Otherwise every call starts at the epoch's first step.
func (l *Loader) Epoch(ctx context.Context, number int) *Epoch {
	l.abandon(l.open.Load())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.started++
	e := &Epoch{loader: l, ctx: ctx, id: l.started}
	switch {
	case l.closed:
		e.err = ErrClosed
	case number < 0 || number == math.MaxInt:
		e.err = fmt.Errorf("epoch is %d; epochs count from 0", number)
	case l.passed(number):
		e.err = io.EOF
	default:
		e.begin(number)
	}
	return e
}

// begin joins the pipeline that has read ahead into this epoch, or starts another.
func (e *Epoch) begin(number int) {
	l, ctx := e.loader, e.ctx
	e.at = l.startOf(number)
	l.resumed.Store(nil)
	l.commit(e.at)
	r := l.run.Load()
	if r != nil && (l.open.Load() != 0 || !r.continuesInto(number)) {
		l.stop()
		r = nil
	}
	planned := !l.bound.ChangesRows
	if e.at.share.Steps == 0 || planned && e.at.step >= e.at.share.Steps {
		e.err = e.ranOut()
		return
	}
	if r == nil {
		r = l.start(ctx, e.at)
		l.run.Store(r)
	}
	r.unwatch = context.AfterFunc(ctx, func() { r.cancel(stage.Cause(ctx)) })
	l.setOpen(e.id)
}

// Next waits for the next batch. It returns io.EOF after the last, and repeats that or any other error.
func (e *Epoch) Next() (arrow.RecordBatch, error) { return e.NextContext(context.Background()) }

// NextContext is Next, but gives up waiting when ctx ends. That loses nothing, and the epoch can go on.
func (e *Epoch) NextContext(ctx context.Context) (arrow.RecordBatch, error) {
	l := e.loader
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.err == nil && l.open.Load() != e.id {
		e.err = ErrClosed
	}
	for e.err == nil {
		r := l.run.Load()
		if e.ctx.Err() != nil {
			r.cancel(stage.Cause(e.ctx))
		}
		batch, err := r.queue.Next(ctx)
		switch {
		case err != nil && ctx.Err() != nil:
			return nil, stage.Cause(ctx)
		case err != nil:
			e.err = cmp.Or(stage.Cause(r.ctx), err)
			l.stop()
		case e.take(r, batch):
			return batch.Record, nil
		default:
			batch.Release()
		}
	}
	return nil, e.err
}

// take moves the epoch past a batch, and reports whether that is a step. One with no rows only marks the end.
func (e *Epoch) take(r *run, batch source.Batch) (isStep bool) {
	l := e.loader
	isStep = batch.Record.NumRows() > 0
	l.tally.take(e.at.epoch, l.deliveredRows(e.at, batch))
	if isStep {
		e.at.step++
		e.at.cursor = batch.End
		l.commit(e.at)
	}
	if batch.Last {
		r.next++
		e.err = e.ranOut()
		cancelled := !r.unwatch()
		if cancelled || !errors.Is(e.err, io.EOF) {
			l.stop()
		}
		l.setOpen(0)
	}
	return isStep
}

// ranOut ends an epoch that has no more rows.
func (e *Epoch) ranOut() error {
	l := e.loader
	if !l.bound.ChangesRows {
		return io.EOF
	}
	if e.at.step < int64(l.opts.Steps) {
		return fmt.Errorf("rank %d ran out of rows after %d of epoch %d's %d steps; lower the steps on every rank, "+
			"and resume from the last checkpoint", l.opts.Rank, e.at.step, e.at.epoch, l.opts.Steps)
	}
	l.commit(l.nextEpoch(e.at))
	return io.EOF
}

// Close ends the epoch. If that is before its last batch, it stops the pipeline, waits for it and releases what was
// queued. It may be called at any time, more than once, and from any goroutine.
func (e *Epoch) Close() { e.loader.abandon(e.id) }

// All yields the batches and then the error, if there is one. It closes the epoch when the loop ends.
func (e *Epoch) All() iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		defer e.Close()
		for {
			batch, err := e.Next()
			if errors.Is(err, io.EOF) || !yield(batch, err) || err != nil {
				return
			}
		}
	}
}
