package millrace

import (
	"cmp"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/source"
)

const mostDefaultMemory = 2 << 30

// resources are how the memory budget is spent. Windows wait for bytes; everything after them is bounded by counts,
// which are lowered until it fits.
type resources struct {
	block   int64 // rows in one gather
	readers int   // reads in flight
	busy    int   // workers in each pool after the reads
	windows int64 // bytes for windows
	scratch int64 // bytes of a column that may be permuted whole
}

// spend sets the plan's Workers, Prefetch, ReadBatchSize and memory figures. It works in floating point, since the
// largest sizes overflow integers and nothing here decides the order.
func (p *Plan) spend(opts Options, schema *arrow.Schema, readers int) (r resources) {
	transforming := len(opts.Transforms) > 0
	p.Workers = cmp.Or(opts.Workers, runtime.GOMAXPROCS(0))
	if r.block = p.TransformBatchSize; !transforming {
		// Small enough to stay in the cache, and large enough that each column's fixed costs vanish.
		bytes := min(max(2<<20, int64(schema.NumFields())<<16), 32<<20, cmp.Or(opts.Memory, mostDefaultMemory)/64)
		r.block = max(min(bytes/p.RowBytes, 1<<16)/p.BatchSize, 1) * p.BatchSize
	}
	p.ReadBatchSize = cmp.Or(int64(opts.ReadBatchSize), r.block)
	ready := max(2*r.block, min(32<<20, cmp.Or(opts.Memory, mostDefaultMemory)/16)/p.OutputRowBytes)
	p.Prefetch = cmp.Or(opts.Prefetch, int(min(max(ready/p.BatchSize, 2), 1024)))
	r.block = max(r.block, p.ReadBatchSize)

	mine := max((p.Rows+int64(opts.WorldSize)-1)/int64(opts.WorldSize), 1)
	bytes := func(rows, each int64) float64 { return float64(min(rows, mine)) * float64(each) }
	batches := func(workers, prefetch int) float64 {
		total := float64(workers+2)*bytes(r.block, p.RowBytes) + bytes(int64(prefetch+3)*p.BatchSize, p.OutputRowBytes)
		if transforming {
			total += float64(workers+2)*bytes(p.TransformBatchSize, p.RowBytes) + float64(workers+2)*bytes(p.TransformBatchSize, p.OutputRowBytes)
		}
		return total
	}

	count := (mine + p.WindowSize - 1) / p.WindowSize
	rows := (mine + count - 1) / count
	window := bytes(rows, p.RowBytes+source.IndexBytes) * (1 + 1.0/32) // windows differ a little, and a pass for each would be dear
	var column, scratch float64                                        // the largest narrow column, and the bytes that no window answers for
	read := min(source.ReadBytes, window)
	if opts.NoShuffle {
		read = min(4*source.ReadBytes, window) // it is already as small as the pages make worthwhile
		scratch = 2 * read                     // batches are slices, and keep their reads alive after the window
	} else {
		widest, all := narrowBytes(schema, p.RowBytes)
		column, scratch = bytes(rows, widest), bytes(rows, min(int64(p.Workers)*widest, all))
	}
	r.readers = max(readers, p.Workers)
	inFlight := min(float64(r.readers+3)*read, 512<<20)
	wanted := max(2*window, inFlight)
	if readers > 0 {
		wanted = window + max(window, inFlight)
	}

	const usable = 7.0 / 8 // the pools round sizes up, and decoding needs scratch space
	fastest := (batches(p.Workers, p.Prefetch) + wanted + scratch) / usable
	least := (batches(1, cmp.Or(opts.Prefetch, 1)) + window) / usable
	p.LeastMemory, p.FastestMemory = int64(least)+1, int64(fastest)+1
	p.Memory = cmp.Or(opts.Memory, max(min(p.FastestMemory, mostDefaultMemory), p.LeastMemory))

	budget := float64(p.Memory) * usable
	room := max(budget-wanted-scratch, min(budget/2, budget-window), budget/8)
	for r.busy = p.Workers; batches(r.busy, p.Prefetch) > room; {
		if opts.Prefetch == 0 && p.Prefetch > 1 && (r.busy == 1 || batches(r.busy-1, p.Prefetch) > batches(r.busy, p.Prefetch/2)) {
			p.Prefetch /= 2
		} else if r.busy > 1 {
			r.busy--
		} else {
			break
		}
	}
	left := budget - batches(r.busy, p.Prefetch)
	if opts.NoShuffle {
		left = max(left-scratch, left*2/3)
	} else if left-scratch >= window {
		left, r.scratch = left-scratch, int64(2*column) // windows differ, and strings are only estimated
	}
	left = max(left, budget/4, 1)
	r.windows = int64(left)
	r.readers = min(r.readers, max(int(left)>>20, 1))
	p.Passes = int(source.Passes(int64(window), r.windows))
	return r
}

// narrowBytes estimates a row of the widest column that [source.Mix] permutes whole, and of all of them.
func narrowBytes(schema *arrow.Schema, row int64) (widest, all int64) {
	variable := row
	for _, field := range schema.Fields() {
		variable -= gather.FixedSize(field.Type)
	}
	for _, field := range schema.Fields() {
		bytes := gather.FixedSize(field.Type)
		if bytes > source.NarrowBytes || !gather.Flat(field.Type) {
			continue
		}
		if _, fixed := field.Type.(arrow.FixedWidthDataType); !fixed {
			bytes = min(bytes+variable, source.NarrowBytes)
		}
		widest, all = max(widest, bytes), all+bytes
	}
	return widest, min(all, row)
}
