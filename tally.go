package millrace

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/millrace-io/millrace/internal/draw"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
)

// SourceStats are the totals of one of a blend's sources.
type SourceStats struct {
	Name string
	// Rows counts the source's rows that this rank has delivered, without padding, and Read those that it has read.
	Rows, Read int64
	// Fetched is the bytes taken from storage, and Busy the time in reads, summed over the workers.
	Fetched int64
	Busy    time.Duration
}

// MarshalJSON implements [json.Marshaler]. The time is in seconds.
func (s SourceStats) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{
		"name": s.Name, "rows": s.Rows, "rows_read": s.Read, "fetched_bytes": s.Fetched, "busy_seconds": s.Busy.Seconds(),
	})
}

// A tally counts the rows of each source that the trainer has taken. The plan says whose they are, since a transform
// may drop the column that does.
type tally struct {
	mu      sync.Mutex
	planned []plannedRows // that are not all taken yet, in order
	counts  []int64
}

type plannedRows struct {
	epoch   int
	first   int64
	sources []uint16
}

// plan notes a piece that is on its way.
func (t *tally) plan(piece draw.Piece) {
	if piece.Sources == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.planned = append(t.planned, plannedRows{piece.Epoch, piece.Row, piece.Sources})
}

// take counts some of a rank's rows, and forgets those before them.
func (t *tally) take(epoch int, rows partition.Range) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.planned) > 0 && t.planned[0].epoch <= epoch {
		p := t.planned[0]
		inPiece := rows.Shift(-p.first)
		if taken := inPiece.Intersect(partition.Range{Hi: int64(len(p.sources))}); p.epoch == epoch && taken.Len() > 0 {
			for _, source := range p.sources[taken.Lo:taken.Hi] {
				t.counts[source]++
			}
		}
		if p.epoch == epoch && inPiece.Hi < int64(len(p.sources)) {
			return
		}
		t.planned[0] = plannedRows{}
		t.planned = t.planned[1:]
	}
}

// forget drops the pieces of a pipeline that has stopped.
func (t *tally) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.planned = nil
}

// countSources makes the loader keep totals for each source, if it draws from several.
func (e *engine) countSources() {
	if n := len(e.opts.Weights); n > 1 {
		e.tally.counts = make([]int64, n)
		e.traffic.Parts = make([]source.PartTraffic, n)
	}
}

// deliveredRows returns the rows of the plan that a batch accounts for.
func (e *engine) deliveredRows(at position, batch source.Batch) partition.Range {
	rows := partition.Range{Lo: batch.Start.Position(), Hi: batch.End.Position()}
	if e.bound.ChangesRows { // a transform batch counts once its output is all taken
		rows = partition.Range{Lo: at.cursor.Row, Hi: batch.End.Row}
		if batch.Last && e.opts.Steps == 0 {
			rows.Hi = at.share.Rows
		}
	}
	rows.Hi = min(rows.Hi, at.share.Rows)
	return rows
}

func (e *engine) sourceStats() (stats []SourceStats) {
	e.tally.mu.Lock()
	defer e.tally.mu.Unlock()
	for i, rows := range e.tally.counts {
		read := &e.traffic.Parts[i]
		stats = append(stats, SourceStats{e.draw.job.Tables[i].Name, rows, read.Rows.Load(), read.Fetched.Load(), time.Duration(read.Busy.Load())})
	}
	return stats
}

// SlowestSource returns the source whose share of the time in reads is furthest above its share of the rows, and those two
// shares. They are 0 without a blend.
func (s Stats) SlowestSource() (slowest SourceStats, ofTime, ofRows float64) {
	var all SourceStats
	for _, source := range s.Sources {
		all.Busy += source.Busy
		all.Rows += source.Rows
	}
	for _, source := range s.Sources {
		busy, rows := float64(source.Busy)/float64(max(all.Busy, 1)), float64(source.Rows)/float64(max(all.Rows, 1))
		if ofTime == 0 || busy-rows > ofTime-ofRows {
			slowest, ofTime, ofRows = source, busy, rows
		}
	}
	return slowest, ofTime, ofRows
}
