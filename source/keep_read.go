package source

import (
	"context"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/partition"
)

const (
	// A range costs about as much as copying this many bytes, so shorter gaps are read and thrown away.
	gapBytes = 16 << 10
	// Rows that may be thrown away are read in pieces of this size, unless cuts are dear.
	pieceBytes, dearPieceBytes = 4 << 20, 32 << 20
	// A row is counted as at least this long, which is what its number takes.
	rowNumberBytes = 8
)

func rowBytes(group Group) int64 { return max(group.Bytes/max(group.Rows, 1), rowNumberBytes) }

func gapRows(group Group) int64 { return gapBytes / rowBytes(group) }

// pieceRows returns the most rows to read at once: enough to make the cut's overhead small, within a bound. The bound
// grows with the overhead, which the source holds anyway, so that a group that is read whole is not read many times.
func pieceRows(group Group) int64 {
	bytes := 16 * share(group.Rows, group.Overhead, max(group.Stored, 1)) * rowBytes(group)
	bytes = max(pieceBytes, min(bytes, max(dearPieceBytes, 4*group.Overhead)))
	return max(bytes/rowBytes(group), 1)
}

// cover yields the fewest ranges that hold the set rows of span and no more than gap others in a row. The first and
// last rows of span must be set.
func cover(rows *roaring.Bitmap, span partition.Range, gap int64) iter.Seq[partition.Range] {
	return func(yield func(partition.Range) bool) {
		first, last := span.Lo, span.Lo
		for last < span.Hi-1 {
			next := rows.PreviousValue(uint32(min(last+gap+1, span.Hi-1)))
			if next == last {
				if !yield(partition.Range{Lo: first, Hi: last + 1}) {
					return
				}
				first = rows.NextValue(uint32(last + 1))
				next = first
			}
			last = next
		}
		yield(partition.Range{Lo: first, Hi: span.Hi})
	}
}

// inPieces regroups ranges into lists of size rows; the last may have fewer.
func inPieces(ranges []partition.Range, size int64) (pieces [][]partition.Range) {
	room := int64(0)
	for _, r := range ranges {
		for r.Len() > 0 {
			if room == 0 {
				pieces, room = append(pieces, nil), size
			}
			n, last := min(r.Len(), room), len(pieces)-1
			pieces[last] = append(pieces[last], partition.Range{Lo: r.Lo, Hi: r.Lo + n})
			r.Lo, room = r.Lo+n, room-n
		}
	}
	return pieces
}

// Read returns the requested rows, which count only those selected.
func (s *Selected) Read(ctx context.Context, req Request) (Result, error) {
	return s.read(ctx, s.src.Read, req)
}

func (s *Selected) read(ctx context.Context, below readFunc, req Request) (Result, error) {
	if req.Group < 0 || req.Group >= len(s.rows) {
		return Result{}, fmt.Errorf("no group %d among %d", req.Group, len(s.rows))
	}
	kept, group := s.rows[req.Group], s.whole[req.Group]
	if kept == nil {
		return below(ctx, req)
	}
	var covering []partition.Range
	rows, end := s.layout.Groups[req.Group].Rows, int64(0)
	for _, r := range req.Ranges {
		if r.Lo < end || r.Len() <= 0 || r.Hi > rows {
			return Result{}, fmt.Errorf("rows %v are out of order, or outside a group of %d", r, rows)
		}
		end = r.Hi
		first, _ := kept.Select(uint32(r.Lo)) // it fails only out of range
		last, _ := kept.Select(uint32(r.Hi - 1))
		covering = slices.AppendSeq(covering, cover(kept, partition.Range{Lo: int64(first), Hi: int64(last) + 1}, gapRows(group)))
	}
	var made Result
	defer func() { made.Release() }() // unless it is handed over
	for _, piece := range inPieces(covering, pieceRows(group)) {
		req.Ranges = piece
		if err := s.readPiece(ctx, below, req, &made); err != nil {
			return Result{}, err
		}
	}
	result := made
	made.Records = nil
	return result, nil
}

