package parquetread

import (
	"slices"
	"sort"

	"github.com/millrace-io/millrace/partition"
)

// A run is adjacent pages, and the rows that a read takes from them.
type run struct {
	span
	pages  pageMap // nil if the run is the whole chunk and no map was needed
	ranges []partition.Range
	readTo int64 // the end of the runs that follow it without a gap, so that small ones are read together
}

// plan returns the runs to read of each leaf, and prefetches them.
func (g *group) plan(in *fetcher, leaves []*node, ranges []partition.Range) ([][]run, error) {
	allRows := ranges[0].Len() == g.rows
	if !allRows {
		if err := g.mapPages(in, leaves, ranges); err != nil {
			return nil, err
		}
	}
	plans := make([][]run, len(leaves))
	wholeChunks := make([]run, len(leaves)) // one allocation for all the plans that are a single run
	var spans []span
	for i, leaf := range leaves {
		c := g.chunk(leaf)
		if allRows || !c.needsMap(leaf) {
			wholeChunks[i] = run{span: c.span, ranges: ranges}
			plans[i] = wholeChunks[i : i+1]
		} else {
			plans[i] = c.pageMap.Load().runs(ranges)
		}
		if in.remote {
			spans = c.appendSpans(spans, in, leaf, plans[i])
		}
	}
	setReadTo(plans)
	return plans, in.prefetch(spans)
}

// appendSpans appends the bytes that some runs of the chunk need: their pages, and the dictionary if they use it.
func (c *chunk) appendSpans(spans []span, in *fetcher, leaf *node, runs []run) []span {
	coded := false
	for _, r := range runs {
		coded = coded || r.pages.anyCoded()
		if r.pages == nil || !c.divisible(leaf) {
			spans = append(spans, r.span)
			continue
		}
		for i := range len(r.pages) - 1 {
			spans = c.appendPageSpans(spans, in, leaf, r.pages[i:], r.ranges)
		}
	}
	if !coded {
		return spans
	}
	dictionary := c.dictionarySpan()
	if !c.dictionaryInParts(leaf, runs, in.remote) || fetchWhole(in.knownGuide(leaf, c.lo), dictionary) {
		spans = append(spans, dictionary)
	}
	return spans
}

// appendPageSpans appends the bytes that the ranges need of the first of some pages.
func (c *chunk) appendPageSpans(spans []span, in *fetcher, leaf *node, pages pageMap, ranges []partition.Range) []span {
	whole := span{pages[0].offset, pages[1].offset}
	g := in.knownGuide(leaf, whole.lo)
	if !c.pageInParts(leaf, pages, ranges) || fetchWhole(g, whole) {
		return append(spans, whole)
	}
	if g == nil || !g.isData() {
		return spans
	}
	for _, r := range overlapping(ranges, pages.firstRows()) {
		spans = g.appendRowSpans(spans, leaf, r.Lo-pages[0].row, r.Hi-pages[0].row)
	}
	return spans
}

// fetchWhole reports whether to fetch all of a page that is best read in parts. Its guide is nil if it has none yet, and
// making one takes the whole page: at once if that is small enough, and otherwise in blocks.
func fetchWhole(g *guide, page span) bool {
	if g == nil {
		return page.size() <= remoteScan
	}
	return g.segments == nil
}

// setReadTo lets each run read ahead into the runs that directly follow it in the file.
func setReadTo(plans [][]run) {
	var next run
	for _, runs := range slices.Backward(plans) {
		for i := range slices.Backward(runs) {
			r := &runs[i]
			r.readTo = r.hi
			if r.hi == next.lo {
				r.readTo = next.readTo
			}
			next = *r
		}
	}
}

// runs returns the pages that hold the ranges.
func (m pageMap) runs(ranges []partition.Range) []run {
	var runs []run
	var firstPage, endPage, firstRange int // of the last run
	for i, r := range ranges {
		if i > 0 && r.Hi < m[endPage].row { // the last run has the pages already
			runs[len(runs)-1].ranges = ranges[firstRange : i+1]
			continue
		}
		if page := m.pageOf(r.Lo); i == 0 || page > endPage {
			runs = append(runs, run{})
			firstPage = page
			firstRange = i
		}
		endPage = m.pageAfter(r.Hi)
		runs[len(runs)-1] = run{
			span:   span{m[firstPage].offset, m[endPage].offset},
			pages:  m[firstPage : endPage+1],
			ranges: ranges[firstRange : i+1],
		}
	}
	return runs
}

// pageOf returns the page in which a row starts.
func (m pageMap) pageOf(row int64) int {
	return sort.Search(len(m), func(p int) bool { return m[p].row > row }) - 1
}

// pageAfter returns the first page that holds nothing of the rows before end.
func (m pageMap) pageAfter(end int64) int {
	return sort.Search(len(m), func(p int) bool { return m[p].row > end || m[p].row == end && !m[p].continues })
}

// anyCoded reports whether some page may use the dictionary.
func (m pageMap) anyCoded() bool {
	if len(m) == 0 {
		return false
	}
	pages := m[:len(m)-1] // the last mark is only their end
	return slices.ContainsFunc(pages, func(page mark) bool { return page.coded })
}
