package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/internal/shelf"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source/internal/ledger"
)

var errOverfull = errors.New("the window does not fit in the memory budget")

// read runs a task.
func (r *reader) read(_ context.Context, t *readTask) (windowPart, error) {
	w := t.window
	part := windowPart{window: w, last: t.last}
	switch {
	case w.pass.round.isOver():
	case len(t.req.Ranges) > 0:
		part.err = r.newFetch(t, &part).run()
	case t.wanted != nil:
		t.wanted()
		t.read.Keep(t.cost.Bytes)
	default:
		w.shuffle()
		t.read.Keep(t.cost.Bytes)
	}
	w.Retain()
	return part, nil
}

// A fetch reads a task's rows into a part. It asks the source for all of them at once, and for fewer at a time if they
// do not fit.
type fetch struct {
	*reader
	task *readTask
	part *windowPart

	rest Request // the rows that are not read yet
	keep []bool  // which of those the window keeps; nil for all

	rows, expected int64 // of the next attempt: how many it asks for, and their likely bytes
	suspect        int64 // this many of the next rows are known not to fit; 0 if there are none
}

func (r *reader) newFetch(t *readTask, part *windowPart) *fetch {
	f := &fetch{reader: r, task: t, part: part, rest: t.req, expected: t.expected}
	if t.wanted != nil {
		f.keep = t.wanted()[t.first:][:partition.Rows(t.req.Ranges)]
	}
	if t.skips {
		f.rest.Ranges = partition.Cut(f.rest.Ranges, runsOf(f.keep)...)
		f.keep = nil
	}
	f.rows = partition.Rows(f.rest.Ranges)
	return f
}

// runsOf returns the runs in which flags are true.
func runsOf(flags []bool) []partition.Range {
	var runs []partition.Range
	for i, set := range flags {
		if set {
			runs = partition.Append(runs, partition.Range{Lo: int64(i), Hi: int64(i) + 1})
		}
	}
	return runs
}

// run reads all rows. For a window that is in order, it ends early if they are too long for one read.
func (f *fetch) run() error {
	w, read := f.task.window, f.task.read
	all := f.rows
	for !f.isDone() {
		isSmallest := w.pass.thin && w.Piece.Positions.Len() == 1
		if read.Overfull() && !isSmallest {
			return errOverfull
		}
		req := f.rest.rowsAt(0, f.rows)
		bytes, outcome, err := f.try(req)
		if err != nil {
			return fmt.Errorf("%s: %w", f.index.describe(req), err)
		}
		switch outcome {
		case fitted:
			f.advance(bytes)
		case tooLarge:
			f.suspect = f.rows
			f.rows = max(f.rows/4, 1)
			f.expected = min(bytes/4, f.correctedReadBytes())
		case crowded:
			f.expected = 2 * bytes
		}
		if f.isDone() {
			break
		}
		if err := read.Reserve(w.pass.round.ctx, f.expected); err != nil {
			return err
		}
	}
	unread := float64(partition.Rows(f.rest.Ranges)) / float64(max(all, 1))
	f.Traffic.Needed.Add(int64((1 - unread) * float64(f.task.cost.Stored)))
	return nil
}

func (f *fetch) isDone() bool {
	isFull := f.task.window.Piece.Window.InOrder && f.part.kept.real >= float64(f.correctedReadBytes()/2)
	return len(f.rest.Ranges) == 0 || isFull
}

// advance moves past the rows that have fitted in some bytes, and sizes the next attempt by them.
func (f *fetch) advance(bytes int64) {
	const maxGrowth = 16
	done := f.rows
	left := partition.Rows(f.rest.Ranges) - done
	f.rest = f.rest.rowsAt(done, done+left)
	if f.keep != nil {
		f.keep = f.keep[done:]
	}

	growth := min(float64(f.correctedReadBytes())/float64(bytes+1), maxGrowth)
	f.rows = min(max(int64(float64(done)*growth), 1), left)
	f.suspect -= done
	if foundNothing := growth == maxGrowth && done > 1; foundNothing && f.suspect > 0 {
		f.rows = min(f.rows, (f.suspect+1)/2) // the long rows are still ahead, so close in on them by halves
	} else {
		f.suspect = 0
	}
	f.expected = int64(float64(bytes) * float64(f.rows) / float64(done))
}

// An outcome is how an attempt ended.
type outcome int

const (
	fitted   outcome = iota
	tooLarge         // fewer rows must be asked for
	crowded          // the same rows may fit once other reads have made room
)

