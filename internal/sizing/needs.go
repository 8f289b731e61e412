package sizing

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/intmath"
)

const (
	maxReadsInFlight    = 512 << 20 // decoded bytes
	maxFetchesInFlight  = 256 << 20 // stored bytes
	windowSizeVariation = 1.0 / 32  // allowed for, so that a slightly longer window is not read twice
)

// needs are what a job's parts take, in bytes. They are floats, since the largest sizes overflow integers and nothing
// here decides the order.
type needs struct {
	job      Job
	sizes    Sizes
	budget   Budget // with its sizes in rows
	rankRows int64

	window   float64 // one window
	ahead    float64 // the windows in flight at full speed
	fetching float64 // the stored bytes in flight at full speed, if the source is remote
	column   float64 // the largest column that is permuted whole
	scratch  float64 // memory that is not charged to a window
}

func newNeeds(job Job, s Sizes, b Budget) needs {
	n := needs{job: job, sizes: s, budget: b, rankRows: max(intmath.CeilDiv(s.Rows, int64(job.WorldSize)), 1)}
	windowRows := intmath.CeilDiv(n.rankRows, intmath.CeilDiv(n.rankRows, s.RankWindow)) // a rank's windows are of equal size
	n.window = n.bytes(windowRows, s.WindowRowBytes+costs.IndexBytes) * (1 + windowSizeVariation)

	read := min(costs.ReadBytes, n.window)
	if job.NoShuffle {
		// Such a window is one read, as small as the pages allow. Batches are slices of it, and keep it alive.
		read = min(costs.MaxReadInOrder, n.window)
		n.scratch = 2 * read
	} else {
		// Each worker permutes one narrow column at a time.
		widest, all := narrowBytes(job.In, s.RowBytes)
		n.column = n.bytes(windowRows, widest)
		n.scratch = n.bytes(windowRows, min(int64(b.Workers)*widest, all))
	}

	// One window is delivered while the next is read.
	inFlight := min(float64(b.Readers+3)*read, maxReadsInFlight)
	n.ahead = max(2*n.window, inFlight)
	if remote := job.Layout.Readers > 0; remote {
		n.ahead = n.window + max(n.window, inFlight)
		n.fetching = min(inFlight, maxFetchesInFlight)
	}
	return n
}

// bytes returns the size of a run of rows, which is never longer than the rank's share.
func (n needs) bytes(rows, rowBytes int64) float64 {
	return float64(min(rows, n.rankRows)) * float64(rowBytes)
}

// minFetching is the room for stored bytes without which remote reads could hardly overlap.
func (n needs) minFetching() float64 { return min(n.fetching, n.window/8) }

// batches returns what the stages after the mix hold. Each pool has an item for each worker and one at each end.
func (n needs) batches(workers, prefetch int) float64 {
	s, inPool := n.sizes, float64(workers+2)
	total := inPool * n.bytes(n.budget.Block, s.RowBytes)
	total += float64(n.job.HeldAfterMix) * n.bytes(n.budget.ReadBatch, s.RowBytes)
	total += n.bytes(int64(prefetch+3+n.job.HeldAfterBatch)*s.Batch, s.OutputRowBytes)
	if n.job.HasTransforms {
		total += inPool * n.bytes(s.TransformBatch, s.RowBytes+s.OutputRowBytes)
	}
	return total
}

// narrowBytes estimates a row of the widest column that the mix stage permutes whole, and of all such columns.
func narrowBytes(schema *arrow.Schema, rowBytes int64) (widest, all int64) {
	variable := rowBytes - fixedBytes(schema) // any one column of strings may hold all of this
	for _, field := range schema.Fields() {
		bytes := gather.FixedSize(field.Type)
		if bytes > costs.NarrowBytes || !gather.Flat(field.Type) {
			continue
		}
		if _, fixed := field.Type.(arrow.FixedWidthDataType); !fixed {
			bytes = min(bytes+variable, costs.NarrowBytes)
		}
		widest = max(widest, bytes)
		all += bytes
	}
	return widest, min(all, rowBytes)
}
