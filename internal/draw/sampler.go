package draw

import (
	"cmp"
	"slices"
	"sort"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/partition"
)

// A sampler makes the laps of a source that is sampled, balanced or ordered by a column.
//
// A lap takes the values in order. For each, it makes a few passes over the chunks that hold the value, in shuffled
// order, and takes the rows of all kinds from a chunk at once. A row that is drawn several times comes in different
// passes. So the files are read once for each pass, however many classes there are.
type sampler struct {
	kinds     []kind
	entries   []entry
	values    [][]visit // in order
	maxPasses int64

	chunkSize int64
	key       random.Key
	inOrder   bool
}

// An entry is one stratum's rows in one chunk.
type entry struct {
	rows        *roaring.Bitmap // of its whole group
	groupStart  int64
	chunk       partition.Range // in the group
	value, kind int32
	count       int64
	before      int64 // the kind's rows in earlier entries
}

// A visit is the entries of one value in one chunk.
type visit []entry

const (
	maxPasses = 4
	// minVisitsInPass keeps the passes alike. A value with fewer chunks has fewer passes.
	minVisitsInPass = 8
)

func (p *Plan) newSampler(t *Table, groups []int, chunkSize int64, key random.Key) *sampler {
	s := &sampler{kinds: t.kindsIn(groups, p.job.Rates, p.stored.Balance != ""), maxPasses: 1, chunkSize: chunkSize, key: key, inOrder: p.job.NoShuffle}
	for _, k := range s.kinds {
		if !s.inOrder {
			s.maxPasses = min(max(s.maxPasses, intmath.CeilDiv(k.draws, k.rows)), maxPasses)
		}
	}
	for _, group := range groups {
		s.addEntries(t, group)
	}
	slices.SortStableFunc(s.entries, func(a, b entry) int { return cmp.Compare(a.value, b.value) })

	before := make([]int64, len(s.kinds))
	for i := range s.entries {
		e := &s.entries[i]
		e.before = before[e.kind]
		before[e.kind] += e.count
	}
	for value := range runsOf(s.entries, func(a, b entry) bool { return a.value == b.value }) {
		var visits []visit
		for entries := range runsOf(value, func(a, b entry) bool { return a.groupStart == b.groupStart && a.chunk == b.chunk }) {
			visits = append(visits, entries)
		}
		s.values = append(s.values, visits)
	}
	return s
}

// addEntries adds a group's entries, by chunk and then by kind.
func (s *sampler) addEntries(t *Table, group int) {
	first := len(s.entries)
	for _, stratum := range t.strata[group].Strata {
		kind, _ := slices.BinarySearchFunc(s.kinds, kindID{stratum.Class, stratum.Rule}, func(k kind, id kindID) int { return k.compare(id) })
		for row := int64(stratum.Rows.Minimum()); row >= 0; {
			chunk := partition.Range{Lo: row - row%s.chunkSize}
			chunk.Hi = min(chunk.Lo+s.chunkSize, t.rows[group].Len())
			s.entries = append(s.entries, entry{
				rows: stratum.Rows, groupStart: t.rows[group].Lo, chunk: chunk, value: stratum.Value, kind: int32(kind),
				count: int64(stratum.Rows.CardinalityInRange(uint64(chunk.Lo), uint64(chunk.Hi))),
			})
			row = stratum.Rows.NextValue(uint32(chunk.Hi))
		}
	}
	slices.SortFunc(s.entries[first:], func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.chunk.Lo, b.chunk.Lo), cmp.Compare(a.value, b.value), cmp.Compare(a.kind, b.kind))
	})
}

// runsOf yields the runs of a list whose items belong with the run's first.
func runsOf[T any](list []T, together func(a, b T) bool) func(yield func([]T) bool) {
	return func(yield func([]T) bool) {
		for len(list) > 0 {
			n := 1
			for n < len(list) && together(list[0], list[n]) {
				n++
			}
			if !yield(list[:n]) {
				return
			}
			list = list[n:]
		}
	}
}

