package pack

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/arrays"
	"github.com/millrace-io/millrace/internal/cell"
	"github.com/millrace-io/millrace/internal/conform"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/source"
)

// A builder makes the columns of one read.
type builder struct {
	*Source
	mem       memory.Allocator
	sequences [][]piece
	records   []arrow.RecordBatch // of the documents
	rows      []gather.Row        // the document of each piece, in order
}

// packLists copies a column's pieces into sequences.
func (b *builder) packLists(number int) (arrow.ArrayData, error) {
	c := &b.columns[number]
	items := make([]arrow.ArrayData, len(b.records), len(b.records)+2)
	defer gather.Release(items)
	offsets := make([]func(int) int64, len(b.records))
	for i, record := range b.records {
		lists := record.Column(number).Data()
		var err error
		if items[i], err = conform.Cast(b.mem, lists.Children()[0], c.item); err != nil {
			return nil, fmt.Errorf("column %q: %w", c.Name, err)
		}
		if lists.Len() > 0 {
			offsets[i] = conform.Offsets(lists)
		}
	}
	fill, end := len(items), len(items)+1
	parts := append(items, c.fill)
	if c.end != nil {
		parts = append(parts, c.end)
	}

	spans := make([]gather.Span, 0, 2*len(b.rows)+len(b.sequences))
	rows := b.rows
	for _, sequence := range b.sequences {
		room := b.opts.Length
		for _, p := range sequence {
			part, row := int(rows[0].Part), int(rows[0].Index)
			rows = rows[1:]
			lo, hi := int(offsets[part](row)), int(offsets[part](row+1))
			if arrays.IsNull(b.records[part].Column(number).Data(), row) {
				hi = lo
			}
			if hi-lo != int(p.length) {
				return nil, b.wrongLength(c, p, hi-lo)
			}
			spans = append(spans, gather.Span{Part: part, Lo: lo + int(p.from), Hi: min(lo+int(p.from+p.n), hi)})
			room -= int(p.n)
			switch {
			case p.from+p.n <= p.length:
			case c.end == nil || c.Name != b.opts.Column && c.ignores(items[part], hi-1):
				spans = append(spans, gather.Span{Part: part, Lo: hi - 1, Hi: hi})
			default:
				spans = append(spans, gather.Span{Part: end, Hi: 1})
			}
		}
		spans = append(spans, gather.Span{Part: fill, Hi: room})
	}

	packed, err := gather.Spans(b.mem, parts, spans)
	if err != nil {
		return nil, err
	}
	defer packed.Release()
	if packed.NullN() > 0 {
		return nil, fmt.Errorf("column %q has a null inside a list, which cannot be packed; fill or remove the nulls in an export", c.Name)
	}
	return array.NewData(b.schema.Field(number).Type, len(b.sequences), []*memory.Buffer{nil}, []arrow.ArrayData{packed}, 0, 0), nil
}

// ignores reports whether a label is not to be predicted. The end token after such a label is not either.
func (c *column) ignores(labels arrow.ArrayData, i int) bool {
	values := cell.Find(labels, nil)
	return values.Ints()(i) == c.fillValue
}

func (b *builder) wrongLength(c *column, p piece, length int) error {
	file, row := source.NewIndex(b.documents).Origin(int(p.group), int64(p.row))
	if c.Name == b.opts.Column {
		return fmt.Errorf("row %d of %s has %d tokens, but had %d when it was measured; the file is damaged or has changed", row, file, length, p.length)
	}
	return option.Errorf("row %d of %s has %d items in %q for %d tokens, so that column cannot be packed alongside them; leave it out with %s",
		row, file, length, c.Name, p.length, option.Name("columns"))
}

// valuesOfPieces returns a column that is not packed, with a list for each sequence.
func (b *builder) valuesOfPieces(number int) (arrow.ArrayData, error) {
	parts := make([]arrow.ArrayData, len(b.records))
	for i, record := range b.records {
		parts[i] = record.Column(number).Data()
	}
	values, err := gather.Rows(b.mem, parts, b.rows)
	if err != nil {
		return nil, fmt.Errorf("column %q: %w", b.columns[number].Name, err)
	}
	defer values.Release()
	offsets := b.pieceOffsets()
	defer offsets.Release()
	return array.NewData(b.schema.Field(number).Type, len(b.sequences), []*memory.Buffer{nil, offsets}, []arrow.ArrayData{values}, 0, 0), nil
}

// pieceOffsets returns the offsets of lists that have an item for each piece.
func (b *builder) pieceOffsets() *memory.Buffer {
	buffer := pool.Buffer(b.mem, (len(b.sequences)+1)*arrow.Int32SizeBytes)
	offsets := pool.Cast[int32](buffer.Bytes())
	offsets[0] = 0
	for i, sequence := range b.sequences {
		offsets[i+1] = offsets[i] + int32(len(sequence))
	}
	return buffer
}

// addIDs sets ids to the position column and the segment column. If they may be coded, they are only the pieces' lengths.
func (b *builder) addIDs(ids []arrow.ArrayData, coded bool) error {
	offsets := b.pieceOffsets()
	defer offsets.Release()
	buffer := pool.Buffer(b.mem, len(b.rows)*arrow.Int32SizeBytes)
	defer buffer.Release()
	lengths := pool.Cast[int32](buffer.Bytes())[:0]
	for _, sequence := range b.sequences {
		for _, p := range sequence {
			lengths = append(lengths, int32(p.n))
		}
	}
	first := len(b.columns)
	ids[0] = gather.NewPieces(b.schema.Field(first).Type, gather.Positions, offsets, buffer)
	ids[1] = gather.NewPieces(b.schema.Field(first+1).Type, gather.Segments, offsets, buffer)
	if coded {
		return nil
	}
	return gather.Decode(b.mem, ids)
}
