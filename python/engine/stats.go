//go:build cgo

package main

import (
	"time"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/prefetch"
	"github.com/millrace-io/millrace/source/remote"
)

// stats is the result of the method of that name.
type stats struct {
	millrace.Stats
	Amplification float64            `json:"read_amplification"`
	Verdict       prefetch.Verdict   `json:"verdict"`
	Summary       string             `json:"summary"`
	Cache         *remote.CacheStats `json:"cache,omitempty"`
}

func (s *session) stats() stats {
	totals := s.loader.Stats()
	if it := s.iteration.Load(); it != nil {
		totals.Trainer = seenFromPython(totals.Trainer, time.Duration(it.waited.Load()))
	}
	verdict := s.job.Diagnose(s.ctx, s.loader, totals)
	return stats{totals, totals.Amplification(), verdict, verdict.String(), s.job.CacheStats()}
}

// seenFromPython replaces the queue's waits after the first by the time that Python's trainer spent on getting steps.
// That is more when its thread makes tensors, and less when another thread fetches blocks ahead of it.
func seenFromPython(w prefetch.Waits, waited time.Duration) prefetch.Waits {
	if w.Steps == 0 {
		return w
	}
	waited = min(waited, w.Elapsed-w.First)
	w.Converting = max(waited-(w.Waiting-w.First), 0)
	w.Waiting = w.First + waited
	return w
}
