package draw

import (
	"cmp"
	"slices"

	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/partition"
)

// A drawn row is one of a group's, and the number of times that a visit takes it.
type drawn struct {
	row   uint32
	times int64
}

// drawnIn lists the rows that a pass takes in a visit, ascending.
func (l *sampledLap) drawnIn(p *pass, visit int) []drawn {
	var all []drawn
	entries := p.visits[visit]
	for _, e := range entries {
		d := l.drawings[e.kind]
		copies, extras := p.copiesIn(visit, d)
		extras = extras && d.extras > 0
		if copies == 0 && !extras {
			continue
		}
		rows := e.list()
		if extras {
			permute(pieceKey{key: random.Key(d.cycle.At(1))}, e.before, rows)
		}
		_, due := d.extrasBefore(e.before)
		for _, row := range rows {
			times := copies
			due += d.extras
			if due >= d.rows {
				due -= d.rows
				if extras {
					times++
				}
			}
			if times > 0 {
				all = append(all, drawn{row, times})
			}
		}
	}
	return sortDrawn(all, entries[0].chunk)
}

// list returns the entry's rows, ascending.
func (e entry) list() []uint32 {
	rows := make([]uint32, e.count)
	values := e.rows.Iterator()
	values.AdvanceIfNeeded(uint32(e.chunk.Lo))
	for i := range rows {
		rows[i] = values.Next()
	}
	return rows
}

// sortDrawn sorts rows of a chunk in place. If they are many, putting each in its place is quicker than comparing them.
func sortDrawn(rows []drawn, chunk partition.Range) []drawn {
	const maxSparseness = 32
	if int64(len(rows))*maxSparseness < chunk.Len() {
		slices.SortFunc(rows, func(a, b drawn) int { return cmp.Compare(a.row, b.row) })
		return rows
	}
	times := make([]int64, chunk.Len())
	for _, r := range rows {
		times[int64(r.row)-chunk.Lo] = r.times
	}
	rows = rows[:0]
	for i, n := range times {
		if n > 0 {
			rows = append(rows, drawn{uint32(chunk.Lo) + uint32(i), n})
		}
	}
	return rows
}

// walkDraws adds some of a visit's draws. They list every row once, then every row that comes twice or more, and so on.
func walkDraws(w *walk, groupStart int64, rows []drawn, draws partition.Range) {
	for listed := int64(0); draws.Len() > 0; {
		// The list stays the same until the rows with the fewest draws have had them all.
		fewest := slices.MinFunc(rows, func(a, b drawn) int { return cmp.Compare(a.times, b.times) }).times
		stretch := (fewest - listed) * int64(len(rows))
		i := draws.Lo % int64(len(rows))
		for ; draws.Lo < min(stretch, draws.Hi); draws.Lo++ {
			row := groupStart + int64(rows[i].row)
			w.add(partition.Range{Lo: row, Hi: row + 1})
			i++
			if i == int64(len(rows)) {
				i = 0
			}
		}
		draws = draws.Shift(-stretch)
		listed = fewest
		rows = slices.DeleteFunc(rows, func(r drawn) bool { return r.times == fewest })
	}
}
