package parquetread

import (
	"context"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/byterange"
	"github.com/millrace-io/millrace/internal/parallel"
	"github.com/millrace-io/millrace/partition"
)

// remoteScan is how much of a remote file one read holds at once to find page headers in it. Tests lower it.
var remoteScan int64 = 16 << 20

// A pageMap says where a chunk's data pages are. One more mark follows the last page. A remote chunk's map may stop
// at an earlier page, until rows from there on are read.
type pageMap []mark

// covers reports whether the map has all pages of the rows before end.
func (m pageMap) covers(end int64) bool { return m.pageAfter(end) < len(m) }

type mark struct {
	offset    int64
	row       int64 // how many rows start before the page
	before    int64 // how many entries lie before it, if the headers were walked
	continues bool  // it starts within a row
	coded     bool  // it may use the dictionary
}

// mapPages gives each of the leaves' chunks that needs one a page map that covers the ranges.
func (g *group) mapPages(in *fetcher, leaves []*node, ranges []partition.Range) error {
	if err := g.acquire(in.ctx); err != nil {
		return err
	}
	defer g.release()
	end := ranges[len(ranges)-1].Hi
	walks := in.remote && 2*partition.Rows(ranges) < g.rows // otherwise most of each chunk is fetched anyway
	var unmapped, walked []*node
	var indexes []span
	var wholeChunks []span // those that must be scanned, or have only one page
	var scanSize int64
	for _, leaf := range leaves {
		c := g.chunk(leaf)
		switch {
		case !c.needsMap(leaf):
			wholeChunks = append(wholeChunks, c.span)
		case c.pageMap.Load() != nil && c.pageMap.Load().covers(end):
		case c.indexed():
			unmapped = append(unmapped, leaf)
			indexes = append(indexes, c.index)
		case walks && c.size() > byterange.RemoteGap && c.size() > int64(c.pages)*smallPage:
			walked = append(walked, leaf)
		default:
			unmapped = append(unmapped, leaf)
			wholeChunks = append(wholeChunks, c.span)
			scanSize += c.size()
		}
	}
	err := eachLeaf(in, walked, func(leaf *node) error { return g.mapEach(in, []*node{leaf}, walk{end: end}) })
	if err != nil || len(unmapped) == 0 {
		return err
	}
	if in.remote && scanSize > remoteScan {
		if err := in.prefetch(indexes); err != nil {
			return err
		}
		return g.mapInBlocks(in, unmapped, scanSize)
	}
	if err := in.prefetch(append(indexes, wholeChunks...)); err != nil {
		return err
	}
	return g.mapEach(in, unmapped, walk{end: g.rows})
}

// mapInBlocks maps remote chunks that are too large to hold whole, all at once. Each reads blocks in proportion to its
// share of scanSize, so that together they hold about remoteScan bytes.
func (g *group) mapInBlocks(in *fetcher, leaves []*node, scanSize int64) error {
	return eachLeaf(in, leaves, func(leaf *node) error {
		share := float64(g.chunk(leaf).size()) / float64(scanSize)
		blockSize := max(byterange.RemoteGap, int64(share*float64(remoteScan)))
		return g.mapEach(in, []*node{leaf}, walk{end: g.rows, blockSize: blockSize})
	})
}

// eachLeaf calls do for many leaves of a remote file at once.
func eachLeaf(in *fetcher, leaves []*node, do func(*node) error) error {
	if len(leaves) == 0 {
		return nil
	}
	slices.SortFunc(leaves, func(a, b *node) int { return a.first - b.first })
	leaves = slices.Compact(leaves) // a column may be asked for twice
	return parallel.For(in.ctx, remoteRequests, len(leaves), func(_ context.Context, i int) error { return do(leaves[i]) })
}

// mapEach maps the leaves' chunks in turn.
func (g *group) mapEach(in *fetcher, leaves []*node, w walk) (err error) {
	defer recoverDamage(&err)
	s := newScratch(in)
	defer s.free()
	for _, leaf := range leaves {
		c := g.chunk(leaf)
		m, err := s.readOffsetIndex(c, g.rows)
		if m == nil && err == nil {
			m, err = s.scanHeaders(c, leaf, g.rows, w)
		}
		if err != nil {
			return fmt.Errorf("column %q: %w", leaf.path, err)
		}
		c.pageMap.Store(&m)
	}
	return nil
}

