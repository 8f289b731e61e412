package draw

import (
	"slices"
	"sort"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/partition"
)

// steps cuts an epoch's positions into the steps of all ranks together.
type steps struct {
	rows  int64   // positions that are not padding
	size  int64   // of a full step
	full  int64   // the number of those
	short []int64 // the rows of up to two more
}

// stepsOf applies the tail policy to an epoch of some rows.
func (p *Plan) stepsOf(rows int64) steps {
	s := steps{rows: rows, size: p.stepRows, full: rows / p.stepRows}
	left := rows % s.size
	switch {
	case left == 0 || p.job.Tail == partition.Drop:
		return s
	case p.job.Tail == partition.Pad:
		s.full++
		return s
	}
	// Under even, a last step that is too short for every rank takes half of the one before. With a global batch size
	// that must not depend on the ranks, so it is done for any step that is less than half full.
	minRows, half := p.job.WorldSize, p.job.WorldSize*(p.job.BatchSize/2)
	if p.isGlobal() {
		minRows, half = s.size/2, s.size/2
	}
	s.short = []int64{left}
	if p.job.Tail != partition.Uneven && left < minRows && s.full > 0 {
		s.full--
		s.short = []int64{s.size - half, half + left}
	}
	return s
}

func (s steps) count() int64 { return s.full + int64(len(s.short)) }

// start returns the first position of a step.
func (s steps) start(step int64) int64 {
	short := min(max(step-s.full, 0), int64(len(s.short)))
	return min(step, s.full)*s.size + sum(s.short[:short])
}

// end returns the number of positions that are delivered, padding included.
func (s steps) end() int64 { return s.start(s.count()) }

// A Share is what one rank delivers of an epoch. Its rows are its positions, ascending.
type Share struct {
	// Rows is the number of rows that it delivers for the first time, and Padding the number that it repeats.
	Rows, Padding int64
	// Steps is its number of batches, and MostSteps that of the rank with the most.
	Steps, MostSteps int64

	steps     steps
	batchSize int64
	// A slice is the rank's positions in one step, counted from the step's first.
	fullSlice   slice
	shortSlices []slice
	shortEnds   []int64 // the rank's rows up to the end of each batch of the short steps
}

type slice struct {
	offsets []uint32
	lanes   partition.Range // that it takes from
}

// Share returns a rank's part of an epoch, from the origin on.
func (p *Plan) Share(epoch, rank int) (Share, error) {
	world, all := p.job.WorldSize, p.stepsIn(epoch)
	s := Share{steps: all, batchSize: p.job.BatchSize, fullSlice: p.slice(0, all.size, evenPart(all.size, int64(rank), world))}
	batches := p.BatchesInStep()
	s.MostSteps = all.count() * batches
	row := all.full * int64(len(s.fullSlice.offsets))
	for i, rows := range all.short {
		part := evenPart(rows, int64(rank), world)
		if i < len(all.short)-1 { // the longer parts go to other ranks than in the last step
			mirrored := evenPart(rows, world-1-int64(rank), world)
			part = partition.Range{Lo: rows - mirrored.Hi, Hi: rows - mirrored.Lo}
		}
		s.shortSlices = append(s.shortSlices, p.slice(all.start(all.full+int64(i)), rows, part))
		switch {
		case p.job.Tail == partition.Uneven:
			s.MostSteps += intmath.CeilDiv(intmath.CeilDiv(rows, world), s.batchSize) - batches
			for done := int64(0); done < part.Len(); done += s.batchSize {
				s.shortEnds = append(s.shortEnds, row+min(done+s.batchSize, part.Len()))
			}
		case rows/world < batches:
			return s, option.Errorf("%d rows cannot give %d ranks equal steps in batches of %d with none lost or repeated; "+
				"set %s to pad, drop or uneven", all.rows, world, s.batchSize, option.Name("tail"))
		default:
			for batch := range batches {
				s.shortEnds = append(s.shortEnds, row+evenPart(part.Len(), batch, batches).Hi)
			}
		}
		row += part.Len()
	}
	s.Steps = all.full*batches + int64(len(s.shortEnds))
	s.Rows = s.rowsBefore(all.rows)
	s.Padding = row - s.Rows
	return s, nil
}

// BatchesInStep returns the number of batches in which a rank takes its slice of a step.
func (p *Plan) BatchesInStep() int64 { return p.stepRows / (p.job.WorldSize * p.job.BatchSize) }

// evenPart returns one of some parts of n rows. They differ by at most one row, and the longer ones are first.
func evenPart(n, part, parts int64) partition.Range {
	start := func(part int64) int64 { return part*(n/parts) + min(part, n%parts) }
	return partition.Range{Lo: start(part), Hi: start(part + 1)}
}

