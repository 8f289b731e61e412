package vector

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/millrace-io/millrace/internal/gather"
)

// Decoded returns the type of a dictionary's values, and any other type as it is.
func Decoded(t arrow.DataType) arrow.DataType {
	if dictionary, ok := t.(*arrow.DictionaryType); ok {
		return dictionary.ValueType
	}
	return t
}

// Decode returns the values of a dictionary array, and any other array as it is.
func (s *Scope) Decode(data arrow.ArrayData) (arrow.ArrayData, error) {
	if data.DataType().ID() != arrow.DICTIONARY {
		return data, nil
	}
	indices, err := s.indices(data)
	if err != nil {
		return nil, err
	}
	rows, _ := Make[gather.Row](s, len(indices))
	for i, index := range indices {
		rows[i] = gather.Row{Index: uint32(index)}
	}
	parts := []arrow.ArrayData{data.Dictionary()}
	if HasNulls(data) {
		parts = append(parts, s.allNull(Decoded(data.DataType()), 1))
	}
	for i := range Nulls(data) {
		rows[i] = gather.Row{Part: 1}
	}
	return s.Gather(parts, rows)
}

func (s *Scope) allNull(t arrow.DataType, n int) arrow.ArrayData {
	builder := Hold(s, array.NewBuilder(s.Mem, t))
	builder.AppendNulls(n)
	return Hold(s, builder.NewArray()).Data()
}

func (s *Scope) indices(data arrow.ArrayData) ([]int32, error) {
	indices, err := s.Cast(s.retype(data, data.DataType().(*arrow.DictionaryType).IndexType), arrow.PrimitiveTypes.Int32, false)
	if err != nil {
		return nil, err
	}
	return Values[int32](indices), nil
}

// retype returns the buffers of a flat array as another type of the same layout.
func (s *Scope) retype(data arrow.ArrayData, t arrow.DataType) arrow.ArrayData {
	return Hold(s, array.NewData(t, data.Len(), data.Buffers(), nil, data.NullN(), data.Offset()))
}

// Int64s returns an array of the number that fn gives each value of data, with the same nulls. Of a dictionary, fn
// may be shown the distinct values instead, used or not.
func (s *Scope) Int64s(data arrow.ArrayData, fn func(values arrow.ArrayData, out []int64) error) (arrow.ArrayData, error) {
	if data.DataType().ID() == arrow.DICTIONARY {
		if values := data.Dictionary(); values.Len() > 0 && values.Len() <= data.Len() && !HasNulls(values) {
			return s.lookUp(data, fn)
		}
	}
	data, err := s.Decode(data)
	if err != nil {
		return nil, err
	}
	numbers, out := Like[int64](s, arrow.PrimitiveTypes.Int64, data)
	return out, fn(data, numbers)
}

func (s *Scope) lookUp(data arrow.ArrayData, fn func(arrow.ArrayData, []int64) error) (arrow.ArrayData, error) {
	table, _ := Make[int64](s, data.Dictionary().Len())
	if err := fn(data.Dictionary(), table); err != nil {
		return nil, err
	}
	indices, err := s.indices(data)
	if err != nil {
		return nil, err
	}
	numbers, out := Like[int64](s, arrow.PrimitiveTypes.Int64, data)
	take(numbers, table, indices)
	return out, nil
}

func take(out, table []int64, indices []int32) {
	out = out[:len(indices)]
	for i, index := range indices {
		if uint(index) < uint(len(table)) {
			out[i] = table[index]
		} else { // beneath a null
			out[i] = 0
		}
	}
}
