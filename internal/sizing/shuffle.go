package sizing

import (
	"cmp"
	"fmt"

	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/source"
)

// A batch of sorted data has at most one class for each chunk in its window. So the number of chunks is the constraint,
// and what it costs to read them gives way.
const (
	minChunks       = 76  // in a rank's window: over 90% of a true shuffle's entropy, for 100 classes
	minGlobalChunks = 240 // in all ranks' windows together: over 95%
	maxChunks       = 512 // more would not mix a batch noticeably better

	windowBytes = 256 << 20
	windowRows  = 4 << 20

	// A tiny source is dealt to ranks row by row. Above largeBytes, a rank's own batches may mix less, if the global batch
	// mixes well.
	tinyRows, tinyBytes = 1 << 17, 32 << 20
	largeBytes          = 1 << 30
)

// These are read amplifications: the bytes fetched for each that is stored.
const (
	cheap           = 1.4
	cheapInOrder    = 1.05
	limitForOwnRank = 2.0 // what a rank of a large source pays to mix its own batches
	limitIfGiven    = 4.0 // what a window that the user chose may cost

	// worthAWindow is how much more a smaller window may cost than the cheapest one.
	worthAWindow = 1.15
)

// windowQuarters are the sizes of window that are tried, in quarters of the usual one.
var windowQuarters = []int64{4, 5, 6, 8, 10, 12}

// A shuffle is a chunk size and a window size, with the reasons for them.
type shuffle struct {
	chunk, window             int64
	chunkReason, windowReason string
}

// A shuffler chooses the sizes of a shuffled job.
type shuffler struct {
	groups
	world, rankRows int64
	tiny, large     bool
	// windows, if set, is the number of windows that the source is read in. Otherwise its rows fill them.
	windows int64
}

func newShuffler(layout source.Layout, rows, world int64) shuffler {
	g := groupsOf(layout)
	return shuffler{
		groups: g, world: world, rankRows: max(intmath.CeilDiv(rows, world), 1),
		tiny: rows <= tinyRows && layout.Bytes() <= tinyBytes, large: min(layout.Bytes(), g.stored) > largeBytes,
	}
}

func (s Sizes) chooseShuffle(job Job) shuffle {
	sh := newShuffler(job.Layout, s.Rows, int64(job.WorldSize))
	usual := s.usualWindow(job)
	if job.ChunkSize > 0 || job.WindowSize > 0 {
		return sh.chooseChunk(job, usual)
	}
	return sh.cheapest(usual)
}

// chooseChunk returns s with the chunk size for its window.
func (sh shuffler) chooseChunk(job Job, s shuffle) shuffle {
	switch {
	case job.ChunkSize > 0:
		s.chunk, s.chunkReason = sh.given(job.ChunkSize, s.window)
		return s
	case job.WindowSize > 0:
		return sh.limited(sh.withChunk(s), limitIfGiven, sh.longest, "larger than mixes well, since the window is too small for these pages")
	case sh.large && sh.world > 1:
		return sh.forManyRanks(sh.withChunk(s))
	}
	return sh.withChunk(s)
}

func (s Sizes) usualWindow(job Job) shuffle {
	fit := max(windowBytes/(s.WindowRowBytes+costs.IndexBytes), 1)
	switch {
	case job.WindowSize > 0:
		return shuffle{window: job.WindowSize, windowReason: "as given"}
	case s.Rows <= min(fit, windowRows):
		return shuffle{window: max(s.Rows, 1), windowReason: "all rows fit in one window"}
	case fit > windowRows:
		return shuffle{window: windowRows, windowReason: "the most rows that a usual window holds"}
	}
	return shuffle{window: fit, windowReason: fmt.Sprintf("as many rows of %d bytes as fit in 256 MiB", s.WindowRowBytes)}
}

// cheapest returns the smallest window whose chunks are cheap to read, or nearly as cheap as those of any other.
func (sh shuffler) cheapest(usual shuffle) shuffle {
	var tried []shuffle
	best := 0.0
	for _, quarters := range windowQuarters {
		s := usual
		if quarters > 4 {
			s.window = usual.window * quarters / 4
			s.windowReason = "larger than usual, so that its chunks need not be cut so small"
		}
		s = sh.withChunk(s)
		tried = append(tried, s)
		cost := sh.cost(s)
		if cost <= cheap {
			return s
		}
		if best == 0 || cost < best {
			best = cost
		}
	}
	for sh.cost(tried[0]) > best*worthAWindow {
		tried = tried[1:]
	}
	if sh.large && sh.world > 1 {
		return sh.forManyRanks(tried[0])
	}
	return tried[0]
}

// forManyRanks lets a rank's chunks grow until they are affordable, as long as the global batch still mixes well.
func (sh shuffler) forManyRanks(s shuffle) shuffle {
	maxChunk := sh.chunkOfAtMost(sh.world * sh.rankWindow(s.window) / minGlobalChunks)
	return sh.limited(s, limitForOwnRank, maxChunk, "larger, so that a rank fetches less; the global batch still mixes well")
}

// limited returns s with the smallest chunk, from its own up to maxChunk, that costs at most limit.
func (sh shuffler) limited(s shuffle, limit float64, maxChunk int64, reason string) shuffle {
	maxChunk = min(maxChunk, s.window)
	if s.chunk >= maxChunk || sh.cost(s) <= limit {
		return s
	}
	s.chunkReason = reason
	for size := s.chunk; s.chunk < maxChunk && sh.cost(s) > limit; {
		size += size/8 + 1
		s.chunk = min(sh.chunkOfAtMost(size), maxChunk)
	}
	return s
}

// withChunk returns s with the largest chunk that mixes well, or a smaller one if that is cheap too.
func (sh shuffler) withChunk(s shuffle) shuffle {
	if sh.tiny && sh.world > 1 && s.window >= sh.rankRows {
		s.chunk, s.chunkReason = 1, "the source is small, so it is dealt row by row"
		return s
	}
	window := sh.rankWindow(s.window)
	s.chunk = sh.chunkOfAtMost(window / minChunks)
	s.chunkReason = "the largest that mixes well, since smaller ones would fetch much more"
	for {
		smaller := s
		smaller.chunk = sh.chunkOfAtMost(s.chunk / 2)
		if s.chunk == 1 || smaller.chunk < window/maxChunks {
			s.chunkReason = "smaller chunks would mix no better"
			return s
		}
		if sh.cost(smaller) > cheap {
			return s
		}
		s = smaller
	}
}

// rankWindow returns the rows that are really in a window, since a rank's windows are all of one size.
func (sh shuffler) rankWindow(window int64) int64 {
	return intmath.CeilDiv(sh.rankRows, intmath.CeilDiv(sh.rankRows, window))
}

func (sh shuffler) cost(s shuffle) float64 {
	return sh.amplification(s.chunk, cmp.Or(sh.windows, sh.world*intmath.CeilDiv(sh.rankRows, s.window)))
}
