package millrace

import (
	"cmp"
	"context"
	"math"

	"github.com/millrace-io/millrace/prefetch"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/stage"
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

// continuesInto reports whether the next batch in the queue is the first of an epoch.
func (r *run) continuesInto(epoch int) bool {
	return r.next == epoch && epoch < r.end && r.ctx.Err() == nil
}

// start runs the stages, from a position on.
func (e *engine) start(ctx context.Context, from position) *run {
	r := &run{next: from.epoch, end: cmp.Or(e.opts.Epochs, math.MaxInt)}
	if r.end <= from.epoch || e.fresh.share.Steps == 0 { // there is nothing to read ahead into
		r.end = from.epoch + 1
	}
	r.ctx, r.cancel = context.WithCancelCause(e.shelf.In(context.WithoutCancel(ctx)))
	r.pipeline = stage.New(r.ctx, &e.meters)

	steps := e.steps(r.ctx, r.pipeline, from, r.end)
	r.queue = prefetch.NewWithin(steps, e.budget.Prefetch, e.budget.PrefetchBytes, &e.clock)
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
	r := e.cancelIfOpen(id)
	if r == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.run.Load() == r {
		e.stop()
	}
}

// cancelIfOpen cancels and returns the run of an epoch that has batches left. A run goes on into the next epoch, so
// this one must not end between the check and the cancellation.
func (e *engine) cancelIfOpen(id int64) *run {
	e.openMu.Lock()
	defer e.openMu.Unlock()
	if id == 0 || e.open.Load() != id {
		return nil
	}
	r := e.run.Load()
	r.cancel(ErrClosed)
	return r
}

// setOpen records which epoch has batches left. It needs e.mu.
func (e *engine) setOpen(id int64) {
	e.openMu.Lock()
	defer e.openMu.Unlock()
	e.open.Store(id)
}

// stop closes the pipeline, if there is one. It needs e.mu.
func (e *engine) stop() {
	e.setOpen(0)
	if r := e.run.Swap(nil); r != nil {
		r.unwatch()
		r.cancel(ErrClosed)
		r.pipeline.Close()
		e.tally.forget()
	}
}