// slice returns a part of the step that has some rows from a position on, when they are listed lane by lane.
func (p *Plan) slice(first, rows int64, part partition.Range) slice {
	listedBefore := func(lane int64) int64 { return dealt(first+rows, lane, p.lanes, 1) - dealt(first, lane, p.lanes, 1) }
	lane := int64(sort.Search(int(p.lanes), func(lane int) bool { return listedBefore(int64(lane)+1) > part.Lo }))
	s := slice{offsets: make([]uint32, 0, part.Len()), lanes: partition.Range{Lo: lane}}
	for ; lane < p.lanes && listedBefore(lane) < part.Hi; lane++ {
		listed := partition.Range{Lo: listedBefore(lane), Hi: listedBefore(lane + 1)}
		mine := listed.Intersect(part).Shift(-listed.Lo)
		firstInLane := (lane - first%p.lanes + p.lanes) % p.lanes
		for i := mine.Lo; i < mine.Hi; i++ {
			s.offsets = append(s.offsets, uint32(firstInLane+i*p.lanes))
		}
	}
	s.lanes.Hi = lane
	slices.Sort(s.offsets)
	return s
}

// sliceOf returns the rank's slice of a step.
func (s Share) sliceOf(step int64) slice {
	if step < s.steps.full {
		return s.fullSlice
	}
	return s.shortSlices[step-s.steps.full]
}

// stepAt returns the step that holds a position, or the number of steps if none does.
func (s steps) stepAt(position int64) int64 {
	step := min(position/s.size, s.full)
	for step < s.count() && s.start(step+1) <= position {
		step++
	}
	return step
}

// rowsBeforeStep returns the number of the rank's rows in the steps before one.
func (s Share) rowsBeforeStep(step int64) int64 {
	rows := min(step, s.steps.full) * int64(len(s.fullSlice.offsets))
	for short := s.steps.full; short < step; short++ {
		rows += int64(len(s.sliceOf(short).offsets))
	}
	return rows
}

// rowsBefore returns the number of the rank's positions that are below one.
func (s Share) rowsBefore(position int64) int64 {
	step := s.steps.stepAt(position)
	if step == s.steps.count() {
		return s.rowsBeforeStep(step)
	}
	inStep, _ := slices.BinarySearch(s.sliceOf(step).offsets, uint32(position-s.steps.start(step)))
	return s.rowsBeforeStep(step) + int64(inStep)
}

// eachSlice calls visit for the rank's rows in a range, a step at a time, with the step's first position.
func (s Share) eachSlice(rows partition.Range, visit func(first int64, offsets []uint32)) {
	step := min(rows.Lo/int64(len(s.fullSlice.offsets)), s.steps.full)
	for ; rows.Len() > 0; step++ {
		offsets := s.sliceOf(step).offsets
		before := s.rowsBeforeStep(step)
		wanted := rows.Shift(-before).Intersect(partition.Range{Hi: int64(len(offsets))})
		if wanted.Len() > 0 {
			visit(s.steps.start(step), offsets[wanted.Lo:wanted.Hi])
			rows.Lo += wanted.Len()
		}
	}
}

// lanesAt returns the lanes that the rank takes from at some positions.
func (s Share) lanesAt(positions partition.Range) (lanes partition.Range) {
	first, last := s.steps.stepAt(positions.Lo), min(s.steps.stepAt(positions.Hi-1), s.steps.count()-1)
	lanes = s.sliceOf(first).lanes
	for step := max(first, s.steps.full); step <= last; step++ {
		if more := s.sliceOf(step); len(more.offsets) > 0 {
			lanes = partition.Range{Lo: min(lanes.Lo, more.lanes.Lo), Hi: max(lanes.Hi, more.lanes.Hi)}
		}
	}
	return lanes
}

// Before returns the number of rows, padding included, that come before a batch.
func (s Share) Before(batch int64) int64 {
	inFullSteps := s.Steps - int64(len(s.shortEnds))
	if batch <= inFullSteps || len(s.shortEnds) == 0 {
		return min(batch, inFullSteps) * s.batchSize
	}
	return s.shortEnds[min(batch, s.Steps)-inFullSteps-1]
}

// BatchAt returns the number of rows in the batch that starts at the given row of the share.
func (s Share) BatchAt(row int64) int64 {
	next, _ := slices.BinarySearch(s.shortEnds, row+1)
	if row < s.rowsBeforeStep(s.steps.full) || next == len(s.shortEnds) {
		return s.batchSize
	}
	return s.shortEnds[next] - row
}
