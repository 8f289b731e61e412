package ipc

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/partition"
)

// A loader makes arrays from some rows of a batch. Whatever says where values are, such as offsets, is checked and is
// never left in a mapping, so that no file can send a later stage out of bounds.
type loader struct {
	*fetcher
	batch   *batch
	private bool // nothing may be lent
}

// mostValues is more than any array holds, and few enough to multiply by the width of an offset.
const mostValues = 1 << 48

// A build is an array in the making. It owns its parts.
type build struct {
	loader
	field *field
	rows  partition.Range // they start on a byte of a bitmap
	next  int             // the number of its next buffer in the batch

	buffers  []*memory.Buffer
	children []arrow.ArrayData
}

func (l loader) load(f *field, rows partition.Range) (arrow.ArrayData, error) {
	if rows.Lo < 0 || rows.Hi < rows.Lo || rows.Hi > l.batch.length(f) || rows.Hi > mostValues {
		return nil, damaged("values %v are wanted of an array of %d", rows, l.batch.length(f))
	}
	b := build{loader: l, field: f, rows: partition.Range{Lo: rows.Lo &^ 7, Hi: rows.Hi}, next: l.batch.index(f.position)}
	if scattered(f.storage) {
		b.rows = partition.Range{Hi: l.batch.length(f)}
	}
	b.buffers = make([]*memory.Buffer, 0, 3)
	defer func() {
		memory.ReleaseBuffers(b.buffers)
		releaseAll(&b.children)
	}()
	nulls, err := b.validity(rows)
	if err == nil {
		err = b.values()
	}
	if err != nil {
		return nil, err
	}
	data := array.NewData(f.dataType, int(rows.Len()), b.buffers, b.children, nulls, int(rows.Lo-b.rows.Lo))
	defer data.Release()
	if err := b.finish(data); err != nil {
		return nil, err
	}
	data.Retain()
	return data, nil
}

// scattered reports whether a type's rows may point anywhere in its children, so that it is loaded whole.
func scattered(t arrow.DataType) bool {
	return t.ID() == arrow.RUN_END_ENCODED || arrow.IsUnion(t.ID())
}

func (f *field) hasScattered() bool {
	return scattered(f.storage) || slices.ContainsFunc(f.children, (*field).hasScattered)
}

// add adds some bytes of the next buffer.
func (b *build) add(bytes extent, how sharing) ([]byte, error) {
	buffer, err := b.buffer(b.next, bytes, how)
	if err != nil {
		return nil, err
	}
	b.buffers, b.next = append(b.buffers, buffer), b.next+1
	return buffer.Bytes(), nil
}

// fixed adds the rows of a buffer of values of the given width.
func (b *build) fixed(width int, how sharing) ([]byte, error) {
	if width < 0 || width > 0 && b.rows.Hi > math.MaxInt64/int64(width) {
		return nil, damaged("%d values of %d bytes", b.rows.Hi, width)
	}
	return b.add(extent{Lo: b.rows.Lo * int64(width), Hi: b.rows.Hi * int64(width)}, how)
}

func (b *build) bitmap(how sharing) ([]byte, error) {
	return b.add(extent{Lo: b.rows.Lo / 8, Hi: (b.rows.Hi + 7) / 8}, how)
}

func (b *build) child(i int, rows partition.Range) error {
	child, err := b.load(b.field.children[i], rows)
	if err == nil {
		b.children = append(b.children, child)
	}
	return err
}

// buffer returns some bytes of a buffer of the batch, decoded.
func (l loader) buffer(i int, bytes extent, how sharing) (*memory.Buffer, error) {
	if bytes.Len() == 0 {
		return memory.NewBufferBytes(nil), nil
	}
	if l.private {
		how = min(how, shared)
	}
	stored := l.batch.buffer(i)
	if l.batch.codec != uncompressed && stored.Len() >= 8 {
		raw, err := l.take(stored, lent)
		if err != nil {
			return nil, err
		}
		defer raw.Release()
		if size := int64(binary.LittleEndian.Uint64(raw.Bytes())); size != -1 { // which marks a buffer that is stored as it is
			return l.decode(raw.Bytes()[8:], size, bytes)
		}
		stored.Lo += 8
	}
	if bytes.Lo < 0 || bytes.Hi < bytes.Lo || bytes.Hi > stored.Len() {
		return nil, damaged("bytes %v are wanted of a buffer of %d", bytes, stored.Len())
	}
	return l.take(bytes.Shift(stored.Lo), how)
}

