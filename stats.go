package millrace

import (
	"github.com/millrace-io/millrace/prefetch"
	"github.com/millrace-io/millrace/stage"
)

// Stats are a loader's totals over all its epochs.
type Stats struct {
	// Trainer says how long the trainer waited, which is the figure that matters.
	Trainer prefetch.Waits
	// Stages are in the pipeline's order.
	Stages []stage.Stats
	// Fetched is the bytes taken from storage, and Needed what the rows that they were for take up there.
	Fetched, Needed int64
	// Memory is the bytes in the loader's pools that are in use now, by it or by the trainer, and PeakMemory the sum
	// of the most that each ever had in use. Both are zero with Options.Allocator.
	Memory, PeakMemory int64
}

// Stats returns the totals up to this moment. It does not wait for the pipeline.
func (l *Loader) Stats() Stats {
	s := Stats{Trainer: l.clock.Waits(), Stages: l.meters.Stats(), Fetched: l.traffic.Fetched.Load(), Needed: l.traffic.Needed.Load()}
	for _, p := range l.pools {
		now, peak := p.Used()
		s.Memory, s.PeakMemory = s.Memory+now, s.PeakMemory+peak
	}
	return s
}
