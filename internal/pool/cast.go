package pool

import "unsafe"

// Cast views b as values of type T, which must hold no pointers.
func Cast[T any](b []byte) []T {
	if len(b) < SizeOf[T]() {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/SizeOf[T]())
}

// Bytes views values, which must hold no pointers, as bytes.
func Bytes[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*SizeOf[T]())
}

// SizeOf returns the bytes in a T.
func SizeOf[T any]() int {
	var value T
	return int(unsafe.Sizeof(value))
}
