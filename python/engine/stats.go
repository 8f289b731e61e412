//go:build cgo

package main

import (
	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/prefetch"
)

// stats is the result of the method of that name.
type stats struct {
	millrace.Stats
	Amplification float64          `json:"read_amplification"`
	Verdict       prefetch.Verdict `json:"verdict"`
	Summary       string           `json:"summary"`
}

func (s *session) stats() stats {
	totals := s.loader.Stats()
	verdict := s.loader.Diagnose(s.ctx, totals)
	return stats{totals, totals.Amplification(), verdict, verdict.String()}
}
