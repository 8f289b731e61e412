package source

import (
	"fmt"
	"math"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/partition"
)

// A mixer is one window being turned into blocks.
type mixer struct {
	window  *Window
	schema  *arrow.Schema
	opts    MixOptions
	columns []mixedColumn     // none if the window is in order
	slabs   []partition.Range // the rows in each part of a column that is permuted
	refs    atomic.Int32

	maxNarrowBytes int64 // of a column that is permuted whole

	// narrowRuler measures the permuted columns at a row's place in the slabs, and wideRuler the others at its stored one.
	narrowRuler, wideRuler gather.Ruler

	// places gives the record and the row of each delivered row. It is computed when a wide column first needs it.
	places       func() []gather.Row
	placesMemory []byte
}

type mixedColumn struct {
	parts  []arrow.ArrayData
	bytes  int64 // that were permuted
	narrow bool  // it is permuted whole
	source *gather.Column
	ruler  gather.Ruler
}

func newMixer(w *Window, opts MixOptions) *mixer {
	w.Retain()
	m := &mixer{window: w, schema: gather.PlainSchema(w.Records[0].Schema()), opts: opts}
	m.Retain()
	if w.order == nil {
		return m
	}

	lengths := make([]uint32, len(w.Records))
	for i, record := range w.Records {
		lengths[i] = uint32(record.NumRows())
	}
	m.slabs = slabs(lengths, w.Piece.Positions.Len())
	m.places = sync.OnceValue(func() []gather.Row {
		m.placesMemory = pool.Dirty(w.mem, 2*len(w.order)) // a place is two numbers
		places := pool.Cast[gather.Row](m.placesMemory)
		locate(places, pool.Cast[uint32](w.order), lengths)
		return places
	})
	m.maxNarrowBytes = min(w.rows*costs.NarrowBytes, opts.Scratch, math.MaxInt32)
	m.takeColumns()
	return m
}

// slabs cuts rows where records of the given lengths end, so that a permuted column can reuse the stored one's buffers.
// Short records are joined. Rows that repeat may take the lengths more than once.
func slabs(lengths []uint32, rows int64) []partition.Range {
	const minRows = 2048
	var all []partition.Range
	var slab partition.Range
	for i := 0; slab.Hi < rows; i++ {
		slab.Hi = min(slab.Hi+int64(lengths[i%len(lengths)]), rows)
		if slab.Hi == rows || slab.Len() >= minRows {
			all = append(all, slab)
			slab.Lo = slab.Hi
		}
	}
	return all
}

// takeColumns takes over the window's data by column.
func (m *mixer) takeColumns() {
	m.columns = make([]mixedColumn, m.schema.NumFields())
	for i := range m.columns {
		c := &m.columns[i]
		for _, record := range m.window.Records {
			data := record.Column(i).Data()
			data.Retain()
			c.parts = append(c.parts, data)
		}
	}
	m.window.releaseRecords()
}

func (m *mixer) Retain() { m.refs.Add(1) }

func (m *mixer) Release() {
	if m.refs.Add(-1) > 0 {
		return
	}
	for _, c := range m.columns {
		gather.Release(c.parts)
	}
	if m.placesMemory != nil {
		m.window.mem.Free(m.placesMemory)
	}
	m.window.Release()
}

// prepare readies a column for its gathers.
func (m *mixer) prepare(c *mixedColumn) error {
	if err := gather.CodeStragglers(m.window.mem, c.parts); err != nil {
		return err
	}
	coded := gather.AllCoded(c.parts, m.maxNarrowBytes)
	switch {
	case coded:
		c.narrow = !gather.MayDecode(c.parts) || m.reserveDecoded(c.parts)
	case m.worthPermuting(c.parts) && m.reserveDecoded(c.parts):
		c.narrow = true
		if err := gather.Decode(m.window.mem, c.parts); err != nil {
			return err
		}
	}
	c.narrow = c.narrow && m.reserveRepeats(c.parts)
	if c.narrow {
		if err := m.permute(c); err != nil {
			return err
		}
		c.source = gather.Decoding(c.parts)
	} else {
		m.places() // here, so that the gathers do not wait for it
		c.source = gather.DecodingRows(c.parts)
	}
	c.ruler = gather.NewRuler(c.parts, m.opts.BlockBytes)
	return nil
}

