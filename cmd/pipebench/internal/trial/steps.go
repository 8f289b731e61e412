// Package trial runs a loader against a simulated trainer, and measures it.
package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/job"
)

// A Span says which steps to take, and how fast.
type Span struct {
	Epoch     int          `group:"Order" placeholder:"N" help:"The first epoch (default: 0; with --resume, the state's)."`
	Epochs    int          `group:"Order" positive:"" placeholder:"N" help:"The number of epochs (default: 1)."`
	SkipSteps int64        `group:"Checkpoints" placeholder:"N" help:"Start N steps further on, reading none of them."`
	MaxSteps  *int64       `group:"Checkpoints" placeholder:"N" help:"Stop after N steps in all."`
	StepTime  job.Duration `group:"Simulation" placeholder:"5ms" help:"Take this long over each step, as a trainer would."`
}

// maxEpochs keeps the sum of two counts of epochs from overflowing.
const maxEpochs = 1<<30 - 1

// Check reports every field that is wrong.
func (s Span) Check() error {
	var problems []error
	if s.Epoch < 0 || s.Epoch > maxEpochs {
		problems = append(problems, fmt.Errorf("--epoch is %d; give one from 0 to %d", s.Epoch, maxEpochs))
	}
	if s.Epochs < 0 || s.Epochs > maxEpochs {
		problems = append(problems, fmt.Errorf("--epochs is %d; give a number from 1 to %d", s.Epochs, maxEpochs))
	}
	if s.SkipSteps < 0 {
		problems = append(problems, fmt.Errorf("--skip-steps is %d; make it positive, or leave it out", s.SkipSteps))
	}
	if s.MaxSteps != nil && *s.MaxSteps < 0 {
		problems = append(problems, fmt.Errorf("--max-steps is %d; make it positive, or leave it out", *s.MaxSteps))
	}
	return errors.Join(problems...)
}

// A Course is a loader and the steps to take from it.
type Course struct {
	*millrace.Loader
	Job *job.Job
	// First is the first epoch, and End the one after the last.
	First, End int
	// Total is the number of steps to take, or -1 if a transform decides it.
	Total int64

	maxSteps int64
	stopAt   *millrace.State // where a limit in global batches ends, which may be before maxSteps batches
	stepTime time.Duration
	rows     atomic.Int64
}

// NewCourse returns a loader that reads nothing past the span's last epoch. A resumed one starts in its state's epoch.
// Closing it leaves the job open.
func NewCourse(ctx context.Context, j *job.Job, span Span) (_ *Course, err error) {
	opts := j.Options
	c := &Course{Job: j, First: span.Epoch, maxSteps: math.MaxInt64 / 2, stepTime: time.Duration(span.StepTime)}
	if opts.Resume != nil {
		c.First = opts.Resume.Epoch()
	}
	c.End = c.First + max(span.Epochs, 1)
	if span.SkipSteps == 0 { // otherwise the last epoch is not known yet
		opts.Epochs = c.End
	}
	opts.IndependentFit = true // the runs of a sweep feed no model
	c.Loader, err = j.NewLoader(ctx, opts)
	if err != nil {
		return nil, err
	}
	if err := c.skip(span.SkipSteps); err != nil {
		return nil, errors.Join(fmt.Errorf("--skip-steps: %w", err), c.Close())
	}
	if span.MaxSteps != nil {
		c.limitSteps(*span.MaxSteps)
	}
	c.Total = c.countSteps()
	return c, nil
}

// limitSteps stops the course after n steps. Under a global batch size it stops where a global batch ends, so that its
// state suits any world size.
func (c *Course) limitSteps(n int64) {
	if c.Plan().GlobalBatchSize == 0 || n == 0 {
		c.maxSteps = min(n, c.maxSteps)
		return
	}
	if end, err := c.Skip(c.StateBefore(c.First), n); err == nil { // otherwise it is past the last epoch
		c.stopAt = &end
		perStep := c.Plan().GlobalBatchSize / c.Plan().BatchSize / int64(max(c.Job.Options.WorldSize, 1))
		c.maxSteps = min(n, c.maxSteps/perStep) * perStep
	}
}

// countSteps returns the number of steps to take, or -1 if it is not known.
func (c *Course) countSteps() int64 {
	first := c.Steps(c.First) // a resumed epoch is shorter than the later ones
	if first < 0 {
		return -1
	}
	later := float64(c.Steps(c.First+1)) * float64(c.End-c.First-1) // an integer might overflow
	return int64(min(float64(first)+later, float64(c.maxSteps)))
}

// skip moves the course on by n steps. Its epochs then count from the one that it lands in.
func (c *Course) skip(n int64) error {
	if n == 0 {
		return nil
	}
	state, err := c.Skip(c.StateBefore(c.First), n)
	if err != nil {
		return err
	}
	c.End += state.Epoch() - c.First
	c.First = state.Epoch()
	return c.Seek(state)
}

// Reached returns the state after the last step taken, or else that of the first epoch's start.
func (c *Course) Reached(ctx context.Context) millrace.State {
	if c.State().Epoch() < c.First { // until an epoch is asked for, a loader is at the start of epoch 0
		c.Epoch(ctx, c.First).Close()
	}
	return c.State()
}

// Rows returns the number of rows that [Course.All] has yielded. It may be called at any time.
func (c *Course) Rows() int64 { return c.rows.Load() }

// A Step is a batch and its epoch.
type Step struct {
	arrow.RecordBatch
	Epoch int
	// Asked is when its epoch was asked for.
	Asked time.Time
}

// All yields each step, which the caller releases, and then the error if there is one.
func (c *Course) All(ctx context.Context) iter.Seq2[Step, error] {
	return func(yield func(Step, error) bool) {
		left := c.maxSteps
		trainer := pacer{step: c.stepTime}
		for epoch := c.First; epoch < c.End && left > 0; epoch++ {
			asked := time.Now()
			for batch, err := range c.Epoch(ctx, epoch).All() {
				if err == nil {
					c.rows.Add(batch.NumRows())
				}
				if !yield(Step{batch, epoch, asked}, err) || err != nil {
					return
				}
				trainer.train(ctx)
				left--
				if left == 0 || c.hasStopped() {
					return
				}
			}
		}
	}
}

func (c *Course) hasStopped() bool {
	if c.stopAt == nil {
		return false
	}
	now := c.State()
	return cmp.Or(cmp.Compare(now.Epoch(), c.stopAt.Epoch()), cmp.Compare(now.Step(), c.stopAt.Step())) >= 0
}

// A pacer takes a set time for each step on average, although a sleep may last a millisecond too long.
type pacer struct {
	step time.Duration
	owed time.Duration // still to sleep; negative after a sleep that was too long
}

// maxCredit limits how much one long sleep shortens the next ones.
const maxCredit = 2 * time.Millisecond

func (p *pacer) train(ctx context.Context) {
	p.owed += p.step
	if p.owed <= 0 {
		return
	}
	start := time.Now()
	select {
	case <-time.After(p.owed):
	case <-ctx.Done():
	}
	p.owed = max(p.owed-time.Since(start), -maxCredit)
}
