package gather

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/encoded"

	"github.com/millrace-io/millrace/internal/pool"
)

func childColumn(parts []arrow.ArrayData, child int) *Column {
	children := make([]arrow.ArrayData, len(parts))
	for i, part := range parts {
		children[i] = part.Children()[child]
	}
	return NewColumn(children)
}

func childColumns(parts []arrow.ArrayData) []*Column {
	columns := make([]*Column, len(parts[0].Children()))
	for i := range columns {
		columns[i] = childColumn(parts, i)
	}
	return columns
}

// beneath returns the picks of a child that has size elements in each row of parts.
func beneath(out *output, parts []arrow.ArrayData, size int, p picks) picks {
	inner := picks{spans: out.spans(len(p.indices) + len(p.rows) + len(p.spans))[:0], n: p.n * size}
	for s := range p.all() {
		first := parts[s.Part].Offset()
		inner.spans = append(inner.spans, Span{s.Part, (first + s.Lo) * size, (first + s.Hi) * size})
	}
	return inner
}

func lists[O offset](parts []arrow.ArrayData) kernel {
	offsets, values := valuesOf[O](parts, 1, 1), childColumn(parts, 0)
	return func(out *output, p picks) error {
		inner, err := elements(out, offsets, p)
		if err != nil {
			return err
		}
		return out.child(values, inner)
	}
}

func listViews[O offset](parts []arrow.ArrayData) kernel {
	offsets, sizes, values := valuesOf[O](parts, 1, 1), valuesOf[O](parts, 2, 1), childColumn(parts, 0)
	return func(out *output, p picks) error {
		newOffsets, newSizes := offsetBuffer[O](out, p.n), offsetBuffer[O](out, p.n)
		inner := picks{spans: out.spans(p.n)[:0]}
		for s := range p.all() {
			for row := s.Lo; row < s.Hi; row++ {
				first, size := offsets[s.Part][row], sizes[s.Part][row]
				newOffsets[len(inner.spans)], newSizes[len(inner.spans)] = O(inner.n), size
				inner.spans = append(inner.spans, Span{s.Part, int(first), int(first + size)})
				inner.n += int(size)
			}
		}
		if int(O(inner.n)) != inner.n {
			return errOverflow
		}
		return out.child(values, inner)
	}
}

func fixedLists(parts []arrow.ArrayData, size int) kernel {
	values := childColumn(parts, 0)
	return func(out *output, p picks) error { return out.child(values, beneath(out, parts, size, p)) }
}

func structs(parts []arrow.ArrayData) kernel {
	fields, sliced := childColumns(parts), false
	for _, part := range parts {
		sliced = sliced || part.Offset() > 0
	}
	return func(out *output, p picks) error {
		if sliced {
			p = beneath(out, parts, 1, p)
		}
		for _, field := range fields {
			if err := out.child(field, p); err != nil {
				return err
			}
		}
		return nil
	}
}

func denseUnions(typ *arrow.DenseUnionType, parts []arrow.ArrayData) kernel {
	codes, offsets, fields := valuesOf[int8](parts, 1, 1), valuesOf[int32](parts, 2, 1), childColumns(parts)
	return func(out *output, p picks) error {
		dst, chosen := offsetBuffer[int32](out, p.n)[:0], make([][]Row, len(fields))
		for s := range p.all() {
			for row := s.Lo; row < s.Hi; row++ {
				rows := &chosen[typ.ChildIDs()[codes[s.Part][row]]]
				dst = append(dst, int32(len(*rows)))
				*rows = append(*rows, Row{uint32(s.Part), uint32(offsets[s.Part][row])})
			}
		}
		for i, field := range fields {
			if err := out.child(field, picks{rows: chosen[i], n: len(chosen[i])}); err != nil {
				return err
			}
		}
		return nil
	}
}

// runEnds gives each picked row a run of its own.
func runEnds(typ *arrow.RunEndEncodedType, parts []arrow.ArrayData) kernel {
	values, width := childColumn(parts, 1), typ.RunEnds().(arrow.FixedWidthDataType).Bytes()
	return func(out *output, p picks) error {
		if p.n>>(8*width-1) != 0 {
			return fmt.Errorf("%v cannot hold %d rows; lower the batch sizes", typ, p.n)
		}
		runs, ends := make([]Row, 0, p.n), &output{mem: out.mem, buffers: out.buffers[:1:1]}
		defer ends.release()
		dst := ends.buffer(p.n * width)
		for s := range p.all() {
			for row := s.Lo; row < s.Hi; row++ {
				part := parts[s.Part]
				runs = append(runs, Row{uint32(s.Part), uint32(encoded.FindPhysicalIndex(part, part.Offset()+row))})
				for i := range width {
					dst[i] = byte(len(runs) >> (8 * i))
				}
				dst = dst[width:]
			}
		}
		out.children = append(out.children, array.NewData(typ.RunEnds(), p.n, ends.buffers, nil, 0, 0))
		return out.child(values, picks{rows: runs, n: p.n})
	}
}

// dictionaries gathers the codes. If the parts' dictionaries differ, the result gets their union.
func dictionaries(typ *arrow.DictionaryType, parts []arrow.ArrayData) kernel {
	width := typ.IndexType.(arrow.FixedWidthDataType).Bytes()
	codes, first := fixed(parts, 1, width), parts[0].Dictionary()
	for _, part := range parts {
		if !equal(part.Dictionary(), first) {
			return both(codes, recode(typ, parts, width))
		}
	}
	return func(out *output, p picks) error {
		first.Retain()
		out.dictionary = first
		return codes(out, p)
	}
}

func recode(typ *arrow.DictionaryType, parts []arrow.ArrayData, width int) kernel {
	validity := bitmapsOf(parts, 0)
	return func(out *output, p picks) error {
		unifier, err := array.NewDictionaryUnifier(out.mem, typ.ValueType)
		if err != nil {
			return err
		}
		defer unifier.Release()
		newCodes := make([][]int32, len(parts))
		for i, part := range parts {
			values := array.MakeFromData(part.Dictionary())
			defer values.Release()
			mapping, err := unifier.UnifyAndTranspose(values)
			if err != nil {
				return err
			}
			defer mapping.Release()
			newCodes[i] = pool.Cast[int32](mapping.Bytes())
		}
		union, err := unifier.GetResultWithIndexType(typ.IndexType)
		if err != nil {
			return err
		}
		defer union.Release()
		out.dictionary = union.Data()
		out.dictionary.Retain()

		dst := out.buffers[1].Bytes()
		for s := range p.all() {
			for row := s.Lo; row < s.Hi; row, dst = row+1, dst[width:] {
				var code [1]int64
				if bytes := pool.Bytes(code[:])[:width]; validity[s.Part].bit(uint32(row)) == 1 {
					copy(bytes, dst)
					code[0] = int64(newCodes[s.Part][code[0]])
					copy(dst, bytes)
				}
			}
		}
		return nil
	}
}

func equal(a, b arrow.ArrayData) bool {
	if a == b {
		return true
	}
	left, right := array.MakeFromData(a), array.MakeFromData(b)
	defer left.Release()
	defer right.Release()
	return array.Equal(left, right)
}