// worthPermuting reports whether a column that will not stay coded gains from being permuted whole, if it is narrow.
func (m *mixer) worthPermuting(parts []arrow.ArrayData) bool {
	// With fewer blocks, gathering them directly loads each cache line only a few times.
	const minBlocks = 4
	hasBlocks := m.window.Piece.Positions.Len() > (minBlocks-1)*m.opts.BlockSize
	return hasBlocks && gather.Flat(parts[0].DataType())
}

// reserveDecoded reports whether a column's plain values are narrow, and the budget has room for them in place of the
// parts. If so, it charges the window for them.
func (m *mixer) reserveDecoded(parts []arrow.ArrayData) bool {
	var plain, freed int64
	for _, data := range parts {
		plain += gather.CopySize(data, 0, data.Len())
		freed += gather.CodedSize(data)
	}
	if plain > m.maxNarrowBytes {
		return false
	}
	if m.window.isBorrowed() { // a mapping lasts as long as any column in it
		freed = 0
	}
	return plain <= freed || m.window.account.TryGrow(plain-freed)
}

// reserveRepeats reports whether the budget has room for the rows that a permuted column holds more than once. If so, it
// charges the window for them.
func (m *mixer) reserveRepeats(parts []arrow.ArrayData) bool {
	repeats := m.window.Piece.Positions.Len() - m.window.rows
	return repeats <= 0 || m.window.account.TryGrow(intmath.Scale(sizeOf(parts), repeats, m.window.rows))
}

func sizeOf(arrays []arrow.ArrayData) (bytes int64) {
	for _, data := range arrays {
		bytes += gather.Size(data)
	}
	return bytes
}

// permute puts a column's rows in their delivered order.
func (m *mixer) permute(c *mixedColumn) error {
	c.bytes = sizeOf(c.parts)
	joined, err := gather.NewWhole(m.window.mem, c.parts)
	if err != nil {
		return err
	}
	defer joined.Release()
	gather.Release(c.parts)
	c.parts = make([]arrow.ArrayData, len(m.slabs))
	order := pool.Cast[uint32](m.window.order)
	for i, slab := range m.slabs {
		c.parts[i], err = joined.Take(order[slab.Lo:slab.Hi])
		if err != nil {
			return err
		}
	}
	return nil
}

// fill sets arrays to the columns of a block.
func (m *mixer) fill(arrays []arrow.ArrayData, rows partition.Range) (err error) {
	spans := m.spans(rows)
	for i, c := range m.columns {
		if c.narrow {
			arrays[i], err = c.source.Spans(m.opts.Allocator, spans)
		} else {
			arrays[i], err = c.source.Rows(m.opts.Allocator, m.places()[rows.Lo:rows.Hi])
		}
		if err != nil {
			return m.inColumn(i, err)
		}
	}
	return nil
}

// spans returns where the rows of a block are in a column that is permuted.
func (m *mixer) spans(rows partition.Range) []gather.Span {
	var spans []gather.Span
	first := sort.Search(len(m.slabs), func(i int) bool { return m.slabs[i].Hi > rows.Lo })
	for i := first; i < len(m.slabs) && m.slabs[i].Lo < rows.Hi; i++ {
		inSlab := rows.Intersect(m.slabs[i]).Shift(-m.slabs[i].Lo)
		spans = append(spans, gather.Span{Part: i, Lo: int(inSlab.Lo), Hi: int(inSlab.Hi)})
	}
	return spans
}

// inColumn adds a column's name to an error, if there is one.
func (m *mixer) inColumn(column int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("column %q: %w", m.schema.Field(column).Name, err)
}
