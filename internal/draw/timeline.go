package draw

import (
	"slices"
	"sort"
)

// A timeline says how many rows each source has given at any point of a run with weights. It counts the rows of all
// epochs from the origin.
type timeline []stretch

// A stretch has the same weights from its first row up to the next stretch.
type stretch struct {
	first   int64
	used    []int64 // the position in each stream at that row
	weights []float64
}

func (p *Plan) newTimeline() timeline {
	schedule := p.stored.Weights
	for len(schedule) > 1 && schedule[1].Step <= p.origin.RunStep {
		schedule = schedule[1:]
	}
	t := timeline{{used: p.origin.Used, weights: schedule[0].Shares}}
	phaseEnd := p.rest.rows
	if len(schedule) > 1 {
		phaseEnd = min(phaseEnd, p.rowAt(schedule[1].Step))
	}
	// On another world size, the phase in progress still ends with the counts that it was to have.
	if owed := p.origin.Owed; phaseEnd > 0 && sum(owed) == phaseEnd {
		t = append(t, stretch{phaseEnd, add(p.origin.Used, owed), t[0].weights})
		t[0].weights = Normalised(owed)
	}
	for _, next := range schedule[1:] {
		row := p.rowAt(next.Step)
		if row > maxRunRows {
			break
		}
		t = append(t, stretch{row, t.usedAt(row), next.Shares})
	}
	return t
}

// rowAt returns the first row of a step of the run, which must not be before the origin. Past the limit on a run's rows,
// it returns any number that is too.
func (p *Plan) rowAt(runStep int64) int64 {
	step := runStep - p.origin.RunStep
	if step < p.rest.count() {
		return p.rest.start(step)
	}
	step -= p.rest.count()
	epochs := min(step/p.whole.count(), maxRunRows/p.whole.rows+1)
	return p.rest.rows + epochs*p.whole.rows + p.whole.start(step%p.whole.count())
}

// stretchAt returns the number of the stretch that holds a row.
func (t timeline) stretchAt(row int64) int {
	return sort.Search(len(t), func(i int) bool { return t[i].first > row }) - 1
}

// usedAt returns the position in each stream after some rows.
func (t timeline) usedAt(row int64) []int64 {
	s := t[t.stretchAt(row)]
	return add(s.used, apportion(row-s.first, s.weights))
}

func add(a, b []int64) []int64 {
	sums := slices.Clone(a)
	for i := range b {
		sums[i] += b[i]
	}
	return sums
}

func subtract(a, b []int64) []int64 {
	differences := slices.Clone(a)
	for i := range b {
		differences[i] -= b[i]
	}
	return differences
}
