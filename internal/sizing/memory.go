package sizing

import (
	"cmp"
	"math"

	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/machine"
)

const (
	minDefaultMemory   = 256 << 20
	maxDefaultMemory   = 2 << 30
	maxDefaultPrefetch = 1024
	maxShelf           = 256 << 20
	prefetchBytes      = 32 << 20
	minBytesForAReader = 1 << 20

	// A part of the budget is kept for what no pool counts: garbage, the codecs' state, and reads that run alone.
	reserveShare, maxReserve = 4, 64 << 20
	// planned is the share of the rest that is spent here, since the pools round sizes up.
	planned = 7.0 / 8
	// headroom is the default budget over what full speed needs. The rest is used only by large pages, and by rows that
	// are longer than the layout says.
	headroom = 1.5
	// batchVariation is how far a batch may pass the mean before that counts against its stage.
	batchVariation = 1.25
)

// A Budget says how the memory is spent. Reads wait for bytes. Each stage after them is bounded by a count, which is
// lowered until the estimates fit, and by bytes, in case they are wrong.
type Budget struct {
	// Memory is the whole. With Fastest nothing is held back, and with less than Least a window does not fit.
	Memory, Least, Fastest int64
	// Buffers is the part of Memory that the pools may hold.
	Buffers int64
	// Passes is how many times each window is read.
	Passes int

	// Workers is the size of a pool that memory does not limit, and Busy that of each pool after the reads.
	Workers, Busy int
	// Readers is the number of reads in flight, and Prefetch that of the steps kept ready.
	Readers, Prefetch int
	// Block is the rows in one gather, and ReadBatch those that leave the mix at a time.
	Block, ReadBatch int64

	// Windows is the bytes for windows and for decoding them, and Fetching for what remote reads hold before that.
	Windows, Fetching int64
	// Ahead is the estimated bytes of the windows that full speed has in flight.
	Ahead int64
	// Batches is the bytes for all stages after the mix. Of those, BlockBytes is the most in one gather, TransformBytes in
	// the transforms' pool, and PrefetchBytes in the steps kept ready.
	Batches, BlockBytes, TransformBytes, PrefetchBytes int64
	// Shelf is the most of Windows that dictionaries may take, to be kept from one window to the next.
	Shelf int64
	// Column is the bytes of the largest column that may be permuted whole.
	Column int64
}

// Spend plans the memory of a job.
func Spend(job Job, s Sizes) Budget {
	b := Budget{Workers: cmp.Or(job.Workers, machine.Workers())}
	b.Readers = max(job.Layout.Readers, b.Workers)
	b.chooseBlock(job, s)

	n := newNeeds(job, s, b)
	fastest := n.batches(b.Workers, b.Prefetch) + n.ahead + n.fetching + n.scratch
	least := n.batches(1, cmp.Or(job.Prefetch, 1)) + n.window + n.minFetching()
	b.Fastest = budgetFor(fastest)
	b.Least = budgetFor(least)
	roomy := min(max(headroom*float64(b.Fastest), minDefaultMemory), maxDefaultMemory)
	wanted := max(int64(roomy), b.Least)
	b.Memory = cmp.Or(job.Memory, min(wanted, machine.Memory()))

	b.Buffers = max(b.Memory-b.Memory/(reserveShare+1), b.Memory-maxReserve)
	total := float64(b.Buffers) * planned
	b.fitBatches(n, total)
	batches := b.limitBatches(n, total)
	b.fitReads(n, total, total-batches)
	return b
}

// budgetFor returns the budget whose planned share is some bytes.
func budgetFor(bytes float64) int64 {
	buffers := bytes / planned
	return int64(buffers+min(buffers/reserveShare, maxReserve)) + 2
}

// A Block describes a run of rows that is handled at once. Each column of it has a fixed cost, so it grows with them.
type Block struct{ BytesForEachColumn, MinBytes, MaxBytes int64 }

// gatherBlock is small enough to stay in the cache.
var gatherBlock = Block{BytesForEachColumn: 64 << 10, MinBytes: 2 << 20, MaxBytes: 32 << 20}

// Rows returns the rows in such a block: a whole number of batches, which is 0 if not even one fits. memory is the
// option of that name.
func (b Block) Rows(columns int, rowBytes, batchSize, memory int64) int64 {
	const maxRows, maxShareOfMemory = 1 << 16, 64
	wanted := max(int64(columns)*b.BytesForEachColumn, b.MinBytes)
	bytes := min(wanted, b.MaxBytes, cmp.Or(memory, maxDefaultMemory)/maxShareOfMemory)
	return min(bytes/rowBytes, maxRows) / batchSize * batchSize
}

