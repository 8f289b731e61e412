package millrace

import (
	"errors"
	"fmt"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/stage"
)

// resume returns this rank's position after a state, or every reason why there is none.
func (e *engine) resume(s checkpoint.Checkpoint) (position, error) {
	if err := e.checkResumable(s); err != nil {
		return position{}, fmt.Errorf("cannot resume: %w", err)
	}
	at, err := e.fresh.order.resume(s)
	if err != nil {
		return at, fmt.Errorf("cannot resume: %w", err)
	}
	if at.share, err = at.order.share(at.epoch, e.opts.Rank); err != nil {
		return at, fmt.Errorf("cannot resume the rest of epoch %d: %w", s.Epoch, err)
	}
	switch {
	case e.finished(at):
		return e.nextEpoch(at), nil
	case s.Own != nil:
		at.cursor = stage.Cursor{Row: s.Own.Row, Skip: s.Own.Skip, Output: s.Own.Output}
	default:
		at.cursor = e.cursorAt(at)
	}
	return at, nil
}

func (e *engine) checkResumable(s checkpoint.Checkpoint) error {
	if s.Version == 0 {
		return errors.New("the state is empty; take it from Loader.State or LoadState, or leave Resume nil")
	}
	opts := e.opts
	problems := e.differences(s)
	resized := s.WorldSize != opts.WorldSize && opts.GlobalBatchSize == 0
	if !resized && Tail(s.Tail) != opts.Tail {
		problems = append(problems, fmt.Errorf("the tail is %s, but was %s; set it back (without a global batch size, it may change "+
			"along with the world size)", opts.Tail, s.Tail))
	}
	if s.Own != nil && (resized || s.Own.Rank != opts.Rank) {
		problems = append(problems, fmt.Errorf("the state is rank %d of %d's, and this is rank %d of %d; when a transform changes the row count, "+
			"each rank resumes from its own state, and the world size can change only between epochs",
			s.Own.Rank, s.WorldSize, opts.Rank, opts.WorldSize))
	}
	if len(problems) == 0 && s.Own != nil && s.Own.Schema != "" && s.Own.Schema != e.schemaDigest {
		problems = append(problems, fmt.Errorf("the columns from %s have other names or types than when the state was saved, and the row count "+
			"depends on those transforms; restore them, or start epoch %d without the state", e.bound.Name, s.Epoch+1))
	}
	return errors.Join(problems...)
}

// differences compares the data and the options that decide the order.
func (e *engine) differences(s checkpoint.Checkpoint) []error {
	switch {
	case e.draw != nil:
		return s.DrawDifferences(e.identity, e.draw.wanted)
	case s.Draw != nil:
		return s.DrawDifferences(e.identity, nil)
	}
	return s.Differences(e.identity, e.src.Layout().Files)
}
