package partition

import (
	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/stage"
)

// A Window is chunks whose rows are permuted together.
type Window struct {
	// Chunks are ascending. The window's rows are numbered from 0 through them.
	Chunks []Range
	// Key decides the permutation, unless the window is InOrder.
	Key     uint64
	InOrder bool
	// Picks, if set, replaces the permutation. It lists the numbers of the rows to deliver, and may repeat some and leave
	// others out.
	Picks []uint32
}

// Len returns the number of rows that the window delivers.
func (w Window) Len() int64 {
	if w.Picks != nil {
		return int64(len(w.Picks))
	}
	return Rows(w.Chunks)
}

// Order fills order, which has [Window.Len] places, with the numbers of the window's rows as they are delivered.
func (w Window) Order(order []uint32) {
	if w.Picks != nil {
		copy(order, w.Picks)
		return
	}
	if !w.InOrder {
		random.Key(w.Key).Permute(order)
		return
	}
	for i := range order {
		order[i] = uint32(i)
	}
}

// A Piece is the unit of work: a run of one window's rows, in their permuted order.
type Piece struct {
	Window Window
	// Positions are the places in the window's order to deliver.
	Positions Range
	Epoch     int
	// Seeder seeds the random numbers of the transforms.
	Seeder stage.Seeder
	// Row is the number of rows that the rank delivers before this piece, and Last marks its last piece.
	Row  int64
	Last bool
}

// Slice returns the part of p at the given rows of the rank, which may be empty.
func (p Piece) Slice(rows Range) Piece {
	whole := Range{p.Row, p.Row + p.Positions.Len()}
	part := rows.Intersect(whole)
	p.Positions = part.Shift(p.Positions.Lo - whole.Lo)
	p.Row = part.Lo
	p.Last = p.Last && part.Hi == whole.Hi
	return p
}

// SourceRows lists the source's rows that p delivers, in order.
func (p Piece) SourceRows() []int64 {
	var all []int64
	for _, chunk := range p.Window.Chunks {
		for row := chunk.Lo; row < chunk.Hi; row++ {
			all = append(all, row)
		}
	}
	order := make([]uint32, p.Window.Len())
	p.Window.Order(order)
	rows := make([]int64, p.Positions.Len())
	for i := range rows {
		rows[i] = all[order[p.Positions.Lo+int64(i)]]
	}
	return rows
}
