package parquetfile

import (
	"bytes"
	"sync"

	"github.com/parquet-go/parquet-go/format"
)

const (
	levelBlock = 8192      // entries that are decoded at once
	indexBlock = 1024      // dictionary indices that are unpacked at once
	readAhead  = 128 << 10 // small pages are read together, up to this many bytes
)

// blocks is the fixed part of a read's scratch space.
type blocks struct {
	rep, def, valid [levelBlock + slack]byte
	indices         [indexBlock + slack]uint32
	extents         [levelBlock * extentSize]byte
	page            page
}

var idleBlocks = sync.Pool{New: func() any { return new(blocks) }}

// scratch is the working memory of a read. Its columns use it in turn.
type scratch struct {
	*blocks
	pages, dictionaryPage window

	inflated, decoded, converted, lengths, prefixes, text      buffer // for the current data page
	dictionaryInflated, dictionaryDecoded, dictionaryConverted buffer
}

func newScratch(in *fetcher) *scratch {
	s := &scratch{blocks: idleBlocks.Get().(*blocks)}
	s.pages.from, s.dictionaryPage.from = in, in
	for _, b := range s.buffers() {
		b.mem = in.mem
	}
	return s
}

func (s *scratch) buffers() [11]*buffer {
	return [...]*buffer{
		&s.pages.buffer, &s.dictionaryPage.buffer, &s.inflated, &s.decoded, &s.converted, &s.lengths, &s.prefixes,
		&s.text, &s.dictionaryInflated, &s.dictionaryDecoded, &s.dictionaryConverted,
	}
}

func (s *scratch) free() {
	for _, b := range s.buffers() {
		b.free()
	}
	idleBlocks.Put(s.blocks)
}

// A cursor walks forward through one chunk, and gives the entries of the rows that it keeps to builders.
type cursor struct {
	*scratch
	chunk      *chunk
	leaf       *node
	above      []*builder // those of the nodes whose first leaf this is
	target     *builder
	dictionary values

	run    run
	offset int64 // of the current page
	next   int64 // of the page after it
	row    int64 // how many rows have started
	seen   int64 // entries in the run's pages so far

	left                 int // entries of the page that are in no block yet
	repLevels, defLevels hybrid
	values               values

	block block // the entries that are decoded but not yet passed
}

// A block is the levels of n entries. Rep is nil outside lists, and def is nil if every entry holds a value.
type block struct {
	n        int
	rep, def []byte
}

// cut takes the first n entries out of b.
func (b *block) cut(n int) block {
	first := block{n: n}
	b.n -= n
	if b.rep != nil {
		first.rep, b.rep = b.rep[:n], b.rep[n:]
	}
	if b.def != nil {
		first.def, b.def = b.def[:n], b.def[n:]
	}
	return first
}

// upTo returns how many of b's entries come before more than limit rows have started, and how many rows start in them.
func (b *block) upTo(limit int64) (entries, rows int) {
	if b.rep == nil {
		n := int(min(int64(b.n), limit))
		return n, n
	}
	if limit >= 16 {
		if rows = count(b.rep, 0); int64(rows) <= limit {
			return b.n, rows
		}
	}
	for rows = 0; ; entries, rows = entries+1, rows+1 {
		gap := bytes.IndexByte(b.rep[entries:], 0)
		if gap < 0 {
			return b.n, rows
		}
		if entries += gap; int64(rows) == limit {
			return entries, rows
		}
	}
}

// read builds the rows of the runs, in a group of the given size.
func (c *cursor) read(runs []run, rows int64) error {
	for _, c.run = range runs {
		c.offset, c.next, c.row, c.seen, c.left, c.block = c.run.lo, c.run.lo, 0, 0, 0, block{}
		if c.run.pages != nil {
			c.row = c.run.pages[0].row
		}
		for _, r := range c.run.ranges {
			if err := c.advance(r.Lo, false); err != nil {
				return atPage(c.offset, err)
			}
			if err := c.advance(r.Hi, true); err != nil {
				return atPage(c.offset, err)
			}
		}
	}
	if c.row == rows && c.block.n+c.left > 0 {
		return atPage(c.offset, damaged("the column holds more than the row group's %d rows", rows))
	}
	return nil
}

// advance moves to the start of a row.
func (c *cursor) advance(row int64, keep bool) error {
	for c.row < row || c.leaf.rep > 0 {
		if c.block.n == 0 {
			if err := c.nextBlock(); err != nil {
				return err
			}
			if c.block.n == 0 && c.row < row {
				return damaged("the column ends after %d rows", c.row)
			}
		}
		n, rows := c.block.upTo(row - c.row)
		if n == 0 {
			break
		}
		c.row += int64(rows)
		if err := c.pass(c.block.cut(n), keep); err != nil {
			return err
		}
	}
	return nil
}

// pass builds or skips some entries.
func (c *cursor) pass(b block, keep bool) error {
	present := b.n
	if b.def != nil {
		if present = count(b.def, c.leaf.def); present == b.n {
			b.def = nil
		}
	}
	if !keep {
		return c.values.skip(present)
	}
	for _, builder := range c.above {
		if err := builder.addNested(b, c.leaf, c.blocks); err != nil {
			return err
		}
	}
	return c.target.addValues(b, present, &c.values, c.blocks)
}

