package ipc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A codec compresses each buffer of a batch.
type codec int8

const (
	uncompressed codec = iota - 1
	lz4Frames
	zstdFrames
)

// maxRatio is the most bytes that one stored byte can stand for.
func (c codec) maxRatio() int64 {
	if c == lz4Frames {
		return 255
	}
	return 32 << 10 // a run of 128 KiB in four bytes
}

var (
	lz4Readers   = sync.Pool{New: func() any { return lz4.NewReader(nil) }}
	zstdDecoders = sync.Pool{New: func() any {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)) // the options are valid
		return decoder
	}}
)

var errLength = errors.New("it does not have its stated length")

// decode fills out exactly.
func (c codec) decode(out, in []byte) error {
	if c == zstdFrames {
		decoder := zstdDecoders.Get().(*zstd.Decoder)
		decoded, err := decoder.DecodeAll(in, out[:0:len(out)])
		zstdDecoders.Put(decoder)
		if err == nil && len(decoded) != len(out) {
			return errLength
		}
		return err
	}
	if decodePlainFrame(out, in) {
		return nil
	}
	reader := lz4Readers.Get().(*lz4.Reader)
	reader.Reset(bytes.NewReader(in))
	_, err := io.ReadFull(reader, out)
	if err == nil { // reading on also verifies the frame's checksum
		if _, err = io.ReadFull(reader, make([]byte, 1)); err == nil {
			err = errLength
		} else if errors.Is(err, io.EOF) {
			err = nil
		}
	}
	reader.Reset(nil)
	lz4Readers.Put(reader)
	return err
}

// plainDescriptors are the flags, block size and checksum of the LZ4 frames that have none of the optional fields.
var plainDescriptors = []string{
	"\x40\x40\xc0", "\x40\x50\x77", "\x40\x60\x96", "\x40\x70\xdf", // linked blocks of 64 KiB to 4 MiB
	"\x60\x40\x82", "\x60\x50\xfb", "\x60\x60\x51", "\x60\x70\x73", // independent ones
}

// decodePlainFrame decodes an LZ4 frame that has none of the optional fields, as Arrow writes them, straight into out.
// The library's reader copies each block twice. It reports false for any other input, damaged or not.
func decodePlainFrame(out, in []byte) bool {
	const magic, header, stored = "\x04\x22\x4d\x18", 7, 1 << 31
	if len(in) < header || string(in[:4]) != magic || !slices.Contains(plainDescriptors, string(in[4:header])) {
		return false
	}
	done := 0
	for in = in[header:]; len(in) >= 4; {
		word := binary.LittleEndian.Uint32(in)
		size := int(word &^ stored)
		if in = in[4:]; word == 0 || size > len(in) {
			return word == 0 && done == len(out) && len(in) == 0
		}
		n, err := size, error(nil)
		if word&stored == 0 {
			n, err = lz4.UncompressBlockWithDict(in[:size], out[done:], out[max(done-64<<10, 0):done])
		} else if copy(out[done:], in[:size]) < size {
			return false
		}
		if err != nil {
			return false
		}
		done, in = done+n, in[size:]
	}
	return false
}