// try reads the next rows under the task's reservation, and adds them to the part if they fit. It returns the bytes
// that they took, or that they had come to when they were stopped.
func (f *fetch) try(req Request) (bytes int64, _ outcome, err error) {
	w, read := f.task.window, f.task.read
	rows := partition.Rows(req.Ranges)
	ctx, attempt := read.Attempt(w.pass.round.ctx, f.Allocator, ledger.AttemptOptions{
		Prepaid: f.task.cost.Fetched,
		Limit:   f.limit(req),
		OneRow:  rows == 1,
	})
	req.Mem = attempt

	var result Result
	var kept int64
	err = w.copying(func() (err error) {
		start := time.Now()
		result, err = readExactly(ctx, f.readFunc(), req)
		if err != nil {
			return err
		}
		f.count(req, result, time.Since(start))
		bytes, kept, err = f.trim(&result, attempt)
		return err
	})
	wanted := attempt.End(bytes)
	f.ledger.Shelved(shelf.From(ctx).Bytes())
	overlong := w.Piece.Window.InOrder && rows > 1 && kept > f.maxInOrder(req)
	if wanted > 0 || overlong || err != nil {
		result.Release()
		read.Keep(0)
	}
	switch {
	case wanted > 0: // any error comes from the stop, or will come again
		if rows > 1 && (read.Alone() || wanted > f.limit(req)+f.ledger.Page()) {
			return wanted, tooLarge, nil
		}
		return wanted, crowded, nil
	case err != nil:
		return 0, 0, err
	case overlong:
		return kept, tooLarge, nil
	}

	read.Keep(kept)
	m := measure{real: float64(kept), stated: f.statedBytes(req) * float64(result.rows()) / float64(rows)}
	f.overall.add(m)
	f.part.latest = m
	f.part.kept.add(m)
	f.part.records = append(f.part.records, result.Records...)
	return bytes, fitted, nil
}

// count adds a read to the traffic.
func (f *fetch) count(req Request, result Result, took time.Duration) {
	f.Traffic.Fetched.Add(result.Fetched)
	if len(f.Traffic.Parts) == 0 {
		return
	}
	part := &f.Traffic.Parts[f.index.partOf(req.Group)]
	part.Rows.Add(result.rows())
	part.Fetched.Add(result.Fetched)
	part.Busy.Add(int64(took))
}

// limit returns the bytes at which a request is so far from what was expected that it is cut, even if there is room.
// Going on would waste more work if it does not fit in the end.
func (f *fetch) limit(req Request) int64 {
	group := f.index.layout.Groups[req.Group]
	inflation := max(float64(group.Bytes)/float64(max(group.Stored, 1)), 1)
	pages := inflation * float64(group.Overhead)
	rows := max(float64(f.expected), f.statedBytes(req))
	return int64(max(4*rows, 2*costs.ReadBytes) + 4*pages)
}

func (f *fetch) readFunc() readFunc {
	if f.Coded && !f.task.window.Piece.Window.InOrder {
		return codedRead(f.src)
	}
	return f.src.Read
}

// maxInOrder returns the most that a window in order may hold. Its slices outlive its share of the budget.
func (f *fetch) maxInOrder(req Request) int64 {
	usual := min(f.capacity/4, max(costs.MaxReadInOrder, 2*f.ledger.Scratch()))
	return max(usual, int64(maxTrustedScale*f.statedBytes(req)))
}

// trim leaves in result only the rows that the window keeps, in buffers that hold little else. It returns the bytes of
// the rows that were read, and of those that are kept.
func (f *fetch) trim(result *Result, attempt *ledger.Attempt) (read, kept int64, err error) {
	own := ownBytes(result.Records)
	read = max(own, attempt.Live()) // the records may point into memory that the attempt did not allocate
	if attempt.Live() < own/2 {
		f.task.window.foreign.Store(true)
	}
	if !attempt.Covers(read) {
		return 0, 0, pool.ErrNoRoom
	}
	if f.keep == nil && read <= withSpare(own) {
		return read, read, nil
	}

	copies, err := copyRows(attempt, result.Records, f.keep)
	if err != nil {
		return 0, 0, err
	}
	result.Release()
	result.Records = copies
	copied := ownBytes(copies)
	kept = min(max(copied, attempt.Live()), withSpare(copied)) // any more is the source's own cache
	if f.keep == nil {
		return kept, kept, nil
	}
	return own + kept, kept, nil
}

// withSpare returns the most memory that buffers may take for rows of some size before they count as wasteful.
func withSpare(bytes int64) int64 { return 2*bytes + minSplitBytes }

// ownBytes returns the size of records' rows, with the dictionaries of their coded columns.
func ownBytes(records []arrow.RecordBatch) (bytes int64) {
	for _, record := range records {
		for _, column := range record.Columns() {
			bytes += gather.CodedSize(column.Data())
		}
	}
	return bytes
}

// copyRows returns the rows of records for which keep, counted through all of them, is true. A nil keep means all.
func copyRows(mem memory.Allocator, records []arrow.RecordBatch, keep []bool) ([]arrow.RecordBatch, error) {
	scratch := pool.Dirty(mem, int(Result{Records: records}.rows())*pool.SizeOf[gather.Row]())
	defer mem.Free(scratch)
	chosen := pool.Cast[gather.Row](scratch)[:0]
	at := 0
	for part, record := range records {
		for row := range record.NumRows() {
			if keep == nil || keep[at] {
				chosen = append(chosen, gather.Row{Part: uint32(part), Index: uint32(row)})
			}
			at++
		}
	}
	if len(chosen) == 0 {
		return nil, nil
	}
	record, err := gather.Records(mem, records, chosen)
	if err != nil {
		return nil, err
	}
	return []arrow.RecordBatch{record}, nil
}
