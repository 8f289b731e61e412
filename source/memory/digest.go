package memory

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/pool"
)

// A digester hashes and measures values, and never what lies around them or under a null: equal columns have equal
// digests however they were built or sliced.
type digester struct {
	hash         *xxh3.Hasher
	bytes        int64
	dictionaries map[arrow.ArrayData]uint64
	scratch      [8]byte
}

func (d *digester) write(b []byte) {
	_, _ = d.hash.Write(b) // a hash never fails
	d.bytes += int64(len(b))
}

// number hashes a number that takes no room in the array.
func (d *digester) number(n int64) {
	_, _ = d.hash.Write(binary.LittleEndian.AppendUint64(d.scratch[:0], uint64(n)))
}

// rows takes the rows from lo up to hi, as runs of values between nulls.
func (d *digester) rows(data arrow.ArrayData, lo, hi int) {
	t := data.DataType()
	if extension, ok := t.(arrow.ExtensionType); ok {
		t = extension.StorageType()
	}
	if lo == hi || t.ID() == arrow.NULL {
		return
	}
	lo, hi = lo+data.Offset(), hi+data.Offset()
	start := lo
	if valid := bytesOf(data, 0); len(valid) > 0 && data.NullN() != 0 {
		for i := lo; i < hi; i++ {
			if bitutil.BitIsNotSet(valid, i) {
				d.values(data, t, start, i)
				d.number(int64(i - lo))
				if fixed, ok := t.(arrow.FixedWidthDataType); ok {
					d.bytes += int64(fixed.BitWidth() / 8)
				}
				start = i + 1
			}
		}
	}
	d.values(data, t, start, hi)
}

// values takes rows that are not null. Their numbers include the array's offset.
func (d *digester) values(data arrow.ArrayData, t arrow.DataType, lo, hi int) {
	if lo == hi {
		return
	}
	switch t := t.(type) {
	case *arrow.BooleanType:
		for i := lo; i < hi; i++ {
			_, _ = d.hash.Write(append(d.scratch[:0], bytesOf(data, 1)[i/8]>>(i%8)&1))
		}
		d.bytes += int64(hi-lo+7) / 8
	case *arrow.DictionaryType:
		d.write(bytesOf(data, 1)[lo*t.Bytes() : hi*t.Bytes()])
		d.number(int64(d.dictionary(data.Dictionary())))
	case arrow.FixedWidthDataType:
		d.write(bytesOf(data, 1)[lo*t.Bytes() : hi*t.Bytes()])
	case *arrow.StringType, *arrow.BinaryType:
		lo, hi = lengths(d, pool.Cast[int32](bytesOf(data, 1))[lo:hi+1], 4)
		d.write(bytesOf(data, 2)[lo:hi])
	case *arrow.LargeStringType, *arrow.LargeBinaryType:
		lo, hi = lengths(d, pool.Cast[int64](bytesOf(data, 1))[lo:hi+1], 8)
		d.write(bytesOf(data, 2)[lo:hi])
	case *arrow.ListType, *arrow.MapType:
		lo, hi = lengths(d, pool.Cast[int32](bytesOf(data, 1))[lo:hi+1], 4)
		d.rows(data.Children()[0], lo, hi)
	case *arrow.LargeListType:
		lo, hi = lengths(d, pool.Cast[int64](bytesOf(data, 1))[lo:hi+1], 8)
		d.rows(data.Children()[0], lo, hi)
	case *arrow.FixedSizeListType:
		d.rows(data.Children()[0], lo*int(t.Len()), hi*int(t.Len()))
	case *arrow.StructType:
		for _, child := range data.Children() {
			d.rows(child, lo, hi)
		}
	default: // views, unions and runs
		values := array.MakeFromData(data)
		defer values.Release()
		for i := lo; i < hi; i++ {
			text := values.ValueStr(i - data.Offset())
			d.number(int64(len(text)))
			_, _ = d.hash.WriteString(text)
			d.bytes += int64(len(text) + arrow.ViewHeaderSizeBytes)
		}
	}
}

// lengths hashes the lengths that offsets give, and returns the span that they cover.
func lengths[T int32 | int64](d *digester, offsets []T, width int) (lo, hi int) {
	for i, end := range offsets[1:] {
		d.number(int64(end - offsets[i]))
	}
	d.bytes += int64(width * (len(offsets) - 1))
	return int(offsets[0]), int(offsets[len(offsets)-1])
}

// dictionary hashes a dictionary once, however many records share it.
func (d *digester) dictionary(values arrow.ArrayData) uint64 {
	sum, ok := d.dictionaries[values]
	if !ok {
		inner := digester{hash: xxh3.New(), dictionaries: d.dictionaries}
		inner.rows(values, 0, values.Len())
		sum = inner.hash.Sum64()
		d.dictionaries[values] = sum
	}
	return sum
}

func bytesOf(data arrow.ArrayData, buffer int) []byte {
	if buffers := data.Buffers(); buffer < len(buffers) && buffers[buffer] != nil {
		return buffers[buffer].Bytes()
	}
	return nil
}
