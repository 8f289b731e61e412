package millrace

import (
	"errors"
	"fmt"
	"math"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/intmath"
)

// Skip returns the state that is n steps after from, in its epoch or a later one. It reads no data and leaves the
// loader as it is: go there with [Loader.Seek].
func (l *Loader) Skip(from State, n int64) (State, error) {
	at, err := l.resumeAndSkip(from.stored, n)
	if err != nil {
		return State{}, err
	}
	return l.stateAt(at), nil
}

// Seek makes the loader go on from a state, as [Options.Resume] does, and closes the epoch that is open. Unlike Resume
// it takes no sizes or fitted parameters from the state, and refuses one that has others.
func (l *Loader) Seek(to State) error {
	at, err := l.resume(to.stored)
	if err != nil {
		return err
	}
	l.interrupt()
	defer l.mu.Unlock()
	l.stop()
	l.startFrom(at)
	return nil
}

func (e *engine) resumeAndSkip(from checkpoint.Checkpoint, n int64) (position, error) {
	if n > 0 { // the rest of a global batch is the first step to skip, whatever ranks had begun it
		from.Inside = nil
	}
	at, err := e.resume(from)
	if err != nil {
		return at, err
	}
	return e.skip(at, n)
}

// skip moves n steps on from the start of a step.
func (e *engine) skip(at position, n int64) (position, error) {
	switch {
	case n < 0:
		return at, fmt.Errorf("cannot skip %d steps; give 0 or more", n)
	case n == 0:
		return at, nil
	case e.bound.ChangesRows && e.opts.Steps == 0:
		return at, errSkipUnknown
	}
	perStep := e.opts.batchesInStep()
	if left := intmath.CeilDiv(e.stepsLeft(at), perStep); n >= left {
		whole := intmath.CeilDiv(e.stepsLeft(e.fresh), perStep)
		epochs := (n - left) / whole
		if epochs >= int64(math.MaxInt-2-at.epoch) {
			return at, fmt.Errorf("cannot skip %d steps, which is past the last epoch; give fewer", n)
		}
		at = e.freshAt(at, at.epoch+1+int(epochs))
		n = (n - left) % whole
	}
	if n == 0 {
		return at, nil
	}
	if e.bound.ChangesRows {
		return at, errSkipUnknown
	}
	at.step += n * perStep
	at.cursor = e.cursorAt(at)
	return at, nil
}

var errSkipUnknown = errors.New("cannot skip inside an epoch: a transform changes the row count, so where a step starts " +
	"is not known without running it; select the rows with a filter instead, or take the steps and drop them")
