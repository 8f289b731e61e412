package vector

import (
	"fmt"
	"math"
	"math/bits"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/viterin/vek"
	"github.com/viterin/vek/vek32"
)

// Integer is a Go type of Arrow's integers.
type Integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// Float is a Go type of Arrow's floats.
type Float interface{ float32 | float64 }

// Number is an [Integer] or a [Float].
type Number interface{ Integer | Float }

// TypeOf returns the Arrow type of a number, bool or string.
func TypeOf[T Number | bool | string]() arrow.DataType {
	return Types[reflect.TypeFor[T]().Name()]
}

// convert casts between two different types that Go has.
func (s *Scope) convert(data arrow.ArrayData, to arrow.DataType, round bool) (arrow.ArrayData, error) {
	switch to.ID() {
	case arrow.INT8:
		return convertTo[int8](s, data, to, round)
	case arrow.INT16:
		return convertTo[int16](s, data, to, round)
	case arrow.INT32:
		return convertTo[int32](s, data, to, round)
	case arrow.INT64:
		return convertTo[int64](s, data, to, round)
	case arrow.UINT8:
		return convertTo[uint8](s, data, to, round)
	case arrow.UINT16:
		return convertTo[uint16](s, data, to, round)
	case arrow.UINT32:
		return convertTo[uint32](s, data, to, round)
	case arrow.UINT64:
		return convertTo[uint64](s, data, to, round)
	case arrow.FLOAT32:
		return convertTo[float32](s, data, to, round)
	default:
		return convertTo[float64](s, data, to, round)
	}
}

func convertTo[D Number](s *Scope, data arrow.ArrayData, to arrow.DataType, round bool) (arrow.ArrayData, error) {
	values, out := Like[D](s, to, data)
	from := fromFloats[float64, D]
	switch data.DataType().ID() {
	case arrow.INT8:
		from = fromIntegers[int8, D]
	case arrow.INT16:
		from = fromIntegers[int16, D]
	case arrow.INT32:
		from = fromIntegers[int32, D]
	case arrow.INT64:
		from = fromIntegers[int64, D]
	case arrow.UINT8:
		from = fromIntegers[uint8, D]
	case arrow.UINT16:
		from = fromIntegers[uint16, D]
	case arrow.UINT32:
		from = fromIntegers[uint32, D]
	case arrow.UINT64:
		from = fromIntegers[uint64, D]
	case arrow.FLOAT32:
		from = fromFloats[float32, D]
	}
	return out, from(values, data, to, round)
}

// digits returns how many binary digits a number of type t has, besides its sign.
func digits(t arrow.DataType) int {
	switch id := t.ID(); {
	case id == arrow.FLOAT32:
		return 24
	case id == arrow.FLOAT64:
		return 53
	case arrow.IsSignedInteger(id):
		return 8*Width(t) - 1
	}
	return 8 * Width(t)
}

func fromIntegers[S Integer, D Number](out []D, data arrow.ArrayData, to arrow.DataType, round bool) error {
	in, room := Values[S](data), digits(to)
	signed, toFloat := arrow.IsSignedInteger(data.DataType().ID()), arrow.IsFloating(to.ID())
	// With the bias added, a value that surely fits has only its low bits set.
	bias, low := uint64(0), room
	switch {
	case signed && arrow.IsUnsignedInteger(to.ID()):
		low = min(room, 63)
	case signed:
		bias, low = 1<<room, room+1
	}
	if copySmall(out, in) || copyIntegers(out, in, bias)>>low == 0 || toFloat && round {
		return nil
	}
	valid := Valid(data)
	for i, v := range in {
		magnitude := uint64(v)
		if v < 0 {
			magnitude = -magnitude
		}
		switch {
		case toFloat && bits.Len64(magnitude)-bits.TrailingZeros64(magnitude) > room && valid(i):
			return inexact(v, to)
		case !toFloat && (uint64(v)+bias)>>low != 0 && valid(i):
			return outOfRange(v, to)
		}
	}
	return nil
}

