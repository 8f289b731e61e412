// Package trial runs a loader against a simulated trainer, and measures it.
package trial

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source"
)

// A Span says which steps to take.
type Span struct {
	Epoch    int   `group:"Order" placeholder:"N" help:"The first epoch (default: 0, or the state's)."`
	Epochs   int   `group:"Order" positive:"" placeholder:"N" help:"The number of epochs (default: 1)."`
	MaxSteps int64 `group:"Checkpoints" placeholder:"N" default:"-1" help:"Stop after so many steps in all."`
}

// Check reports every field that is wrong.
func (s Span) Check() error {
	var problems []error
	if s.Epoch < 0 || s.Epoch > math.MaxInt32 {
		problems = append(problems, fmt.Errorf("--epoch is %d; give one from 0 to %d", s.Epoch, math.MaxInt32))
	}
	if s.Epochs < 0 || s.Epochs > math.MaxInt32 {
		problems = append(problems, fmt.Errorf("--epochs is %d; give a number from 1 to %d", s.Epochs, math.MaxInt32))
	}
	if s.MaxSteps < -1 {
		problems = append(problems, fmt.Errorf("--max-steps is %d; make it positive, or leave it out", s.MaxSteps))
	}
	return errors.Join(problems...)
}

// A Course is a loader and the steps to take from it.
type Course struct {
	*millrace.Loader
	// First is the first epoch, and End the one after the last.
	First, End int
	maxSteps   int64
}

// NewCourse returns a loader that reads nothing past the span's last epoch. A resumed one starts in its state's epoch.
func NewCourse(ctx context.Context, src source.Source, opts millrace.Options, span Span) (*Course, error) {
	if opts.Resume != nil {
		span.Epoch = opts.Resume.Epoch()
	}
	if span.MaxSteps < 0 {
		span.MaxSteps = math.MaxInt64
	}
	opts.Epochs = span.Epoch + max(span.Epochs, 1)
	loader, err := millrace.NewContext(ctx, src, opts)
	if err != nil {
		return nil, err
	}
	return &Course{loader, span.Epoch, opts.Epochs, span.MaxSteps}, nil
}

// Total returns the number of steps to come, or -1 if that is not known. Call it before the first.
func (c *Course) Total() int64 {
	first, later := c.Steps(c.First), c.Steps(c.First+1)
	if first < 0 {
		return -1
	}
	return int64(min(float64(first)+float64(later)*float64(c.End-c.First-1), float64(c.maxSteps), math.MaxInt64/2))
}

// A Step is a batch and its epoch.
type Step struct {
	arrow.RecordBatch
	Epoch int
}

// All yields each step, which the caller releases, and then the error if there is one.
func (c *Course) All(ctx context.Context) iter.Seq2[Step, error] {
	return func(yield func(Step, error) bool) {
		left := c.maxSteps
		for epoch := c.First; epoch < c.End && left > 0; epoch++ {
			for batch, err := range c.Epoch(ctx, epoch).All() {
				if left--; !yield(Step{batch, epoch}, err) || err != nil || left == 0 {
					return
				}
			}
		}
	}
}
