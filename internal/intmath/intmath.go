// Package intmath divides whole numbers that are not negative, without overflow and alike on every machine.
package intmath

import "math/bits"

// CeilDiv divides and rounds up.
func CeilDiv(a, b int64) int64 { return a/b + min(a%b, 1) }

// Scale returns n*part/all, rounded down.
func Scale(n, part, all int64) int64 {
	quotient, _ := MulAddDiv(n, part, 0, all)
	return quotient
}

// MulAddDiv divides a*b + c by d. The quotient must fit in 63 bits.
func MulAddDiv(a, b, c, d int64) (quotient, remainder int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(c), 0)
	q, r := bits.Div64(hi+carry, lo, uint64(d))
	return int64(q), int64(r)
}
