package draw

import (
	"cmp"
	"slices"

	"github.com/millrace-io/millrace/internal/random"
)

// This file groups rows by their length. Each step has a random turn, which is the same in all lanes. The step with the
// first turn gets the shortest rows of each piece, and so on. So steps come in a random order of lengths, and all ranks have
// about the same at once.

// An arranger orders the rows of the pieces of a round.
type arranger struct {
	plan  *Plan
	round *round
}

func (p *Plan) arranger(r *round) arranger { return arranger{p, r} }

// arrange puts the rows of a piece in their order. slotsOf is from [round.slotFinder].
func arrange[T any](a arranger, piece lanePiece, rows []T, slotsOf func(lane int64, source int) []int32) {
	key := a.plan.pieceKey(piece.source)
	if a.round.StepRows == 0 {
		permute(key, piece.start, rows)
		return
	}
	type measured struct {
		row    T
		length uint8
	}
	all := make([]measured, 0, len(rows))
	var places [257]int // for each length, the place of its next row in ascending order
	for _, r := range piece.ranges {
		for _, length := range a.plan.job.Lengths[r.Lo:r.Hi] {
			all = append(all, measured{rows[len(all)], length})
			places[int(length)+1]++
		}
	}
	for length := range 256 {
		places[length+1] += places[length]
	}
	permute(key, piece.start, all)
	byTurn := a.round.byTurn(piece.lane, slotsOf(piece.lane, piece.source)[piece.before:][:len(rows)])
	for _, m := range all {
		rows[byTurn[places[m.length]]] = m.row
		places[m.length]++
	}
}

// byTurn sorts the numbers of some ascending places in a lane by the turns of their steps.
func (r *round) byTurn(lane int64, slots []int32) []int32 {
	type step struct {
		turn   uint64
		lo, hi int32 // among slots
	}
	var steps []step
	first, last := r.First+(lane-r.First%r.Lanes+r.Lanes)%r.Lanes, int64(-1)
	for i, slot := range slots {
		if number := (first + int64(slot)*r.Lanes) / r.StepRows; number != last {
			steps = append(steps, step{turn: random.Key(r.TurnKey).At(uint64(number)), lo: int32(i)})
			last = number
		}
		steps[len(steps)-1].hi = int32(i) + 1
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.turn, b.turn) })
	sorted := make([]int32, 0, len(slots))
	for _, s := range steps {
		for i := s.lo; i < s.hi; i++ {
			sorted = append(sorted, i)
		}
	}
	return sorted
}

// slotFinder returns a function that gives the places in a lane of a source's rows, and remembers each lane's.
func (r *round) slotFinder() func(lane int64, source int) []int32 {
	lanes := map[int64]map[int][]int32{}
	return func(lane int64, source int) []int32 {
		if lanes[lane] == nil {
			lanes[lane] = r.slotsOf(lane)
		}
		return lanes[lane][source]
	}
}

// slotsOf returns the places in a lane of each source's rows, ascending.
func (r *round) slotsOf(lane int64) map[int][]int32 {
	m := r.mixOf(lane)
	ofEach := make([][]int32, len(m.sources))
	for slot, i := range m.list() {
		ofEach[i] = append(ofEach[i], int32(slot))
	}
	slots := make(map[int][]int32, len(ofEach))
	for i, source := range m.sources {
		slots[source] = ofEach[i]
	}
	return slots
}
