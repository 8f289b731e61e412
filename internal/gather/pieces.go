package gather

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/pool"
)

// A Numbering is a way to number the items of a row that is made of pieces. Items past the last piece are 0.
type Numbering uint8

// The numberings.
const (
	Positions Numbering = iota // from 0 in each piece
	Segments                   // by their pieces, from 1
)

// pieceType is the length of a piece, in a list that stands in for a fixed-size list of int32.
type pieceType struct {
	arrow.Int32Type
	plain     *arrow.FixedSizeListType
	numbering Numbering
}

// NewPieces returns a stand-in for numbers that follow from the lengths of each row's pieces. Like a coded array, it is
// cheap to hold, and turns into values in its last gather. The buffers are those of a list of int32.
func NewPieces(plain arrow.DataType, numbering Numbering, offsets, lengths *memory.Buffer) arrow.ArrayData {
	item := &pieceType{plain: plain.(*arrow.FixedSizeListType), numbering: numbering}
	items := array.NewData(item, lengths.Len()/4, []*memory.Buffer{nil, lengths}, nil, 0, 0)
	defer items.Release()
	return array.NewData(arrow.ListOf(item), offsets.Len()/4-1, []*memory.Buffer{nil, offsets}, []arrow.ArrayData{items}, 0, 0)
}

// piecesOf returns the item type of an array from [NewPieces], or nil.
func piecesOf(typ arrow.DataType) *pieceType {
	list, ok := typ.(*arrow.ListType)
	if !ok {
		return nil
	}
	item, _ := list.Elem().(*pieceType)
	return item
}

func isPieces(data arrow.ArrayData) bool { return piecesOf(data.DataType()) != nil }

// numbering returns the column that gives the plain values of parts, of which any may be from [NewPieces].
func numbering(parts []arrow.ArrayData, item *pieceType) *Column {
	width := int(item.plain.Len())
	offsets, numbers := make([][]int32, len(parts)), make([][]int32, len(parts))
	for i, part := range parts {
		if isPieces(part) {
			offsets[i] = valuesOf[int32](parts[i:i+1], 1, 1)[0]
			numbers[i] = valuesOf[int32](part.Children(), 1, 1)[0]
		} else if part.Len() > 0 {
			numbers[i] = valuesOf[int32](part.Children(), 1, 1)[0][part.Offset()*width:]
		}
	}
	var counting []int32
	if item.numbering == Positions {
		counting = make([]int32, width)
		for i := range counting {
			counting[i] = int32(i)
		}
	}
	return &Column{typ: item.plain, values: func(out *output, p picks) error {
		buffer := pool.Buffer(out.mem, 4*width*p.n)
		defer buffer.Release()
		rest := pool.Cast[int32](buffer.Bytes())
		for span := range p.all() {
			for row := span.Lo; row < span.Hi; row++ {
				if pieces := offsets[span.Part]; pieces != nil {
					numberRow(rest[:width], numbers[span.Part][pieces[row]:pieces[row+1]], counting)
				} else {
					copy(rest[:width], numbers[span.Part][row*width:])
				}
				rest = rest[width:]
			}
		}
		out.children = append(out.children, array.NewData(item.plain.Elem(), width*p.n, []*memory.Buffer{nil, buffer}, nil, 0, 0))
		return nil
	}}
}

// numberRow fills a row with the positions that counting holds, or without those with the pieces' numbers.
func numberRow(row, lengths, counting []int32) {
	for i, n := range lengths {
		if counting != nil {
			copy(row[:n], counting)
		} else {
			repeat(row[:n], int32(i+1))
		}
		row = row[n:]
	}
	clear(row)
}

// repeat fills values by copies that double in length, which is several times as fast as a loop.
func repeat(values []int32, value int32) {
	const start = 32
	for i := range values[:min(start, len(values))] {
		values[i] = value
	}
	for done := start; done < len(values); done *= 2 {
		copy(values[done:], values[:done])
	}
}
