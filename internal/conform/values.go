package conform

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/float16"

	"github.com/millrace-io/millrace/internal/pool"
)

type number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

func sizeOf[T any]() int {
	var value T
	return int(unsafe.Sizeof(value))
}

func valuesOf[T any](data arrow.ArrayData) []T {
	return pool.Cast[T](data.Buffers()[1].Bytes())[data.Offset():][:data.Len()]
}

// flat adds the values of an array without children.
func (c *cast) flat() error {
	from := c.in.DataType()
	common := unifyFlat(from, c.to)
	_, kind := tick(from)
	switch {
	case common == nil:
	case isBytes(from):
		if _, ok := c.to.(arrow.OffsetsDataType); ok && (isText(from) || !isText(c.to)) {
			return c.bytes()
		}
	case kind != arrow.NULL:
		return c.times()
	case arrow.IsDecimal(from.ID()):
		return c.decimals(from.(arrow.DecimalType), c.to.(arrow.DecimalType))
	case common.ID() == c.to.ID():
		return c.numbers()
	}
	return c.unsupported()
}

func (c *cast) numbers() error {
	n := c.in.Len()
	switch c.to.ID() {
	case arrow.INT16:
		convert(allocate[int16](c, n), c.in)
	case arrow.INT32:
		convert(allocate[int32](c, n), c.in)
	case arrow.INT64:
		convert(allocate[int64](c, n), c.in)
	case arrow.UINT16:
		convert(allocate[uint16](c, n), c.in)
	case arrow.UINT32:
		convert(allocate[uint32](c, n), c.in)
	case arrow.UINT64:
		convert(allocate[uint64](c, n), c.in)
	case arrow.FLOAT32:
		convert(allocate[float32](c, n), c.in)
	default:
		convert(allocate[float64](c, n), c.in)
		switch c.in.DataType().ID() {
		case arrow.INT64:
			return exactAsFloats(c.in, valuesOf[int64](c.in), math.MaxInt64)
		case arrow.UINT64:
			return exactAsFloats(c.in, valuesOf[uint64](c.in), math.MaxUint64)
		}
	}
	return nil
}

func exactAsFloats[T int64 | uint64](data arrow.ArrayData, values []T, most T) error {
	for i, v := range values {
		if f := float64(v); (f == float64(most) || T(f) != v) && !isNull(data, i) {
			return fmt.Errorf("%d is not exact as float64; rewrite the files with one type", v)
		}
	}
	return nil
}

// convert fills out with the values of a numeric or temporal array, or with the indices of a dictionary array.
func convert[T number](out []T, data arrow.ArrayData) {
	t := data.DataType()
	if dictionary, ok := t.(*arrow.DictionaryType); ok {
		t = dictionary.IndexType
	}
	switch t.ID() {
	case arrow.INT8:
		assign(out, valuesOf[int8](data))
	case arrow.INT16:
		assign(out, valuesOf[int16](data))
	case arrow.INT32, arrow.DATE32, arrow.TIME32, arrow.DECIMAL32:
		assign(out, valuesOf[int32](data))
	case arrow.UINT8:
		assign(out, valuesOf[uint8](data))
	case arrow.UINT16:
		assign(out, valuesOf[uint16](data))
	case arrow.UINT32:
		assign(out, valuesOf[uint32](data))
	case arrow.UINT64:
		assign(out, valuesOf[uint64](data))
	case arrow.FLOAT16:
		for i, v := range valuesOf[float16.Num](data) {
			out[i] = T(widenHalf(v.Uint16()))
		}
	case arrow.FLOAT32:
		assign(out, valuesOf[float32](data))
	default:
		assign(out, valuesOf[int64](data))
	}
}

// widenHalf is exact for subnormal values too.
func widenHalf(half uint16) float32 {
	sign, rest := uint32(half&0x8000)<<16, uint32(half&0x7fff)<<13
	if half&0x7c00 == 0x7c00 {
		return math.Float32frombits(sign | 0x7f800000 | rest)
	}
	return math.Float32frombits(sign|rest) * 0x1p112
}

func assign[To, From number](out []To, in []From) {
	out = out[:len(in)]
	for i, v := range in {
		out[i] = To(v)
	}
}

func (c *cast) times() error {
	from, _ := tick(c.in.DataType())
	to, _ := tick(c.to)
	switch {
	case from < to:
		return c.unsupported()
	case bits(c.to) == 32:
		return scale(c, allocate[int32](c, c.in.Len()), int32(from/to), math.MaxInt32)
	}
	return scale(c, allocate[int64](c, c.in.Len()), from/to, math.MaxInt64)
}

func scale[T int32 | int64](c *cast, out []T, factor, most T) error {
	convert(out, c.in)
	for i, v := range out {
		if factor > 1 && (v > most/factor || v < -most/factor) && !isNull(c.in, i) {
			return fmt.Errorf("%s %d is out of range as %s; rewrite the files with one unit", c.in.DataType(), v, c.to)
		}
		out[i] = v * factor
	}
	return nil
}

func (c *cast) decimals(from, to arrow.DecimalType) error {
	shift := to.GetScale() - from.GetScale()
	if shift < 0 || to.GetPrecision()-shift < from.GetPrecision() || bits(to) < max(128, bits(from)) {
		return c.unsupported()
	}
	n := c.in.Len()
	wide := make([]decimal256.Num, n)
	switch bits(from) {
	case 256:
		copy(wide, valuesOf[decimal256.Num](c.in))
	case 128:
		for i, v := range valuesOf[decimal128.Num](c.in) {
			wide[i] = decimal256.FromDecimal128(v)
		}
	default:
		small := make([]int64, n)
		convert(small, c.in)
		for i, v := range small {
			wide[i] = decimal256.FromI64(v)
		}
	}
	for i := range wide {
		for range shift {
			wide[i] = timesTen(wide[i])
		}
	}
	if bits(to) == 256 {
		copy(allocate[decimal256.Num](c, n), wide)
		return nil
	}
	out := allocate[decimal128.Num](c, n)
	for i, v := range wide {
		words := v.Array()
		out[i] = decimal128.New(int64(words[1]), words[0])
	}
	return nil
}

// timesTen adds, since Arrow's product allocates.
func timesTen(v decimal256.Num) decimal256.Num {
	two := v.Add(v)
	four := two.Add(two)
	return four.Add(four).Add(two)
}

func (c *cast) bytes() error {
	value, n := bytesOf(c.in), c.in.Len()
	if err := c.offsets(!isShort(c.to), func(i int) int64 { return int64(len(value(i))) }); err != nil {
		return err
	}
	total := 0
	for i := range n {
		total += len(value(i))
	}
	out := allocate[byte](c, total)
	for i := range n {
		out = out[copy(out, value(i)):]
	}
	return nil
}

// bytesOf returns the bytes of each value of a binary or fixed-width array that is not empty. A null has none.
func bytesOf(data arrow.ArrayData) func(i int) []byte {
	buffers := data.Buffers()
	if _, ok := data.DataType().(arrow.BinaryViewDataType); ok {
		views := valuesOf[arrow.ViewHeader](data)
		return func(i int) []byte {
			switch view := &views[i]; {
			case isNull(data, i):
				return nil
			case view.IsInline():
				return view.InlineBytes()
			default:
				return buffers[2+view.BufferIndex()].Bytes()[view.BufferOffset():][:view.Len()]
			}
		}
	}
	var all []byte
	if last := buffers[len(buffers)-1]; last != nil {
		all = last.Bytes()
	}
	at := Offsets(data)
	return func(i int) []byte {
		if isNull(data, i) {
			return nil
		}
		return all[at(i):at(i+1)]
	}
}