// needsMap reports whether a read of some rows may leave out some of the chunk.
func (c *chunk) needsMap(leaf *node) bool { return c.pages != 1 || c.divisible(leaf) }

// indexed reports whether the chunk has an offset index that tells which pages hold a row.
func (c *chunk) indexed() bool { return c.index.size() > 0 && !c.splitsRows }

// readOffsetIndex maps a chunk from its offset index. It returns nil if there is none, or none that can be right.
func (s *scratch) readOffsetIndex(c *chunk, rows int64) (pageMap, error) {
	if !c.indexed() {
		return nil, nil
	}
	data, err := s.pages.view(c.index.lo, int(c.index.size()), 0)
	if err != nil {
		return nil, err
	}
	var index format.OffsetIndex
	if _, err := unmarshal(data[:c.index.size()], &index); err != nil {
		return nil, nil
	}
	m := make(pageMap, 0, len(index.PageLocations)+1)
	last := mark{offset: c.lo + c.dictionary, row: -1}
	for i, page := range index.PageLocations {
		if page.Offset < last.offset || page.FirstRowIndex <= last.row || page.CompressedPageSize <= 0 {
			return nil, nil
		}
		// Writers use the dictionary until it is full.
		coded := c.coded > 0 && (c.pages == 0 || i < int(c.coded))
		m = append(m, mark{offset: page.Offset, row: page.FirstRowIndex, coded: coded})
		last = mark{offset: page.Offset + int64(page.CompressedPageSize), row: page.FirstRowIndex}
	}
	if len(m) == 0 || m[0].row != 0 || last.row >= rows || last.offset > c.hi || last.offset < c.lo {
		return nil, nil
	}
	return append(m, mark{offset: last.offset, row: rows}), nil
}

// A walk says how to read a chunk's headers: until they cover the rows before end, and at least blockSize bytes at a time.
type walk struct{ end, blockSize int64 }

// smallPage is the size under which a remote page costs less to fetch than to skip.
const smallPage = 8 << 10

// readAhead returns how much to read with a header, after a page of some size.
func (w walk) readAhead(in *fetcher, lastPage int64, countsRows bool) int64 {
	switch {
	case !in.remote || w.blockSize > 0:
		return w.blockSize
	case 0 < lastPage && lastPage < smallPage/2:
		return byterange.RemoteGap
	case countsRows:
		return firstLevels + usualHeader
	}
	return 0
}

// scanHeaders maps a chunk by reading the header of each page. It goes on from where the chunk's map stops.
func (s *scratch) scanHeaders(c *chunk, leaf *node, rows int64, w walk) (pageMap, error) {
	var m pageMap
	at := c.lo
	var row, seen int64 // the rows that have started, and the entries so far
	if known := c.pageMap.Load(); known != nil && len(*known) > 1 {
		last := (*known)[len(*known)-1]
		m = slices.Clone((*known)[:len(*known)-1])
		at, row, seen = last.offset, last.row, last.before
	}
	var lastPage int64
	p := &s.page
	// If every row has the same number of entries, the headers are enough to count rows.
	evenRows := leaf.perRow > 0 && c.values/leaf.perRow == rows && c.values%leaf.perRow == 0
	for ; seen < c.values; at = p.body.hi {
		if at >= c.hi {
			return nil, damaged("its pages hold %d of its %d values", seen, c.values)
		}
		readTo := min(at+w.readAhead(s.pages.from, lastPage, !evenRows), c.hi)
		if err := s.pages.readHeader(p, c, at, readTo); err != nil {
			return nil, atPage(at, err)
		}
		if !p.isData() || p.entries() == 0 {
			continue
		}
		lastPage = p.body.size()
		this := mark{offset: at, row: row, before: seen, coded: usesDictionary(p.encoding())}
		before := seen
		seen += int64(p.entries())
		switch {
		case evenRows:
			this.continues = before%leaf.perRow != 0
			row = (seen + leaf.perRow - 1) / leaf.perRow
		case before == 0 && seen == c.values: // the only page
			row = rows
		default:
			starts, continues, err := s.countRows(p, c, leaf, readTo)
			if err != nil {
				return nil, atPage(at, err)
			}
			this.continues = continues
			row += starts
		}
		m = append(m, this)
		if this.row < rows && !m[0].continues && m[len(m)-1:].covers(w.end) {
			return m, nil
		}
	}
	if row != rows || m[0].continues {
		return nil, damaged("its pages hold %d rows, not %d", row, rows)
	}
	return slices.Clip(append(m, mark{offset: at, row: rows, before: seen})), nil
}

