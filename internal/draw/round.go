package draw

import (
	"iter"
	"slices"
	"sync"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/partition"
)

// A round deals a run of each source's stream to the lanes.
//
// The runs are laid on one line, the coarse ones first, and the line is dealt like cards: the coarse part a granule at a
// time, and the rest row by row. That only decides how many rows of a segment each lane gets. The rows themselves are
// adjacent in the stream, so a lane reads whole chunks.
type round struct {
	checkpoint.Round
	rows       int64
	lineStarts []int64 // of each source
	// The line is dealt in granules up to granulesEnd, in one smaller block for each lane up to coarseEnd, and then by row.
	granulesEnd, coarseEnd int64
	taken                  func() [][]int64 // by lane and then by source, in a round that was cut short
}

func newRound(stored checkpoint.Round) *round {
	r := &round{Round: stored, lineStarts: make([]int64, len(stored.Counts))}
	isCoarse := make([]bool, len(r.Counts))
	for _, source := range r.Coarse {
		isCoarse[source] = true
		r.lineStarts[source] = r.rows
		r.rows += r.Counts[source]
	}
	r.granulesEnd = r.rows - r.rows%(r.Granule*r.Lanes)
	r.coarseEnd = r.rows - r.rows%r.Lanes
	for source, count := range r.Counts {
		if !isCoarse[source] {
			r.lineStarts[source] = r.rows
			r.rows += count
		}
	}
	r.taken = sync.OnceValue(r.countTaken)
	return r
}

func (r *round) positions() partition.Range {
	return partition.Range{Lo: r.First, Hi: r.First + r.rows}
}

// dealt returns how many of the first n cards go to the lanes before one, when each lane in turn gets a block of them.
func dealt(n, lane, lanes, block int64) int64 {
	if n == 0 {
		return 0
	}
	return n/(lanes*block)*lane*block + min(n%(lanes*block), lane*block)
}

// dealtOfLine returns how many of the first n rows of the line go to the lanes before one.
func (r *round) dealtOfLine(n, lane int64) int64 {
	inGranules := min(n, r.granulesEnd)
	inBlocks := min(n, r.coarseEnd) - inGranules
	byRow := n - inGranules - inBlocks
	// Dealing by row starts at the lane of the round's first position, so each lane gets as many rows as it has positions.
	return dealt(inGranules, lane, r.Lanes, r.Granule) +
		dealt(inBlocks, lane, r.Lanes, (r.coarseEnd-r.granulesEnd)/r.Lanes) +
		dealt(r.First+byRow, lane, r.Lanes, 1) - dealt(r.First, lane, r.Lanes, 1)
}

// segments cuts some of a stream's positions where its segments end.
func (r *round) segments(s stream, run partition.Range) iter.Seq[partition.Range] {
	return func(yield func(partition.Range) bool) {
		for segment := (partition.Range{Hi: run.Lo}); segment.Hi < run.Hi; {
			segment = partition.Range{Lo: segment.Hi, Hi: min(s.segmentEnd(segment.Hi, r.Lanes), run.Hi)}
			if !yield(segment) {
				return
			}
		}
	}
}

// pieces returns the positions of a segment that go to some lanes. The source's run begins at start.
func (r *round) pieces(source int, start int64, segment, lanes partition.Range) partition.Range {
	line := segment.Shift(r.lineStarts[source] - start)
	before := func(lane int64) int64 { return r.dealtOfLine(line.Hi, lane) - r.dealtOfLine(line.Lo, lane) }
	return partition.Range{Lo: before(lanes.Lo), Hi: before(lanes.Hi)}.Shift(segment.Lo)
}

// piece is pieces for one lane.
func (r *round) piece(source int, start int64, segment partition.Range, lane int64) partition.Range {
	return r.pieces(source, start, segment, partition.Range{Lo: lane, Hi: lane + 1})
}

// rowsBefore returns how many rows a lane has of the segments of a source's run that come before one.
func (r *round) rowsBefore(source int, start int64, segment partition.Range, lane int64) int64 {
	return r.piece(source, start, partition.Range{Lo: start, Hi: segment.Lo}, lane).Len()
}

// A mix says which source each of a lane's rows comes from. Each is spread evenly over the lane.
type mix struct {
	sources []int // those that the lane has rows of
	counts  []int64
	order   interleaving
	// shift is the row of order at which the lane starts, so that the lanes are not in step with each other.
	shift int64
}

func (r *round) mixOf(lane int64) mix {
	var m mix
	for source, count := range r.Counts {
		if rows := r.piece(source, 0, partition.Range{Hi: count}, lane).Len(); rows > 0 {
			m.sources = append(m.sources, source)
			m.counts = append(m.counts, rows)
		}
	}
	key := random.Key(random.Key(r.Key).At(uint64(lane)))
	m.order = newInterleaving(key, m.counts, rowByRow)
	m.shift = int64(key.Below(0, uint64(sum(m.counts))))
	return m
}

// list returns, for each of the lane's rows, the place of its source in sources.
func (m mix) list() []uint16 {
	list := m.order.list()
	return slices.Concat(list[m.shift:], list[:m.shift])
}

// before returns how many of the lane's first n rows each of its sources gives.
func (m mix) before(n int64) []int64 {
	rows := sum(m.counts)
	wrapped := max(m.shift+n-rows, 0)
	counts := m.order.before(m.shift + n - wrapped)
	skipped, again := m.order.before(m.shift), m.order.before(wrapped)
	for i := range counts {
		counts[i] += again[i] - skipped[i]
	}
	return counts
}

func (r *round) countTaken() [][]int64 {
	taken := make([][]int64, r.Lanes)
	for lane := range r.Lanes {
		inLane := func(n int64) int64 { return dealt(n, lane+1, r.Lanes, 1) - dealt(n, lane, r.Lanes, 1) }
		m := r.mixOf(lane)
		taken[lane] = make([]int64, len(r.Counts))
		for i, count := range m.before(inLane(r.First+r.Taken) - inLane(r.First)) {
			taken[lane][m.sources[i]] = count
		}
	}
	return taken
}

// takenOf returns how many of a source's rows each lane had delivered.
func (r *round) takenOf(source int) []int64 {
	taken := make([]int64, r.Lanes)
	for lane, counts := range r.taken() {
		taken[lane] = counts[source]
	}
	return taken
}
