package draw

import (
	"slices"
	"sort"
	"sync"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/partition"
)

// A leftover is a stream after a round was cut short. What the round had not delivered moves to the end of the round's
// positions, so that a position still counts the rows that are used, and all later positions keep their rows.
type leftover struct {
	inner    stream
	arranger arranger
	source   int
	rests    func() []rest // in the order of their positions

	mu     sync.Mutex
	latest int     // the rest whose rows are kept, since several lanes may share it
	rows   []int64 // nil until there is one
}

// A rest is what one lane had not delivered of a piece.
type rest struct {
	segment, piece partition.Range // in the inner stream
	positions      partition.Range // in the leftover
	lane, before   int64           // as in lanePiece
	segmentEnd     int64           // in the leftover
}

func (p *Plan) newLeftover(inner stream, r *round, source int, change checkpoint.Change) *leftover {
	rests := sync.OnceValue(func() []rest { return restsOf(inner, r, source, change) })
	return &leftover{inner: inner, arranger: p.arranger(r), source: source, rests: rests}
}

// cutShort returns the change that a round makes to a stream when it is cut short, or false if it makes none. The stream
// is nil if its source was removed.
func cutShort(s stream, r *round, source int, start int64) (checkpoint.Change, bool) {
	change := checkpoint.Change{From: start, End: start + r.Counts[source], Round: r.ID, Start: start}
	if s == nil {
		return change, true
	}
	rests := restsOf(s, r, source, change)
	if len(rests) == 0 {
		return change, false
	}
	change.From, change.End = rests[0].segment.Lo, rests[len(rests)-1].positions.Hi
	return change, true
}

// restsOf lists what is left of the segments that a round had begun. The others keep their positions.
func restsOf(s stream, r *round, source int, change checkpoint.Change) (rests []rest) {
	start := change.Start
	taken := r.takenOf(source)
	position := start + sum(taken)
	for lane := range r.Lanes {
		taken[lane] -= r.rowsBefore(source, start, partition.Range{Lo: change.From}, lane)
	}
	toPlace := sum(taken) // the rows that were delivered from this segment and later ones
	for segment := range r.segments(s, partition.Range{Lo: change.From, Hi: change.End}) {
		if toPlace == 0 {
			break
		}
		first := len(rests)
		for lane := range r.Lanes {
			piece := r.piece(source, start, segment, lane)
			delivered := min(taken[lane], piece.Len())
			taken[lane] -= delivered
			toPlace -= delivered
			if left := piece.Len() - delivered; left > 0 {
				rests = append(rests, rest{
					segment: segment, piece: piece, positions: partition.Range{Lo: position, Hi: position + left},
					lane: lane, before: r.rowsBefore(source, start, segment, lane),
				})
				position += left
			}
		}
		for i := first; i < len(rests); i++ {
			rests[i].segmentEnd = position
		}
	}
	return rests
}

// restAt returns the number of the rest that holds a position, or the number of rests if it is after them all.
func (l *leftover) restAt(position int64) int {
	rests := l.rests()
	return sort.Search(len(rests), func(i int) bool { return rests[i].positions.Hi > position })
}

func (l *leftover) walk(w *walk, positions partition.Range) {
	rests := l.rests()
	for i := l.restAt(positions.Lo); i < len(rests) && positions.Len() > 0; i++ {
		wanted := positions.Intersect(rests[i].positions).Shift(-rests[i].positions.Lo)
		positions.Lo += wanted.Len()
		if w.rough {
			l.inner.walk(w, rests[i].piece)
			continue
		}
		for _, row := range l.rowsOf(i)[wanted.Lo:wanted.Hi] {
			w.add(partition.Range{Lo: row, Hi: row + 1})
		}
	}
	l.inner.walk(w, positions)
}

// rowsOf lists the rows of a rest, ascending.
func (l *leftover) rowsOf(i int) []int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rows != nil && l.latest == i {
		return l.rows
	}
	rest := l.rests()[i]
	var w walk
	l.inner.walk(&w, rest.piece)
	rows := make([]int64, 0, rest.piece.Len())
	for _, r := range w.ranges {
		for row := r.Lo; row < r.Hi; row++ {
			rows = append(rows, row)
		}
	}
	arrange(l.arranger, lanePiece{rest.lane, rest.piece.Lo, rest.before, l.source, w.ranges}, rows, l.arranger.round.slotFinder())
	l.latest, l.rows = i, rows[rest.piece.Len()-rest.positions.Len():]
	if !l.arranger.plan.job.NoShuffle {
		slices.Sort(l.rows)
	}
	return l.rows
}

func (l *leftover) segmentEnd(position, lanes int64) int64 {
	if i := l.restAt(position); i < len(l.rests()) {
		return l.rests()[i].segmentEnd
	}
	return l.inner.segmentEnd(position, lanes)
}

func (l *leftover) lapEnd(position int64) int64 {
	if rests := l.rests(); len(rests) > 0 {
		position = max(position, rests[len(rests)-1].positions.Hi)
	}
	return l.inner.lapEnd(position)
}
