package export

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math/bits"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/stage"
)

const (
	// mostBucketBits keeps the open spill files within the usual limit on descriptors.
	mostBucketBits = 7
	// keyBytes is what sorting costs for each row that is held: its key, and its place in the order.
	keyBytes = 24
	// mostTakenBytes bounds the records that are gathered from the held rows.
	mostTakenBytes = 64 << 20
)

// A stream yields records that are valid until the next is yielded.
type stream = iter.Seq2[arrow.RecordBatch, error]

// A shuffler puts rows in a uniformly random order, by giving each a random key and sorting. Rows that do not fit in
// memory are dealt into spill files by their keys' leading bits, and each of those is sorted in the same way. So the
// order depends on the seed alone, and not on the budget.
type shuffler struct {
	mem     memory.Allocator
	seed    uint64
	budget  int64 // for the rows that are held
	workers int
	dir     string // of the spill files
}

// errStopped unwinds a shuffle whose consumer has left.
var errStopped = errors.New("stopped")

// shuffle returns the rows of in, which are expected to take size bytes.
func (s *shuffler) shuffle(ctx context.Context, in stream, size int64) stream {
	return func(yield func(arrow.RecordBatch, error) bool) {
		err := s.sort(ctx, s.keyed(in), size, 0, func(record arrow.RecordBatch) error {
			if !yield(record, nil) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

// mix is the finalizer of SplitMix64. It is a bijection, so no two rows have the same key.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// keyed adds the key as a last column.
func (s *shuffler) keyed(in stream) stream {
	return func(yield func(arrow.RecordBatch, error) bool) {
		var row uint64
		var schema *arrow.Schema
		salt := mix(s.seed + 0x9e3779b97f4a7c15)
		for record, err := range in {
			if err != nil {
				yield(nil, err)
				return
			}
			if schema == nil {
				metadata := record.Schema().Metadata()
				key := arrow.Field{Name: "key", Type: arrow.PrimitiveTypes.Uint64}
				schema = arrow.NewSchema(append(record.Schema().Fields(), key), &metadata)
			}
			keys := make([]uint64, record.NumRows())
			for i := range keys {
				keys[i], row = mix(mix(row)^salt), row+1
			}
			buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(keys))}
			column := array.MakeFromData(array.NewData(arrow.PrimitiveTypes.Uint64, len(keys), buffers, nil, 0, 0))
			out := array.NewRecordBatch(schema, append(slices.Clone(record.Columns()), column), record.NumRows())
			more := yield(out, nil)
			if out.Release(); !more {
				return
			}
		}
	}
}

func keysOf(record arrow.RecordBatch) []uint64 {
	return record.Column(int(record.NumCols()) - 1).(*array.Uint64).Uint64Values()
}

// held are records that wait in memory.
type held struct {
	records     []arrow.RecordBatch
	rows, bytes int64
}

func (h *held) add(record arrow.RecordBatch) {
	record.Retain()
	h.records, h.rows = append(h.records, record), h.rows+record.NumRows()
	h.bytes += gather.RecordSize(record) + keyBytes*record.NumRows()
}

func (h *held) release() {
	for _, record := range h.records {
		record.Release()
	}
	*h = held{}
}

// sort emits the rows of in, without their keys. The keys agree in their first shared bits.
func (s *shuffler) sort(ctx context.Context, in stream, size int64, shared int, emit func(arrow.RecordBatch) error) error {
	var rows held
	defer rows.release()
	var buckets []*bucket
	defer func() {
		for _, b := range buckets {
			b.remove()
		}
	}()
	// Twice the buckets that would just do, so that nearly all fit.
	width := min(bits.Len64(uint64(2*max(size, s.budget)/s.budget)), mostBucketBits, 64-shared)

	for record, err := range in {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if rows.add(record); rows.bytes <= s.budget || rows.rows == 1 {
			continue
		}
		for len(buckets) < 1<<width {
			b, err := newBucket(s.dir, record.Schema(), s.mem)
			if err != nil {
				return err
			}
			buckets = append(buckets, b)
		}
		if err := s.deal(&rows, buckets, shared, width); err != nil {
			return err
		}
	}
	if buckets == nil {
		return s.emitSorted(&rows, shared, emit)
	}
	if err := s.deal(&rows, buckets, shared, width); err != nil {
		return err
	}
	for _, b := range buckets {
		if err := b.finish(); err != nil {
			return err
		}
	}
	for _, b := range buckets {
		if err := s.sort(ctx, b.records(s.mem), b.bytes, shared+width, emit); err != nil {
			return err
		}
		b.remove()
	}
	return nil
}

// A place is a held row and its key.
type place struct {
	key uint64
	row gather.Row
}

// group orders the held rows by the width bits of their keys that follow the shared ones, and returns where each
// value of those bits ends. The places go back to the allocator with free.
func (s *shuffler) group(rows *held, shared, width int) (places []place, ends []int, free func()) {
	ends = make([]int, 1<<width+1)
	for _, record := range rows.records {
		for _, key := range keysOf(record) {
			ends[key<<shared>>(64-width)+1]++
		}
	}
	for i := range 1 << width {
		ends[i+1] += ends[i]
	}
	scratch := pool.Dirty(s.mem, 16*int(rows.rows))
	places = pool.Cast[place](scratch)
	for part, record := range rows.records {
		for i, key := range keysOf(record) {
			next := &ends[key<<shared>>(64-width)]
			places[*next] = place{key, gather.Row{Part: uint32(part), Index: uint32(i)}}
			*next++
		}
	}
	return places, ends[:1<<width], func() { s.mem.Free(scratch) }
}

// deal moves the held rows to their buckets.
func (s *shuffler) deal(rows *held, buckets []*bucket, shared, width int) error {
	defer rows.release()
	if rows.rows == 0 {
		return nil
	}
	places, _, free := s.group(rows, shared, width)
	defer free()
	return s.take(rows, rows.records[0].Schema(), places, func(record arrow.RecordBatch) error {
		keys := keysOf(record)
		for lo, hi := 0, 0; lo < len(keys); lo = hi {
			index := keys[lo] << shared >> (64 - width)
			hi = sort.Search(len(keys), func(i int) bool { return keys[i]<<shared>>(64-width) > index })
			slice := record.NewSlice(int64(lo), int64(hi))
			err := buckets[index].write(slice)
			if slice.Release(); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *shuffler) emitSorted(rows *held, shared int, emit func(arrow.RecordBatch) error) error {
	if rows.rows == 0 {
		return nil
	}
	// Keys are uniform, so their next bits leave only a few dozen rows to compare.
	places, ends, free := s.group(rows, shared, min(bits.Len64(uint64(rows.rows>>5)), 64-shared))
	defer free()
	start := 0
	for _, end := range ends {
		slices.SortFunc(places[start:end], func(a, b place) int { return cmp.Compare(a.key, b.key) })
		start = end
	}
	keyed := rows.records[0].Schema()
	metadata := keyed.Metadata()
	return s.take(rows, arrow.NewSchema(keyed.Fields()[:keyed.NumFields()-1], &metadata), places, emit)
}

// take gathers places into records of the first columns, which schema names. The records are large, so that a column
// is in the cache for many of its rows.
func (s *shuffler) take(rows *held, schema *arrow.Schema, places []place, emit func(arrow.RecordBatch) error) error {
	columns := make([]*gather.Column, schema.NumFields())
	for c := range columns {
		parts := make([]arrow.ArrayData, len(rows.records))
		for i, record := range rows.records {
			parts[i] = record.Column(c).Data()
		}
		columns[c] = gather.NewColumn(parts)
	}
	var order []gather.Row
	for batch := range slices.Chunk(places, int(max(min(s.budget/4, mostTakenBytes)*rows.rows/rows.bytes, 1))) {
		order = order[:0]
		for _, p := range batch {
			order = append(order, p.row)
		}
		record, err := s.gather(schema, columns, order)
		if err != nil {
			return err
		}
		err = emit(record)
		if record.Release(); err != nil {
			return err
		}
	}
	return nil
}

func (s *shuffler) gather(schema *arrow.Schema, columns []*gather.Column, order []gather.Row) (arrow.RecordBatch, error) {
	taken := make([]arrow.ArrayData, len(columns))
	defer func() {
		for _, data := range taken {
			if data != nil {
				data.Release()
			}
		}
	}()
	var workers errgroup.Group
	workers.SetLimit(s.workers)
	for c, column := range columns {
		workers.Go(func() error {
			return stage.Catch(func() (err error) {
				taken[c], err = column.Rows(s.mem, order)
				return err
			})
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	return gather.Record(schema, taken, len(order)), nil
}
