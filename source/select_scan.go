package source

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/stage"
)

const (
	scanMemory = 256 << 20
	// Rows are tested in aligned blocks of this many, each of which is one container of a Roaring bitmap.
	scanRows = 64 << 10
)

// A scan finds the rows of a selection.
type scan struct {
	table     Source
	layout    Layout // the table's
	src       Source // the columns to read; nil if there are none
	predicate *filter.Predicate
	subset    *subset  // nil without a split
	key       []string // nil unless the split has a key
	fetched   atomic.Int64
}

// A groupScan is the work on one group, and what it has found.
type groupScan struct {
	index  int
	stored *roaring.Bitmap // as from storedRows, for a split by fraction
	tasks  []scanTask

	mu   sync.Mutex
	kept *roaring.Bitmap
}

type scanTask struct {
	group  *groupScan
	ranges []partition.Range
	read   bool // the rows' values are needed
	bytes  int64
}

func (s *scan) bind(selection Selection) (err error) {
	schema := arrow.NewSchema(nil, nil)
	if s.src != nil {
		schema = s.src.Schema()
	}
	if selection.Split.Key != "" {
		if s.key, err = findKey(schema, selection.Split.Key); err != nil {
			return err
		}
	}
	s.predicate, err = selection.Filter.Bind(schema)
	return err
}

// run returns the selected rows of each group.
func (s *scan) run(ctx context.Context, workers int, budget int64) ([]*roaring.Bitmap, error) {
	if workers < 0 || budget < 0 {
		return nil, fmt.Errorf("a selection's workers (%d) and memory (%d) cannot be negative", workers, budget)
	}
	workers, budget = max(cmp.Or(workers, runtime.GOMAXPROCS(0)), s.layout.Readers), cmp.Or(budget, scanMemory)
	columns := s.layout.Groups
	if s.src != nil {
		columns = s.src.Layout().Groups
	}
	groups := make([]groupScan, len(columns))
	err := inParallel(ctx, workers, len(groups), func(ctx context.Context, i int) error {
		groups[i].index = i
		whole := []partition.Range{{Hi: columns[i].Rows}}
		return s.locate(i, whole, stage.Catch(func() error { return s.plan(ctx, &groups[i], columns[i]) }))
	})
	if err != nil {
		return nil, err
	}
	var tasks []scanTask
	for i := range groups {
		tasks = append(tasks, groups[i].tasks...)
	}
	mem, room := pool.Mapped(0), semaphore.NewWeighted(budget)
	defer mem.Close()
	err = inParallel(ctx, workers, len(tasks), func(ctx context.Context, i int) error {
		task := tasks[i]
		if err := room.Acquire(ctx, min(task.bytes, budget)); err != nil {
			return err
		}
		defer room.Release(min(task.bytes, budget))
		return s.locate(task.group.index, task.ranges, stage.Catch(func() error { return s.do(ctx, mem, task) }))
	})
	rows := make([]*roaring.Bitmap, len(groups))
	for i := range groups {
		rows[i] = groups[i].kept
		rows[i].RunOptimize()
	}
	return rows, err
}

// inParallel calls do for 0 to n-1, and stops at the first error.
func inParallel(parent context.Context, workers, n int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(parent)
	group.SetLimit(workers)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(ctx, i) })
	}
	return cmp.Or(group.Wait(), parent.Err())
}

// locate adds the file and the rows to an error.
func (s *scan) locate(group int, ranges []partition.Range, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("select: %s: %w", NewIndex(s.table).describe(Request{Group: group, Ranges: ranges}), err)
}

