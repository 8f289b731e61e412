package parquetread

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/parts"
)

// A footer's count of rows is trusted if it is within one of these limits. If not, it is checked against the pages.
const (
	believedRows        = 1 << 24
	believedRowsPerByte = 16
)

// checkRows compares the row groups' rows with the footer's total, and with what the file can hold.
func (f *File) checkRows(ctx context.Context, total int64) error {
	var rows int64
	size := f.file.Size()
	for i := range f.groups {
		rows += f.groups[i].rows
		if err := parts.CheckRows(rows, size); err != nil {
			return err
		}
	}
	if rows != total && !f.writer.wrongTotal {
		return damaged("its row groups hold %d rows, but its footer says %d", rows, total)
	}
	if rows <= believedRows || rows/believedRowsPerByte <= size {
		return nil
	}
	_, err := f.fetch(ctx, memory.DefaultAllocator, f.countPages)
	return err
}

// countPages checks that the pages of each group's smallest chunk hold all of the group's rows.
func (f *File) countPages(in *fetcher) error {
	smallest := make([]*node, len(f.groups))
	var spans []span
	for i, g := range f.groups {
		if g.rows == 0 || len(f.schema.leaves) == 0 {
			continue
		}
		smallest[i] = slices.MinFunc(f.schema.leaves, func(a, b *node) int {
			return cmp.Compare(g.chunk(a).size(), g.chunk(b).size())
		})
		spans = append(spans, g.chunk(smallest[i]).span)
	}
	if err := in.prefetch(spans); err != nil {
		return err
	}
	s := newScratch(in)
	defer s.free()
	for i, leaf := range smallest {
		if leaf == nil {
			continue
		}
		g := &f.groups[i]
		if _, err := s.scanHeaders(g.chunk(leaf), leaf, g.rows, walk{end: g.rows}); err != nil {
			return fmt.Errorf("row group %d: column %q: %w", i, leaf.path, err)
		}
	}
	return nil
}
