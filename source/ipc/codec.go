package ipc

import (
	"bytes"
	"errors"
	"io"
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
