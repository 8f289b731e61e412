package partition

import (
	"iter"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/stage"
)

// Mixing says how rows are permuted once the chunks are in order.
type Mixing struct {
	// WindowSize is the most rows in a window, give or take a chunk. A share is cut into the fewest windows that this
	// allows, all of the same size, so that its last window is as well mixed as its first.
	WindowSize int64
	Seed       int64
	NoShuffle  bool
}

// Partition yields the pieces of one rank's share of an epoch whose chunks are in the given order.
func Partition(order iter.Seq[Range], share Share, mixing Mixing, epoch int) iter.Seq[Piece] {
	return func(yield func(Piece) bool) {
		p := partitioner{share: share, mixing: mixing, epoch: epoch, seeder: newSeeder(mixing.Seed, epoch, share), yield: yield}
		if p.emitRows(order) {
			p.emitPadding()
		}
	}
}

// A partitioner yields the pieces of one share. Its methods report whether more pieces are wanted.
type partitioner struct {
	share  Share
	mixing Mixing
	epoch  int
	seeder stage.Seeder
	yield  func(Piece) bool
	row    int64 // the number of rows yielded so far
}

// emitRows yields a piece for each overlap of a window with the share's positions.
func (p *partitioner) emitRows(order iter.Seq[Range]) bool {
	wanted := p.share.Positions
	for span, chunks := range Windows(order, p.share, p.mixing.WindowSize) {
		if len(wanted) == 0 {
			break
		}
		if span.Hi <= wanted[0].Lo {
			continue
		}
		chunks = Sorted(chunks)
		key := random.NewKey(p.mixing.Seed, p.epoch, random.ForWindow, span.Lo)
		for len(wanted) > 0 && wanted[0].Lo < span.Hi {
			inWindow := wanted[0].Intersect(span).Shift(-span.Lo)
			if !p.emit(chunks, key, inWindow) {
				return false
			}
			if wanted[0].Hi > span.Hi { // it goes on in the next window
				break
			}
			wanted = wanted[1:]
		}
	}
	return true
}

// emitPadding repeats a run of adjacent rows from a random place, which costs one small read. It takes several runs
// only if the padding is longer than the epoch.
func (p *partitioner) emitPadding() {
	left := p.share.Padding
	for left > 0 {
		n := min(left, p.share.total)
		key := random.NewKey(p.mixing.Seed, p.epoch, random.ForPadding, int64(p.share.rank), left)
		first := int64(key.Below(0, uint64(p.share.total-n+1)))
		if !p.emit([]Range{{first, first + n}}, key, Range{0, n}) {
			return
		}
		left -= n
	}
}

// emit yields some positions of a window, as far as the share's end.
func (p *partitioner) emit(chunks []Range, key random.Key, positions Range) bool {
	left := p.share.end() - p.row
	positions.Hi = min(positions.Hi, positions.Lo+left)
	piece := Piece{
		Window:    Window{Chunks: chunks, Key: uint64(key), InOrder: p.mixing.NoShuffle},
		Positions: positions,
		Epoch:     p.epoch,
		Seeder:    p.seeder,
		Row:       p.row,
		Last:      positions.Len() == left,
	}
	p.row += positions.Len()
	return p.yield(piece) && !piece.Last
}

// Windows yields the positions and the chunks of every window of share's epoch, whichever rank has it. They are fixed
// by the world size that the epoch began on. The chunks are in no order, and valid until the next are yielded.
func Windows(order iter.Seq[Range], share Share, size int64) iter.Seq2[Range, []Range] {
	return func(yield func(Range, []Range) bool) {
		var (
			nextRank int
			part     Range   // the positions of the present rank
			length   int64   // of that rank's windows
			span     Range   // the positions of the open window, so far
			chunks   []Range // in the open window
			limit    int64   // the position at which the open window should end
		)
		for chunk := range order {
			for chunk.Len() > 0 {
				if span.Hi == part.Hi { // the next rank's part begins
					if nextRank == share.firstWorld || span.Hi == share.total {
						panic("partition: the order has more rows than the share was made for")
					}
					part = partOf(share.total, nextRank, share.firstWorld)
					nextRank++
					windows := intmath.CeilDiv(part.Len(), size)
					length = intmath.CeilDiv(part.Len(), windows)
					limit = part.Lo
				}
				// A chunk is cut only between ranks. It belongs to the window in which its middle falls.
				n := min(chunk.Len(), part.Hi-span.Hi)
				if middle := span.Hi + n/2; middle >= limit {
					if len(chunks) > 0 && !yield(span, chunks) {
						return
					}
					chunks = chunks[:0]
					span.Lo = span.Hi
					window := (middle - part.Lo) / length
					limit = part.Lo + (window+1)*length
				}
				chunks = append(chunks, Range{chunk.Lo, chunk.Lo + n})
				chunk.Lo += n
				span.Hi += n
			}
		}
		if span.Hi != share.total {
			panic("partition: the order has fewer rows than the share was made for")
		}
		yield(span, chunks)
	}
}
