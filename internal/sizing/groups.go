package sizing

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/source"
)

// groups says what it costs to cut a source's groups into chunks.
type groups struct {
	all             []source.Group
	stored, longest int64
	// typical is a group of the length that the median row's has.
	typical source.Group
}

func groupsOf(layout source.Layout) groups {
	g := groups{all: slices.Clone(layout.Groups), longest: 1}
	slices.SortStableFunc(g.all, func(a, b source.Group) int { return cmp.Compare(a.Rows, b.Rows) })
	toMedian := layout.Rows() / 2
	for _, group := range g.all {
		g.stored += group.Stored
		g.longest = max(g.longest, group.Rows)
		if toMedian >= 0 {
			g.typical = group
		}
		toMedian -= group.Rows
	}
	return g
}

// given returns the chunk size that the user's comes to.
func (g groups) given(chunk, window int64) (size int64, reason string) {
	if limit := min(g.longest, window); chunk > limit {
		return limit, "less than given, since a chunk lies within one group and one window"
	}
	return chunk, "as given"
}

// chunkOfAtMost returns the best chunk size up to a limit: one that is whole pages or an equal part of one, or else an
// equal part of a typical group.
func (g groups) chunkOfAtMost(limit int64) int64 {
	limit = max(limit, 1)
	group, page := g.typical.Rows, g.typical.PageRows
	switch {
	case limit >= group:
		return min(limit, g.longest)
	case page > 0 && limit >= page:
		return limit / page * page
	case page > 0:
		for size := limit; size > limit/2; size-- {
			if page%size == 0 {
				return size
			}
		}
	}
	return intmath.CeilDiv(group, intmath.CeilDiv(group, limit))
}

// amplification estimates the bytes that an epoch of so many windows fetches for each that is stored.
func (g groups) amplification(chunk, windows int64) float64 {
	var extra float64
	for _, group := range g.all {
		cuts, aligned := countCuts(group, chunk)
		// The conversions keep the steps apart, so that every machine rounds alike.
		inPages := float64(float64(cuts-aligned) * float64(min(group.Overhead, group.Stored)))
		byCuts := inPages + float64(float64(aligned)*float64(min(group.AlignedOverhead, group.Stored)))
		byWindows := float64(float64(windows-1) * float64(group.Stored)) // no window fetches a group twice
		extra += min(byCuts, byWindows)
	}
	return 1 + extra/float64(max(g.stored, 1))
}

// countCuts returns how often chunks cut a group, and how many of those cuts are where pages end.
func countCuts(group source.Group, chunk int64) (cuts, aligned int64) {
	inner := max(group.Rows-1, 0)
	page := group.PageRows
	if page > 0 && (chunk%page == 0 || page%chunk == 0) {
		aligned = inner / max(chunk, page)
	}
	return inner / chunk, aligned
}

// inOrder returns the smallest power of two from minSize up that is cheap to read in stored order.
func (g groups) inOrder(minSize, window int64) (size int64, reason string) {
	size, reason = 1, "enough for one read"
	for size < minSize {
		size *= 2
	}
	maxSize := min(g.longest, window)
	for size < maxSize && g.amplification(size, math.MaxInt64) > cheapInOrder {
		size *= 2
		reason = "the smallest that fetches at most 5% more than is stored"
	}
	return min(size, maxSize), reason
}
