// Package parquetread reads ranges of rows from one Parquet file, straight from its pages into Arrow buffers.
//
// A top-level column is a tree of nodes. In this package, a chunk is Parquet's column chunk: the pages of one leaf in one
// row group. An entry is one pair of repetition and definition levels in a page: a value, a null or an empty list. A slot
// is one element of an Arrow array.
//
// A read finds the pages that hold its rows (pagemap.go, plan.go), fetches them (fetch.go) and walks each leaf's pages with
// a cursor (cursor.go). The cursor decodes levels and values in blocks that stay in cache, and hands them to the builders
// of the leaf and of the nodes above it (build.go).
//
// A large page that is uncompressed or Snappy can be read in parts (parts.go, cursor_parts.go). Its first reader makes
// a guide to it (guide.go, segments.go), with which any read can fetch and decode only the rows that it wants.
package parquetread

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/cespare/xxhash/v2"
	"github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/source/files"
)

const (
	magic       = "PAR1"
	trailerSize = 8 // the footer's length and the magic, which end a file
	minFileSize = int64(len(magic)) + trailerSize
	tailSize    = 64 << 10 // read in the hope that it holds the footer
	maxFooter   = 1 << 30
	maxEntries  = 1 << 44 // rows or values in one row group; sums and products of these cannot overflow
)

// A File is an opened Parquet file. It holds no descriptor, and is safe for concurrent use.
type File struct {
	file   files.File
	id     uint64 // unique in the process
	schema *schema
	writer *writer
	digest uint64
	footer span
	groups []group

	mu    sync.Mutex
	means map[*node]int64 // the mean length of a string in a leaf's dictionary
}

type group struct {
	rows int64
	kept *chunkSet
	lock chan struct{} // guards the chunks' page maps
}

// acquire takes the group's lock, unless the context ends first.
func (g *group) acquire(ctx context.Context) error {
	select {
	case g.lock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *group) release() { <-g.lock }

// A chunk is what we keep of one leaf's metadata in one row group.
type chunk struct {
	span
	values       int64 // entries, nulls included
	nulls        int64 // or filter.UnknownNulls
	uncompressed int64
	text         int64 // the length of all strings, or -1
	dictionary   int64 // the stored size of the dictionary page, or 0 if unknown
	index        span  // the offset index
	pages        int32 // data pages, or 0 if unknown
	coded        int32 // data pages that use the dictionary; if pages is unknown, 1 for any
	codec        format.CompressionCodec
	splitsRows   bool // a page may start within a row, which the offset index would not show
	wholePages   bool // some page has an encoding that can only be decoded from its start
	bounds       bounds
	pageMap      atomic.Pointer[pageMap]
}

// A span is a range of bytes in the file.
type span struct{ lo, hi int64 }

func (s span) size() int64 { return s.hi - s.lo }

// Open reads a file's footer.
func Open(ctx context.Context, file files.File) (*File, error) {
	return OpenNanos(ctx, file, func(*arrow.Schema) []int { return nil })
}

// OpenNanos is [Open] for a caller who knows that some INT96 leaves hold nanoseconds. nanos is given the schema that
// Open would give, and returns the numbers of those leaves, counted depth first.
func OpenNanos(ctx context.Context, file files.File, nanos func(*arrow.Schema) []int) (_ *File, err error) {
	defer recoverDamage(&err)
	f := &File{file: file, id: filesOpened.Add(1)}
	var meta footer
	err = withReader(ctx, file, func(r files.Reader) error { return f.readFooter(ctx, r, &meta) })
	if err != nil {
		return nil, err
	}
	if meta.Encryption.Value != nil {
		return nil, errEncrypted
	}
	f.schema, err = sharedSchema(&meta, nil)
	if err != nil {
		return nil, err
	}
	if leaves := nanos(f.schema.arrow); len(leaves) > 0 {
		f.schema, err = sharedSchema(&meta, leaves)
		if err != nil {
			return nil, err
		}
	}
	f.writer = writerOf(meta.CreatedBy)
	if err := f.setGroups(&meta); err != nil {
		return nil, err
	}
	if err := f.checkRows(ctx, meta.Rows); err != nil {
		return nil, err
	}
	return f, nil
}

// withReader calls read with a reader of file. An error from Close wins, since a changed file explains any other.
func withReader(ctx context.Context, file files.File, read func(files.Reader) error) (err error) {
	r, err := file.Open(ctx)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(r.Close(), err) }()
	return read(r)
}

