package draw

import (
	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/partition"
)

// A Sketch describes one round without listing its rows.
type Sketch struct {
	epoch *Epoch
	round placed
	// Weight is the number of the epoch's rounds that it stands for.
	Weight float64
}

// Sketches returns the epoch's rounds, or at most limit of them at equal intervals.
func (e *Epoch) Sketches(limit int64) (sketches []Sketch) {
	rows := min(e.steps.rows, e.steps.end())
	var rounds int64
	for _, ph := range e.phases {
		rounds += intmath.CeilDiv(ph.positions.Len(), e.roundRows)
	}
	if rounds <= limit {
		for r := range e.rounds(0) {
			if r.First < rows {
				sketches = append(sketches, Sketch{e, r, 1})
			}
		}
		return sketches
	}
	for i := range limit {
		for r := range e.rounds(intmath.Scale(2*i+1, rows, 2*limit)) {
			sketches = append(sketches, Sketch{e, r, float64(rows) / float64(limit) / float64(r.rows)})
			break
		}
	}
	return sketches
}

// A run is what some lanes hold of one source.
type run struct {
	table  *Table
	rows   int64
	chunks []partition.Range // that hold them; they may overlap
}

// Window returns chunks that hold a rank's rows, and the stored size of those rows. The chunks may overlap.
func (s Sketch) Window(share Share) (chunks []partition.Range, stored int64) {
	delivered := share.rowsAt(s.round.positions()).Len()
	if delivered == 0 {
		return nil, 0
	}
	var held, heldBytes float64
	for _, run := range s.runsIn(share.lanesAt(s.round.positions())) {
		chunks = append(chunks, run.chunks...)
		held += float64(run.rows)
		heldBytes += float64(run.rows) * run.table.storedRowBytes
	}
	return chunks, int64(heldBytes * float64(delivered) / held)
}

func (s Sketch) runsIn(lanes partition.Range) (runs []run) {
	r := s.round
	for source, stream := range s.epoch.streams {
		if r.Counts[source] == 0 {
			continue
		}
		whole := r.run(source)
		rows := r.pieces(source, whole.Lo, whole, lanes).Len()
		if rows == 0 {
			continue
		}
		w := walk{rough: true}
		for segment := range r.segments(stream, whole) {
			stream.walk(&w, r.pieces(source, whole.Lo, segment, lanes))
		}
		runs = append(runs, run{s.epoch.job.Tables[s.epoch.stored.Sources[source].Number], rows, w.ranges})
	}
	return runs
}
