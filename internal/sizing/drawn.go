package sizing

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/source"
)

// An Outline describes an order that draws from its sources, for all ranks together.
type Outline struct {
	Sources []DrawnSource
	// Rows is the length of an epoch, and Stretch that of a typical run of it whose rows may be mixed with each other.
	Rows, Stretch int64
	// Lanes is 0 without a global batch.
	Lanes int64
}

// A DrawnSource is one of an outline's.
type DrawnSource struct {
	Layout  source.Layout
	LapRows int64
	// Shares has its share under each of the weights.
	Shares []float64
}

const (
	// lanesInWindow is the most lanes that share one usual window. With more, the window grows.
	lanesInWindow = 64
	// assumedRanks is the world size for which the chunks of a global batch are made cheap. They must not depend on the
	// real one.
	assumedRanks = 8
)

// ChooseDrawn is [Choose] for an outline. It also returns each source's chunk size. Under a global batch, the window is
// for all lanes together.
func ChooseDrawn(job Job, o Outline) (Sizes, []int64) {
	s := newSizes(job, o.Rows, o.rowBytes(job))
	world := int64(job.WorldSize)
	readers := world
	if o.Lanes > 0 {
		world, readers = 1, min(o.Lanes, assumedRanks)
	}
	largest := slices.MaxFunc(o.Sources, func(a, b DrawnSource) int { return cmp.Compare(a.Shares[0], b.Shares[0]) })
	windowJob := job
	windowJob.Layout, windowJob.WorldSize = largest.Layout, int(world)
	window := s.chooseShuffle(windowJob)
	s.Window, s.WindowReason = window.window, window.windowReason
	stretch := max(intmath.CeilDiv(min(o.Stretch, o.Rows), world), 1)
	mixed := float64(intmath.CeilDiv(stretch, intmath.CeilDiv(stretch, s.Window))) // the rows that are really in a window

	chunks := make([]int64, len(o.Sources))
	for i, src := range o.Sources {
		// A source that fills its share of a window with less than a lap needs no smaller chunks than one that is alone.
		own := max(slices.Max(src.Shares)*mixed, 1)
		laps := own / float64(intmath.CeilDiv(src.LapRows, world))
		sh := newShuffler(src.Layout, world*int64(mixed/max(laps, 1)), world)
		sh.windows = readers * int64(math.Ceil(1/laps))
		sh.tiny = false // a lap of single rows is slow to plan, and the lanes cut chunks where they must
		chosen := sh.chooseChunk(job, window)
		chunks[i] = chosen.chunk
		if i == 0 || src.Shares[0] == largest.Shares[0] {
			s.Chunk, s.ChunkReason = chosen.chunk, chosen.chunkReason
		}
	}

	if o.Lanes > lanesInWindow && job.WindowSize == 0 && s.Window < o.Rows {
		s.Window = min(intmath.Scale(s.Window, o.Lanes, lanesInWindow), costs.MaxWindowRows)
		s.WindowReason = "for all lanes together, with a 64th of a usual window for each"
	}
	s.RankWindow = s.Window
	if o.Lanes > 0 {
		s.RankWindow = intmath.CeilDiv(s.Window*lanesOfRank(o.Lanes, int64(job.WorldSize)), o.Lanes)
	}
	return s, chunks
}

// Rereading returns the most rows that a rank reads for each that it delivers, when ranks share some lanes.
func Rereading(lanes, world int64) float64 {
	if lanes == 0 {
		return 1
	}
	return float64(lanesOfRank(lanes, world)*world) / float64(lanes)
}

// lanesOfRank returns the most lanes that a rank reads.
func lanesOfRank(lanes, world int64) int64 {
	common := world
	for other := lanes; other != 0; {
		common, other = other, common%other
	}
	// Slices start at multiples of that divisor over the world size, counted in lanes.
	return intmath.CeilDiv(lanes+world-common, world)
}

// rowBytes estimates a row under the weights that make it largest.
func (o Outline) rowBytes(job Job) int64 {
	means := make([]float64, len(o.Sources[0].Shares))
	for _, src := range o.Sources {
		bytes := float64(RowBytes(src.Layout, job.In))
		for i, share := range src.Shares {
			means[i] += float64(share * bytes) // the conversion makes every machine round alike
		}
	}
	return max(int64(math.Round(slices.Max(means))), 1)
}
