package millrace

import (
	"context"
	"fmt"

	"github.com/millrace-io/millrace/internal/diagnosis"
	"github.com/millrace-io/millrace/internal/human"
	"github.com/millrace-io/millrace/internal/sizing"
	"github.com/millrace-io/millrace/prefetch"
	"github.com/millrace-io/millrace/stage"
)

// Verdict says why the trainer has waited so far, and what to change. It is [Loader.Diagnose] of [Loader.Stats].
func (l *Loader) Verdict(ctx context.Context) prefetch.Verdict { return l.Diagnose(ctx, l.Stats()) }

// Diagnose judges a stretch of this loader's run.
//
// The first time that the transforms are the bottleneck, it reads a few rows and calls the transforms on them up to
// nine times, to learn how a call's cost grows with its rows. The results are thrown away. It cannot after Close.
func (l *Loader) Diagnose(ctx context.Context, s Stats) prefetch.Verdict {
	verdict := diagnosis.Judge(diagnosis.Evidence{
		Trainer:       s.Trainer,
		Stages:        s.Stages,
		UserStages:    l.userStageNames(),
		Transforms:    s.Transforms,
		CPU:           s.CPU,
		Amplification: s.Amplification(),
		Workers:       l.budget.Workers,
		Memory:        l.budget.Memory,
		FastestMemory: l.budget.Fastest,
		Passes:        max(l.budget.Passes, int(l.traffic.Passes.Load())),
		Planned:       l.plannedAmplification,
		Usable:        func(stage string, workers int) int { return l.usableWorkers(s.Stage(stage), workers) },
		Calls:         func() diagnosis.CallCost { return l.probe.Cost(ctx) },
		Chunks:        func() diagnosis.LargerChunks { return l.defaultChunks(ctx) },
	})
	if slowest, ofTime, ofRows := s.SlowestSource(); ofTime > 0 && verdict.Bottleneck == "read" {
		verdict.Source = slowest.Name
		verdict.Evidence += fmt.Sprintf("; %s takes %s of the time in reads, for %s of the rows",
			slowest.Name, human.Percent(ofTime), human.Percent(ofRows))
	}
	return verdict
}

func (e *engine) newProbe() *diagnosis.Probe {
	rankRows := max(e.fresh.share.Rows, 1)
	present := min(e.sizes.TransformBatch, rankRows)
	larger := min(e.sizes.LargerTransformBatch(present), rankRows)
	return &diagnosis.Probe{Source: e.src, Apply: e.bound.Apply, PresentRows: present, LargerRows: larger}
}

func (l *Loader) plannedAmplification() float64 { return l.Loads(0)[l.opts.Rank].Amplification() }

// usableWorkers plans the memory for another number of workers, and returns how many of them a stage could keep busy.
func (e *engine) usableWorkers(s stage.Stats, workers int) int {
	job := e.sizingJob()
	job.Workers = workers
	budget := sizing.Spend(job, e.sizes)
	if s.Name == "read" {
		return budget.UsableReaders(e.sizes, s.Bytes/max(s.Batches, 1))
	}
	return budget.Busy
}

// defaultChunks plans the same windows with the default chunk size, if that is larger.
func (l *Loader) defaultChunks(ctx context.Context) diagnosis.LargerChunks {
	// Larger chunks than the default would spoil the shuffle, and a draw has no one size.
	if l.opts.ChunkSize == 0 && l.opts.Resume == nil || l.draw != nil {
		return diagnosis.LargerChunks{}
	}
	opts := Options{
		NoShuffle: l.opts.NoShuffle, BatchSize: l.opts.BatchSize, WindowSize: l.opts.WindowSize,
		Rank: l.opts.Rank, WorldSize: l.opts.WorldSize, Tail: Uneven,
	}
	if !opts.NoShuffle {
		opts.WindowSize = int(l.sizes.Window)
	}
	other, err := NewContext(ctx, l.src, opts)
	if err != nil {
		return diagnosis.LargerChunks{}
	}
	defer other.Close()
	if other.sizes.Chunk <= l.sizes.Chunk {
		return diagnosis.LargerChunks{}
	}
	return diagnosis.LargerChunks{
		Size: other.sizes.Chunk, Amplification: other.plannedAmplification(), MixingNow: l.Mixing().Rank, Mixing: other.Mixing().Rank,
	}
}
