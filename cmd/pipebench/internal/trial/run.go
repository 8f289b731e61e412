package trial

import (
	"context"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/prefetch"
	"github.com/millrace-io/millrace/source/remote"
)

// A Result is what one run measured.
type Result struct {
	Source string        `json:"source"`
	Kind   string        `json:"kind"`
	Plan   millrace.Plan `json:"plan"`
	Epochs []Epoch       `json:"epochs"`

	Rank        int     `json:"rank"`
	WorldSize   int     `json:"world_size"`
	StepSeconds float64 `json:"step_seconds"`

	// Rows, Seconds and Rate cover the whole run. An epoch's own time leaves out what was read ahead for it.
	Rows              int64   `json:"rows"`
	Seconds           float64 `json:"seconds"`
	Rate              float64 `json:"rows_per_second"`
	TransformCalls    int64   `json:"transform_calls"`
	ReadAmplification float64 `json:"read_amplification"`
	millrace.Stats
	Cache *remote.CacheStats `json:"cache,omitempty"`

	// Mixing is expected from the positions of rows, and Shuffle is measured on a label.
	Mixing  millrace.Mixing  `json:"mixing"`
	Shuffle *Score           `json:"shuffle,omitempty"`
	Verdict prefetch.Verdict `json:"verdict"`
	// Interrupted is set if the run was stopped from outside.
	Interrupted bool `json:"interrupted,omitempty"`
	// Timeline holds the totals at even intervals, if they were asked for.
	Timeline []millrace.Stats `json:"-"`
}

// An Epoch is timed from asking for it to taking its last batch.
type Epoch struct {
	Number            int     `json:"epoch"`
	Rows              int64   `json:"rows"`
	Batches           int64   `json:"batches"`
	Seconds           float64 `json:"seconds"`
	FirstBatchSeconds float64 `json:"first_batch_seconds"`
}

// Extras are what a run does besides taking its steps.
type Extras struct {
	// Scorer, if set, is shown every batch.
	Scorer *Scorer
	// Timeline fills [Result.Timeline].
	Timeline bool
	// For, if set, is how long the run lasts after its first batch. It lasts at least four times that batch's wait.
	For time.Duration
}

// Run takes the course's steps. If ctx ends first, the result covers those that were taken and comes with the error.
func (c *Course) Run(ctx context.Context, extras Extras) (*Result, error) {
	r := &Result{
		Source: c.Job.Name, Kind: c.Job.Format, Plan: c.Plan(), Mixing: c.Mixing(), Epochs: []Epoch{},
		Rank: c.Job.Options.Rank, WorldSize: max(c.Job.Options.WorldSize, 1), StepSeconds: c.stepTime.Seconds(),
	}
	var sampler conc.WaitGroup
	sampling, stop := context.WithCancel(ctx)
	defer stop()
	if extras.Timeline {
		sampler.Go(func() { r.Timeline = c.sample(sampling) })
	}
	err := c.take(ctx, r, extras)
	r.Stats = c.Stats()
	r.Cache = c.Job.CacheStats()
	stop()
	sampler.Wait()
	if err != nil && ctx.Err() == nil {
		return nil, err
	}
	r.Interrupted = err != nil

	if extras.Timeline {
		r.endTimeline()
	}
	if extras.Scorer != nil {
		r.Shuffle = extras.Scorer.score()
	}
	r.Rows = c.Rows()
	r.TransformCalls = r.Stage("transform").Taken
	r.ReadAmplification = r.Amplification()
	r.Seconds = r.Trainer.Elapsed.Seconds()
	if r.Seconds > 0 {
		r.Rate = float64(r.Rows) / r.Seconds
	}
	return r, err
}

// endTimeline makes the run's totals the last sample, in place of any that were taken after the run ended.
func (r *Result) endTimeline() {
	n := len(r.Timeline)
	for n > 0 && r.Timeline[n-1].Trainer.Elapsed >= r.Trainer.Elapsed {
		n--
	}
	r.Timeline = append(r.Timeline[:n], r.Stats)
}

// Judge gives a result its verdict. That may time the transforms, so profiles should end before it.
func (c *Course) Judge(ctx context.Context, r *Result) {
	if r.Interrupted { // ctx has ended, so the verdict gets a short time of its own
		var stop func()
		ctx, stop = context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer stop()
	}
	r.Verdict = c.Job.Diagnose(ctx, c.Loader, r.Stats)
}

// take takes the steps, and records each epoch in r.
func (c *Course) take(ctx context.Context, r *Result, extras Extras) error {
	var e *Epoch
	var deadline time.Time
	for step, err := range c.All(ctx) {
		if err != nil {
			return err
		}
		now := time.Now()
		since := now.Sub(step.Asked)
		if e == nil {
			deadline = now.Add(max(extras.For, 4*since))
		}
		if e == nil || e.Number != step.Epoch {
			r.Epochs = append(r.Epochs, Epoch{Number: step.Epoch, FirstBatchSeconds: since.Seconds()})
			e = &r.Epochs[len(r.Epochs)-1]
		}
		e.Rows += step.NumRows()
		e.Batches++
		e.Seconds = since.Seconds()
		if extras.Scorer != nil {
			extras.Scorer.add(step)
		}
		step.Release()
		if extras.For > 0 && now.After(deadline) {
			break
		}
	}
	return nil
}

// sample reads the totals until ctx ends. When it has too many samples, it drops half and doubles the interval.
func (c *Course) sample(ctx context.Context) (samples []millrace.Stats) {
	const maxSamples = 240
	for interval := 10 * time.Millisecond; ctx.Err() == nil; interval *= 2 {
		for i := range len(samples) / 2 {
			samples[i] = samples[2*i+1]
		}
		samples = samples[:len(samples)/2]
		for stats := range c.Watch(ctx, interval) {
			samples = append(samples, stats)
			if len(samples) == maxSamples {
				break
			}
		}
	}
	return samples
}
