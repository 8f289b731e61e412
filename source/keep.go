package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source/internal/kept"
)

// A Selected is a [Sparse] source that holds only some rows of an inner source, in the same groups. [Select] and [Keep]
// make one. It is also a [Projector], a [Zoner], a [Subsetter] and a [ColumnLister], as far as the inner source is.
type Selected struct {
	inner     Source
	whole     []Group           // the inner source's groups
	rows      []*roaring.Bitmap // for each group; nil for all of it
	layout    Layout
	scanned   int64
	selection *Selection // nil unless Select made it
	close     func() error
}

// Keep returns the source of some of src's rows. rows has an entry for each group: the numbers of the rows to keep,
// counted from the group's first, or nil for all. The bitmaps must not be changed afterwards.
//
// Closing the result closes src. If there is an error, src stays open.
func Keep(src Source, rows []*roaring.Bitmap) (*Selected, error) {
	s, err := keep(src, rows)
	if err != nil {
		return nil, err
	}
	s.layout.Selected = kept.Digest(s.layout.Selected, s.rows)
	return s, nil
}

// keep is Keep without the digest.
func keep(src Source, rows []*roaring.Bitmap) (*Selected, error) {
	layout := src.Layout()
	if len(rows) != len(layout.Groups) {
		return nil, fmt.Errorf("there are rows to keep for %d groups, but the source has %d", len(rows), len(layout.Groups))
	}
	s := &Selected{inner: src, whole: layout.Groups, rows: slices.Clone(rows), layout: layout, close: src.Close}
	s.layout.Groups = slices.Clone(layout.Groups)
	if earlier, ok := src.(interface{ Scanned() int64 }); ok {
		s.scanned = earlier.Scanned()
	}
	for i, group := range s.whole {
		wanted := rows[i]
		if wanted == nil {
			continue
		}
		if !wanted.IsEmpty() && int64(wanted.Maximum()) >= group.Rows {
			return nil, fmt.Errorf("%s: row %d is to be kept, but its group ends at row %d",
				layout.Files[group.File].Name, group.First+int64(wanted.Maximum()), group.First+group.Rows-1)
		}
		if int64(wanted.GetCardinality()) == group.Rows {
			s.rows[i] = nil
		} else {
			s.layout.Groups[i] = group.withSize(group.size().Shrink(wanted))
		}
	}
	return s, nil
}

func (g Group) size() kept.Size {
	return kept.Size{Rows: g.Rows, Bytes: g.Bytes, Stored: g.Stored, Overhead: g.Overhead}
}

func (g Group) withSize(s kept.Size) Group {
	return Group{File: g.File, First: g.First, Rows: s.Rows, Bytes: s.Bytes, Stored: s.Stored, Overhead: s.Overhead}
}

// Schema is that of the inner source.
func (s *Selected) Schema() *arrow.Schema { return s.inner.Schema() }

// Layout counts only the selected rows. A group's First is still that of the stored group.
func (s *Selected) Layout() Layout { return s.layout }

// Close closes the inner source.
func (s *Selected) Close() error { return s.close() }

// Scanned returns the bytes that [Select] fetched to find the rows, including those of any earlier selection.
func (s *Selected) Scanned() int64 { return s.scanned }

// Read returns the requested rows, which count only those selected. It skips long runs of other rows, and reads and
// discards short ones.
func (s *Selected) Read(ctx context.Context, req Request) (Result, error) {
	return s.read(ctx, s.inner.Read, req)
}

func (s *Selected) read(ctx context.Context, inner readFunc, req Request) (Result, error) {
	if req.Group < 0 || req.Group >= len(s.rows) {
		return Result{}, fmt.Errorf("no group %d among %d", req.Group, len(s.rows))
	}
	if s.rows[req.Group] == nil {
		return inner(ctx, req)
	}
	if err := kept.CheckRanges(req.Ranges, s.layout.Groups[req.Group].Rows); err != nil {
		return Result{}, err
	}
	var fetched int64
	fetch := func(ranges []partition.Range) ([]arrow.RecordBatch, error) {
		innerReq := req
		innerReq.Ranges = ranges
		result, err := readExactly(ctx, inner, innerReq)
		fetched += result.Fetched
		return result.Records, err
	}
	reader := kept.Reader{Size: s.whole[req.Group].size(), Rows: s.rows[req.Group], Mem: req.Mem, Fetch: fetch}
	records, err := reader.Read(req.Ranges)
	if err != nil {
		return Result{}, err
	}
	return Result{Records: records, Fetched: fetched}, nil
}

// FileRow returns the number within its file of a group's row.
func (s *Selected) FileRow(group int, row int64) int64 {
	if rows := s.rows[group]; rows != nil {
		innerRow, _ := rows.Select(uint32(row)) // it fails only out of range
		row = int64(innerRow)
	}
	if sparse, ok := s.inner.(Sparse); ok {
		return sparse.FileRow(group, row)
	}
	return s.whole[group].First + row
}

// Project returns other columns of the same rows.
func (s *Selected) Project(ctx context.Context, columns []string) (Source, error) {
	src, err := Project(ctx, s.inner, columns)
	if err != nil {
		return nil, err
	}
	projected, err := keep(src, s.rows)
	if err != nil {
		return nil, errors.Join(err, src.Close())
	}
	projected.layout.Settings = s.layout.Settings
	projected.layout.Selected = s.layout.Selected
	return projected, nil
}

// TableColumns returns the columns that Project can give, or nil if the inner source does not say.
func (s *Selected) TableColumns() []string { return TableColumns(s.inner) }

// Zones gives the inner source's zones, renumbered to count only the selected rows.
func (s *Selected) Zones(ctx context.Context, req ZoneRequest) (ZoneResult, error) {
	result, err := zonesOf(ctx, s.inner, req)
	if err != nil || s.rows[req.Group] == nil {
		return result, err
	}
	result.Zones = kept.Zones(result.Zones, s.rows[req.Group])
	return result, nil
}

// storedRows returns the number that each row of a group has in the stored group, or nil if the numbers are the same.
func storedRows(src Source, group int) *roaring.Bitmap {
	if s, ok := src.(interface{ storedRows(int) *roaring.Bitmap }); ok { // a Selected, or a source that embeds one
		return s.storedRows(group)
	}
	sparse, ok := src.(Sparse)
	g := src.Layout().Groups[group]
	if !ok || g.Rows == 0 {
		return nil
	}
	if last := g.Rows - 1; sparse.FileRow(group, last) == g.First+last {
		return nil
	}
	stored := roaring.New()
	for row := range g.Rows {
		stored.Add(uint32(sparse.FileRow(group, row) - g.First))
	}
	return stored
}

func (s *Selected) storedRows(group int) *roaring.Bitmap {
	return kept.Compose(storedRows(s.inner, group), s.rows[group])
}
