package millrace

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/stage"
)

// A position is a place between two steps.
type position struct {
	epoch   int
	history []partition.Leg // the epoch's earlier world sizes
	step    int64           // steps taken on the present one
	share   partition.Share
	cursor  stage.Cursor // where the pipeline would start
}

// earlierSteps returns the steps taken on earlier world sizes.
func (p position) earlierSteps() (steps int64) {
	for _, leg := range p.history {
		steps += leg.Steps
	}
	return steps
}

// share returns a rank's share after the given history. Where a transform changes the row count, the tail policy
// applies to its output instead.
func (e *engine) share(rank int, history []partition.Leg) (partition.Share, error) {
	now := partition.Leg{WorldSize: e.opts.WorldSize, Tail: e.opts.Tail}
	if e.bound.ChangesRows {
		now.Tail = Uneven
	}
	return partition.NewShare(e.plan.Rows, e.plan.BatchSize, rank, append(slices.Clip(history), now)...)
}

// beginning returns the start of epoch 0.
func (e *engine) beginning() (position, error) {
	share, err := e.share(e.opts.Rank, nil)
	switch opts, rows := e.opts, e.plan.Rows; {
	case err != nil:
	case rows == 0:
		err = errors.New("the source has no rows")
	case share.MostSteps == 0:
		err = fmt.Errorf("the tail is drop, but %d rows do not fill one batch of %d on each of %d ranks; lower the batch size, or set the tail to pad", rows, opts.BatchSize, opts.WorldSize)
	case !e.bound.ChangesRows && int64(opts.Steps) > share.MostSteps:
		err = fmt.Errorf("steps is %d, but an epoch has only %d; lower it, or leave it out", opts.Steps, share.MostSteps)
	}
	return position{share: share}, err
}

func (e *engine) freshAt(epoch int) position {
	at := e.fresh
	at.epoch = epoch
	return at
}

// startOf returns where an epoch would start now.
func (e *engine) startOf(epoch int) position {
	if e.resuming.Load() && epoch == e.resumed.epoch {
		return e.resumed
	}
	return e.freshAt(epoch)
}

// finished reports whether the step count alone shows that every rank's epoch is over.
func (e *engine) finished(at position) bool {
	if e.opts.Steps > 0 && at.earlierSteps()+at.step >= int64(e.opts.Steps) {
		return true
	}
	return !e.bound.ChangesRows && at.step >= at.share.MostSteps
}

// commit records what the trainer has received.
func (e *engine) commit(at position) {
	if e.finished(at) {
		at = e.freshAt(at.epoch + 1)
	}
	e.deliveredMu.Lock()
	defer e.deliveredMu.Unlock()
	e.delivered = at
}

// resume returns this rank's position after a state, or every reason why there is none.
func (e *engine) resume(s stored) (at position, err error) {
	if s.Version == 0 {
		return at, errors.New("cannot resume: the state is empty; take it from Loader.State or LoadState, or leave Resume nil")
	}
	opts, problems := e.opts, s.differences(e.identity)
	resized, begun := s.WorldSize != opts.WorldSize, s.Step > 0 || len(s.History) > 0
	if !resized && s.Tail != opts.Tail {
		problems = append(problems, fmt.Errorf("the tail is %s, but was %s; set it back (it may change along with the world size)", opts.Tail, s.Tail))
	}
	if s.Own != nil && (resized || s.Own.Rank != opts.Rank) {
		problems = append(problems, fmt.Errorf("the state is rank %d of %d's, and this is rank %d of %d; when a transform changes the row count, "+
			"each rank resumes from its own state, and the world size can change only between epochs", s.Own.Rank, s.WorldSize, opts.Rank, opts.WorldSize))
	}
	if len(problems) > 0 {
		return at, fmt.Errorf("cannot resume: %w", errors.Join(problems...))
	}

	if at = e.freshAt(s.Epoch); !begun {
		return at, nil
	}
	if at.history, at.step = s.History, s.Step; resized && s.Step > 0 {
		at.history, at.step = append(slices.Clip(s.History), partition.Leg{WorldSize: s.WorldSize, Tail: s.Tail, Steps: s.Step}), 0
	}
	if at.share, err = e.share(opts.Rank, at.history); err != nil {
		return at, fmt.Errorf("cannot resume the rest of epoch %d: %w", s.Epoch, err)
	}
	if e.finished(at) {
		return e.freshAt(s.Epoch + 1), nil
	}
	switch at.cursor.Row = at.share.Before(at.step); {
	case s.Own != nil:
		at.cursor = s.Own.Cursor
	case len(opts.Transforms) > 0: // they must see the batch that they saw before
		at.cursor.Skip = at.cursor.Row % e.plan.TransformBatchSize
		at.cursor.Row -= at.cursor.Skip
	}
	return at, nil
}
