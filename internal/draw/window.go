package draw

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/stage"
)

// A Piece is a rank's rows of one round, as one window.
type Piece struct {
	partition.Piece
	// Sources has the number in the blend of each row's source. It is nil if there is only one.
	Sources []uint16
}

// Pieces yields the pieces that deliver some rows of a rank's share.
func (e *Epoch) Pieces(share Share, rank int, rows partition.Range) iter.Seq[Piece] {
	return func(yield func(Piece) bool) {
		if rows.Len() <= 0 {
			return
		}
		seeder := e.seeder(share, rank)
		for r := range e.rounds(share.position(rows.Lo)) {
			wanted := rows.Intersect(share.rowsAt(r.positions()))
			if wanted.Len() == 0 {
				continue
			}
			piece := e.newPiece(r, share, wanted)
			piece.Epoch = e.number
			piece.Seeder = seeder
			piece.Last = wanted.Hi == rows.Hi
			if !yield(piece) || piece.Last {
				return
			}
		}
	}
}

// rowsAt returns the rank's rows at some positions.
func (s Share) rowsAt(positions partition.Range) partition.Range {
	return partition.Range{Lo: s.rowsBefore(positions.Lo), Hi: s.rowsBefore(positions.Hi)}
}

// position returns that of one of the rank's rows.
func (s Share) position(row int64) (position int64) {
	s.eachSlice(partition.Range{Lo: row, Hi: row + 1}, func(first int64, offsets []uint32) { position = first + int64(offsets[0]) })
	return position
}

// newPiece returns the piece of some of the rank's rows, which are all in a round.
func (e *Epoch) newPiece(r placed, share Share, rows partition.Range) Piece {
	lanes := share.lanesAt(r.positions())
	chunks, filled := e.fillLanes(r, lanes)
	picks := make([]uint32, rows.Len())
	var sources []uint16
	if len(e.job.Tables) > 1 {
		sources = make([]uint16, rows.Len())
	}
	done := 0
	share.eachSlice(rows, func(first int64, offsets []uint32) {
		// Counted from the first offset, the numbers fit in 32 bits, which divide much faster.
		position := first + int64(offsets[0])
		firstLane, n := uint32(position%e.lanes), uint32(e.lanes)
		cycles := position/e.lanes - r.First/e.lanes
		roundLane := uint32(r.First % e.lanes)
		for _, offset := range offsets {
			at := firstLane + offset - offsets[0]
			row, number := cycles+int64(at/n), at%n
			if number < roundLane { // this lane's first position of the round is in the next cycle
				row--
			}
			lane := &filled[int64(number)-lanes.Lo]
			picks[done] = lane.rows[row]
			if sources != nil {
				sources[done] = lane.sources[row]
			}
			done++
		}
	})
	window := partition.Window{Chunks: chunks, Picks: picks}
	return Piece{partition.Piece{Window: window, Positions: partition.Range{Hi: rows.Len()}, Row: rows.Lo}, sources}
}

// A filledLane holds a lane's rows of a round, in order, as their numbers in the window.
type filledLane struct {
	rows    []uint32
	sources []uint16
}

// A lanePiece is the rows that one lane has of one segment.
type lanePiece struct {
	lane, start int64
	before      int64 // the lane's rows of the source in earlier segments
	source      int
	ranges      []partition.Range
}

// fillLanes returns the window that holds some lanes' rows, and the order of each lane.
func (e *Epoch) fillLanes(r placed, lanes partition.Range) ([]partition.Range, []filledLane) {
	var pieces []lanePiece
	var all walk
	for source := range r.Counts {
		for segment := range r.segments(e.streams[source], r.run(source)) {
			for lane := lanes.Lo; lane < lanes.Hi; lane++ {
				positions := r.piece(source, r.starts[source], segment, lane)
				if positions.Len() == 0 {
					continue
				}
				all.ranges = all.ranges[len(all.ranges):]
				e.streams[source].walk(&all, positions)
				pieces = append(pieces, lanePiece{lane, positions.Lo, r.rowsBefore(source, r.starts[source], segment, lane), source, all.ranges})
			}
		}
	}

	window := newNumbering(pieces)
	bySource := make([][]uint32, lanes.Len()) // each lane's rows, one source after another
	slotsOf := r.slotFinder()
	for _, piece := range pieces {
		rows := &bySource[piece.lane-lanes.Lo]
		if *rows == nil {
			*rows = make([]uint32, 0, r.rows/e.lanes+1)
		}
		first := len(*rows)
		*rows = window.append(*rows, piece.ranges)
		arrange(e.arranger(r.round), piece, (*rows)[first:], slotsOf)
	}

	filled := make([]filledLane, lanes.Len())
	for i, rows := range bySource {
		filled[i].rows = rows
		if len(e.job.Tables) > 1 || len(r.Counts) > 1 {
			filled[i] = e.interleave(r.mixOf(lanes.Lo+int64(i)), rows)
		}
	}
	return window.chunks, filled
}