// A sampledLap is one lap of a sampler. Its segments are its passes.
type sampledLap struct {
	drawings []drawing // of each kind
	passes   []*pass
}

// A pass takes some of the draws of one value. They are numbered through its visits, and those numbers are cut into
// chunks and shuffled.
type pass struct {
	visits         []visit
	number, passes int64
	turns          random.Key
	positions      partition.Range   // in the lap
	draws          []partition.Range // of each visit
	order          func() *shuffled
}

func (s *sampler) lap(number int64) lap {
	l := &sampledLap{drawings: make([]drawing, len(s.kinds))}
	for i, k := range s.kinds {
		l.drawings[i] = k.drawing(random.NewKey(int64(s.key), 0, random.ForSample, int64(i)), number)
	}
	var position int64
	for value, visits := range s.values {
		passes := min(s.maxPasses, max(int64(len(visits))/minVisitsInPass, 1))
		key := random.NewKey(int64(s.key), 0, random.ForPass, number, int64(value))
		for i := range passes {
			p := &pass{visits: visits, number: i, passes: passes, turns: random.Key(key.At(maxPasses))}
			rows := l.countDraws(p)
			p.positions = partition.Range{Lo: position, Hi: position + rows}
			position += rows
			// Most visits are one chunk. Only one whose rows are drawn many times is cut.
			p.order = sync.OnceValue(func() *shuffled {
				return newChunks(p.draws, 2*s.chunkSize, s.inOrder).shuffle(random.Key(key.At(uint64(i))))
			})
			l.passes = append(l.passes, p)
		}
	}
	return l
}

// copiesIn says which of a visit's draws the pass takes: how many copies of every row, and whether the extras too. The
// copies go to the passes in turn, and each of a few neighbouring visits starts with another pass.
func (p *pass) copiesIn(visit int, d drawing) (copies int64, extras bool) {
	firstPass := int64(visit) + int64(p.turns.Below(uint64(int64(visit)/p.passes), uint64(p.passes)))
	firstCopy := (p.number + p.passes - firstPass%p.passes) % p.passes
	return intmath.CeilDiv(max(d.copies-firstCopy, 0), p.passes), d.copies%p.passes == firstCopy
}

// countDraws fills in a pass's draws, and returns their number.
func (l *sampledLap) countDraws(p *pass) (rows int64) {
	p.draws = make([]partition.Range, len(p.visits))
	for i, entries := range p.visits {
		p.draws[i].Lo = rows
		for _, e := range entries {
			d := l.drawings[e.kind]
			copies, extras := p.copiesIn(i, d)
			rows += copies * e.count
			if extras {
				before, _ := d.extrasBefore(e.before)
				after, _ := d.extrasBefore(e.before + e.count)
				rows += after - before
			}
		}
		p.draws[i].Hi = rows
	}
	return rows
}

func (l *sampledLap) passAt(position int64) *pass {
	return l.passes[sort.Search(len(l.passes), func(i int) bool { return l.passes[i].positions.Hi > position })]
}

func (l *sampledLap) segmentEnd(position int64) int64 { return l.passAt(position).positions.Hi }

func (l *sampledLap) walk(w *walk, positions partition.Range) {
	for positions.Len() > 0 {
		p := l.passAt(positions.Lo)
		inPass := positions.Intersect(p.positions).Shift(-p.positions.Lo)
		positions.Lo += inPass.Len()
		p.order().each(inPass, func(draws partition.Range) {
			visit := sort.Search(len(p.draws), func(i int) bool { return p.draws[i].Hi > draws.Lo })
			e := p.visits[visit][0]
			if w.rough {
				w.add(e.chunk.Shift(e.groupStart))
			} else {
				walkDraws(w, e.groupStart, l.drawnIn(p, visit), draws.Shift(-p.draws[visit].Lo))
			}
		})
	}
}
