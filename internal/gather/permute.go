package gather

import (
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/codes"
	"github.com/millrace-io/millrace/internal/pool"
)

// Flat reports whether a type holds only single values, strings and structs of them.
func Flat(typ arrow.DataType) bool {
	switch typ := typ.(type) {
	case arrow.ExtensionType:
		return Flat(typ.StorageType())
	case *arrow.StructType:
		for _, field := range typ.Fields() {
			if !Flat(field.Type) {
				return false
			}
		}
		return true
	}
	_, fixed := typ.(arrow.FixedWidthDataType)
	return fixed || arrow.IsBaseBinary(typ.ID())
}

// Join returns a new array of all rows of parts.
func Join(mem memory.Allocator, parts []arrow.ArrayData) (arrow.ArrayData, error) {
	spans := make([]Span, len(parts))
	for i, part := range parts {
		spans[i] = Span{Part: i, Hi: part.Len()}
	}
	return Spans(mem, parts, spans)
}

// The loops below are not inlined, and call nothing, so that their variables stay in registers.

// permuteBits fills a byte of dst for each eight indices.
//
//go:noinline
func permuteBits(dst []byte, src []byte, indices [][8]uint32) {
	dst = dst[:len(indices)]
	for i := range indices {
		r := &indices[i]
		low := bit(src, r[0]) + 2*bit(src, r[1]) + 4*(bit(src, r[2])+2*bit(src, r[3]))
		dst[i] = byte(low + 16*(bit(src, r[4])+2*bit(src, r[5])+4*(bit(src, r[6])+2*bit(src, r[7]))))
	}
}

func bit(bits []byte, index uint32) uint32 { return uint32(bits[index/8]) >> (index % 8) & 1 }

// An extent is where one value's bytes are.
type extent[O offset] struct{ lo, hi O }

func permuteBinaries[O offset, I codes.Code](out *output, offsets []O, values []byte, indices []I) error {
	extents := pool.Cast[extent[O]](out.scratchBytes(len(indices) * pool.SizeOf[extent[O]]()))
	findExtents(extents, offsets, indices)
	total := sumExtents(offsetBuffer[O](out, len(indices)+1), extents)
	if int(O(total)) != total {
		return errOverflow
	}
	const few = 128
	dst, starts := out.buffer(total), pool.Cast[O](out.buffers[1].Bytes())
	for lo := 0; lo < len(extents); lo += few {
		some, at := extents[lo:min(lo+few, len(extents))], starts[lo:]
		// Fixed moves are far cheaper than calls, and the next value overwrites the excess.
		longest, last := measure(some)
		room := min(len(values)-last, total-int(at[len(some)-1]))
		switch {
		case longest <= 16 && room >= 16:
			moveShort[[1][16]byte](dst, values, at, some)
		case longest <= 48 && room >= 48:
			moveShort[[3][16]byte](dst, values, at, some)
		default:
			touchExtents(values, some)
			for i, e := range some {
				copy(dst[at[i]:], values[e.lo:e.hi])
			}
		}
	}
	return nil
}

// measure returns the length of the longest extent, and the start of the last. One that is damaged is too long.
//
//go:noinline
func measure[O offset](extents []extent[O]) (longest uint, last int) {
	for _, e := range extents {
		longest, last = max(longest, uint(e.hi-e.lo), uint(min(e.lo, 0))), max(last, int(e.lo))
	}
	return longest, last
}

//go:noinline
func touchExtents[O offset](values []byte, extents []extent[O]) (sum byte) {
	for _, e := range extents {
		if e.lo < e.hi {
			sum += values[e.lo] + values[e.hi-1]
		}
	}
	return sum
}

//go:noinline
func findExtents[O offset, I codes.Code](dst []extent[O], offsets []O, indices []I) {
	dst, offsets = dst[:len(indices)], offsets[:len(offsets)-1]
	for i, index := range indices {
		if pool.SizeOf[O]() == 4 { // one move instead of two
			*(*uint64)(unsafe.Pointer(&dst[i])) = *(*uint64)(unsafe.Pointer(&offsets[index]))
		} else {
			dst[i] = *(*extent[O])(unsafe.Pointer(&offsets[index]))
		}
	}
}

//go:noinline
func sumExtents[O offset](offsets []O, extents []extent[O]) (total int) {
	offsets[0], offsets = 0, offsets[1:][:len(extents)]
	for i, e := range extents {
		total += int(e.hi - e.lo)
		offsets[i] = O(total)
	}
	return total
}

// moveShort copies a whole T from the start of each extent to its place in dst. There must be room for that in both.
//
//go:noinline
func moveShort[T [1][16]byte | [3][16]byte, O offset](dst, src []byte, places []O, extents []extent[O]) {
	to, from := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src))
	places = places[:len(extents)]
	for i := range extents {
		out, in := unsafe.Add(to, places[i]), unsafe.Add(from, extents[i].lo)
		if *(*[16]byte)(out) = *(*[16]byte)(in); pool.SizeOf[T]() > 16 {
			(*[3][16]byte)(out)[1] = (*[3][16]byte)(in)[1]
			(*[3][16]byte)(out)[2] = (*[3][16]byte)(in)[2]
		}
	}
}