// interleave orders a lane whose rows are listed one source after another.
func (e *Epoch) interleave(m mix, rows []uint32) filledLane {
	next := make([]int64, len(m.sources))
	numbers := make([]uint16, len(m.sources))
	for i, source := range m.sources {
		if i > 0 {
			next[i] = next[i-1] + m.counts[i-1]
		}
		numbers[i] = uint16(e.stored.Sources[source].Number)
	}
	lane := filledLane{make([]uint32, len(rows)), m.list()}
	for row, i := range lane.sources {
		lane.rows[row] = rows[next[i]]
		lane.sources[row] = numbers[i]
		next[i]++
	}
	return lane
}

// A numbering numbers the rows of a window.
type numbering struct {
	chunks []partition.Range
	firsts []int64 // the number of each chunk's first row
}

// maxGap is the longest run of rows between two wanted ones that a window takes in. The read stage drops them.
const maxGap = 32

func newNumbering(pieces []lanePiece) numbering {
	var covers []partition.Range
	for _, piece := range pieces {
		for _, r := range piece.ranges {
			covers = cover(covers, r)
		}
	}
	n := numbering{chunks: Union(covers)}
	n.firsts = make([]int64, len(n.chunks))
	for i := 1; i < len(n.chunks); i++ {
		n.firsts[i] = n.firsts[i-1] + n.chunks[i-1].Len()
	}
	return n
}

// Union returns the rows of some ranges as ascending, disjoint ones. It sorts its argument.
func Union(ranges []partition.Range) (union []partition.Range) {
	slices.SortFunc(ranges, func(a, b partition.Range) int { return cmp.Compare(a.Lo, b.Lo) })
	for _, r := range ranges {
		if last := len(union) - 1; last >= 0 && r.Lo <= union[last].Hi {
			union[last].Hi = max(union[last].Hi, r.Hi)
		} else {
			union = append(union, r)
		}
	}
	return union
}

// cover adds some rows to covers, by extending the last if they follow it closely.
func cover(covers []partition.Range, r partition.Range) []partition.Range {
	last := len(covers) - 1
	if last < 0 || r.Lo < covers[last].Lo || r.Lo > covers[last].Hi+maxGap {
		return append(covers, r)
	}
	covers[last].Hi = max(covers[last].Hi, r.Hi)
	return covers
}

// append adds the numbers of some rows.
func (n numbering) append(numbers []uint32, ranges []partition.Range) []uint32 {
	chunk := 0
	for _, r := range ranges {
		if r.Lo < n.chunks[chunk].Lo || r.Lo >= n.chunks[chunk].Hi {
			chunk = sort.Search(len(n.chunks), func(i int) bool { return n.chunks[i].Hi > r.Lo })
		}
		first := n.firsts[chunk] + r.Lo - n.chunks[chunk].Lo
		for number := first; number < first+r.Len(); number++ {
			numbers = append(numbers, uint32(number))
		}
	}
	return numbers
}

// A seeder keys the random numbers of a rank's batches.
type seeder struct{ key random.Key }

func (s seeder) SeedAt(row int64) (uint64, uint64) { return uint64(s.key), s.key.At(uint64(row)) }

// A rowSeeder keys those of each row by its position in the whole epoch.
type rowSeeder struct {
	seeder
	share       Share
	earlierRows int64
}

func (s *rowSeeder) RowSeed(row int64) uint64 {
	return s.key.At(uint64(s.earlierRows + s.share.position(row)))
}

func (e *Epoch) seeder(share Share, rank int) stage.Seeder {
	if e.isGlobal() {
		return &rowSeeder{seeder{random.NewKey(e.job.Seed, e.number, random.ForRow)}, share, e.earlierRows}
	}
	return seeder{random.NewKey(e.job.Seed, e.number, random.ForTransform, e.earlierRows, int64(rank))}
}