// countRows returns how many rows start in a page of lists, and whether it starts within a row. The header of a V2 page
// has a count of rows, but it is not used, since some writers split rows between V2 pages too.
func (s *scratch) countRows(p *page, c *chunk, leaf *node, readTo int64) (rows int64, continues bool, err error) {
	levels, _, err := s.pageLevels(p, c, leaf, readTo, false)
	if err != nil {
		return 0, false, err
	}
	for at := 0; at < p.entries(); at += levelBlock {
		block := s.rep[:min(levelBlock, p.entries()-at)]
		if err := levels.levels(block, leaf.rep); err != nil {
			return 0, false, err
		}
		rows += int64(count(block, 0))
		if at == 0 {
			continues = block[0] != 0
		}
	}
	return rows, continues, nil
}

// pageLevels returns a decoder of a page's repetition levels, and with both set of its definition levels. It reads as
// little else as the codec allows.
func (s *scratch) pageLevels(p *page, c *chunk, leaf *node, readTo int64, both bool) (rep, def hybrid, err error) {
	if p.Type == format.DataPageV2 {
		repEnd, defEnd := p.V2.RepLength, p.V2.RepLength+p.V2.DefLength*int32(oneIf(both))
		data, err := s.pages.view(p.body.lo, int(defEnd), readTo)
		if err != nil {
			return rep, def, err
		}
		return levelDecoder(data[:repEnd], leaf.rep), levelDecoder(data[repEnd:defEnd], leaf.def), nil
	}
	data, err := s.inflateLevels(p, c, leaf, readTo, both)
	if err != nil {
		return rep, def, err
	}
	rep, data, err = cutLevels(data, p.V1.RepEncoding, p.entries(), leaf.rep)
	if both && err == nil {
		def, _, err = cutLevels(data, p.V1.DefEncoding, p.entries(), leaf.def)
	}
	return rep, def, err
}

// inflateStart decompresses a V1 page's levels from the start of its body, and reports whether that holds them.
func (s *scratch) inflateStart(start []byte, p *page, c *chunk, leaf *node, both bool) bool {
	size := 0
	// grow adds the levels that follow those found so far.
	grow := func(encoding format.Encoding, maxLevel uint8) bool {
		if size+4 > int(p.Uncompressed) || !decompressStart(c.codec, s.inflated.reset(size+4), start) {
			return false
		}
		more, err := levelsSize(s.inflated.bytes()[size:], encoding, p.entries(), maxLevel)
		size += more
		return err == nil && size <= int(p.Uncompressed)
	}
	found := grow(p.V1.RepEncoding, leaf.rep) && (!both || grow(p.V1.DefEncoding, leaf.def))
	return found && decompressStart(c.codec, s.inflated.reset(size), start)
}

// firstLevels is how much of a page is tried first for its levels.
const firstLevels = 4 << 10

// inflateLevels decompresses a V1 page at least up to the end of the levels that [scratch.pageLevels] needs. It tries longer
// and longer starts of the page, and then all of it. A page with a checksum is always read whole, so that it can be verified.
func (s *scratch) inflateLevels(p *page, c *chunk, leaf *node, readTo int64, both bool) ([]byte, error) {
	for n := int64(firstLevels); n < p.body.size() && !p.CRC.Valid; n *= 2 {
		start, err := s.pages.view(p.body.lo, int(n), readTo)
		if err != nil {
			return nil, err
		}
		if s.inflateStart(start[:min(int64(len(start)), p.body.size())], p, c, leaf, both) {
			return s.inflated.bytes(), nil
		}
	}
	body, err := s.pages.readBody(p, readTo)
	if err != nil {
		return nil, err
	}
	return inflate(c.codec, &s.inflated, body, int(p.Uncompressed))
}
