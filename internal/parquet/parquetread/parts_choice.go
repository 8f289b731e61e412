package parquetread

import (
	"sort"

	"github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/partition"
)

const (
	largePage = 128 << 10 // stored bytes; a smaller page is read whole
	hugePage  = 4 << 20   // such a page is read in parts even if most of it is wanted, to save memory
	rangeCost = 32 << 10  // about what is read in vain for each range of rows
)

// alwaysInParts makes tests read every page in parts that can be.
var alwaysInParts = false

// divisible reports whether the chunk may have pages that are worth reading in parts.
func (c *chunk) divisible(leaf *node) bool {
	codecAllows := c.codec == format.Uncompressed || c.codec == format.Snappy
	// An Arrow dictionary holds the values of the whole dictionary page.
	typeAllows := leaf.width > 0 && leaf.physical != format.Boolean && !leaf.isDictionary()
	return codecAllows && typeAllows && !c.wholePages && (c.size() >= largePage || alwaysInParts)
}

// quickToSurvey reports whether a guide to plain values costs far less than decoding them. It does if few bytes are
// compressed, and few are the lengths of strings.
func (c *chunk) quickToSurvey(leaf *node) bool {
	incompressible := c.size() >= c.uncompressed/10*9
	return incompressible && (leaf.stored > 0 || c.uncompressed/c.values >= int64(minLiteral))
}

// worthParts reports whether to read in parts some stored bytes, which hold the given rows, if the ranges are wanted.
// Extra is what reading all of the rows in parts would cost besides.
func worthParts(size, extra int64, rows partition.Range, ranges []partition.Range, quickToSurvey bool) bool {
	if alwaysInParts || size < largePage {
		return alwaysInParts
	}
	var limit int64 // on what the parts cost
	switch {
	case size >= hugePage:
		limit = size + size/8
	case quickToSurvey:
		limit = size - size/8
	default:
		limit = size / 4
	}
	var cost int64
	for _, r := range overlapping(ranges, rows) {
		wanted := min(r.Hi, rows.Hi) - max(r.Lo, rows.Lo)
		cost += rangeCost + scale(size+extra, wanted, rows.Len())
		if cost > limit {
			return false
		}
	}
	return true
}

// overlapping returns the ranges that have some of the rows.
func overlapping(ranges []partition.Range, rows partition.Range) []partition.Range {
	first := sort.Search(len(ranges), func(i int) bool { return ranges[i].Hi > rows.Lo })
	end := sort.Search(len(ranges), func(i int) bool { return ranges[i].Lo >= rows.Hi })
	return ranges[first:max(first, end)]
}

// firstRows returns the rows that have entries in the first page.
func (m pageMap) firstRows() partition.Range {
	return partition.Range{Lo: m[0].row - int64(oneIf(m[0].continues)), Hi: m[1].row}
}

// pageInParts reports whether to read the first of some pages in parts.
func (c *chunk) pageInParts(leaf *node, pages pageMap, ranges []partition.Range) bool {
	if len(pages) < 2 || !c.divisible(leaf) {
		return false
	}
	return worthParts(pages[1].offset-pages[0].offset, 0, pages.firstRows(), ranges, !pages[0].coded && c.quickToSurvey(leaf))
}

// dictionarySpan returns what precedes the first data page of a chunk that has a page map.
func (c *chunk) dictionarySpan() span { return span{c.lo, (*c.pageMap.Load())[0].offset} }

// dictionaryInParts reports whether to try to read only the entries of the dictionary that the runs use. Writers store
// entries in the order of their first use, so adjacent rows of mostly distinct values use adjacent entries.
func (c *chunk) dictionaryInParts(leaf *node, runs []run, remote bool) bool {
	if runs[0].pages == nil || !c.divisible(leaf) {
		return false
	}
	size := c.dictionarySpan().size()
	if remote && size < hugePage && !alwaysInParts { // its parts are known only from the indices, a round trip later
		return false
	}
	m := *c.pageMap.Load()
	firstPlain := sort.Search(len(m)-1, func(i int) bool { return !m[i].coded })
	coded := partition.Range{Hi: m[firstPlain].row}
	var ranges []partition.Range
	for _, r := range runs {
		ranges = append(ranges, overlapping(r.ranges, coded)...)
	}
	var extra int64
	if size < hugePage && coded.Hi > 0 { // a larger one is always tried, since this is only an estimate
		extra = scale(c.repeats(leaf, coded.Hi, m[len(m)-1].row), localJump, 1)
	}
	return size > 0 && len(ranges) > 0 && worthParts(size, extra, coded, ranges, c.quickToSurvey(leaf))
}
