package draw

import (
	"math"
	"sort"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/partition"
)

// chunks are groups of rows, cut into chunks. Those of full length are counted, and only the others are listed, so a
// position in their shuffled order is found without walking it.
type chunks struct {
	size        int64
	groups      []partition.Range
	fullsBefore []int64 // for each group, and for the end
	shorts      []partition.Range
	inOrder     bool
}

func newChunks(groups []partition.Range, size int64, inOrder bool) *chunks {
	if inOrder {
		size = math.MaxInt64
	}
	c := &chunks{size: size, groups: groups, fullsBefore: make([]int64, len(groups)+1), inOrder: inOrder}
	for i, group := range groups {
		c.fullsBefore[i+1] = c.fullsBefore[i] + group.Len()/size
		if short := group.Len() % size; short > 0 {
			c.shorts = append(c.shorts, partition.Range{Lo: group.Hi - short, Hi: group.Hi})
		}
	}
	return c
}

func (c *chunks) fulls() int64 { return c.fullsBefore[len(c.groups)] }

// full returns the i'th chunk of full length.
func (c *chunks) full(i int64) partition.Range {
	group := sort.Search(len(c.groups), func(group int) bool { return c.fullsBefore[group+1] > i })
	lo := c.groups[group].Lo + (i-c.fullsBefore[group])*c.size
	return partition.Range{Lo: lo, Hi: lo + c.size}
}

// A shuffled is chunks in one order. Any run of it is spread evenly over the groups.
type shuffled struct {
	*chunks
	key        random.Key
	shortOrder []int32
	shortRows  []int64 // before each in that order, and in all
}

func (c *chunks) shuffle(key random.Key) *shuffled {
	n := int64(len(c.shorts))
	s := &shuffled{chunks: c, key: random.Key(key.At(0)), shortOrder: make([]int32, n), shortRows: make([]int64, n+1)}
	for turn := range n {
		short := turn
		if !c.inOrder {
			short = spread(random.Key(key.At(1)), turn, n)
		}
		s.shortOrder[turn] = int32(short)
		s.shortRows[turn+1] = s.shortRows[turn] + c.shorts[short].Len()
	}
	return s
}

// shortStart returns the position of the short chunk of a turn. They stand at equal intervals among the full ones. Past
// the last, it returns the number of rows.
func (s *shuffled) shortStart(turn int) int64 {
	return intmath.Scale(int64(turn)+1, s.fulls(), int64(len(s.shorts))+1)*s.size + s.shortRows[turn]
}

// each calls visit with the rows at some positions, a chunk at a time.
func (s *shuffled) each(positions partition.Range, visit func(partition.Range)) {
	turn := sort.Search(len(s.shorts), func(turn int) bool {
		return s.shortStart(turn)+s.shortRows[turn+1]-s.shortRows[turn] > positions.Lo
	})
	for positions.Len() > 0 {
		var rows partition.Range
		if start := s.shortStart(turn); positions.Lo >= start {
			rows = s.shorts[s.shortOrder[turn]]
			rows.Lo += positions.Lo - start
			turn++
		} else {
			inFulls := positions.Lo - s.shortRows[turn]
			rows = s.full(spread(s.key, inFulls/s.size, s.fulls()))
			rows.Lo += inFulls % s.size
		}
		rows.Hi = min(rows.Hi, rows.Lo+positions.Len())
		visit(rows)
		positions.Lo += rows.Len()
	}
}

// spread returns which of n things comes at a turn. The even turns go to one half and the odd turns to the other, as a
// coin decides, and so on within each half. So any run of turns is spread evenly over the things.
func spread(key random.Key, turn, n int64) (thing int64) {
	for node := uint64(1); n > 1; turn /= 2 {
		odd := turn % 2
		half := (n + 1 - odd) / 2
		if (key.At(node)^uint64(odd))&1 == 1 {
			thing += n - half
		}
		n = half
		node = 2*node + uint64(odd)
	}
	return thing
}

func (s *shuffled) segmentEnd(int64) int64 { return s.shortStart(len(s.shorts)) }

func (s *shuffled) walk(w *walk, positions partition.Range) { s.each(positions, w.add) }
