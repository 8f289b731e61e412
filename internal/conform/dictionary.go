package conform

import (
	"fmt"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/pool"
)

// A Dictionary gives one column the same codes everywhere. [Dictionary.Add] every stored dictionary, call
// [Dictionary.Finish], then [Dictionary.Encode] from any goroutine. It lives on the Go heap and needs no release.
type Dictionary struct {
	dataType arrow.DictionaryType
	codes    map[string]int32
	null     int32 // the code of a null value, if there is one
	bytes    []byte
	offsets  []int64
	values   *array.Data
	// stored holds the arrays that were added, by identity. One that comes back in a record is translated only once.
	stored map[arrow.ArrayData]*translation
}

type translation struct {
	once  sync.Once
	codes []int32
	same  bool // no code changes
}

const nullCode = -1

// NewDictionary returns an empty dictionary, or nil if the values are not strings, binaries or of a fixed width.
func NewDictionary(t *arrow.DictionaryType) *Dictionary {
	fixed, ok := t.ValueType.(arrow.FixedWidthDataType)
	if !isBytes(t.ValueType) && (!ok || bare(fixed) != t.ValueType || fixed.BitWidth() < 8) {
		return nil
	}
	return &Dictionary{
		dataType: *t, codes: map[string]int32{}, null: nullCode, offsets: []int64{0}, stored: map[arrow.ArrayData]*translation{},
	}
}

// Size returns the number of values, and their bytes.
func (d *Dictionary) Size() (values, bytes int) { return len(d.offsets) - 1, len(d.bytes) }

// Add gives the next codes to the values that are new.
func (d *Dictionary) Add(stored arrow.ArrayData) error {
	d.stored[stored] = new(translation)
	if stored.Len() == 0 {
		return nil
	}
	values, err := d.comparable(memory.DefaultAllocator, stored)
	if err != nil {
		return err
	}
	defer values.Release()
	value, previous := bytesOf(values), int32(-1)
	for i := range values.Len() {
		code, ok := d.find(values, value, i)
		if !ok {
			code = int32(len(d.offsets) - 1)
			if isNull(values, i) {
				d.null = code
				if fixed, ok := values.DataType().(arrow.FixedWidthDataType); ok {
					d.bytes = append(d.bytes, make([]byte, fixed.BitWidth()/8)...)
				}
			} else {
				d.codes[string(value(i))] = code
				d.bytes = append(d.bytes, value(i)...)
			}
			d.offsets = append(d.offsets, int64(len(d.bytes)))
		}
		d.dataType.Ordered = d.dataType.Ordered && code > previous && (ok || code == previous+1)
		previous = code
	}
	return nil
}

// comparable casts stored values so that equal ones have equal bytes.
func (d *Dictionary) comparable(mem memory.Allocator, stored arrow.ArrayData) (arrow.ArrayData, error) {
	if isBytes(stored.DataType()) {
		return Cast(mem, stored, stored.DataType())
	}
	return Cast(mem, stored, d.dataType.ValueType)
}

func (d *Dictionary) find(values arrow.ArrayData, value func(int) []byte, i int) (code int32, ok bool) {
	if isNull(values, i) {
		return d.null, d.null != nullCode
	}
	code, ok = d.codes[string(value(i))]
	return code, ok
}

// Finish returns the column's type. Its index is widened to hold every code, and it is ordered only if the stored
// dictionaries prove the order.
func (d *Dictionary) Finish() *arrow.DictionaryType {
	n, _ := d.Size()
	for t := d.dataType.IndexType; bits(t) < 32; t = d.dataType.IndexType {
		if n <= 1<<(bits(t)-1) || arrow.IsUnsignedInteger(t.ID()) && n <= 1<<bits(t) {
			break
		}
		d.dataType.IndexType = signed[2*bits(t)]
	}
	d.values = d.build()
	return &d.dataType
}

func (d *Dictionary) build() *array.Data {
	n, _ := d.Size()
	t := d.dataType.ValueType
	if _, ok := t.(arrow.BinaryDataType); ok {
		all := string(d.bytes)
		builder := array.NewBuilder(memory.NewGoAllocator(), t)
		for i := range n {
			if i != int(d.null) {
				builder.(interface{ AppendString(string) }).AppendString(all[d.offsets[i]:d.offsets[i+1]])
			} else {
				builder.AppendNull()
			}
		}
		return builder.NewArray().Data().(*array.Data)
	}
	buffers, nulls := []*memory.Buffer{nil, memory.NewBufferBytes(d.bytes)}, 0
	if d.null != nullCode {
		bitmap := make([]byte, (n+7)/8)
		for i := range n {
			bitutil.SetBitTo(bitmap, i, i != int(d.null))
		}
		buffers[0], nulls = memory.NewBufferBytes(bitmap), 1
	}
	return array.NewData(t, n, buffers, nil, nulls, 0)
}

