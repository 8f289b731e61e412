package filter

import (
	"iter"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// A Mask has a bit for each row of a record, set if the row is selected. Row i is bit i%64 of word i/64.
type Mask []uint64

// Has reports whether a row is selected.
func (m Mask) Has(row int) bool { return m[row>>6]>>(row&63)&1 != 0 }

// Count returns the number of selected rows.
func (m Mask) Count() int {
	n := 0
	for _, word := range m {
		n += bits.OnesCount64(word)
	}
	return n
}

// Rows yields the selected rows in order.
func (m Mask) Rows() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range m {
			for ; word != 0; word &= word - 1 {
				if !yield(i<<6 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

func newMask(rows int) Mask { return make(Mask, (rows+63)/64) }

// maskOf copies a bitmap. Without one, all rows are set.
func maskOf(bitmap []byte, offset, rows int) Mask {
	m := newMask(rows)
	if bitmap == nil {
		return m.invert(rows)
	}
	bitutil.CopyBitmap(bitmap, offset, rows, arrow.GetBytes(m), 0)
	return m
}

// The operations below change m, and return it.

func (m Mask) invert(rows int) Mask {
	for i := range m {
		m[i] = ^m[i]
	}
	if rows%64 != 0 {
		m[len(m)-1] &= 1<<(rows%64) - 1
	}
	return m
}

func (m Mask) and(other Mask) Mask {
	for i := range m {
		m[i] &= other[i]
	}
	return m
}

func (m Mask) or(other Mask) Mask {
	for i := range m {
		m[i] |= other[i]
	}
	return m
}

func (m Mask) set(row int, on bool) { m[row>>6] |= bit(on) << (row & 63) }

// bit compiles to no branch.
func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
