package pack

import (
	"context"
	"fmt"
	"sort"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
)

// A concat packer lays all tokens on one line. Each stored group has the sequences that start in it.
type concat struct {
	tokens source.Source
	opts   Options
	starts []int64 // the place on the line of each group, and the end
	// ends has, for a group, the number of its tokens up to the end of each document.
	ends *cache[[]int64]
}

func newConcat(tokens source.Source, opts Options) *concat {
	return &concat{tokens: tokens, opts: opts, ends: newCache[[]int64]()}
}

func (c *concat) groups() []partition.Range {
	runs := make([]partition.Range, len(c.tokens.Layout().Groups))
	for i := range runs {
		runs[i] = partition.Range{Lo: int64(i), Hi: int64(i) + 1}
	}
	return runs
}

func (c *concat) count(ctx context.Context, group int) (Counts, error) {
	if measurer, ok := c.tokens.(source.Measurer); ok {
		if n, known := measurer.Items(group); known {
			return Counts{Documents: n.Lists, Tokens: n.Items + n.Lists*(c.opts.withEnd(1)-1)}, nil
		}
	}
	ends, err := c.endsOf(ctx, group)
	var counts Counts
	for _, end := range ends {
		if end > counts.Tokens {
			counts.Documents++
		}
		counts.Tokens = end
	}
	return counts, err
}

func (c *concat) endsOf(ctx context.Context, group int) ([]int64, error) {
	return c.ends.get(group, c.tokens.Layout().Groups[group].Rows, func() ([]int64, error) {
		lengths, err := source.Lengths(ctx, c.tokens, group)
		ends := make([]int64, len(lengths))
		var end int64
		for i, length := range lengths {
			end += c.opts.withEnd(length)
			ends[i] = end
		}
		return ends, err
	})
}

func (c *concat) settle(counts []Counts) {
	c.starts = make([]int64, len(counts)+1)
	for i := range counts {
		c.starts[i+1] = c.starts[i] + counts[i].Tokens
		counts[i].Sequences = c.firstSequence(i+1) - c.firstSequence(i)
	}
}

func (c *concat) firstSequence(group int) int64 {
	return intmath.CeilDiv(c.starts[group], int64(c.opts.Length))
}

func (c *concat) sequences(ctx context.Context, group int, ranges []partition.Range) (sequences [][]piece, _ error) {
	length, total := int64(c.opts.Length), c.starts[len(c.starts)-1]
	var pieces []piece
	for _, r := range ranges {
		r = r.Shift(c.firstSequence(group))
		line := partition.Range{Lo: r.Lo * length, Hi: min(r.Hi*length, total)}
		for stored := group; line.Len() > 0; stored++ {
			inGroup := line.Intersect(partition.Range{Lo: c.starts[stored], Hi: c.starts[stored+1]})
			if inGroup.Len() == 0 {
				continue
			}
			ends, err := c.checkedEnds(ctx, stored)
			if err != nil {
				return nil, err
			}
			for line.Lo < inGroup.Hi {
				p := c.pieceAt(stored, ends, line.Lo)
				pieces = append(pieces, p)
				line.Lo += int64(p.n)
				if line.Lo%length == 0 || line.Lo == total {
					sequences = append(sequences, pieces)
					pieces = pieces[len(pieces):]
				}
			}
		}
	}
	return sequences, nil
}

// checkedEnds is endsOf for a group whose tokens have been counted, perhaps from its metadata alone.
func (c *concat) checkedEnds(ctx context.Context, group int) ([]int64, error) {
	ends, err := c.endsOf(ctx, group)
	if want := c.starts[group+1] - c.starts[group]; err == nil && ends[len(ends)-1] != want {
		file, _ := source.NewIndex(c.tokens).Origin(group, 0)
		return nil, fmt.Errorf("%s: a group of %q has %d tokens, but %d were counted at opening; a list may hold nulls, "+
			"which cannot be packed, or the file has changed", file, c.opts.Column, ends[len(ends)-1], want)
	}
	return ends, err
}

// pieceAt returns the piece that starts at a place on the line, which is in a group.
func (c *concat) pieceAt(group int, ends []int64, place int64) piece {
	inGroup := place - c.starts[group]
	row := sort.Search(len(ends), func(row int) bool { return ends[row] > inGroup })
	var start int64
	if row > 0 {
		start = ends[row-1]
	}
	room := int64(c.opts.Length) - place%int64(c.opts.Length)
	stored := ends[row] - start - (c.opts.withEnd(1) - 1)
	return piece{int32(group), uint32(row), uint32(stored), uint32(inGroup - start), uint32(min(ends[row]-inGroup, room))}
}
