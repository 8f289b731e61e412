package gather

import (
	"slices"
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
	dst, wide := out.buffer(total), total > 10*len(extents)
	for few := range slices.Chunk(extents, 128) {
		if wide {
			touchExtents(values, few)
		}
		for len(few) > 0 {
			if dst, few = moveShort(dst, values, few, wide); len(few) > 0 {
				dst, few = dst[copy(dst, values[few[0].lo:few[0].hi]):], few[1:]
			}
		}
	}
	return nil
}

//go:noinline
func touchExtents[O offset](values []byte, extents []extent[O]) (sum byte) {
	for _, e := range extents {
		if end := uint(e.lo) + 47; end < uint(len(values)) {
			sum += values[end-47] + values[end]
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

// moveShort copies values by moves of 16 bytes, or 48 if wide, whose excess the next value overwrites. It stops at one
// that is longer or too near an end, and returns what is left.
//
//go:noinline
func moveShort[O offset](dst, src []byte, extents []extent[O], wide bool) ([]byte, []extent[O]) {
	size := 16
	if wide {
		size = 48
	}
	to, from, lastTo, lastFrom, at := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src)), len(dst)-size, len(src)-size, 0
	if lastFrom < 0 {
		return dst, extents
	}
	for i, e := range extents {
		n := int(e.hi - e.lo)
		if uint(n) > uint(size) || uint(e.lo) > uint(lastFrom) || at > lastTo {
			return dst[at:], extents[i:]
		}
		out, in := unsafe.Add(to, at), unsafe.Add(from, e.lo)
		if *(*[16]byte)(out) = *(*[16]byte)(in); wide {
			(*[3][16]byte)(out)[1] = (*[3][16]byte)(in)[1]
			(*[3][16]byte)(out)[2] = (*[3][16]byte)(in)[2]
		}
		at += n
	}
	return dst[at:], nil
}
