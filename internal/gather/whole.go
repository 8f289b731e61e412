package gather

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/codes"
	"github.com/millrace-io/millrace/internal/pool"
)

// maxCachedBytes is the size of the largest dictionary of numbers that stays in the cache beside those of other
// columns. Codes into a larger one are decoded at once, while it is the only dictionary in use.
const maxCachedBytes = 256 << 10

// A Whole is a column that was joined in order to be permuted. Joining brings it into the cache at the speed of a copy,
// and into few pages of memory; both make scattered reads several times faster than those of [Column.Rows].
type Whole struct {
	mem    memory.Allocator
	values arrow.ArrayData // the rows, or the dictionary of the codes
	column *Column
	codes  []byte // nil unless the parts were coded
}

// AllCoded reports whether parts are coded, and can stay so when they are joined. Large dictionaries take more memory
// than plain values would, so together they may have at most maxBytes, which must be below 2 GiB.
func AllCoded(parts []arrow.ArrayData, maxBytes int64) bool {
	var rows, values, bytes int64
	for _, part := range parts {
		if !IsCoded(part) {
			return false
		}
		rows += int64(part.Len())
		values += int64(part.Dictionary().Len())
		bytes += Size(part.Dictionary())
	}
	if bytes > max(maxBytes, maxCachedBytes) {
		return false
	}
	const minRowsForEachValue = 8 // so that finding the distinct strings costs little beside moving them
	worthMerging := parts[0].Dictionary().DataType().ID() == arrow.STRING && values*minRowsForEachValue <= rows
	return values <= codes.MaxValues || isFixed(parts[0].Dictionary()) || worthMerging
}

func isFixed(data arrow.ArrayData) bool {
	_, ok := data.DataType().(arrow.FixedWidthDataType)
	return ok
}

// NewWhole copies parts, which must be [AllCoded] or of a [Flat] type.
func NewWhole(mem memory.Allocator, parts []arrow.ArrayData) (*Whole, error) {
	coded := IsCoded(parts[0])
	valueParts := parts
	if coded {
		valueParts = make([]arrow.ArrayData, len(parts))
		for i, part := range parts {
			valueParts[i] = part.Dictionary()
		}
	}
	values, err := Join(mem, valueParts)
	if err != nil {
		return nil, err
	}
	w := &Whole{mem: mem, values: values}
	if coded && w.hasLongCodes() && !isFixed(values) {
		if err := w.merge(parts); err != nil {
			w.Release()
			return nil, err
		}
	}
	switch {
	case !coded || w.codes != nil:
	case w.hasLongCodes():
		w.codes = joinCodes[uint32](mem, parts)
	default:
		w.codes = joinCodes[uint16](mem, parts)
	}
	w.column = NewColumn([]arrow.ArrayData{w.values})
	return w, nil
}

// merge joins the codes of parts into one dictionary of the distinct strings, if those are few enough for short codes.
// The groups of a file mostly have the same strings.
func (w *Whole) merge(parts []arrow.ArrayData) error {
	distinct, err := Distinct(w.mem, w.values, codes.MaxValues)
	if distinct == nil {
		return err
	}
	defer distinct.Release()
	w.values.Release()
	w.values = distinct.Dictionary() // it starts with the first part's null
	w.values.Retain()

	w.codes = pool.Dirty(w.mem, 2*countRows(parts))
	rest := pool.Cast[uint16](w.codes)
	merged := pool.Cast[int32](bytesOf(distinct, 1))
	for i, partCodes := range valuesOf[uint16](parts, 1, 1) {
		for row, code := range partCodes[:parts[i].Len()] {
			rest[row] = uint16(merged[code])
		}
		rest = rest[parts[i].Len():]
		merged = merged[parts[i].Dictionary().Len():]
	}
	return nil
}

func countRows(parts []arrow.ArrayData) (rows int) {
	for _, part := range parts {
		rows += part.Len()
	}
	return rows
}

// MayDecode reports whether a [Whole] of parts that are [AllCoded] may give plain values.
func MayDecode(parts []arrow.ArrayData) bool {
	var values, bytes int64
	for _, part := range parts {
		values += int64(part.Dictionary().Len())
		bytes += Size(part.Dictionary())
	}
	return values > codes.MaxValues || isFixed(parts[0].Dictionary()) && bytes > maxCachedBytes
}

// hasLongCodes reports whether codes take 4 bytes instead of 2.
func (w *Whole) hasLongCodes() bool { return w.values.Len() > codes.MaxValues }

// joinCodes returns the codes of all parts, shifted to point into the parts' joined dictionaries.
func joinCodes[C codes.Code](mem memory.Allocator, parts []arrow.ArrayData) []byte {
	joined := pool.Dirty(mem, countRows(parts)*pool.SizeOf[C]())
	rest := pool.Cast[C](joined)
	base := 0
	for i, partCodes := range valuesOf[uint16](parts, 1, 1) {
		codes.Shift(rest, partCodes[:parts[i].Len()], C(base))
		rest = rest[parts[i].Len():]
		base += parts[i].Dictionary().Len()
	}
	return joined
}

// Take returns a new array of the given rows, which must be in range. Either all arrays that w returns are coded, with
// one dictionary, or none is.
func (w *Whole) Take(rows []uint32) (arrow.ArrayData, error) {
	if w.codes == nil {
		return w.column.gather(w.mem, picks{indices: rows, n: len(rows)})
	}
	if w.staysCoded() {
		buffer := pool.Buffer(w.mem, 2*len(rows))
		defer buffer.Release()
		codes.Pick(pool.Cast[uint16](buffer.Bytes()), pool.Cast[uint16](w.codes), rows)
		return NewCoded(buffer, w.values), nil
	}
	out := newOutput(w.mem)
	defer out.release()
	p := picks{n: len(rows)}
	if w.hasLongCodes() {
		p.indices = takeCodes[uint32](out, w.codes, rows)
	} else {
		p.codes = takeCodes[uint16](out, w.codes, rows)
	}
	return w.column.finish(out, p)
}

func (w *Whole) staysCoded() bool {
	if w.hasLongCodes() {
		return false
	}
	return !isFixed(w.values) || Size(w.values) <= maxCachedBytes
}

// takeCodes returns the codes of some rows in scratch space, and adds their validity to out.
func takeCodes[C codes.Code](out *output, all []byte, rows []uint32) []C {
	taken := pool.Cast[C](out.scratchBytes(len(rows) * pool.SizeOf[C]()))
	codes.Pick(taken, pool.Cast[C](all), rows)
	addValidity(out, taken)
	return taken
}

// Release frees the copy.
func (w *Whole) Release() {
	w.values.Release()
	if w.codes != nil {
		w.mem.Free(w.codes)
	}
}