// copySmall converts from int32 to float32 and reports true, unless the types are others or a value may not be exact.
func copySmall(out, in any) bool {
	floats, toSingle := out.([]float32)
	ints, fromInt := in.([]int32)
	if !toSingle || !fromInt {
		return false
	}
	for lo := 0; lo < len(ints); lo += cachedBlock {
		done := vek32.FromInt32_Into(floats[lo:], ints[lo:min(lo+cachedBlock, len(ints))])
		if vek32.Max(done) >= 1<<24 || vek32.Min(done) <= -1<<24 {
			return false
		}
	}
	return true
}

// cachedBlock is how many values are converted at a time, so that they are still in the cache when they are checked.
const cachedBlock = 2048

// copyIntegers converts in, and returns the bits that are set in any value plus bias.
func copyIntegers[S Integer, D Number](out []D, in []S, bias uint64) (seen uint64) {
	out = out[:len(in)]
	i := 0
	for ; i+4 <= len(in); i += 4 {
		v, o := in[i:i+4:i+4], out[i:i+4:i+4]
		a, b, c, d := v[0], v[1], v[2], v[3]
		o[0], o[1], o[2], o[3] = D(a), D(b), D(c), D(d)
		seen |= (uint64(a) + bias) | (uint64(b) + bias) | ((uint64(c) + bias) | (uint64(d) + bias))
	}
	for ; i < len(in); i++ {
		out[i] = D(in[i])
		seen |= uint64(in[i]) + bias
	}
	return seen
}

func fromFloats[S Float, D Number](out []D, data arrow.ArrayData, to arrow.DataType, round bool) error {
	in, valid := Values[S](data), Valid(data)
	out = out[:len(in)]
	if arrow.IsFloating(to.ID()) {
		if copyFloats(out, in) {
			return nil
		}
		for i, v := range in {
			if math.IsInf(float64(out[i]), 0) && !math.IsInf(float64(v), 0) && valid(i) {
				return outOfRange(v, to)
			}
		}
		return nil
	}
	lo, hi := S(0), S(math.Ldexp(1, digits(to)))
	if arrow.IsSignedInteger(to.ID()) {
		lo = -hi
	}
	for i := 0; ; i++ {
		if i += copyWhole(out[i:], in[i:], lo, hi); i == len(in) {
			return nil
		}
		switch whole := S(math.RoundToEven(float64(in[i]))); {
		case !valid(i):
			out[i] = 0
		case !(whole >= lo && whole < hi): //nolint:staticcheck // NaN fails both tests
			return outOfRange(in[i], to)
		case !round:
			return inexact(in[i], to)
		default:
			out[i] = D(whole)
		}
	}
}

// copyFloats converts from one float type to the other, and reports whether surely none overflowed.
func copyFloats(out, in any) bool {
	if single, ok := in.([]float32); ok {
		vek.FromFloat32_Into(out.([]float64), single)
		return true
	}
	single, double, sum := out.([]float32), in.([]float64), float32(0)
	for lo := 0; lo < len(double); lo += cachedBlock {
		sum += vek32.Sum(vek32.FromFloat64_Into(single[lo:], double[lo:min(lo+cachedBlock, len(double))]))
	}
	return sum-sum == 0
}

// copyWhole converts in for as long as it holds whole numbers from lo up to hi, and returns how far it came.
func copyWhole[S Float, D Number](out []D, in []S, lo, hi S) int {
	out = out[:len(in)]
	for i, v := range in {
		whole := D(v)
		if v < lo || v >= hi || S(whole) != v {
			return i
		}
		out[i] = whole
	}
	return len(in)
}

func outOfRange(value any, to arrow.DataType) error {
	return fmt.Errorf("%v does not fit in %v; cast to a type that holds it", value, to)
}

func inexact(value any, to arrow.DataType) error {
	return fmt.Errorf("%v has no exact value in %v; use a type that holds it, or cast with round=true", value, to)
}
