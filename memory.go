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
	ahead   int64 // bytes of each window that may be permuted ahead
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
	p.Prefetch = cmp.Or(opts.Prefetch, int(min(max(2*r.block/p.BatchSize, 2), 1024)))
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
	window, narrow := bytes((mine+count-1)/count, p.RowBytes+source.IndexBytes), 0.0
	if window *= 1 + 1.0/32; !opts.NoShuffle { // windows differ a little, and a pass for each would be dear
		narrow = window * float64(narrowBytes(schema, p.RowBytes)) / float64(p.RowBytes+source.IndexBytes)
	}
	// A narrow column is free again once it is permuted, so the next window needs less room of its own.
	r.readers = max(readers, p.Workers)
	inFlight := min(float64(r.readers+2)*min(source.ReadBytes, window), 512<<20)
	wanted := max(2*window-narrow*3/4, inFlight)
	if readers > 0 {
		wanted = window + max(window, inFlight)
	}

	const usable = 7.0 / 8 // the pools round sizes up, and decoding needs scratch space
	fastest := (batches(p.Workers, p.Prefetch) + wanted + 2*narrow) / usable
	least := (batches(1, cmp.Or(opts.Prefetch, 1)) + window) / usable
	p.LeastMemory, p.FastestMemory = int64(least)+1, int64(fastest)+1
	p.Memory = cmp.Or(opts.Memory, max(min(p.FastestMemory, mostDefaultMemory), p.LeastMemory))

	budget := float64(p.Memory) * usable
	room := max(budget-wanted-2*narrow, min(budget/2, budget-window), budget/8)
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
	ahead := min(narrow, max(left-min(wanted, window*5/4), 0)/2)
	left = max(left-2*ahead, budget/4, 1)
	r.ahead, r.windows = int64(ahead*9/8), int64(left)
	r.readers = min(r.readers, max(int(left)>>20, 1))
	p.Passes = int(source.Passes(int64(window), r.windows))
	return r
}

// narrowBytes estimates how much of a row is in columns that [source.Mix] permutes ahead.
func narrowBytes(schema *arrow.Schema, row int64) int64 {
	var narrow, variable int64
	rest := row
	for _, field := range schema.Fields() {
		bytes := gather.FixedSize(field.Type)
		if rest -= bytes; bytes > source.NarrowBytes {
			continue
		}
		narrow += bytes
		if _, fixed := field.Type.(arrow.FixedWidthDataType); !fixed {
			variable += source.NarrowBytes
		}
	}
	return narrow + min(rest, variable)
}