func (l loader) decode(raw []byte, size int64, bytes extent) (*memory.Buffer, error) {
	// Writers may store more than an array uses, but only of a buffer that they had in memory.
	const mostUnused = 2 << 30
	if bytes.Lo < 0 || bytes.Hi < bytes.Lo || bytes.Hi > size || size > int64(len(raw))*l.batch.codec.maxRatio() || size-bytes.Hi > mostUnused {
		return nil, damaged("bytes %v are wanted of a compressed buffer that claims %d", bytes, size)
	}
	whole, err := l.fill(size, func(out []byte) error { return l.batch.codec.decode(out, raw) })
	if err != nil {
		return nil, damaged("a buffer cannot be decompressed (%v)", err)
	}
	defer whole.Release()
	return memory.SliceBuffer(whole, int(bytes.Lo), int(bytes.Len())), nil
}

// validity adds the bitmap, and counts the nulls among the given rows.
func (b *build) validity(rows partition.Range) (nulls int, err error) {
	stated := b.batch.nulls(b.field)
	switch id := b.field.storage.ID(); {
	case id == arrow.NULL:
		nulls = int(rows.Len())
	case id == arrow.RUN_END_ENCODED || arrow.IsUnion(id):
	case stated == 0:
		b.next++
	default:
		valid, err := b.bitmap(shared)
		if err != nil {
			return 0, err
		}
		nulls = int(rows.Len()) - bitutil.CountSetBits(valid, int(rows.Lo-b.rows.Lo), int(rows.Len()))
		if stated > 0 && (int64(nulls) > stated || int64(nulls) < stated && rows.Len() == b.batch.length(b.field)) {
			return 0, damaged("an array has %d nulls, but claims %d", nulls, stated)
		}
		return nulls, nil
	}
	b.buffers = append(b.buffers, nil)
	return nulls, nil
}

// values adds the other buffers, and the children.
func (b *build) values() (err error) {
	switch t := b.field.storage.(type) {
	case *arrow.NullType:
	case *arrow.BooleanType:
		_, err = b.bitmap(lent)
	case *arrow.DictionaryType:
		_, err = b.fixed(t.Bytes(), shared)
	case arrow.FixedWidthDataType:
		_, err = b.fixed(t.Bytes(), lent)
	case *arrow.StringType, *arrow.BinaryType, *arrow.ListType, *arrow.MapType:
		err = variable[int32](b, 4)
	case *arrow.LargeStringType, *arrow.LargeBinaryType, *arrow.LargeListType:
		err = variable[int64](b, 8)
	case arrow.BinaryViewDataType:
		err = b.views()
	case *arrow.FixedSizeListType:
		n := int64(t.Len())
		if n > 0 && b.rows.Hi > math.MaxInt64/n {
			return damaged("%d lists of %d values", b.rows.Hi, n)
		}
		err = b.child(0, partition.Range{Lo: b.rows.Lo * n, Hi: b.rows.Hi * n})
	case *arrow.StructType:
		for i := 0; err == nil && i < len(b.field.children); i++ {
			err = b.child(i, b.rows)
		}
	case *arrow.ListViewType:
		err = listViews[int32](b, 4)
	case *arrow.LargeListViewType:
		err = listViews[int64](b, 8)
	default:
		err = b.whole()
	}
	return err
}

// variable adds offsets, moved to start at zero, and what they point to.
func variable[T int32 | int64](b *build, width int64) error {
	var span partition.Range
	if b.rows.Len() == 0 { // an empty array need not store its one offset
		b.buffers, b.next = append(b.buffers, memory.NewBufferBytes(make([]byte, width))), b.next+1
	} else {
		raw, err := b.add(extent{Lo: b.rows.Lo * width, Hi: (b.rows.Hi + 1) * width}, own)
		if err != nil {
			return err
		}
		offsets := pool.Cast[T](raw)
		first, last := offsets[0], offsets[0]
		for i, offset := range offsets {
			if offset < last || offset < 0 {
				return damaged("value %d ends before it starts", b.rows.Lo+int64(i)-1)
			}
			offsets[i], last = offset-first, offset
		}
		span = partition.Range{Lo: int64(first), Hi: int64(last)}
	}
	if len(b.field.children) > 0 {
		return b.child(0, span)
	}
	_, err := b.add(span, lent)
	return err
}

