package filter

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/arrays"
	"github.com/millrace-io/millrace/internal/cell"
)

// A kernel sets the bits of the values that pass a leaf's test, before negation. Those of nulls may be anything.
type kernel func(c *cell.Column, valid, out Mask)

// fewValues is the longest list that is searched value by value, which beats hashing.
const fewValues = 8

func kernelOf(t Term, d domain) (kernel, error) {
	if t.Op == OpIsNull || t.Other != nil {
		return nil, nil
	}
	switch d.kind {
	case cell.Text:
		test, err := textTest(t)
		return func(c *cell.Column, valid, out Mask) { testEach(c.Texts(), test, valid, out) }, err
	case cell.Bool:
		return booleanKernel(t), nil
	}
	return numberKernel(t, d), nil
}

func booleanKernel(t Term) kernel {
	// Each is all ones if that value passes, and zero otherwise.
	ifTrue := -bit(t.holds(true))
	ifFalse := -bit(t.holds(false))
	return func(c *cell.Column, _, out Mask) {
		values := maskOf(c.Data.Buffers()[1].Bytes(), c.Offset, c.Len)
		for w := range out {
			out[w] = values[w]&ifTrue | ^values[w]&ifFalse
		}
	}
}

// numberKernel returns the kernel for numbers, and for times, which are stored as signed integers.
func numberKernel(t Term, d domain) kernel {
	switch d.ID() {
	case arrow.FLOAT16:
		return numeric(t, halves)
	case arrow.FLOAT32:
		return numeric(t, cell.Values[float32])
	case arrow.FLOAT64:
		return numeric(t, cell.Values[float64])
	case arrow.UINT8:
		return numeric(t, cell.Values[uint8])
	case arrow.UINT16:
		return numeric(t, cell.Values[uint16])
	case arrow.UINT32:
		return numeric(t, cell.Values[uint32])
	case arrow.UINT64:
		return numeric(t, cell.Values[uint64])
	}
	switch cell.Bits(d.DataType) {
	case 8:
		return numeric(t, cell.Values[int8])
	case 16:
		return numeric(t, cell.Values[int16])
	case 32:
		return numeric(t, cell.Values[int32])
	case 64:
		return numeric(t, cell.Values[int64])
	}
	// A wide decimal can be compared as an int64, unless a literal is near the limits of one.
	isLarge := func(value any) bool { return value != nil && integer(value).BitLen() > 62 }
	if !slices.ContainsFunc(t.Values, isLarge) {
		return numeric(t, saturated)
	}
	return func(c *cell.Column, valid, out Mask) {
		testEach(c.Bigs(), func(n *big.Int) bool { return t.holds(n) }, valid, out)
	}
}

// holds is the test of an OpIn or OpBetween, before negation, on one value.
func (t *Term) holds(value any) bool {
	if t.Op == OpIn {
		_, found := slices.BinarySearchFunc(t.Values, value, compare)
		return found
	}
	lo, hi := t.Values[0], t.Values[1]
	return (lo == nil || compare(lo, value) <= 0) && (hi == nil || compare(value, hi) <= 0)
}

func testEach[T any](value func(int) T, test func(T) bool, valid, out Mask) {
	for i := range valid.Rows() {
		out.set(i, test(value(i)))
	}
}

func textTest(t Term) (func(string) bool, error) {
	texts := make([]string, len(t.Values))
	for i, value := range t.Values {
		texts[i], _ = value.(string) // an open end is nil
	}
	switch {
	case t.Op == OpPrefix:
		return func(s string) bool { return strings.HasPrefix(s, texts[0]) }, nil
	case t.Op == OpLike:
		pattern, err := regexp.Compile(texts[0])
		if err != nil {
			return nil, fmt.Errorf("the pattern for column %s is too long", Column{path: t.Path})
		}
		return pattern.MatchString, nil
	case t.Op == OpBetween:
		open := t.Values[1] == nil
		return func(s string) bool { return s >= texts[0] && (open || s <= texts[1]) }, nil
	case len(texts) <= fewValues:
		return func(s string) bool { return slices.Contains(texts, s) }, nil
	}
	set := setOf(texts)
	return func(s string) bool { return set[s] }, nil
}

func setOf[T comparable](values []T) map[T]bool {
	set := make(map[T]bool, len(values))
	for _, v := range values {
		set[v] = true
	}
	return set
}

func halves(c *cell.Column) []float32 {
	out := make([]float32, c.Len)
	arrays.FromHalves(out, cell.Values[uint16](c))
	return out
}

// saturated returns wide decimals as int64s, the nearest for those that do not fit.
func saturated(c *cell.Column) []int64 {
	stride := cell.Bits(c.Type) / 64
	out := make([]int64, c.Len)
	all := arrow.GetData[int64](c.Data.Buffers()[1].Bytes())[c.Offset*stride:]
	for i := range out {
		words := all[i*stride:][:stride]
		out[i] = words[0]
		for _, word := range words[1:] {
			if word != words[0]>>63 { // more than the sign
				sign := words[stride-1] >> 63
				out[i] = math.MaxInt64 ^ sign // MinInt64 if it is negative
			}
		}
	}
	return out
}

// literalAs converts one of a term's values. An open end becomes 0.
func literalAs[T arrays.Number](value *any) T {
	switch v := (*value).(type) {
	case int64:
		return T(v)
	case uint64:
		return T(v)
	case float64:
		return T(v)
	case *big.Int:
		return T(v.Int64())
	}
	return 0
}

// numeric returns the kernel that tests the values that valuesOf reads, one word of the mask at a time.
func numeric[T arrays.Number](t Term, valuesOf func(*cell.Column) []T) kernel {
	literals := each(t.Values, literalAs[T])
	var set map[T]bool
	if len(literals) > fewValues {
		set = setOf(literals)
	}
	hasNaN := slices.ContainsFunc(t.Values, isNaNValue)
	return func(c *cell.Column, _, out Mask) {
		all := valuesOf(c)
		for w := range out {
			values := block(all, w)
			switch {
			case t.Op == OpIn && set != nil:
				for i, v := range values {
					out[w] |= bit(set[v]) << (i & 63)
				}
			case t.Op == OpIn:
				for _, literal := range literals {
					out[w] |= equal(values, literal)
				}
			case t.Values[0] == nil:
				out[w] = atMost(values, literals[1])
			case t.Values[1] == nil:
				out[w] = ^below(values, literals[0])
			default:
				out[w] = ^below(values, literals[0]) & atMost(values, literals[1])
			}
			if hasNaN {
				for i, v := range values {
					out[w] |= bit(math.IsNaN(float64(v))) << (i & 63)
				}
			}
		}
	}
}

// block returns the values of one word of a mask.
func block[T any](values []T, word int) []T { return values[word*64 : min(word*64+64, len(values))] }

// These go backwards, so that each bit is shifted in by a constant.

func equal[T arrays.Number](values []T, literal T) (word uint64) {
	for i := len(values) - 1; i >= 0; i-- {
		word = word<<1 + bit(values[i] == literal)
	}
	return word
}

func below[T arrays.Number](values []T, literal T) (word uint64) {
	for i := len(values) - 1; i >= 0; i-- {
		word = word<<1 + bit(values[i] < literal)
	}
	return word
}

func atMost[T arrays.Number](values []T, literal T) (word uint64) {
	for i := len(values) - 1; i >= 0; i-- {
		word = word<<1 + bit(values[i] <= literal)
	}
	return word
}
