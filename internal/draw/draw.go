// Package draw orders the rows of a run that has weights, sampling, values in order or a global batch. Any step is
// worked out directly, by any rank alone.
//
//		source ─▶ laps ─▶ stream ─┐
//		source ─▶ laps ─▶ stream ─┼─▶ phases ─▶ rounds ─▶ lanes ─▶ steps
//		source ─▶ laps ─▶ stream ─┘
//
//	  - A lap is a source's rows in shuffled chunks: each row once, or as often as it is sampled. A stream is a source's
//	    laps, one after another without end. Its segments, such as laps or days, come strictly in turn.
//	  - A phase is a stretch of an epoch that takes an exact count of rows from each stream.
//	  - A round is as much of a phase as is in memory at once. It is dealt to the lanes, and each lane permutes its part.
//	  - Position p of an epoch is in lane p modulo the lanes. A step is a run of positions, and a rank takes an equal slice of
//	    it, lane by lane. Without a global batch, the lanes are the ranks.
//
// A resume that changes anything moves the run's origin. The rows that the round in progress had not delivered then come
// first in their streams.
//
// These orders are a stored format: a checkpoint resumes the same order in every release.
package draw

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/partition"
)

// A Job is what an order depends on, besides its [checkpoint.Draw].
type Job struct {
	// Tables are the sources, in the blend's order.
	Tables []*Table
	// Rates has one for each rule of the sample.
	Rates []float64
	// Lengths has a code for the length of each of the loader's rows, if they are grouped by it.
	Lengths []uint8

	Seed      int64
	NoShuffle bool
	// WindowSize is the rows in a round: for all lanes under a global batch size, and otherwise for each rank.
	WindowSize           int64
	WorldSize, BatchSize int64
	Tail                 partition.Tail
	// Steps is the length of an epoch with weights, or 0 for as many rows as its sources have.
	Steps int64
}

// A Plan is a run's order from its origin on. Its methods may be called from any goroutine.
type Plan struct {
	job     Job
	stored  *checkpoint.Draw
	origin  checkpoint.Origin
	streams []stream // nil for a source that was removed

	lanes, stepRows    int64
	roundRows, granule int64
	// rest and whole are the steps of the origin's epoch and of any later one.
	rest, whole steps
	timeline    timeline // nil without weights
	fresh       *Plan    // without the origin; nil if there is none
}

// maxRunRows limits the rows of all epochs together, so that floats count them exactly.
const maxRunRows = 1 << 50

var errTooLong = fmt.Errorf("the run would pass %d rows, which is the limit; ask for an earlier epoch or fewer steps", int64(maxRunRows))

// New returns the plan of a draw, which comes from [Describe] or [Resume].
func New(job Job, stored *checkpoint.Draw) (*Plan, error) {
	p := &Plan{job: job, stored: stored, origin: checkpoint.Origin{Used: make([]int64, len(stored.Sources))}}
	if stored.Origin != nil {
		p.origin = *stored.Origin
	}
	p.lanes = cmp.Or(stored.Lanes, job.WorldSize)
	p.stepRows = cmp.Or(stored.GlobalBatchSize, job.WorldSize*job.BatchSize)
	p.roundRows = job.WindowSize
	if !p.isGlobal() {
		p.roundRows *= job.WorldSize
	}
	p.granule = granuleOf(job.WindowSize, stored.Lanes)
	if err := p.openStreams(); err != nil {
		return nil, err
	}
	if stored.Origin != nil {
		var err error
		if p.fresh, err = New(job, stored.Fresh()); err != nil {
			return nil, err
		}
	}
	if p.isWeighted() {
		return p, p.planWeights()
	}
	p.planLaps()
	return p, nil
}

// granuleOf returns the number of rows in which a small source is dealt. It is worth a read, and under 1% of a window.
func granuleOf(window, lanes int64) int64 {
	const inWindow = 128
	return max(window/max(inWindow, 2*lanes), 1)
}

func (p *Plan) isGlobal() bool   { return p.stored.GlobalBatchSize > 0 }
func (p *Plan) isWeighted() bool { return len(p.stored.Weights) > 0 }

// planLaps makes each epoch one lap of the only source.
func (p *Plan) planLaps() {
	p.whole = p.stepsOf(p.stored.Sources[0].Latest().LapRows)
	p.rest = p.whole
	if p.stored.Origin != nil {
		used := p.origin.Used[0]
		p.rest = p.stepsOf(p.streams[0].lapEnd(used) - used)
	}
}

// planWeights makes the epochs follow each other in the streams.
func (p *Plan) planWeights() error {
	if p.job.Steps > maxRunRows/p.stepRows {
		return errTooLong
	}
	whole := p.job.Steps * p.stepRows
	rest := (p.job.Steps - p.origin.Step) * p.stepRows
	if p.job.Steps == 0 {
		whole = epochRows(p.stored)
		rest = whole - p.origin.Row
	}
	rest = max(rest, 0)
	if p.job.Tail == partition.Drop { // the rows that fill no step stay in their streams, for the next epoch
		whole -= whole % p.stepRows
		rest -= rest % p.stepRows
	}
	p.whole, p.rest = p.stepsOf(whole), p.stepsOf(rest)
	if whole == 0 {
		return errors.New("the tail is drop, but the sources do not fill one step; lower the batch size, or set the steps")
	}
	p.timeline = p.newTimeline()
	return nil
}

// epochRows returns the rows in one lap of each source that is ever drawn from.
func epochRows(d *checkpoint.Draw) (rows int64) {
	for i, s := range d.Sources {
		drawn := len(d.Weights) == 0
		for _, w := range d.Weights {
			drawn = drawn || w.Shares[i] > 0
		}
		if drawn {
			rows += s.Latest().LapRows
		}
	}
	return rows
}

// Stored returns the draw that a checkpoint records. The caller must not change it.
func (p *Plan) Stored() *checkpoint.Draw { return p.stored }

// At returns the plan that holds at the start of an epoch.
func (p *Plan) At(epoch int) *Plan {
	if p.stored.HoldsAt(epoch) {
		return p
	}
	return p.fresh
}

// EarlierSteps returns the steps that an epoch had taken before the origin.
func (p *Plan) EarlierSteps(epoch int) int64 {
	if epoch == p.origin.Epoch {
		return p.origin.Step
	}
	return 0
}

// stepsIn returns the steps of an epoch, from the origin on.
func (p *Plan) stepsIn(epoch int) steps {
	if epoch == p.origin.Epoch {
		return p.rest
	}
	return p.whole
}

// before returns the rows and the steps from the origin up to the start of an epoch.
func (p *Plan) before(epoch int) (rows, steps int64) {
	if epoch == p.origin.Epoch {
		return 0, 0
	}
	between := int64(epoch - p.origin.Epoch - 1)
	return p.rest.rows + between*p.whole.rows, p.rest.count() + between*p.whole.count()
}
