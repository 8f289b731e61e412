package source

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/stage"
)

// NarrowBytes is the most that a row of a narrow column takes.
const NarrowBytes = 32

// A Batch is a record and its place in the epoch.
type Batch = stage.Batch[arrow.RecordBatch]

// MixOptions configure [Mix]. None of them changes the rows or their order.
type MixOptions struct {
	// BlockSize is the number of rows that one gather copies; the default is 8,192. Blocks end at multiples of it in
	// the rank's rows, and at the ends of windows.
	BlockSize int64
	// BatchSize, if it is smaller, cuts each block into slices of so many rows.
	BatchSize int64
	// Workers is the size of each of the two pools. The default is one for each core.
	Workers int
	// Ahead is how many bytes of a window's narrow columns may be permuted before their batches are due. Up to two
	// windows are in that state. With none, tables of many narrow columns are about half as fast.
	Ahead int64
	// Allocator holds the batches. The default is the Go heap.
	Allocator memory.Allocator
}

// Mix adds the stages that turn windows into batches of their permuted rows. Each value is copied once, by one of
// two pools. Stage "mix" permutes a whole narrow column at a time, which fits in the cache where the window does not.
// Stage "gather" copies the wide columns for one block at a time. A window that is in order is only sliced.
//
// Mix empties each window's Records, so that a column's memory is free as soon as it is permuted.
func Mix(in *stage.Stream[*Window], opts MixOptions) *stage.Stream[Batch] {
	opts.BlockSize = cmp.Or(opts.BlockSize, 8192)
	opts.Workers = cmp.Or(opts.Workers, runtime.GOMAXPROCS(0))
	opts.Allocator = cmp.Or(opts.Allocator, memory.DefaultAllocator)

	columns := stage.Each(in, stage.Config{}, func(w *Window, emit func(mixTask) bool) error {
		m := newMixer(w, opts)
		defer m.Release()
		m.emit(max(len(m.columns), 1), emit)
		return nil
	})
	mixed := stage.Map(columns, stage.Config{Name: "mix", Workers: opts.Workers, Depth: 2 * opts.Workers}, mixColumn)
	ready := stage.Each(mixed, stage.Config{}, func(t mixTask, emit func(*mixer) bool) error {
		if t.last {
			t.Retain()
			emit(t.mixer)
		}
		return nil
	})
	blocks := stage.Each(ready, stage.Config{}, func(m *mixer, emit func(mixTask) bool) error {
		m.emit(len(m.blocks), emit)
		return nil
	})
	batches := stage.Map(blocks, stage.Config{Name: "gather", Workers: opts.Workers}, gatherBlock)
	if opts.BatchSize == 0 || opts.BatchSize >= opts.BlockSize {
		return batches
	}
	return stage.Each(batches, stage.Config{Depth: 64}, func(block Batch, emit func(Batch) bool) error {
		rows := block.Record.NumRows()
		for lo := int64(0); lo < rows; lo += opts.BatchSize {
			hi := min(lo+opts.BatchSize, rows)
			slice := Batch{Epoch: block.Epoch, Start: block.Start.After(lo), End: block.Start.After(hi), Last: block.Last && hi == rows}
			if slice.Record, slice.Bytes = block.Record.NewSlice(lo, hi), block.Bytes*(hi-lo)/rows; !emit(slice) {
				break
			}
		}
		return nil
	})
}

// A mixer is one window being turned into blocks.
type mixer struct {
	window  *Window
	schema  *arrow.Schema
	mem     memory.Allocator
	blocks  []block
	columns []mixedColumn // none if the window is in order
	rows    func() []gather.Row
	index   []byte // what rows points at
	refs    atomic.Int32
}

type block struct {
	rows   partition.Range // counted from the piece's first
	record arrow.RecordBatch
	skip   int64 // in a window that is in order, rows start this far into record
}

type mixedColumn struct {
	parts  []arrow.ArrayData
	bytes  int64
	leased int64             // its part of the window's lease
	source *gather.Column    // set for a wide column
	blocks []arrow.ArrayData // set for a narrow one
}

func newMixer(w *Window, opts MixOptions) *mixer {
	w.Retain()
	m := &mixer{window: w, schema: w.Records[0].Schema(), mem: opts.Allocator}
	m.Retain()
	cut := func(rows partition.Range, record arrow.RecordBatch) {
		for lo, hi := rows.Lo, int64(0); lo < rows.Hi; lo = hi {
			hi = min(lo+opts.BlockSize-(w.Piece.Row+lo)%opts.BlockSize, rows.Hi)
			m.blocks = append(m.blocks, block{partition.Range{Lo: lo, Hi: hi}, record, lo - rows.Lo})
		}
	}
	var total int64
	lengths := make([]uint32, len(w.Records))
	for i, record := range w.Records {
		if w.order == nil {
			cut(partition.Range{Hi: record.NumRows()}.Shift(total), record)
		}
		lengths[i], total = uint32(record.NumRows()), total+record.NumRows()
	}
	if w.order == nil {
		return m
	}
	cut(partition.Range{Hi: w.Piece.Positions.Len()}, nil)
	m.rows = sync.OnceValue(func() []gather.Row {
		m.index = pool.Dirty(w.mem, len(w.order)*2)
		locate(pool.Cast[gather.Row](m.index), pool.Cast[uint32](w.order), lengths)
		return pool.Cast[gather.Row](m.index)
	})
	m.takeColumns(total, opts.Ahead)
	return m
}