// readPiece adds to a result the selected rows among those that req asks of the other source.
func (s *Selected) readPiece(ctx context.Context, below readFunc, req Request, result *Result) error {
	wanted := bitmapOf(req.Ranges)
	if wanted.And(s.rows[req.Group]); wanted.IsEmpty() {
		return nil
	}
	// If the runs are long, asking for exactly those saves a copy.
	covered, count := partition.Rows(req.Ranges), int64(wanted.GetCardinality())
	most := int64(len(req.Ranges)) + covered*rowBytes(s.whole[req.Group])/gapBytes
	runs, exact := rangesOf(wanted, most)
	if exact {
		req.Ranges = runs
	}
	read, err := readExactly(ctx, below, req)
	if err != nil {
		return err
	}
	result.Fetched += read.Fetched
	if exact {
		result.Records = append(result.Records, read.Records...)
		return nil
	}
	defer read.Release()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // the records may be borrowed
	record, err := compact(req.Mem, read.Records, req.Ranges, wanted, int(count))
	if err == nil {
		result.Records = append(result.Records, record)
	}
	return err
}

// readExactly is Read, and checks that as many rows came as were asked for.
func readExactly(ctx context.Context, from readFunc, req Request) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	read, err := from(ctx, req)
	if err != nil {
		return Result{}, err
	}
	if rows, asked := read.rows(), partition.Rows(req.Ranges); rows != asked {
		read.Release()
		return Result{}, fmt.Errorf("the source returned %d rows in place of %d", rows, asked)
	}
	return read, nil
}

// A stretch is rows that are adjacent both in their group and in one record.
type stretch struct {
	partition.Range
	record int
	at     int64 // where they start in the record
}

// stretches cuts the ranges that were read where their records end.
func stretches(records []arrow.RecordBatch, ranges []partition.Range) (all []stretch) {
	record, at := 0, int64(0)
	for _, r := range ranges {
		for r.Len() > 0 {
			for at == records[record].NumRows() {
				record, at = record+1, 0
			}
			n := min(r.Len(), records[record].NumRows()-at)
			all = append(all, stretch{partition.Range{Lo: r.Lo, Hi: r.Lo + n}, record, at})
			r.Lo, at = r.Lo+n, at+n
		}
	}
	return all
}

// compact copies the count wanted rows out of the records that hold ranges.
func compact(mem memory.Allocator, records []arrow.RecordBatch, ranges []partition.Range, wanted *roaring.Bitmap, count int) (arrow.RecordBatch, error) {
	if schema := records[0].Schema(); schema.NumFields() == 0 {
		return array.NewRecordBatch(schema, nil, int64(count)), nil
	}
	scratch := pool.Dirty(mem, count*12)
	defer mem.Free(scratch)
	rows, numbers := pool.Cast[gather.Row](scratch[:count*8]), pool.Cast[uint32](scratch[count*8:])
	wanted.ToExistingArray(&numbers)
	i := 0
	for _, s := range stretches(records, ranges) {
		for shift := uint32(s.Lo - s.at); i < count && int64(numbers[i]) < s.Hi; i++ {
			rows[i] = gather.Row{Part: uint32(s.record), Index: numbers[i] - shift}
		}
	}
	return gather.Records(mem, records, rows)
}

func bitmapOf(ranges []partition.Range) *roaring.Bitmap {
	rows := roaring.New()
	for _, r := range ranges {
		rows.AddRange(uint64(r.Lo), uint64(r.Hi))
	}
	return rows
}

// rangesOf returns the runs of rows, unless there are more than most.
func rangesOf(rows *roaring.Bitmap, most int64) (ranges []partition.Range, ok bool) {
	for lo, hi := range rows.Ranges() {
		if int64(len(ranges)) == most {
			return nil, false
		}
		ranges = append(ranges, partition.Range{Lo: int64(lo), Hi: int64(hi)})
	}
	return ranges, true
}