// listViews adds offsets and sizes, and the part of the child that they point to.
func listViews[T int32 | int64](b *build, width int) error {
	for range 2 {
		if _, err := b.fixed(width, own); err != nil {
			return err
		}
	}
	offsets, sizes := pool.Cast[T](b.buffers[1].Bytes()), pool.Cast[T](b.buffers[2].Bytes())
	var used partition.Range
	for i, offset := range offsets {
		switch {
		case sizes[i] == 0 || b.isNull(i):
			sizes[i] = 0
		case offset < 0 || offset+sizes[i] < offset:
			return damaged("list %d ends before it starts", b.rows.Lo+int64(i))
		default:
			used = cover(used, partition.Range{Lo: int64(offset), Hi: int64(offset + sizes[i])})
		}
	}
	for i := range offsets {
		if offsets[i] -= T(used.Lo); sizes[i] == 0 {
			offsets[i] = 0
		}
	}
	return b.child(0, used)
}

func (b *build) isNull(i int) bool {
	return b.buffers[0] != nil && bitutil.BitIsNotSet(b.buffers[0].Bytes(), i)
}

// cover returns the least range that holds both, of which the first may be empty.
func cover(a, b partition.Range) partition.Range {
	if a.Len() == 0 {
		return b
	}
	return partition.Range{Lo: min(a.Lo, b.Lo), Hi: max(a.Hi, b.Hi)}
}

// A view is a string of up to 12 bytes, or says where a longer one is.
type view struct{ length, _, buffer, offset int32 }

// views adds views, and the part of each buffer that they point to. Later stages may share those, so none is lent.
func (b *build) views() error {
	raw, err := b.fixed(arrow.ViewHeaderSizeBytes, own)
	if err != nil {
		return err
	}
	views, used := pool.Cast[view](raw), make([]extent, b.batch.index(b.field.end)-b.next)
	for i, v := range views {
		switch {
		case b.isNull(i):
			views[i] = view{}
		case v.length >= 0 && arrow.IsViewInline(int(v.length)):
		case v.length < 0 || v.offset < 0 || v.buffer < 0 || int(v.buffer) >= len(used):
			return damaged("value %d is outside its array", b.rows.Lo+int64(i))
		default:
			used[v.buffer] = cover(used[v.buffer], extent{Hi: int64(v.length)}.Shift(int64(v.offset)))
		}
	}
	for i, v := range views {
		if !arrow.IsViewInline(int(v.length)) {
			views[i].offset -= int32(used[v.buffer].Lo)
		}
	}
	for i := 0; err == nil && i < len(used); i++ {
		_, err = b.add(used[i], shared)
	}
	return err
}

// whole adds all of a union or of runs. Their children may say where values are, so none is lent.
func (b *build) whole() error {
	for _, spec := range b.field.storage.Layout().Buffers {
		if spec.Kind == arrow.KindFixedWidth {
			if _, err := b.fixed(spec.ByteWidth, shared); err != nil {
				return err
			}
		}
	}
	b.private = true
	for i, child := range b.field.children {
		if err := b.child(i, partition.Range{Hi: b.batch.length(child)}); err != nil {
			return err
		}
	}
	return nil
}

// finish adds the dictionary, and makes the checks that need the whole array.
func (b *build) finish(data *array.Data) error {
	if b.field.values != nil {
		values, err := b.dictionary(b.field)
		if err != nil {
			return fmt.Errorf("its dictionary: %w", err)
		}
		defer values.Release()
		data.SetDictionary(values)
		return checkCodes(data, b.field.storage.(*arrow.DictionaryType))
	}
	if scattered(b.field.storage) {
		values := array.MakeFromData(data)
		defer values.Release()
		if err := array.ValidateFull(values); err != nil {
			return damaged("%v", err)
		}
	}
	return nil
}