// nextBlock decodes more levels. The block stays empty at the end of the run.
func (c *cursor) nextBlock() error {
	for c.left == 0 {
		if c.next >= c.run.hi || c.seen >= c.chunk.values {
			return nil
		}
		if err := c.nextPage(); err != nil {
			return err
		}
	}
	b := block{n: min(c.left, levelBlock)}
	if c.leaf.rep > 0 {
		b.rep = c.rep[:b.n]
		if err := c.repLevels.levels(b.rep, c.leaf.rep); err != nil {
			return err
		}
	}
	if c.leaf.def > 0 && !c.defLevels.skipRepeats(b.n, c.leaf.def) {
		b.def = c.def[:b.n]
		if err := c.defLevels.levels(b.def, c.leaf.def); err != nil {
			return err
		}
	}
	c.block, c.left = b, c.left-b.n
	return nil
}

func (c *cursor) nextPage() error {
	p := &c.page
	c.offset = c.next
	if err := c.pages.readHeader(p, c.chunk, c.offset, min(c.offset+readAhead, c.run.hi)); err != nil {
		return err
	}
	c.next = p.body.hi
	ahead := min(max(c.next+usualHeader, c.offset+readAhead), c.run.hi)
	if p.Type == format.DictionaryPage && c.offset == c.chunk.lo && !c.dictionary.indexed {
		return c.decodeDictionary(&c.pages, p, ahead)
	}
	if !p.isData() || p.entries() == 0 {
		return nil
	}
	if err := c.checkAgainstMap(p); err != nil {
		return err
	}
	body, err := c.pages.readBody(p, ahead)
	if err != nil {
		return err
	}
	data, err := c.splitPage(p, body)
	if err != nil {
		return err
	}
	if c.values, err = c.decodeValues(p.encoding(), data, p.entries()); err != nil {
		return err
	}
	c.left = p.entries()
	c.seen += int64(c.left)
	return nil
}

// checkAgainstMap makes sure that a page has the rows that the map promised, since an offset index may be damaged.
func (c *cursor) checkAgainstMap(p *page) error {
	marks := c.run.pages
	if marks == nil {
		return nil
	}
	if len(marks) < 2 || marks[0].offset != c.offset || marks[0].row != c.row ||
		c.leaf.rep == 0 && marks[1].row-c.row != int64(p.entries()) {
		return damaged("the page does not agree with the offset index")
	}
	c.run.pages = marks[1:]
	return nil
}

// splitPage starts on a data page's levels, and returns its encoded values.
func (c *cursor) splitPage(p *page, body []byte) (data []byte, err error) {
	codec := c.chunk.codec
	if p.Type == format.DataPageV2 {
		rep, levels := int(p.V2.RepLength), int(p.V2.RepLength+p.V2.DefLength)
		c.repLevels, c.defLevels = levelDecoder(body[:rep], c.leaf.rep), levelDecoder(body[rep:levels], c.leaf.def)
		if compressed, ok := p.V2.Compressed.Get(); ok && !compressed {
			codec = format.Uncompressed
		}
		return inflate(codec, &c.inflated, body[levels:], int(p.Uncompressed)-levels)
	}
	if data, err = inflate(codec, &c.inflated, body, int(p.Uncompressed)); err != nil {
		return nil, err
	}
	if c.repLevels, data, err = cutLevels(data, p.V1.RepEncoding, p.entries(), c.leaf.rep); err != nil {
		return nil, err
	}
	c.defLevels, data, err = cutLevels(data, p.V1.DefEncoding, p.entries(), c.leaf.def)
	return data, err
}

// loadDictionary returns the chunk's dictionary, reading it if no run has passed over it.
func (c *cursor) loadDictionary() (values, error) {
	if c.dictionary.indexed {
		return c.dictionary, nil
	}
	var p page
	err := c.dictionaryPage.readHeader(&p, c.chunk, c.chunk.lo, c.chunk.lo+c.chunk.dictionary)
	if err == nil && p.Type != format.DictionaryPage {
		err = damaged("the column has no dictionary")
	}
	if err == nil {
		err = c.decodeDictionary(&c.dictionaryPage, &p, 0)
	}
	return c.dictionary, err
}

func (c *cursor) decodeDictionary(from *window, p *page, ahead int64) error {
	if e := p.Dictionary.Encoding; e != format.Plain && !usesDictionary(e) || c.leaf.physical == format.Boolean {
		return damaged("the dictionary has the unknown encoding %d", e)
	}
	body, err := from.readBody(p, ahead)
	if err != nil {
		return err
	}
	data := c.dictionaryInflated.reset(int(p.Uncompressed))
	if err := decompress(c.chunk.codec, data, body); err != nil {
		return err
	}
	table, text, err := c.decodeStored(format.Plain, data, int(p.Dictionary.Values), &c.dictionaryDecoded)
	if words := c.target.words; words != nil {
		words.distinct = len(words.ends) == 1 && words.index == nil
		defer func() { words.distinct = false }()
	}
	c.dictionary = values{table: c.convert(table, text, &c.dictionaryConverted), text: text, width: c.leaf.width, indexed: true}
	return err
}