// chooseBlock sets Block, and ReadBatch and Prefetch to suit it.
func (b *Budget) chooseBlock(job Job, s Sizes) {
	block := s.TransformBatch
	if !job.HasTransforms {
		block = max(gatherBlock.Rows(job.In.NumFields(), s.RowBytes, s.Batch, job.Memory), s.Batch)
	}
	b.ReadBatch = cmp.Or(job.ReadBatchSize, block)
	b.Block = max(block, b.ReadBatch)

	readyBytes := min(prefetchBytes, cmp.Or(job.Memory, maxDefaultMemory)/16)
	readyRows := max(2*block, readyBytes/s.OutputRowBytes)
	readySteps := min(max(readyRows/s.Batch, 2), maxDefaultPrefetch)
	b.Prefetch = cmp.Or(job.Prefetch, int(readySteps))
}

// fitBatches sets Busy, and lowers Prefetch unless it was given, so that the batches fit in their part of the total.
func (b *Budget) fitBatches(n needs, total float64) {
	// Batches get what reading at full speed leaves. If that is little they get up to half, as long as one window still
	// fits, and never less than an eighth.
	besideFullSpeed := total - n.ahead - n.fetching - n.scratch
	besideOneWindow := total - n.window - n.minFetching()
	room := max(besideFullSpeed, min(total/2, besideOneWindow), total/8)

	b.Busy = b.Workers
	for n.batches(b.Busy, b.Prefetch) > room {
		mayHalve := n.job.Prefetch == 0 && b.Prefetch > 1
		halvingSavesMore := b.Busy == 1 || n.batches(b.Busy, b.Prefetch/2) < n.batches(b.Busy-1, b.Prefetch)
		switch {
		case mayHalve && halvingSavesMore:
			b.Prefetch /= 2
		case b.Busy > 1:
			b.Busy--
		default:
			return
		}
	}
}

// limitBatches sets the limits in bytes of the stages after the mix, and returns their planned sum. They get a share of
// any memory that full speed does not need, so that longer rows do not slow them at once.
func (b *Budget) limitBatches(n needs, total float64) float64 {
	const maxStretch, minStretchBytes = 4, 96 << 20
	estimate := n.batches(b.Busy, b.Prefetch)
	spare := max(total-estimate-n.ahead-n.fetching-n.scratch, 0)
	batches := min(estimate+spare/3, max(maxStretch*estimate, minStretchBytes))
	b.Batches = toBytes(batches / planned)

	s := n.sizes
	stretch := batchVariation * batches / estimate
	b.BlockBytes = toBytes(stretch * n.bytes(b.Block, s.RowBytes))
	b.TransformBytes = toBytes(stretch * float64(b.Busy) * n.bytes(s.TransformBatch, max(s.RowBytes, s.OutputRowBytes)))
	b.PrefetchBytes = toBytes(stretch * n.bytes(int64(b.Prefetch+1)*s.Batch, s.OutputRowBytes))
	return batches
}

// toBytes rounds a size to an integer that is positive, and small enough to multiply by a number of workers.
func toBytes(bytes float64) int64 { return int64(min(max(bytes, 1), 1<<50)) }

// fitReads shares what the batches leave among scratch space, remote fetches and windows.
func (b *Budget) fitReads(n needs, total, left float64) {
	if n.job.NoShuffle { // batches keep two reads alive
		left = max(left-2*costs.MaxReadInOrder, left*2/3)
	} else if left-n.scratch >= n.window+n.minFetching() {
		// There is room to permute columns whole. Windows differ, and strings are only estimated, so allow twice the size.
		left -= n.scratch
		b.Column = int64(2 * n.column)
	}
	if !n.job.NoShuffle { // half of what reading at full speed leaves
		spare := max(left-n.ahead-n.fetching, 0)
		b.Shelf = int64(min(spare/2, maxShelf))
	}
	left = max(left, total/4, 1)

	// Fetches get two thirds of what one window leaves, or at least their minimum if an eighth covers it.
	forFetches := max((left-n.window)*2/3, min(n.minFetching(), left/8))
	fetching := min(n.fetching, forFetches)
	b.Fetching = int64(math.Ceil(fetching))
	b.Windows = toBytes((left - fetching) / planned)
	b.Ahead = toBytes(n.ahead)
	b.Readers = min(b.Readers, max(int(left)/minBytesForAReader, 1))
	b.Passes = int(costs.Passes(toBytes(n.window*costs.Rounding), b.Windows))
}

// UsableReaders returns how many reads of a size the budget lets be in flight.
func (b Budget) UsableReaders(s Sizes, readBytes int64) int {
	windows := int64(planned * float64(b.Windows))
	mixedAndDelivered := min(2*s.RankWindow*s.WindowRowBytes, windows/2)
	return int(min(int64(b.Readers), (windows-mixedAndDelivered)/max(readBytes, 1)))
}
