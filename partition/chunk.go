// Package partition plans an epoch from row counts alone. It reads no data and never lists row ids.
//
//	groups ─Chunk─▶ chunks ─Shuffle─▶ an order ─Partition─▶ one rank's pieces
//
// A chunk is adjacent rows that move together. Laid end to end, the shuffled chunks give every row a position, and
// each rank's [Share] is a run of those positions, so only the chunks at its two ends are ever cut. A share's chunks
// are grouped into windows, whose rows are permuted together, and a [Piece] is a run of one window's permuted rows.
//
// The orders made here are a stored format: a checkpoint resumes the same order in every release.
package partition

import (
	"iter"

	"github.com/millrace-io/millrace/internal/intmath"
)

// Chunks are a source's rows cut into chunks. They take memory for each group, not for each chunk.
type Chunks struct {
	size   int64
	groups []group // those with rows, and one more that marks the end

	// hints has the group of every stride'th chunk, so that finding a chunk's group takes no search.
	hints  []int32
	stride int64
}

type group struct{ firstRow, firstChunk int64 }

// Chunk cuts groups of the given lengths into chunks of size rows; the last of each group may be shorter.
func Chunk(groups []int64, size int64) Chunks {
	c := Chunks{size: size, groups: make([]group, 1, len(groups)+1)}
	for _, rows := range groups {
		if rows <= 0 {
			continue
		}
		this := c.groups[len(c.groups)-1]
		next := group{firstRow: this.firstRow + rows, firstChunk: this.firstChunk + intmath.CeilDiv(rows, size)}
		c.groups = append(c.groups, next)
	}
	c.stride = c.Len()/int64(len(c.groups)) + 1
	for g := range int32(len(c.groups) - 1) {
		for int64(len(c.hints))*c.stride < c.groups[g+1].firstChunk {
			c.hints = append(c.hints, g)
		}
	}
	return c
}

// Len returns the number of chunks.
func (c Chunks) Len() int64 { return c.groups[len(c.groups)-1].firstChunk }

// At returns the rows of chunk i.
func (c Chunks) At(i int64) Range {
	g := c.hints[i/c.stride]
	for c.groups[g+1].firstChunk <= i {
		g++
	}
	lo := c.groups[g].firstRow + (i-c.groups[g].firstChunk)*c.size
	leftInGroup := c.groups[g+1].firstRow - lo
	return Range{lo, lo + min(c.size, leftInGroup)}
}

// All yields the chunks in stored order.
func (c Chunks) All() iter.Seq[Range] {
	return func(yield func(Range) bool) {
		for i := range c.Len() {
			if !yield(c.At(i)) {
				return
			}
		}
	}
}
