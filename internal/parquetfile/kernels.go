package parquetfile

import (
	"bytes"
	"unsafe"

	"github.com/millrace-io/millrace/internal/pool"
)

// An extent locates a string within a page. Strings are decoded as extents, like any value of eight bytes, and only
// those that are asked for are copied.
type extent struct{ offset, length uint32 }

const extentSize = 8

func (e extent) in(text []byte) []byte { return text[e.offset:][:e.length] }

func count(levels []byte, level uint8) int { return bytes.Count(levels, []byte{level}) }

// lookup fills dst with the dictionary's values at the indices. It reports whether all are in range.
func lookup(dst, dictionary []byte, indices []uint32, width int) bool {
	switch width {
	case 1:
		return lookupAs[uint8](dst, dictionary, indices)
	case 2:
		return lookupAs[uint16](dst, dictionary, indices)
	case 4:
		return lookupAs[uint32](dst, dictionary, indices)
	case 8:
		return lookupAs[uint64](dst, dictionary, indices)
	case 16:
		return lookupAs[[2]uint64](dst, dictionary, indices)
	}
	for i, index := range indices {
		if int(index) >= len(dictionary)/width {
			return false
		}
		copy(dst[i*width:(i+1)*width], dictionary[int(index)*width:])
	}
	return true
}

func lookupAs[T any](dstBytes, dictionaryBytes []byte, indices []uint32) bool {
	dst, dictionary := pool.Cast[T](dstBytes)[:len(indices)], pool.Cast[T](dictionaryBytes)
	for i, index := range indices {
		if uint(index) >= uint(len(dictionary)) {
			return false
		}
		dst[i] = dictionary[index]
	}
	return true
}

// spread moves the first present values to the slots that are valid, and zeroes the others.
func spread(values []byte, present int, valid []byte, width int) {
	switch {
	case width == 1:
		spreadAs[uint8](values, present, valid)
	case width == 2:
		spreadAs[uint16](values, present, valid)
	case width == 4:
		spreadAs[uint32](values, present, valid)
	case width == 8:
		spreadAs[uint64](values, present, valid)
	default:
		for i := len(valid) - 1; i >= present; i-- {
			if slot := values[i*width : (i+1)*width]; valid[i] == 0 {
				clear(slot)
			} else {
				present--
				copy(slot, values[present*width:])
			}
		}
	}
}

func spreadAs[T uint8 | uint16 | uint32 | uint64](valueBytes []byte, present int, valid []byte) {
	values := pool.Cast[T](valueBytes)[:len(valid)]
	for i := len(valid) - 1; i >= 0; i-- {
		present -= int(valid[i])
		values[i] = values[present] & -T(valid[i])
	}
}

// sumExtents stores where each string ends if they follow one another from start, and returns the last end.
func sumExtents(ends []int32, extents []extent, start int) int {
	ends = ends[:len(extents)]
	for i, e := range extents {
		start += int(e.length)
		ends[i] = int32(start)
	}
	return start
}

// copyExtents fills dst with the strings. They must lie within text, and both must be followed by slack.
func copyExtents(dst, text []byte, extents []extent) {
	to, from := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(text))
	for _, e := range extents {
		src := unsafe.Add(from, e.offset)
		if e.length <= 32 {
			*(*[16]byte)(to) = *(*[16]byte)(src)
			*(*[16]byte)(unsafe.Add(to, 16)) = *(*[16]byte)(unsafe.Add(src, 16))
		} else {
			copy(unsafe.Slice((*byte)(to), e.length), unsafe.Slice((*byte)(src), e.length))
		}
		to = unsafe.Add(to, e.length)
	}
}