// Nulls returns n nulls that have this dictionary. The caller releases them.
func (d *Dictionary) Nulls(mem memory.Allocator, n int) arrow.ArrayData {
	nulls := Nulls(mem, d.dataType.IndexType, n)
	defer nulls.Release()
	return array.NewDataWithDictionary(&d.dataType, n, nulls.Buffers(), n, 0, d.values)
}

// Encode returns a dictionary array with this dictionary in place of its own. The caller releases it.
func (d *Dictionary) Encode(mem memory.Allocator, data arrow.ArrayData) (arrow.ArrayData, error) {
	from, ok := data.DataType().(*arrow.DictionaryType)
	if !ok || data.Len() == 0 {
		return d.Nulls(mem, data.Len()), nil // a column of the null type
	}
	stored := data.Dictionary()
	values, err := d.comparable(mem, stored)
	if err != nil {
		return nil, err
	}
	defer values.Release()
	t := d.stored[stored]
	if t == nil && stored.Len() <= data.Len() {
		t = new(translation)
	}
	if t != nil {
		t.once.Do(func() { t.codes, t.same = d.translate(values) })
		if t.same && from.IndexType.ID() == d.dataType.IndexType.ID() {
			return array.NewDataWithDictionary(&d.dataType, data.Len(), data.Buffers(), data.NullN(), data.Offset(), d.values), nil
		}
	}
	scratch := pool.Dirty(mem, data.Len()*8)
	defer mem.Free(scratch)
	codes, err := readCodes(pool.Cast[int64](scratch), data)
	if err != nil {
		return nil, err
	}
	if err := d.recode(codes, values, t); err != nil {
		return nil, err
	}
	c := cast{mem: mem, in: data}
	defer c.release()
	c.validity()
	switch bits(d.dataType.IndexType) {
	case 8:
		assign(allocate[uint8](&c, len(codes)), codes)
	case 16:
		assign(allocate[uint16](&c, len(codes)), codes)
	case 32:
		assign(allocate[uint32](&c, len(codes)), codes)
	default:
		assign(allocate[uint64](&c, len(codes)), codes)
	}
	return array.NewDataWithDictionary(&d.dataType, data.Len(), c.buffers, data.NullN(), 0, d.values), nil
}

// translate returns the code of each value, or nullCode for one that was never added.
func (d *Dictionary) translate(values arrow.ArrayData) (codes []int32, same bool) {
	if values.Len() == 0 {
		return nil, true
	}
	codes, same = make([]int32, values.Len()), true
	value := bytesOf(values)
	for i := range codes {
		code, ok := d.find(values, value, i)
		if !ok {
			code = nullCode
		}
		codes[i], same = code, same && int(code) == i
	}
	return codes, same
}

// recode replaces stored codes. Without a translation, which would take longer than the rows, it looks up each row.
func (d *Dictionary) recode(codes []int64, values arrow.ArrayData, t *translation) error {
	var value func(int) []byte
	if t == nil {
		value = bytesOf(values)
	}
	for i, stored := range codes {
		code, ok := int32(0), true
		switch {
		case stored == nullCode:
		case t != nil:
			code = t.codes[stored]
			ok = code != nullCode
		default:
			code, ok = d.find(values, value, int(stored))
		}
		if !ok {
			return fmt.Errorf("dictionary value %d was not there when the file was opened; open it again", stored)
		}
		codes[i] = int64(code)
	}
	return nil
}

// readCodes fills codes with the indices of a dictionary array, and nullCode for its nulls.
func readCodes(codes []int64, data arrow.ArrayData) ([]int64, error) {
	convert(codes, data)
	valid, first, size := Bitmap(data), data.Offset(), int64(data.Dictionary().Len())
	for i, code := range codes {
		if valid != nil && bitutil.BitIsNotSet(valid, first+i) {
			codes[i] = nullCode
		} else if code < 0 || code >= size {
			return nil, fmt.Errorf("index %d is outside a dictionary of %d values: the file is damaged", code, size)
		}
	}
	return codes, nil
}
