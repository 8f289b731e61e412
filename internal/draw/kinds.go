package draw

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/internal/random"
)

// A kind is the rows that are drawn at one rate: those of one class that pass one rule.
type kind struct {
	kindID
	rows, draws int64 // in the source, and in a lap
}

type kindID struct{ class, rule int32 }

func (k kindID) compare(other kindID) int {
	return cmp.Or(cmp.Compare(k.class, other.class), cmp.Compare(k.rule, other.rule))
}

// kindsIn returns the kinds in some groups, in order. A row that passes no rule has a rate of 1. Balancing keeps the sum
// of the draws, and gives every class the same.
func (t *Table) kindsIn(groups []int, rates []float64, balanced bool) []kind {
	rows := map[kindID]int64{}
	for _, group := range groups {
		for _, s := range t.strata[group].Strata {
			rows[kindID{s.Class, s.Rule}] += int64(s.Rows.GetCardinality())
		}
	}
	var kinds []kind
	for _, id := range slices.SortedFunc(maps.Keys(rows), kindID.compare) {
		k := kind{kindID: id, rows: rows[id], draws: rows[id]}
		if int(id.rule) < len(rates) {
			k.draws = int64(math.Round(rates[id.rule] * float64(k.rows)))
		}
		kinds = append(kinds, k)
	}
	if balanced {
		balance(kinds)
	}
	return kinds
}

func balance(kinds []kind) {
	var classes [][]kind // those that are drawn at all
	var total int64
	for rest := kinds; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].class == rest[0].class {
			n++
		}
		if draws := sum(drawsOf(rest[:n])); draws > 0 {
			classes = append(classes, rest[:n])
			total += draws
		}
		rest = rest[n:]
	}
	for i, class := range classes {
		share := evenPart(total, int64(i), int64(len(classes))).Len()
		for j, draws := range apportion(share, Normalised(drawsOf(class))) {
			class[j].draws = draws
		}
	}
}

func drawsOf(kinds []kind) []int64 {
	draws := make([]int64, len(kinds))
	for i, k := range kinds {
		draws[i] = k.draws
	}
	return draws
}

// A drawing says how often one lap draws each of a kind's rows. All are drawn copies times, and extras of them once
// more. Those are taken at equal intervals, from the rows of each chunk in a random order.
//
// Laps come in cycles, as long as the rows last. Within a cycle, no row is an extra twice.
type drawing struct {
	rows, copies, extras int64
	offset               int64
	cycle                random.Key
}

func (k kind) drawing(key random.Key, lap int64) drawing {
	d := drawing{rows: k.rows, copies: k.draws / k.rows, extras: k.draws % k.rows}
	if d.extras == 0 {
		return d
	}
	laps := d.rows / d.extras
	d.cycle = random.Key(key.At(uint64(lap / laps)))
	d.offset = (int64(d.cycle.Below(0, uint64(d.rows))) + d.rows - lap%laps*d.extras) % d.rows
	return d
}

// extrasBefore returns the number of extras among the kind's first n rows, and how far the next one is from being due.
func (d drawing) extrasBefore(n int64) (extras, due int64) {
	return intmath.MulAddDiv(n, d.extras, d.offset, d.rows)
}