// plan settles what statistics can, and makes tasks of the rest.
func (s *scan) plan(ctx context.Context, g *groupScan, columns Group) error {
	if columns.Rows > maxGroupRows {
		return fmt.Errorf("a group may have at most %d rows; rewrite the file with shorter ones", int64(maxGroupRows))
	}
	may, must, err := s.prune(ctx, g.index, columns.Rows, false)
	if err == nil && partition.Rows(may) != partition.Rows(must) {
		may, must, err = s.prune(ctx, g.index, columns.Rows, true)
	}
	if err != nil {
		return err
	}
	g.kept = roaring.New()
	switch {
	case s.key != nil:
		must = nil
	case s.subset != nil:
		g.stored = storedRows(s.table, g.index)
		for _, piece := range inPieces(must, pieceBytes/rowNumberBytes) {
			g.tasks = append(g.tasks, scanTask{group: g, ranges: piece})
		}
	default:
		g.kept = bitmapOf(must)
	}
	doubtful, _ := rangesOf(roaring.AndNot(bitmapOf(may), bitmapOf(must)), math.MaxInt64)
	for _, piece := range inPieces(doubtful, pieceRows(columns)) {
		rows := partition.Rows(piece)
		bytes := rows*rowBytes(columns) + min(columns.Stored, share(columns.Stored, rows, columns.Rows)+columns.Overhead)
		g.tasks = append(g.tasks, scanTask{g, piece, true, bytes})
	}
	return nil
}

func (s *scan) prune(ctx context.Context, group int, rows int64, fine bool) (may, must []partition.Range, err error) {
	possible, certain, err := s.predicate.Prune(rows, func(path []string) ([]filter.Zone, error) {
		zoner, ok := s.src.(Zoner)
		if !ok {
			return nil, nil
		}
		result, err := zoner.Zones(ctx, ZoneRequest{Group: group, Path: path, Fine: fine})
		if err == nil && fine && len(result.Zones) == 0 { // the group's own zone may still settle this column
			s.fetched.Add(result.Fetched)
			result, err = zoner.Zones(ctx, ZoneRequest{Group: group, Path: path})
		}
		s.fetched.Add(result.Fetched)
		return result.Zones, err
	})
	for _, r := range possible {
		may = append(may, r)
	}
	for _, r := range certain {
		must = append(must, r)
	}
	return may, must, err
}

func (s *scan) do(ctx context.Context, mem memory.Allocator, task scanTask) error {
	var records []arrow.RecordBatch
	var all []stretch
	if task.read {
		read, err := readExactly(ctx, s.src.Read, Request{Group: task.group.index, Ranges: task.ranges, Mem: mem})
		if err != nil {
			return err
		}
		defer read.Release()
		s.fetched.Add(read.Fetched)
		records, all = read.Records, stretches(read.Records, task.ranges)
	} else {
		for _, r := range task.ranges {
			all = append(all, stretch{Range: r})
		}
	}
	kept, scratch := roaring.New(), make([]uint32, 0, min(scanRows, partition.Rows(task.ranges)))
	for _, st := range all {
		for block := st.Lo / scanRows * scanRows; block < st.Hi; block += scanRows {
			span := st.Intersect(partition.Range{Lo: block, Hi: block + scanRows})
			rows := scratch
			if task.read {
				var err error
				if rows, err = s.test(rows, records[st.record], span.Shift(st.at-st.Lo), uint32(span.Lo)); err != nil {
					return err
				}
			} else {
				for row := span.Lo; row < span.Hi; row++ {
					rows = append(rows, uint32(row))
				}
			}
			if s.subset != nil && s.key == nil {
				group := s.layout.Groups[task.group.index]
				rows = s.subset.keepByPosition(rows, s.layout.Files[group.File].Digest, group.First, task.group.stored)
			}
			kept.Or(blockOf(block, rows))
		}
	}
	kept.RunOptimize()
	task.group.mu.Lock()
	defer task.group.mu.Unlock()
	task.group.kept.Or(kept)
	return nil
}

// blockOf returns the bitmap of rows that are all in the block that starts at first. It beats AddMany several times.
func blockOf(first int64, rows []uint32) *roaring.Bitmap {
	var words [scanRows / 64]uint64
	for _, row := range rows {
		words[row%scanRows/64] |= 1 << (row % 64)
	}
	return roaring.AddOffset64(roaring.FromDense(words[:], false), first)
}

// test appends the numbers, counted from first, of those rows of a part of a record that pass the filter and the key.
func (s *scan) test(rows []uint32, whole arrow.RecordBatch, part partition.Range, first uint32) ([]uint32, error) {
	record := whole.NewSlice(part.Lo, part.Hi)
	defer record.Release()
	mask, err := s.predicate.Eval(record)
	if err != nil {
		return nil, err
	}
	for row := range mask.Rows() {
		rows = append(rows, first+uint32(row))
	}
	if s.key != nil {
		rows = s.subset.keepByKey(rows, first, record, s.key)
	}
	return rows, nil
}
