package draw

import (
	"iter"
	"slices"
	"sort"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/partition"
)

// An Epoch is the order of one epoch, from the origin on. Its positions count from there.
type Epoch struct {
	*Plan
	number int
	steps  steps
	phases []phase // the last holds any padding
	// earlierRows is the number of the epoch's rows before the origin.
	earlierRows int64
}

// A phase takes an exact count of rows from each stream.
type phase struct {
	positions      partition.Range
	starts, counts []int64
}

// Epoch returns the order of an epoch, which must not be before the origin's.
func (p *Plan) Epoch(number int) (*Epoch, error) {
	if int64(number) >= maxRunRows/p.whole.rows {
		return nil, errTooLong
	}
	e := &Epoch{Plan: p, number: number, steps: p.stepsIn(number)}
	if number == p.origin.Epoch {
		e.earlierRows = p.origin.Row
	}
	if p.isWeighted() {
		e.addWeightedPhases()
	} else {
		e.addLapPhases()
	}
	if padding := e.steps.end() - e.steps.rows; padding > 0 {
		last := e.phases[len(e.phases)-1]
		counts := make([]int64, len(last.counts))
		counts[slices.Index(last.counts, slices.Max(last.counts))] = padding
		e.addPhase(last.starts, counts)
	}
	return e, nil
}

func (e *Epoch) addPhase(starts, counts []int64) {
	var first int64
	if len(e.phases) > 0 {
		first = e.phases[len(e.phases)-1].positions.Hi
	}
	e.phases = append(e.phases, phase{partition.Range{Lo: first, Hi: first + sum(counts)}, starts, counts})
}

// addWeightedPhases ends a phase wherever the weights change.
func (e *Epoch) addWeightedPhases() {
	row, _ := e.before(e.number)
	end := row + e.steps.rows
	for used := e.timeline.usedAt(row); row < end; {
		next := e.timeline.stretchAt(row) + 1
		row = end
		if next < len(e.timeline) {
			row = min(row, e.timeline[next].first)
		}
		after := e.timeline.usedAt(row)
		e.addPhase(used, subtract(after, used))
		used = after
	}
}

// addLapPhases ends a phase before each segment that would not fit in its round. A round that took only a sliver of
// a segment would take it from few chunks.
func (e *Epoch) addLapPhases() {
	first := int64(e.number) * e.whole.rows
	if e.stored.Origin != nil {
		first = e.origin.Used[0]
	}
	end := first + e.steps.rows
	for position := first; position < end; {
		next := min(e.streams[0].segmentEnd(position, e.lanes), end)
		if position > first && next-first > e.roundRows {
			e.addPhase([]int64{first}, []int64{position - first})
			first = position
		}
		position = next
	}
	e.addPhase([]int64{first}, []int64{end - first})
}

// Counts returns the number of rows that the epoch takes from each source, in the blend's order.
func (e *Epoch) Counts() []int64 {
	counts := make([]int64, len(e.job.Tables))
	for _, ph := range e.phases {
		for source, count := range ph.counts {
			if count > 0 && ph.positions.Lo < e.steps.rows {
				counts[e.stored.Sources[source].Number] += count
			}
		}
	}
	return counts
}

// A placed round knows where its runs begin.
type placed struct {
	*round
	starts []int64
	phase  phase
}

// run returns the positions that the round takes from a source's stream.
func (r placed) run(source int) partition.Range {
	return partition.Range{Lo: r.starts[source], Hi: r.starts[source] + r.Counts[source]}
}

// rounds yields the rounds from the one that holds a position on.
func (e *Epoch) rounds(from int64) iter.Seq[placed] {
	return func(yield func(placed) bool) {
		first := sort.Search(len(e.phases), func(i int) bool { return e.phases[i].positions.Hi > from })
		for _, ph := range e.phases[first:] {
			rows := ph.positions.Len()
			rounds := intmath.CeilDiv(rows, e.roundRows)
			startOf := func(round int64) int64 { return intmath.Scale(round, rows, rounds) }
			before := e.spreadOver(ph, rounds)
			number := int64(sort.Search(int(rounds), func(i int) bool { return ph.positions.Lo+startOf(int64(i)+1) > from }))
			for done := before(startOf(number)); number < rounds; number++ {
				after := before(startOf(number + 1))
				r := e.newRound(ph.positions.Lo+startOf(number), subtract(after, done))
				if !yield(placed{r, add(ph.starts, done), ph}) {
					return
				}
				done = after
			}
		}
	}
}

// spreadOver returns the function that says how many of a phase's first rows each source gives.
//
// A source that has less than a granule for each round is small. Together, the small ones have an exact share of every
// round, but within it they take turns, so that a round need not read a few rows of each.
func (e *Epoch) spreadOver(ph phase, rounds int64) func(rows int64) []int64 {
	const minTurns = 32
	large := make([]int64, len(ph.counts)+1) // the last is the small ones together
	small := make([]int64, len(ph.counts))
	for source, count := range ph.counts {
		if count/rounds >= e.granule {
			large[source] = count
		} else {
			small[source] = count
		}
	}
	together := len(ph.counts)
	large[together] = sum(small)
	key := e.key(random.ForInterleaving, ph.positions.Lo)
	ofLarge := newInterleaving(key, large, rowByRow)
	ofSmall := newInterleaving(key, small, func(rows int64) int64 { return min(max(rows/e.granule, minTurns), rows) })
	return func(rows int64) []int64 {
		counts := ofLarge.before(rows)
		return add(counts[:together], ofSmall.before(counts[together]))
	}
}

// key returns the random numbers of a position.
func (e *Epoch) key(purpose random.Purpose, position int64) random.Key {
	return random.NewKey(e.job.Seed, e.number, purpose, e.earlierRows+position)
}

// newRound deals a source coarsely if that saves reads: unless it is a large part of the round, has a granule for each
// lane, or repeats, in which case every lane must be in the same lap.
func (e *Epoch) newRound(first int64, counts []int64) *round {
	const maxLarge = 8
	stored := checkpoint.Round{
		Key: e.key(random.ForInterleaving, first).At(0), First: first, Lanes: e.lanes, Granule: e.granule, Counts: counts,
	}
	if e.stored.GroupByLength != "" {
		stored.StepRows, stored.TurnKey = e.stepRows, uint64(e.key(random.ForTurn, 0))
	}
	minFine := min(intmath.CeilDiv(sum(counts), maxLarge), e.lanes*e.granule)
	for source, count := range counts {
		if count > 0 && count < minFine && count <= e.stored.Sources[source].Latest().LapRows {
			stored.Coarse = append(stored.Coarse, source)
		}
	}
	return newRound(stored)
}
