package draw

import (
	"math"
	"math/bits"
	"sort"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/internal/random"
)

// firstRows says how many of the first n rows each part gives, when the parts give rows as a clock ticks. count is the
// rows that a part has given before a tick. Within a tick, the parts give theirs in turn.
func firstRows(n int64, parts int, ticks int64, count func(part int, tick int64) int64) []int64 {
	tick := int64(sort.Search(int(ticks), func(tick int) bool {
		var rows int64
		for part := range parts {
			rows += count(part, int64(tick)+1)
		}
		return rows > n
	}))
	counts := make([]int64, parts)
	for part := range counts {
		counts[part] = count(part, tick)
		n -= counts[part]
	}
	for part := 0; n > 0; part++ {
		more := min(count(part, tick+1)-counts[part], n)
		counts[part] += more
		n -= more
	}
	return counts
}

// apportion shares n rows by weights whose sum is 1, by Webster's method. A share that is a whole number is met exactly,
// and no count falls as n grows.
func apportion(n int64, weights []float64) []int64 {
	const ticksInRow = 4
	return firstRows(n, len(weights), ticksInRow*(n+int64(len(weights))), func(part int, tick int64) int64 {
		// The conversion keeps the steps apart, so that every machine rounds alike.
		return int64(math.Round(float64(float64(tick)/ticksInRow) * weights[part]))
	})
}

// Normalised scales weights to a sum of 1.
func Normalised[T int64 | float64](weights []T) []float64 {
	var total float64
	for _, w := range weights {
		total += float64(w)
	}
	shares := make([]float64, len(weights))
	for i, w := range weights {
		shares[i] = float64(w) / total
	}
	return shares
}

// An interleaving spreads each of some parts evenly over their rows together. A part gives its rows in turns, which come
// at equal intervals of time.
type interleaving struct {
	parts []pace
	shift int // from a time to its tick
}

type pace struct{ rows, turns, firstTime, interval int64 }

// timeBits sets the time at which all parts are used up.
const timeBits = 62

// newInterleaving returns the interleaving of parts of the given lengths. turnsOf gives the turns of a part with rows.
func newInterleaving(key random.Key, counts []int64, turnsOf func(rows int64) int64) interleaving {
	v := interleaving{parts: make([]pace, len(counts))}
	var turns int64
	for i, rows := range counts {
		if rows == 0 {
			continue
		}
		p := pace{rows: rows, turns: turnsOf(rows)}
		p.interval = 1 << timeBits / p.turns
		// Steps of the golden ratio keep parts of the same length out of each other's way.
		firstTime, _ := bits.Mul64(uint64(key)+uint64(i)*random.Gamma, uint64(p.interval))
		p.firstTime = int64(firstTime)
		v.parts[i] = p
		turns += p.turns
	}
	const turnsInTick = 4
	v.shift = timeBits - bits.Len64(uint64(turns/turnsInTick))
	return v
}

func rowByRow(rows int64) int64 { return rows }

func (v interleaving) ticks() int64 { return 1 << (timeBits - v.shift) }

// before returns how many of the first n rows each part gives.
func (v interleaving) before(n int64) []int64 {
	return firstRows(n, len(v.parts), v.ticks(), func(part int, tick int64) int64 {
		p, time := v.parts[part], min(tick, v.ticks())<<v.shift
		if p.rows == 0 || time <= p.firstTime {
			return 0
		}
		turns := min(intmath.CeilDiv(time-p.firstTime, p.interval), p.turns)
		if p.turns == p.rows {
			return turns
		}
		return intmath.Scale(turns, p.rows, p.turns)
	})
}

// list returns the part of each row, in an interleaving that goes row by row.
func (v interleaving) list() []uint16 {
	next := make([]uint32, v.ticks()+1) // for each tick, the place of its next row
	for _, p := range v.parts {
		for turn := range p.turns {
			next[(p.firstTime+turn*p.interval)>>v.shift+1]++
		}
	}
	for tick := range v.ticks() {
		next[tick+1] += next[tick]
	}
	list := make([]uint16, next[v.ticks()])
	for part, p := range v.parts {
		for turn := range p.turns {
			tick := (p.firstTime + turn*p.interval) >> v.shift
			list[next[tick]] = uint16(part)
			next[tick]++
		}
	}
	return list
}