var tails = sync.Pool{New: func() any { return new([tailSize]byte) }}

// readFooter finds, hashes and decodes the footer.
func (f *File) readFooter(ctx context.Context, r files.Reader, meta *footer) error {
	size := f.file.Size()
	if size == 0 {
		return errors.New("the file is empty, so it is not Parquet; write it again or remove it")
	}
	scratch := tails.Get().(*[tailSize]byte)
	defer tails.Put(scratch)
	tail := scratch[:min(size, tailSize)]
	if err := r.ReadAt(ctx, tail, size-int64(len(tail))); err != nil {
		return err
	}
	if size < minFileSize || !bytes.HasSuffix(tail, []byte(magic)) {
		return explain(ctx, r, size, tail)
	}
	inTail := tail[:len(tail)-trailerSize]
	length := int64(binary.LittleEndian.Uint32(tail[len(inTail):]))
	if length > size-minFileSize {
		return damaged("its footer claims %d of the file's %d bytes", length, size)
	}
	if length > maxFooter {
		return fmt.Errorf("the footer of %d bytes is over the limit of 1 GiB; write it with larger row groups", length)
	}
	end := size - trailerSize
	f.footer = span{end - length, end}

	// The footer ends in the tail. If it starts before the tail, that part takes another read.
	raw := make([]byte, length)
	have := min(length, int64(len(inTail)))
	missing := length - have
	copy(raw[missing:], inTail[int64(len(inTail))-have:])
	if missing > 0 {
		if err := r.ReadAt(ctx, raw[:missing], f.footer.lo); err != nil {
			return err
		}
	}
	hash := xxhash.NewWithSeed(uint64(size)) // checkpoints store the digest, so what is hashed must never change
	_, _ = hash.Write(raw[:missing])
	_, _ = hash.Write(tail)
	f.digest = hash.Sum64()
	if _, err := unmarshal(raw, meta); err != nil {
		return damaged("its footer at byte %d cannot be decoded", f.footer.lo)
	}
	return nil
}

func (f *File) setGroups(meta *footer) (err error) {
	f.groups = make([]group, len(meta.RowGroups))
	for i, stored := range meta.RowGroups {
		f.groups[i], err = f.newGroup(meta, stored)
		if err != nil {
			return fmt.Errorf("row group %d: %w", i, err)
		}
	}
	return nil
}

func (f *File) newGroup(meta *footer, stored rowGroup) (group, error) {
	g := group{rows: stored.Rows, lock: make(chan struct{}, 1)}
	if g.rows < 0 || g.rows > maxEntries {
		return g, damaged("it claims %d rows", g.rows)
	}
	if len(stored.Columns) != len(f.schema.leaves) {
		return g, damaged("it has %d columns, but the schema has %d", len(stored.Columns), len(f.schema.leaves))
	}
	g.kept = &chunkSet{chunks: make([]chunk, len(stored.Columns))}
	if g.rows == 0 {
		return g, nil
	}
	for i, leaf := range f.schema.leaves {
		if path := stored.Columns[i].Path; path != "" {
			return g, fmt.Errorf("this is a summary of other files, such as %q; open those instead", path)
		}
		c := &g.kept.chunks[i]
		c.set(&stored.Columns[i], f.footer.lo)
		if c.lo < int64(len(magic)) || c.hi <= c.lo || c.hi > f.footer.lo {
			return g, damaged("column %q claims bytes %d to %d, outside the file's data", leaf.path, c.lo, c.hi)
		}
		maxValues := g.rows
		if leaf.rep > 0 {
			maxValues = maxEntries
		}
		if c.values < g.rows || c.values > maxValues {
			return g, damaged("column %q claims %d values for %d rows", leaf.path, c.values, g.rows)
		}
		c.splitsRows = leaf.rep > 0 && !f.writer.wholeRows
		c.bounds = f.keepBounds(g.kept, meta, leaf, &stored.Columns[i])
	}
	return g, nil
}

