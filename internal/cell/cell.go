// Package cell reads the single values of a column, whatever structs, dictionaries and run ends they are behind.
// It works on [arrow.ArrayData], because arrays fill caches as they are read and so cannot be shared.
package cell

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/encoded"
)

// A Column is a run of plain values, and the way from rows to them. It is valid as long as the data it was found in.
type Column struct {
	Data arrow.ArrayData
	// Type is how Data is stored.
	Type arrow.DataType
	// Offset and Len place the values in Data's buffers. They stand in for Data's own.
	Offset, Len int
	// Valid is the values' validity bitmap, in which they start at Offset, or nil if there is none.
	Valid []byte
	// Index gives each row's value, or -1 if something around the value is null. If it is nil, row i has value i.
	Index []int32
	// Shared is set if the values are a dictionary's, and so are likely to be met again.
	Shared bool
}

// Find returns the column of the given fields, each within the one before, below data. They must exist.
func Find(data arrow.ArrayData, fields []string) Column {
	var c Column
	c.enter(data, 0, data.Len())
	for {
		switch t := c.Type.(type) {
		case arrow.ExtensionType:
			c.Type = t.StorageType()
		case *arrow.DictionaryType:
			c.Type = t.IndexType
			c.follow(c.indices())
			c.Shared = true
			if c.Len == 0 { // an empty array need not have a dictionary
				c.Type = arrow.Null
				return c
			}
			c.enter(c.Data.Dictionary(), 0, c.Data.Dictionary().Len())
		case *arrow.RunEndEncodedType:
			c.enterRuns()
		case *arrow.StructType:
			if len(fields) == 0 {
				return c
			}
			if c.Valid != nil {
				index := make([]int32, c.Len)
				for i := range index {
					index[i] = int32(i)
				}
				c.follow(index)
			}
			field, _ := t.FieldIdx(fields[0])
			c.enter(c.Data.Children()[field], c.Offset, c.Len)
			fields = fields[1:]
		case *arrow.NullType:
			c.Valid = make([]byte, (c.Offset+c.Len)/8+1)
			return c
		default:
			return c
		}
	}
}

// Plain returns the type of the values that an array of type t stands for.
func Plain(t arrow.DataType) arrow.DataType {
	switch t := t.(type) {
	case arrow.ExtensionType:
		return Plain(t.StorageType())
	case *arrow.DictionaryType:
		return Plain(t.ValueType)
	case *arrow.RunEndEncodedType:
		return Plain(t.Encoded())
	}
	return t
}

// At returns the position of a row's value, or -1 if it is null.
func (c *Column) At(row int) int {
	if c.Index != nil {
		row = int(c.Index[row])
	}
	if row < 0 || c.Valid != nil && !bitutil.BitIsSet(c.Valid, c.Offset+row) {
		return -1
	}
	return row
}

func (c *Column) bytes(buffer int) []byte {
	if buffers := c.Data.Buffers(); buffer < len(buffers) && buffers[buffer] != nil {
		return buffers[buffer].Bytes()
	}
	return nil
}

func (c *Column) enter(data arrow.ArrayData, offset, n int) {
	c.Data, c.Type, c.Offset, c.Len = data, data.DataType(), data.Offset()+offset, n
	if c.Valid = c.bytes(0); len(c.Valid) == 0 {
		c.Valid = nil
	}
}

// follow leads the rows on from the present values to where next says that each of those goes.
func (c *Column) follow(next []int32) {
	if c.Valid != nil {
		for i := range next {
			if !bitutil.BitIsSet(c.Valid, c.Offset+i) {
				next[i] = -1
			}
		}
	}
	if c.Index == nil {
		c.Index = next
		return
	}
	for row, i := range c.Index {
		if i >= 0 {
			c.Index[row] = next[i]
		}
	}
}

func (c *Column) indices() []int32 {
	switch c.Type.ID() {
	case arrow.INT8, arrow.UINT8:
		return toInt32(Values[uint8](c))
	case arrow.INT16, arrow.UINT16:
		return toInt32(Values[uint16](c))
	case arrow.INT32, arrow.UINT32:
		return toInt32(Values[uint32](c))
	}
	return toInt32(Values[uint64](c))
}

func toInt32[T uint8 | uint16 | uint32 | uint64](values []T) []int32 {
	out := make([]int32, len(values))
	for i, v := range values {
		out[i] = int32(v)
	}
	return out
}

func (c *Column) enterRuns() {
	var ends Column
	ends.enter(c.Data.Children()[0], 0, c.Data.Children()[0].Len())
	end, index := ends.Ints(), make([]int32, c.Len)
	first, runs := 0, 0
	if c.Len > 0 {
		first = encoded.FindPhysicalIndex(c.Data, c.Offset)
	}
	for i := 0; i < c.Len; runs++ {
		for stop := min(int(end(first+runs))-c.Offset, c.Len); i < stop; i++ {
			index[i] = int32(runs)
		}
	}
	c.follow(index)
	c.enter(c.Data.Children()[1], first, runs)
}
