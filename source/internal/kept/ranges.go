package kept

import (
	"fmt"
	"iter"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/partition"
)

// BitmapOf returns the rows of ranges as a bitmap.
func BitmapOf(ranges []partition.Range) *roaring.Bitmap {
	rows := roaring.New()
	for _, r := range ranges {
		rows.AddRange(uint64(r.Lo), uint64(r.Hi))
	}
	return rows
}

// CheckRanges checks a request's ranges against a group of n rows.
func CheckRanges(ranges []partition.Range, n int64) error {
	var end int64
	for _, r := range ranges {
		if r.Lo < end || r.Len() <= 0 || r.Hi > n {
			return fmt.Errorf("rows %v are out of order, or outside a group of %d", r, n)
		}
		end = r.Hi
	}
	return nil
}

// RangesOf returns the runs of a bitmap, unless there are more than limit.
func RangesOf(rows *roaring.Bitmap, limit int64) (ranges []partition.Range, ok bool) {
	for lo, hi := range rows.Ranges() {
		if int64(len(ranges)) == limit {
			return nil, false
		}
		ranges = append(ranges, partition.Range{Lo: int64(lo), Hi: int64(hi)})
	}
	return ranges, true
}

// Regroup cuts ranges into lists of size rows each. The last may have fewer.
func Regroup(ranges []partition.Range, size int64) [][]partition.Range {
	var lists [][]partition.Range
	var room int64 // in the last list
	for _, r := range ranges {
		for r.Len() > 0 {
			if room == 0 {
				lists = append(lists, nil)
				room = size
			}
			n := min(r.Len(), room)
			last := len(lists) - 1
			lists[last] = append(lists[last], partition.Range{Lo: r.Lo, Hi: r.Lo + n})
			r.Lo += n
			room -= n
		}
	}
	return lists
}

// cover yields the fewest ranges that hold all of the bitmap's rows in span, and no run of more than gap other rows.
// The first and last rows of span must be in the bitmap.
func cover(rows *roaring.Bitmap, span partition.Range, gap int64) iter.Seq[partition.Range] {
	return func(yield func(partition.Range) bool) {
		first, last := span.Lo, span.Lo
		for last < span.Hi-1 {
			reach := min(last+gap+1, span.Hi-1)
			furthest := rows.PreviousValue(uint32(reach))
			if furthest != last {
				last = furthest
				continue
			}
			if !yield(partition.Range{Lo: first, Hi: last + 1}) {
				return
			}
			first = rows.NextValue(uint32(last + 1))
			last = first
		}
		yield(partition.Range{Lo: first, Hi: span.Hi})
	}
}

// A Run is rows that are adjacent both in their group and in one record.
type Run struct {
	Rows   partition.Range // in the group
	Record int
	Offset int64 // of the first row in the record
}

// Runs matches the ranges that were read with the records that hold them.
func Runs(records []arrow.RecordBatch, ranges []partition.Range) []Run {
	var runs []Run
	var record int
	var offset int64
	for _, r := range ranges {
		for r.Len() > 0 {
			for offset == records[record].NumRows() {
				record++
				offset = 0
			}
			n := min(r.Len(), records[record].NumRows()-offset)
			runs = append(runs, Run{Rows: partition.Range{Lo: r.Lo, Hi: r.Lo + n}, Record: record, Offset: offset})
			r.Lo += n
			offset += n
		}
	}
	return runs
}
