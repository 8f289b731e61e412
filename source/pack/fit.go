package pack

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
)

// A fit packer packs each run of stored groups by itself. Within a run it takes a block of neighbouring documents at a
// time, so that adjacent sequences are read from adjacent rows.
type fit struct {
	tokens source.Source
	opts   Options
	runs   []partition.Range
	counts []Counts // of each run, once they are settled
	packed *cache[packedRun]
}

type packedRun struct {
	sequences [][]piece
	counts    Counts
}

const (
	// A run has at least minRunRows documents, and runRowsForEachToken for each token in a sequence. Its last sequence is
	// about half padding, so it should have hundreds.
	minRunRows, runRowsForEachToken = 2048, 4
	// blockSequences is the size of a block. The larger it is, the better the fit, and the more a cut in it costs.
	blockSequences = 32
)

func newFit(tokens source.Source, opts Options) *fit {
	f := &fit{tokens: tokens, opts: opts, packed: newCache[packedRun]()}
	minRows := int64(max(minRunRows, runRowsForEachToken*opts.Length))
	rows := minRows // in the last run
	for i, group := range tokens.Layout().Groups {
		if rows >= minRows {
			f.runs = append(f.runs, partition.Range{Lo: int64(i)})
			rows = 0
		}
		f.runs[len(f.runs)-1].Hi = int64(i) + 1
		rows += group.Rows
	}
	return f
}

func (f *fit) groups() []partition.Range { return f.runs }
func (f *fit) settle(counts []Counts)    { f.counts = counts }

func (f *fit) count(ctx context.Context, group int) (Counts, error) {
	run, err := f.run(ctx, group)
	return run.counts, err
}

func (f *fit) sequences(ctx context.Context, group int, ranges []partition.Range) (sequences [][]piece, _ error) {
	run, err := f.run(ctx, group)
	if err != nil {
		return nil, err
	}
	if run.counts != f.counts[group] {
		return nil, fmt.Errorf("the lists in %q have other lengths than were counted at opening, so a file has changed; "+
			"open it again, without any saved index", f.opts.Column)
	}
	for _, r := range ranges {
		sequences = append(sequences, run.sequences[r.Lo:r.Hi]...)
	}
	return sequences, nil
}

func (f *fit) run(ctx context.Context, group int) (packedRun, error) {
	stored := f.runs[group]
	rows := source.Layout{Groups: f.tokens.Layout().Groups[stored.Lo:stored.Hi]}.Rows()
	return f.packed.get(group, rows, func() (packedRun, error) {
		b := binPacker{opts: f.opts}
		for g := stored.Lo; g < stored.Hi; g++ {
			lengths, err := source.Lengths(ctx, f.tokens, int(g))
			if err != nil {
				return packedRun{}, err
			}
			for row, length := range lengths {
				b.addDocument(piece{group: int32(g), row: uint32(row), length: length})
			}
		}
		b.packBlock(false)
		b.counts.Sequences = int64(len(b.sequences))
		return b.packedRun, nil
	})
}

// A binPacker packs one run.
type binPacker struct {
	packedRun
	opts   Options
	block  []piece
	tokens int64 // in the block
}

func (b *binPacker) addDocument(p piece) {
	tokens, room := b.opts.withEnd(p.length), int64(b.opts.Length)
	if tokens == 0 {
		return
	}
	b.counts.Documents++
	b.counts.Tokens += tokens
	if tokens > room {
		b.counts.TooLong++
		b.counts.OverLength += tokens - room
		b.counts.InTooLong += tokens
		tokens = map[Overflow]int64{Split: tokens, Truncate: room}[b.opts.Overflow]
	}
	for from := int64(0); from < tokens; from += room {
		p.from, p.n = uint32(from), uint32(min(tokens-from, room))
		b.block = append(b.block, p)
		b.tokens += int64(p.n)
		if b.tokens >= blockSequences*room {
			b.packBlock(true)
		}
	}
}

// packBlock takes the block's pieces from the longest down, and puts each in the fullest sequence that has room. If
// more follow, the emptiest sequence is not closed, and its pieces start the next block.
func (b *binPacker) packBlock(more bool) {
	slices.SortStableFunc(b.block, func(x, y piece) int { return cmp.Compare(y.n, x.n) })
	var sequences [][]piece
	var rooms []uint32
	for _, p := range b.block {
		best := -1
		for i, room := range rooms {
			if room >= p.n && (best < 0 || room < rooms[best]) {
				best = i
			}
		}
		if best < 0 {
			best = len(rooms)
			sequences, rooms = append(sequences, nil), append(rooms, uint32(b.opts.Length))
		}
		sequences[best] = append(sequences[best], p)
		rooms[best] -= p.n
	}

	b.block, b.tokens = b.block[:0], 0
	if more && slices.Max(rooms) > 0 {
		emptiest := slices.Index(rooms, slices.Max(rooms))
		b.block = append(b.block, sequences[emptiest]...)
		b.tokens = int64(b.opts.Length) - int64(rooms[emptiest])
		sequences = slices.Delete(sequences, emptiest, emptiest+1)
	}
	b.sequences = append(b.sequences, sequences...)
}
