package ipc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"

	flatbuffers "github.com/google/flatbuffers/go"
)

// The slots of the tables in Arrow's Message.fbs, Schema.fbs and File.fbs. Arrow's Go package keeps its accessors to
// itself, and its readers can neither count a batch's rows nor read a part of one.
const (
	messageVersion, messageKind, messageHeader, messageBodyLength = 0, 1, 2, 3

	batchLength, batchNodes, batchBuffers, batchCompression, batchVariadics = 0, 1, 2, 3, 4
	compressionCodec                                                        = 0
	dictionaryID, dictionaryData, dictionaryIsDelta                         = 0, 1, 2

	schemaEndianness, schemaFields, schemaMetadata = 0, 1, 2

	fieldKind, fieldType, fieldDictionary, fieldChildren, fieldMetadata = 2, 3, 4, 5, 6
	encodingID, unionTypeIDs                                            = 0, 1

	footerVersion, footerSchema, footerDictionaries, footerBatches = 0, 1, 2, 3
)

// Values of their enumerations.
const (
	kindSchema, kindDictionary, kindBatch = 1, 2, 3
	kindUnion                             = 14
	version4, version5                    = 3, 4
)

// An object is a table of a flatbuffer. Its methods panic if the buffer is damaged: see [recoverDamage].
type object struct{ flatbuffers.Table }

func rootOf(b []byte) object {
	return object{flatbuffers.Table{Bytes: b[:len(b):len(b)], Pos: flatbuffers.GetUOffsetT(b)}}
}

func entry(slot int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*slot) }

func (o object) int8(slot int) int8   { return o.GetInt8Slot(entry(slot), 0) }
func (o object) int16(slot int) int16 { return o.GetInt16Slot(entry(slot), 0) }
func (o object) int64(slot int) int64 { return o.GetInt64Slot(entry(slot), 0) }

// child returns a table that may be absent.
func (o object) child(slot int) (object, bool) {
	at := flatbuffers.UOffsetT(o.Offset(entry(slot)))
	if at == 0 {
		return object{}, false
	}
	return object{flatbuffers.Table{Bytes: o.Bytes, Pos: o.Indirect(o.Pos + at)}}, true
}

// vector returns where a vector of elements of the given size starts, and its length, which fits in the buffer.
func (o object) vector(slot, size int) (start, n int) {
	at := flatbuffers.UOffsetT(o.Offset(entry(slot)))
	if at == 0 {
		return 0, 0
	}
	start, n = int(o.Vector(at)), o.VectorLen(at)
	_ = o.Bytes[start:][:n*size]
	return start, n
}

func (o object) children(slot int) []object {
	start, n := o.vector(slot, 4)
	children := make([]object, n)
	for i := range children {
		children[i].Bytes, children[i].Pos = o.Bytes, o.Indirect(flatbuffers.UOffsetT(start+4*i))
	}
	return children
}

// words returns a vector of structs of width 64-bit words each, as one list.
func (o object) words(slot, width int) []int64 {
	start, n := o.vector(slot, 8*width)
	words := make([]int64, n*width)
	for i := range words {
		words[i] = int64(binary.LittleEndian.Uint64(o.Bytes[start+8*i:]))
	}
	return words
}

// errDamaged ends the message of every error about a file's contents.
var errDamaged = errors.New("the file is damaged or cut short; write or fetch it again")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), errDamaged)
}

// recoverDamage turns a panic into an error. Damaged metadata shows as an index out of range.
func recoverDamage(err *error) {
	switch cause := recover().(type) {
	case nil:
	case runtime.Error:
		*err = damaged("its metadata points outside the data (%v)", cause)
	default:
		*err = damaged("%v", cause)
	}
}
