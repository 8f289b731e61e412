package parquetread

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/source"
)

// itemsOf returns the leaf of a column of lists of single values, or nil for any other column.
func (f *File) itemsOf(column int) *node {
	if n := f.schema.columns[column]; n.isList() && n.children[0].isLeaf() {
		return n.children[0]
	}
	return nil
}

// Items counts a column's lists in a row group from the footer. A null item is taken for an empty list.
func (f *File) Items(column, group int) (source.ItemCount, bool) {
	leaf, g := f.itemsOf(column), &f.groups[group]
	if leaf == nil || g.rows == 0 {
		return source.ItemCount{}, g.rows == 0
	}
	c := g.chunk(leaf)
	if c == nil || !f.writer.countsEmptyLists || c.nulls < 0 || c.nulls > g.rows {
		return source.ItemCount{}, false
	}
	return source.ItemCount{Items: c.values - c.nulls, Lists: g.rows - c.nulls}, true
}

// Lengths returns the length of each of a column's lists in a row group. It reads only the levels at the pages' starts,
// as far as the codec allows.
func (f *File) Lengths(ctx context.Context, column, group int) ([]uint32, error) {
	leaf, g := f.itemsOf(column), &f.groups[group]
	if leaf == nil {
		return nil, errors.ErrUnsupported
	}
	if err := f.load(ctx, leaf); err != nil {
		return nil, err
	}
	var lengths []uint32
	_, err := f.fetch(ctx, memory.DefaultAllocator, func(in *fetcher) (err error) {
		s := newScratch(in)
		defer s.free()
		lengths, err = s.measureLists(g.chunk(leaf), leaf)
		return err
	})
	if err == nil && int64(len(lengths)) != g.rows {
		err = damaged("its pages hold %d rows, not %d", len(lengths), g.rows)
	}
	if err != nil {
		return nil, fmt.Errorf("column %q: %w", leaf.path, err)
	}
	return lengths, nil
}

// levelsRead is how much of a page is read with its header, in the hope that it holds the levels.
const levelsRead = 8 << 10

func (s *scratch) measureLists(c *chunk, leaf *node) (lengths []uint32, err error) {
	p := &s.page
	for at, seen := c.lo, int64(0); seen < c.values; at = p.body.hi {
		if at >= c.hi {
			return nil, damaged("its pages hold %d of its %d values", seen, c.values)
		}
		readTo := min(at+levelsRead, c.hi)
		if err := s.pages.readHeader(p, c, at, readTo); err != nil {
			return nil, atPage(at, err)
		}
		if !p.isData() || p.entries() == 0 {
			continue
		}
		seen += int64(p.entries())
		if lengths, err = s.measurePage(lengths, p, c, leaf, readTo); err != nil {
			return nil, atPage(at, err)
		}
	}
	return lengths, nil
}

// measurePage appends the lengths of the lists that start in a page. Its first items may belong to the last list so far.
func (s *scratch) measurePage(lengths []uint32, p *page, c *chunk, leaf *node, readTo int64) ([]uint32, error) {
	rep, def, err := s.pageLevels(p, c, leaf, readTo, true)
	if err != nil {
		return nil, err
	}
	for at := 0; at < p.entries(); at += levelBlock {
		n := min(levelBlock, p.entries()-at)
		if err := rep.levels(s.rep[:n], leaf.rep); err != nil {
			return nil, err
		}
		allItems := def.skipRepeats(n, leaf.def)
		if !allItems {
			if err := def.levels(s.def[:n], leaf.def); err != nil {
				return nil, err
			}
		}
		if len(lengths) == 0 && s.rep[0] != 0 {
			return nil, damaged("its first page starts within a row")
		}
		for lo := 0; lo < n; {
			if s.rep[lo] == 0 {
				lengths = append(lengths, 0)
			}
			entries := n - lo
			if next := bytes.IndexByte(s.rep[lo+1:n], 0); next >= 0 {
				entries = next + 1
			}
			if allItems || s.def[lo] >= leaf.slot {
				lengths[len(lengths)-1] += uint32(entries)
			}
			lo += entries
		}
	}
	return lengths, nil
}
