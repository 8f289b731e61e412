package millrace

import (
	"errors"
	"fmt"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/stage"
)

// A position is a place between two steps.
type position struct {
	epoch  int
	order  ordering
	step   int64 // batches taken since the order's start in this epoch
	share  share
	cursor stage.Cursor // where the pipeline would start
}

// earlierSteps returns the batches that the epoch had delivered before its present order, such as on another world size.
func (p position) earlierSteps() int64 { return p.order.earlierSteps(p.epoch) }

// beginning returns the start of epoch 0.
func (e *engine) beginning(order ordering) (position, error) {
	opts, rows := e.opts, e.sizes.Rows
	share, err := order.share(0, opts.Rank)
	steps := intmath.CeilDiv(share.MostSteps, opts.batchesInStep())
	switch {
	case err != nil:
		return position{}, err
	case rows == 0:
		return position{}, errors.New("the source has no rows")
	case share.MostSteps == 0:
		return position{}, fmt.Errorf("the tail is drop, but %d rows do not fill one batch of %d on each of %d ranks; "+
			"lower the batch size, or set the tail to pad", rows, opts.BatchSize, opts.WorldSize)
	case !e.bound.ChangesRows && int64(opts.Steps) > steps:
		return position{}, option.Errorf("steps is %d, but an epoch has only %d; lower it, leave it out, or let the rows repeat with %s",
			opts.Steps, steps, option.Set("weights", 1))
	}
	return position{order: order, share: share}, nil
}

// freshAt returns the start of an epoch, in the run that a position is in.
func (e *engine) freshAt(in position, epoch int) position {
	return position{epoch: epoch, order: in.order.at(epoch), share: e.fresh.share}
}

// nextEpoch returns the start of the epoch after a position's.
func (e *engine) nextEpoch(at position) position { return e.freshAt(at, at.epoch+1) }

// startOf returns where an epoch would start now.
func (e *engine) startOf(epoch int) position {
	if resumed := e.resumed.Load(); resumed != nil && epoch == resumed.epoch {
		return *resumed
	}
	return e.freshAt(*e.origin.Load(), epoch)
}

// passed reports whether a state that has not been used yet is beyond an epoch.
func (e *engine) passed(epoch int) bool {
	resumed := e.resumed.Load()
	return resumed != nil && epoch < resumed.epoch
}

// startFrom makes the next epoch that is asked for go on from a position.
func (e *engine) startFrom(at position) {
	e.origin.Store(&at)
	e.resumed.Store(&at)
	e.commit(at)
}

// stepsLeft returns how many more steps the longest rank takes in an epoch. If a transform changes the row count, that
// is known only from Options.Steps.
func (e *engine) stepsLeft(at position) int64 {
	allowed := int64(e.opts.Steps)*e.opts.batchesInStep() - at.earlierSteps() - at.step
	switch planned := at.share.MostSteps - at.step; {
	case e.bound.ChangesRows:
		return allowed
	case e.opts.Steps == 0:
		return planned
	default:
		return min(allowed, planned)
	}
}

// finished reports whether the step count alone shows that every rank's epoch is over.
func (e *engine) finished(at position) bool {
	known := e.opts.Steps > 0 || !e.bound.ChangesRows
	return known && e.stepsLeft(at) <= 0
}

// commit records what the trainer has received.
func (e *engine) commit(at position) {
	if e.finished(at) {
		at = e.nextEpoch(at)
	}
	e.deliveredMu.Lock()
	defer e.deliveredMu.Unlock()
	e.delivered = at
}

// cursorAt returns where the pipeline starts for a step, if no transform changes the row count.
func (e *engine) cursorAt(at position) stage.Cursor {
	row := at.share.Before(at.step)
	if len(e.opts.Transforms) == 0 {
		return stage.Cursor{Row: row}
	}
	skip := row % e.sizes.TransformBatch // the transforms must see the batch that they saw before
	return stage.Cursor{Row: row - skip, Skip: skip}
}
