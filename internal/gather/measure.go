package gather

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/encoded"

	"github.com/millrace-io/millrace/internal/arrays"
	"github.com/millrace-io/millrace/internal/pool"
)

// This file measures rows as a gather would make them. That can be far more than they take now, since codes, views and
// runs let many rows share one value.

// CopySize returns the bytes of a gather of the rows from lo up to hi.
func CopySize(data arrow.ArrayData, lo, hi int) int64 {
	if IsCoded(data) {
		return decodedSize(data, lo, hi, 1)
	}
	if isPieces(data) {
		return int64(hi-lo) * FixedSize(plainType(data.DataType()))
	}
	return size(data, lo, hi, copySizeOfShared)
}

// sampledCopySize is the [CopySize] of all rows, but looks at only some codes.
func sampledCopySize(data arrow.ArrayData) int64 {
	const stride = 61 // a prime, so that it does not keep in step with a pattern
	if IsCoded(data) {
		return decodedSize(data, 0, data.Len(), stride)
	}
	return CopySize(data, 0, data.Len())
}

// decodedSize estimates the plain size of a run of coded rows, from one in every stride.
func decodedSize(data arrow.ArrayData, lo, hi, stride int) int64 {
	dictionary := data.Dictionary()
	if isFixed(dictionary) || lo == hi {
		return int64(hi-lo) * FixedSize(dictionary.DataType())
	}
	codes := pool.Cast[uint16](bytesOf(data, 1))[data.Offset():][lo:hi]
	if arrow.IsLargeBinaryLike(dictionary.DataType().ID()) {
		return textSize[int64](dictionary, codes, stride)
	}
	return textSize[int32](dictionary, codes, stride)
}

func textSize[O offset](dictionary arrow.ArrayData, codes []uint16, stride int) int64 {
	offsets := pool.Cast[O](bytesOf(dictionary, 1))[dictionary.Offset():]
	var bytes, seen int64
	for i := 0; i < len(codes); i += stride {
		code := int(codes[i])
		bytes += int64(offsets[code+1] - offsets[code])
		seen++
	}
	rows := int64(len(codes))
	return int64(float64(bytes)*(float64(rows)/float64(seen))) + rows*int64(pool.SizeOf[O]())
}

// copySizeOfShared is the [CopySize] of the types that [size] leaves to its caller. lo and hi include data's offset.
func copySizeOfShared(data arrow.ArrayData, lo, hi int) int64 {
	var total int64
	switch typ := arrays.Storage(data.DataType()).(type) {
	case arrow.BinaryViewDataType:
		headers := pool.Cast[arrow.ViewHeader](bytesOf(data, 1))
		for i := lo; i < hi; i++ {
			total += int64(arrow.ViewHeaderSizeBytes)
			if !headers[i].IsInline() && !arrays.IsNull(data, i-data.Offset()) {
				total += int64(headers[i].Len())
			}
		}
	case *arrow.ListViewType:
		return listViewSize[int32](data, lo, hi)
	case *arrow.LargeListViewType:
		return listViewSize[int64](data, lo, hi)
	case *arrow.RunEndEncodedType:
		for i := lo; i < hi; i++ {
			run := encoded.FindPhysicalIndex(data, i)
			total += FixedSize(typ.RunEnds()) + CopySize(data.Children()[1], run, run+1)
		}
	default:
		return shareOfBuffers(data, lo, hi)
	}
	return total
}

func listViewSize[O offset](data arrow.ArrayData, lo, hi int) int64 {
	offsets, sizes := pool.Cast[O](bytesOf(data, 1)), pool.Cast[O](bytesOf(data, 2))
	total := int64(2 * pool.SizeOf[O]() * (hi - lo))
	for i := lo; i < hi; i++ {
		total += CopySize(data.Children()[0], int(offsets[i]), int(offsets[i]+sizes[i]))
	}
	return total
}

// hasLongRow reports whether the [CopySize] of any row of parts may be more than limit.
func hasLongRow(parts []arrow.ArrayData, limit int64) bool {
	var last arrow.ArrayData
	for _, values := range parts {
		if IsCoded(values) {
			values = values.Dictionary()
		}
		if values != last && !isFixed(values) && hasRowOver(values, 0, values.Len(), limit) {
			return true
		}
		last = values
	}
	return false
}

// hasRowOver halves a run of rows for as long as it is over the limit, which needs few steps if the rows are short.
func hasRowOver(data arrow.ArrayData, lo, hi int, limit int64) bool {
	if CopySize(data, lo, hi) <= limit {
		return false
	}
	middle := (lo + hi) / 2
	return hi-lo == 1 || hasRowOver(data, lo, middle, limit) || hasRowOver(data, middle, hi, limit)
}

// A Ruler gives the [CopySize] of rows, to cut a random order of them into runs of some size. It is exact for a column
// that has long rows. For any other it takes the mean, which is close over a whole run. The zero value has no columns.
type Ruler struct {
	mean   float64             // of the columns without long rows
	uneven [][]arrow.ArrayData // the parts of the others
}

// NewRuler returns the ruler of one column, for runs of about runBytes. It does not retain the parts.
func NewRuler(parts []arrow.ArrayData, runBytes int64) Ruler {
	const minShortRows, minLongRow = 64, 1 << 10
	if hasLongRow(parts, max(runBytes/minShortRows, minLongRow)) {
		return Ruler{uneven: [][]arrow.ArrayData{parts}}
	}
	var rows, bytes int64
	for _, part := range parts {
		rows += int64(part.Len())
		bytes += sampledCopySize(part)
	}
	return Ruler{mean: float64(bytes) / float64(max(rows, 1))}
}

// Add adds the columns of another ruler, whose rows are in the same places.
func (r *Ruler) Add(other Ruler) {
	r.mean += other.mean
	r.uneven = append(r.uneven, other.uneven...)
}

// IsEven reports whether every row gets the same size.
func (r Ruler) IsEven() bool { return len(r.uneven) == 0 }

// Row returns the size of a row.
func (r Ruler) Row(row Row) float64 {
	bytes := r.mean
	for _, parts := range r.uneven {
		bytes += float64(CopySize(parts[row.Part], int(row.Index), int(row.Index)+1))
	}
	return bytes
}