// takeColumns takes over the window's data by column, and chooses the columns that are permuted ahead.
func (m *mixer) takeColumns(rows, ahead int64) {
	m.columns = make([]mixedColumn, m.schema.NumFields())
	total := rows * IndexBytes
	for _, record := range m.window.Records {
		for i, array := range record.Columns() {
			array.Data().Retain()
			bytes := gather.Size(array.Data())
			m.columns[i].parts = append(m.columns[i].parts, array.Data())
			m.columns[i].bytes += bytes
			total += bytes
		}
	}
	m.window.releaseRecords()
	for i := range m.columns {
		if c := &m.columns[i]; c.bytes <= rows*NarrowBytes && c.bytes <= ahead {
			ahead -= c.bytes
			c.blocks = make([]arrow.ArrayData, len(m.blocks))
			c.leased = int64(float64(m.window.lease.Held()) * float64(c.bytes) / float64(total))
		}
	}
}

func (m *mixer) Retain() { m.refs.Add(1) }

func (m *mixer) Release() {
	if m.refs.Add(-1) > 0 {
		return
	}
	for _, c := range m.columns {
		releaseAll(c.parts)
		releaseAll(c.blocks)
	}
	if m.index != nil {
		m.window.mem.Free(m.index)
	}
	m.window.Release()
}

func releaseAll(arrays []arrow.ArrayData) {
	for i, data := range arrays {
		if data != nil {
			data.Release()
			arrays[i] = nil
		}
	}
}

// A mixTask is one of a mixer's columns or blocks.
type mixTask struct {
	*mixer
	number int
	last   bool
}

func (m *mixer) emit(tasks int, emit func(mixTask) bool) {
	for i := range tasks {
		if m.Retain(); !emit(mixTask{m, i, i == tasks-1}) {
			return
		}
	}
}

// Size counts a window's rows once, and the bytes of each column that was permuted ahead.
func (t mixTask) Size() (rows, bytes int64) {
	if t.last {
		rows = t.window.Piece.Positions.Len()
	}
	if t.number < len(t.columns) && t.columns[t.number].blocks != nil {
		bytes = t.columns[t.number].bytes
	}
	return rows, bytes
}

func mixColumn(_ context.Context, t mixTask) (mixTask, error) {
	if len(t.columns) > 0 {
		if err := t.window.copying(func() error { return t.prepare(t.number) }); err != nil {
			return t, err
		}
	}
	t.Retain()
	return t, nil
}

// prepare permutes a narrow column, or readies a wide one for its gathers.
func (m *mixer) prepare(column int) (err error) {
	c := &m.columns[column]
	source, rows := gather.NewColumn(c.parts), m.rows()
	if c.blocks == nil {
		c.source = source
		return nil
	}
	for i, b := range m.blocks {
		if c.blocks[i], err = source.Rows(m.mem, rows[b.rows.Lo:b.rows.Hi]); err != nil {
			return m.inColumn(column, err)
		}
	}
	releaseAll(c.parts)
	m.window.lease.Shrink(c.leased)
	return nil
}

func gatherBlock(_ context.Context, t mixTask) (Batch, error) {
	piece, b := t.window.Piece, t.blocks[t.number]
	start := stage.Cursor{Row: piece.Row + b.rows.Lo}
	batch := Batch{Epoch: piece.Epoch, Start: start, End: start.After(b.rows.Len()), Last: piece.Last && t.last}
	if b.record != nil {
		batch.Record = b.record.NewSlice(b.skip, b.skip+b.rows.Len())
	} else {
		arrays := make([]arrow.ArrayData, len(t.columns))
		defer releaseAll(arrays)
		if err := t.window.copying(func() error { return t.fill(arrays, t.number) }); err != nil {
			return batch, err
		}
		batch.Record = gather.Record(t.schema, arrays, int(b.rows.Len()))
	}
	batch.Bytes = gather.RecordSize(batch.Record)
	return batch, nil
}

// fill sets arrays to the columns of a block.
func (m *mixer) fill(arrays []arrow.ArrayData, block int) (err error) {
	rows := m.rows()[m.blocks[block].rows.Lo:m.blocks[block].rows.Hi]
	for i, c := range m.columns {
		if c.blocks != nil {
			arrays[i], c.blocks[block] = c.blocks[block], nil
		} else if arrays[i], err = c.source.Rows(m.mem, rows); err != nil {
			return m.inColumn(i, err)
		}
	}
	return nil
}

func (m *mixer) inColumn(column int, err error) error {
	return fmt.Errorf("column %q: %w", m.schema.Field(column).Name, err)
}