// set condenses a chunk's metadata. Optional figures that cannot be true count as unknown.
func (c *chunk) set(stored *columnChunk, dataEnd int64) {
	meta := &stored.Meta
	*c = chunk{
		values:       meta.Values,
		nulls:        filter.UnknownNulls,
		uncompressed: min(max(meta.Uncompressed, 0), maxEntries),
		text:         -1,
		index:        spanWithin(stored.OffsetIndex, stored.OffsetIndexLength, dataEnd),
		codec:        meta.Codec,
		wholePages:   slices.ContainsFunc(meta.Encodings, needsWholePage),
	}
	c.lo = meta.DataOffset
	if at := meta.DictionaryOffset; at > 0 && (at < meta.DataOffset || meta.DataOffset == 0) {
		c.lo = at
		c.dictionary = min(max(meta.DataOffset-at, 0), meta.Compressed)
	}
	c.hi = c.lo + meta.Compressed
	if text, ok := meta.Sizes.Text.Get(); ok && text >= 0 && text <= maxEntries {
		c.text = text
	}
	if nulls, ok := meta.Statistics.Nulls.Get(); ok && nulls >= 0 && nulls <= c.values {
		c.nulls = nulls
	}
	c.setPageCounts(meta)
}

// setPageCounts records how many data pages the chunk has, and how many of them use the dictionary.
func (c *chunk) setPageCounts(meta *columnMeta) {
	for _, count := range meta.PageCounts {
		isData := count.PageType == format.DataPage || count.PageType == format.DataPageV2
		if isData && count.Count > 0 && count.Count < math.MaxInt32-c.pages {
			c.pages += count.Count
			if usesDictionary(count.Encoding) {
				c.coded += count.Count
			}
		}
	}
	if c.pages == 0 && (c.dictionary > 0 || slices.ContainsFunc(meta.Encodings, usesDictionary)) {
		c.coded = 1
	}
}

// allCoded reports whether the footer says that every data page uses the dictionary.
func (c *chunk) allCoded() bool { return c.pages > 0 && c.coded == c.pages }

// spanWithin returns the given bytes, or none unless they all lie before end.
func spanWithin(offset int64, length int32, end int64) span {
	if offset <= 0 || length <= 0 || offset > end-int64(length) {
		return span{}
	}
	return span{offset, offset + int64(length)}
}

func usesDictionary(e format.Encoding) bool {
	return e == format.RLEDictionary || e == format.PlainDictionary //nolint:staticcheck // old files have it
}

func needsWholePage(e format.Encoding) bool {
	return e == format.DeltaBinaryPacked || e == format.DeltaLengthByteArray || e == format.DeltaByteArray ||
		e == format.ByteStreamSplit
}

// Schema returns the file's columns. Files with equal schemas usually share one.
func (f *File) Schema() *arrow.Schema { return f.schema.arrow }

// Digest returns a hash of the file's size, footer and last 64 KiB.
func (f *File) Digest() uint64 { return f.digest }

// Exported reports whether Millrace wrote the file. Its rows may then be a shuffle of those that its metadata describes.
func (f *File) Exported() bool { return f.writer == writerOf("millrace") }

// Close does nothing: a File holds only memory.
func (f *File) Close() error { return nil }
