package cell

import (
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/pool"
)

// HasLength reports whether the values of a plain type are lists, maps, strings or binaries.
func HasLength(t arrow.DataType) bool {
	_, isList := t.(arrow.ListLikeType)
	return isList || KindOf(t) == Text || KindOf(t) == Null
}

// Lengths returns a reader of the items in each list, the characters in each string, or the bytes in each binary. The
// values must not be null.
func (c *Column) Lengths() func(i int) int64 {
	switch t := c.Type.(type) {
	case *arrow.NullType:
		return nil
	case *arrow.FixedSizeListType:
		return func(int) int64 { return int64(t.Len()) }
	case *arrow.ListType, *arrow.MapType:
		return differences[int32](c)
	case *arrow.LargeListType:
		return differences[int64](c)
	case *arrow.ListViewType:
		return sizes[int32](c)
	case *arrow.LargeListViewType:
		return sizes[int64](c)
	}
	text := c.Texts()
	if t, ok := c.Type.(arrow.BinaryDataType); ok && t.IsUtf8() {
		return func(i int) int64 { return int64(utf8.RuneCountInString(text(i))) }
	}
	return func(i int) int64 { return int64(len(text(i))) }
}

func differences[O int32 | int64](c *Column) func(i int) int64 {
	offsets := pool.Cast[O](c.bytes(1))
	return func(i int) int64 { return int64(offsets[c.Offset+i+1] - offsets[c.Offset+i]) }
}

func sizes[O int32 | int64](c *Column) func(i int) int64 {
	all := pool.Cast[O](c.bytes(2))
	return func(i int) int64 { return int64(all[c.Offset+i]) }
}

// Measured returns a column of int64 on the Go heap, with the length of each value and the same nulls.
func (c *Column) Measured() Column {
	lengths := make([]int64, c.Offset+c.Len)
	values := Column{Offset: c.Offset, Valid: c.Valid}
	length := c.Lengths()
	for i := range c.Len {
		if values.At(i) >= 0 {
			lengths[c.Offset+i] = length(i)
		}
	}
	measured := *c
	measured.Type, measured.Shared = arrow.PrimitiveTypes.Int64, false
	measured.Data = array.NewData(measured.Type, len(lengths), []*memory.Buffer{nil, memory.NewBufferBytes(pool.Bytes(lengths))}, nil, 0, 0)
	return measured
}
