package gather

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/codes"
	"github.com/millrace-io/millrace/internal/pool"
)

// cachedDictionary is the size of the largest dictionary of numbers that stays in the cache beside those of other
// columns. A larger one is better used while only its own column is worked on.
const cachedDictionary = 256 << 10

// A Whole is a column that was joined in order to be permuted. Joining brings it into the cache at the speed of a copy,
// and into few pages of memory; both make scattered reads several times faster than those of [Column.Rows].
type Whole struct {
	mem    memory.Allocator
	values arrow.ArrayData // the rows, or the dictionary of the codes
	column *Column
	codes  []byte // of 4 bytes if the dictionary has more than codes.Most values, or else of 2
}

// AllCoded reports whether parts are coded, and can stay so when they are joined. Large dictionaries then take more
// memory than plain values would, so they may have only so many bytes, which must be below 2 GiB.
func AllCoded(parts []arrow.ArrayData, most int64) bool {
	var values, bytes int64
	for _, part := range parts {
		if !IsCoded(part) {
			return false
		}
		values, bytes = values+int64(part.Dictionary().Len()), bytes+Size(part.Dictionary())
	}
	return bytes <= max(most, cachedDictionary) && (values <= codes.Most || isFixed(parts[0].Dictionary()))
}

func isFixed(data arrow.ArrayData) bool {
	_, is := data.DataType().(arrow.FixedWidthDataType)
	return is
}

// NewWhole copies parts, which must be [AllCoded] or of a [Flat] type.
func NewWhole(mem memory.Allocator, parts []arrow.ArrayData) (_ *Whole, err error) {
	w, joined, coded := &Whole{mem: mem}, parts, IsCoded(parts[0])
	if coded {
		joined = make([]arrow.ArrayData, len(parts))
		for i, part := range parts {
			joined[i] = part.Dictionary()
		}
	}
	if w.values, err = Join(mem, joined); err != nil {
		return nil, err
	}
	switch w.column = NewColumn([]arrow.ArrayData{w.values}); {
	case coded && w.values.Len() > codes.Most:
		w.codes = joinCodes[uint32](mem, parts)
	case coded:
		w.codes = joinCodes[uint16](mem, parts)
	}
	return w, nil
}

func joinCodes[C codes.Code](mem memory.Allocator, parts []arrow.ArrayData) []byte {
	rows := 0
	for _, part := range parts {
		rows += part.Len()
	}
	joined := pool.Dirty(mem, rows*pool.SizeOf[C]())
	rest, base := pool.Cast[C](joined), 0
	for i, own := range valuesOf[uint16](parts, 1, 1) {
		codes.Shift(rest, own[:parts[i].Len()], C(base))
		rest, base = rest[parts[i].Len():], base+parts[i].Dictionary().Len()
	}
	return joined
}

// Take returns a new array of the given rows, which must be in range. If it is coded then so are all that w returns,
// with one dictionary.
func (w *Whole) Take(rows []uint32) (arrow.ArrayData, error) {
	switch {
	case w.codes == nil:
		return w.column.gather(w.mem, picks{indices: rows, n: len(rows)})
	case w.values.Len() <= codes.Most && (!isFixed(w.values) || Size(w.values) <= cachedDictionary):
		buffer := pool.Buffer(w.mem, 2*len(rows))
		defer buffer.Release()
		codes.Pick(pool.Cast[uint16](buffer.Bytes()), pool.Cast[uint16](w.codes), rows)
		return NewCoded(buffer, w.values), nil
	}
	out, p := newOutput(w.mem), picks{n: len(rows)}
	defer out.release()
	if w.values.Len() > codes.Most {
		p.indices = takeCodes[uint32](out, w.codes, rows)
	} else {
		p.codes = takeCodes[uint16](out, w.codes, rows)
	}
	return w.column.finish(out, p)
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
	if w.values.Release(); w.codes != nil {
		w.mem.Free(w.codes)
	}
}
