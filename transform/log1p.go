package transform

import (
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/transform/internal/vector"
)

// Log1p replaces each number x of columns, in lists too, with the natural logarithm of 1+x.
//
// Like the other arithmetic transforms it follows NumPy in giving float32 for types that float32 holds exactly
// (float32, float16, and integers of up to 16 bits), and float64 for the rest.
func Log1p(columns ...string) Transform {
	return eachColumn("log1p", columns, func(field *arrow.Field) (kernel, error) {
		float, err := floatFor(field.Type)
		if err != nil {
			return nil, err
		}
		return onLeaves(field, float, byFloat(float, log1pKernel[float32], log1pKernel[float64])), nil
	})
}

func log1pKernel[F vector.Float](s *vector.Scope, data arrow.ArrayData) (arrow.ArrayData, error) {
	in, out, result, err := floats[F](s, data)
	for i := log1p(out, in); i < len(in); i += 1 + log1p(out[i+1:], in[i+1:]) {
		out[i] = F(math.Log1p(float64(in[i])))
	}
	return result, err
}

const (
	logShift = 52 - 8                    // a float64's bits above this are its exponent and 8 more
	logFirst = 0x3fe8 << (48 - logShift) // 0.75, shifted
)

// logs holds the logarithms of the 256 numbers from 0.75 up to 1.5 that have no bits below logShift.
var logs = func() (table [256]float64) {
	for i := range table {
		table[i] = math.Log(math.Float64frombits(uint64(logFirst+i) << logShift))
	}
	return table
}()

// log1p is math.Log1p to within rounding, several times faster. It stops at the first value that is huge, NaN or not
// above -1, and returns how far it came.
//
// With c near 1+x and log(c) from the table, log(1+x) = log(c) + log(1+r) for a small r, whose series is short. The
// conversions forbid fused multiplications, which would round differently on other machines.
func log1p[F vector.Float](out, in []F) int {
	out = out[:len(in)]
	for i, v := range in {
		x := float64(v)
		top := (math.Float64bits(1+x) + 1<<(logShift-1)) >> logShift
		if top-1 >= 0x7f0<<8 {
			return i
		}
		c, place := math.Float64frombits(top<<logShift), int(top)-logFirst
		r := (x - (c - 1)) / c
		series := float64(r*(1./3)) - 0.5
		if unsafe.Sizeof(v) == 8 {
			series += float64(float64(r*r) * (float64(r*(0.2-float64(r*(1./6)))) - 0.25))
		}
		out[i] = F(float64(float64(place>>8)*math.Ln2) + logs[place&255] + (r + float64(float64(r*r)*series)))
	}
	return len(in)
}
