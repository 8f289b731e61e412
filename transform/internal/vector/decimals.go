package vector

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/pool"
)

// fromDecimals returns decimals as float64, or as text that loses no digit where the target is not a float.
func (s *Scope) fromDecimals(data arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
	scale := data.DataType().(arrow.DecimalType).GetScale()
	unscaled, ok := s.smallDecimals(data)
	switch {
	case ok && scale == 0:
		return unscaled, nil
	case !ok || scale < 0 || scale > 22 || !isFloat(to):
		return s.format(data)
	}
	floats, out := Like[float64](s, arrow.PrimitiveTypes.Float64, data)
	unit := math.Pow10(int(scale))
	for i, v := range Values[int64](unscaled) {
		floats[i] = float64(v) / unit
	}
	return out, nil
}

// smallDecimals returns decimals as int64 without their scale, if they all fit.
func (s *Scope) smallDecimals(data arrow.ArrayData) (out arrow.ArrayData, ok bool) {
	words := Width(data.DataType()) / 8
	if words == 0 {
		out, err := s.convert(s.retype(data, arrow.PrimitiveTypes.Int32), arrow.PrimitiveTypes.Int64, false)
		return out, err == nil
	}
	in := pool.Cast[int64](Bytes(s.Zeroed(data)))
	values, out := Like[int64](s, arrow.PrimitiveTypes.Int64, data)
	for i := range values {
		values[i] = in[i*words]
		for _, high := range in[i*words+1 : (i+1)*words] {
			if high != values[i]>>63 {
				return nil, false
			}
		}
	}
	return out, true
}

func (s *Scope) formatDecimals(data arrow.ArrayData) (arrow.ArrayData, error) {
	unscaled, scale := s.unscaledWriter(data), int(data.DataType().(arrow.DecimalType).GetScale())
	return s.Strings(data, 16*data.Len(), func(to []byte, i int) []byte {
		start := len(to)
		if to = unscaled(to, i); scale <= 0 {
			return append(to, strings.Repeat("0", -scale)...)
		}
		if to[start] == '-' {
			start++
		}
		for len(to)-start <= scale {
			to = slices.Insert(to, start, '0')
		}
		return slices.Insert(to, len(to)-scale, '.')
	})
}

// unscaledWriter returns a function that appends the sign and digits of a decimal.
func (s *Scope) unscaledWriter(data arrow.ArrayData) func(to []byte, i int) []byte {
	if small, ok := s.smallDecimals(data); ok {
		values := Values[int64](small)
		return func(to []byte, i int) []byte { return strconv.AppendInt(to, values[i], 10) }
	}
	width := Width(data.DataType())
	bytes, bigEndian := Bytes(data), make([]byte, width)
	value, modulus := new(big.Int), new(big.Int).Lsh(big.NewInt(1), uint(8*width))
	return func(to []byte, i int) []byte {
		copy(bigEndian, bytes[i*width:])
		slices.Reverse(bigEndian)
		if value.SetBytes(bigEndian); bigEndian[0] >= 0x80 {
			value.Sub(value, modulus)
		}
		return value.Append(to, 10)
	}
}
