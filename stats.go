package millrace

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/millrace-io/millrace/prefetch"
	"github.com/millrace-io/millrace/stage"
)

// Stats are a loader's totals over all its epochs.
type Stats struct {
	// Trainer says how long the trainer waited, which is the figure that matters.
	Trainer prefetch.Waits `json:"trainer"`
	// Stages are in the pipeline's order.
	Stages []stage.Stats `json:"stages"`
	// Transforms are the parts of the stage "transform", in their order. They count the calls that have ended.
	Transforms []prefetch.TransformTime `json:"transforms,omitempty"`
	// Sources are those of a blend, in the order of its weights.
	Sources []SourceStats `json:"sources,omitempty"`
	// CPU is the whole process's.
	CPU prefetch.CPU `json:"cpu"`
	// Fetched is the bytes taken from storage, and Needed what the rows that they were for take up there.
	Fetched int64 `json:"fetched_bytes"`
	Needed  int64 `json:"needed_bytes"`
	// Memory is the bytes in the loader's pools that are in use now, by it or by the trainer, and PeakMemory the sum
	// of the most that each ever had in use. Both are zero with Options.Allocator.
	Memory     int64 `json:"memory_bytes"`
	PeakMemory int64 `json:"peak_memory_bytes"`
}

// Stats returns the totals up to this moment. It does not wait for the pipeline.
func (l *Loader) Stats() Stats {
	s := Stats{
		Trainer: l.clock.Waits(), Stages: l.meters.Stats(), CPU: l.clock.CPU(),
		Fetched: l.traffic.Fetched.Load(), Needed: l.traffic.Needed.Load(), Sources: l.sourceStats(),
	}
	for name, busy := range l.transformClocks.All() {
		s.Transforms = append(s.Transforms, prefetch.TransformTime{Name: name, Busy: busy})
	}
	for _, p := range l.pools {
		now, peak := p.Used()
		s.Memory += now
		s.PeakMemory += peak
	}
	return s
}

// Sub returns what happened since an earlier reading of the same loader. The memory and the queues stay those of s.
func (s Stats) Sub(earlier Stats) Stats {
	s.Trainer = s.Trainer.Sub(earlier.Trainer)
	s.CPU = s.CPU.Sub(earlier.CPU)
	s.Fetched -= earlier.Fetched
	s.Needed -= earlier.Needed
	s.Stages = slices.Clone(s.Stages)
	for i, now := range s.Stages {
		s.Stages[i] = now.Sub(earlier.Stage(now.Name))
	}
	s.Transforms = slices.Clone(s.Transforms)
	for i := range min(len(s.Transforms), len(earlier.Transforms)) {
		s.Transforms[i].Busy -= earlier.Transforms[i].Busy
	}
	s.Sources = slices.Clone(s.Sources)
	for i := range min(len(s.Sources), len(earlier.Sources)) {
		now, was := s.Sources[i], earlier.Sources[i]
		s.Sources[i] = SourceStats{now.Name, now.Rows - was.Rows, now.Read - was.Read, now.Fetched - was.Fetched, now.Busy - was.Busy}
	}
	return s
}

// Stage returns the totals of the stage of that name, which are zero if there is none.
func (s Stats) Stage(name string) stage.Stats {
	if i := slices.IndexFunc(s.Stages, func(s stage.Stats) bool { return s.Name == name }); i >= 0 {
		return s.Stages[i]
	}
	return stage.Stats{}
}

// Amplification returns the bytes fetched for each that was needed, or 1 if none was.
func (s Stats) Amplification() float64 {
	if s.Needed <= 0 {
		return 1
	}
	return float64(s.Fetched) / float64(s.Needed)
}

// Watch yields the totals at every interval until ctx ends. The Queued of each stage is then its depth over time, and
// [Stats.Sub] gives each interval's figures. Range over it in a goroutine of its own.
func (l *Loader) Watch(ctx context.Context, interval time.Duration) iter.Seq[Stats] {
	return func(yield func(Stats) bool) {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				if !yield(l.Stats()) {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}
