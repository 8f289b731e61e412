package draw

import (
	"fmt"
	"sync"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/partition"
)

// A stream is one source's rows in an order without end.
type stream interface {
	// walk adds the rows at some positions, in order.
	walk(w *walk, positions partition.Range)
	// segmentEnd returns the end of the segment that holds a position, if it is dealt to some lanes.
	segmentEnd(position, lanes int64) int64
	// lapEnd returns the end of the last lap that is begun once the positions before one are used.
	lapEnd(position int64) int64
}

// A walk collects rows of the loader's source.
type walk struct {
	ranges []partition.Range
	// rough asks only for ranges that hold the rows, which is enough for an estimate and much quicker.
	rough bool
}

func (w *walk) add(rows partition.Range) { w.ranges = partition.Append(w.ranges, rows) }

// A lap is one stretch of a stream. Its positions count from its start.
type lap interface {
	walk(w *walk, positions partition.Range)
	segmentEnd(position int64) int64
}

// laps is the stream of a source that never changes. It has no positions before start.
type laps struct {
	start, rows int64
	// prepare returns the function that makes the lap of a number.
	prepare func() func(number int64) lap

	mu     sync.Mutex
	latest [2]numberedLap // a round often spans two
}

type numberedLap struct {
	lap
	number int64
}

// at returns the lap that holds a position, and the lap's first position.
func (l *laps) at(position int64) (lap, int64) {
	number := (position - l.start) / l.rows
	l.mu.Lock()
	defer l.mu.Unlock()
	kept := &l.latest[number%2]
	if kept.lap == nil || kept.number != number {
		*kept = numberedLap{l.prepare()(number), number}
	}
	return kept.lap, l.start + number*l.rows
}

func (l *laps) walk(w *walk, positions partition.Range) {
	for positions.Len() > 0 {
		lap, first := l.at(positions.Lo)
		inLap := positions.Shift(-first).Intersect(partition.Range{Hi: l.rows})
		lap.walk(w, inLap)
		positions.Lo += inLap.Len()
	}
}

func (l *laps) segmentEnd(position, lanes int64) int64 {
	if l.rows < lanes { // laps are taken together until every lane gets a row
		length := intmath.CeilDiv(lanes, l.rows) * l.rows
		return position + length - (position-l.start)%length
	}
	lap, first := l.at(position)
	return first + lap.segmentEnd(position-first)
}

func (l *laps) lapEnd(position int64) int64 {
	return l.start + intmath.CeilDiv(max(position-l.start, 0), l.rows)*l.rows
}

// openStreams makes each source's stream from its data and its changes.
func (p *Plan) openStreams() error {
	rounds := map[int]*round{}
	for _, stored := range p.origin.Rounds {
		rounds[stored.ID] = newRound(stored)
	}
	p.streams = make([]stream, len(p.stored.Sources))
	for i, s := range p.stored.Sources {
		if s.Number == checkpoint.Removed {
			continue
		}
		var err error
		if p.streams[i], err = p.openStream(i, rounds); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) openStream(source int, rounds map[int]*round) (stream, error) {
	s := p.stored.Sources[source]
	table := p.job.Tables[s.Number]
	lost := fmt.Errorf("the files that %s had before its newer data are not found among those it has now", table.label())
	files, ok := table.filesOf(s.First)
	if !ok {
		return nil, lost
	}
	var all stream = p.newLaps(source, table, files, s.First)
	for _, change := range s.Changes {
		if change.Newer == nil {
			all = p.newLeftover(all, rounds[change.Round], source, change)
			continue
		}
		newer, ok := table.filesOf(*change.Newer)
		if !ok {
			return nil, lost
		}
		all = p.newGrowth(all, source, change, files, newer)
		files = newer
	}
	return all, nil
}

// newLaps returns the laps over some of a table's files.
func (p *Plan) newLaps(source int, table *Table, files fileSet, v checkpoint.Version) *laps {
	key := random.NewKey(p.job.Seed, 0, random.ForLap, int64(source), v.Start)
	prepare := func() func(int64) lap {
		groups := table.groupsIn(files)
		if table.strata != nil {
			return p.newSampler(table, groups, v.ChunkSize, key).lap
		}
		rows := make([]partition.Range, len(groups))
		for i, group := range groups {
			rows[i] = table.rows[group]
		}
		cut := newChunks(rows, v.ChunkSize, p.job.NoShuffle)
		return func(number int64) lap { return cut.shuffle(random.Key(key.At(uint64(number)))) }
	}
	return &laps{start: v.Start, rows: v.LapRows, prepare: sync.OnceValue(prepare)}
}

// A pieceKey gives the permutations of the pieces of one stream.
type pieceKey struct {
	key     random.Key
	inOrder bool
}

func (p *Plan) pieceKey(source int) pieceKey {
	return pieceKey{random.NewKey(p.job.Seed, 0, random.ForPiece, int64(source)), p.job.NoShuffle}
}

// permute shuffles the rows of the piece that starts at a position, by Fisher and Yates's method.
func permute[T any](k pieceKey, position int64, rows []T) {
	if k.inOrder {
		return
	}
	key := random.Key(k.key.At(uint64(position)))
	for i := range rows {
		j := key.Below(uint64(i), uint64(i)+1)
		rows[i], rows[j] = rows[j], rows[i]
	}
}
