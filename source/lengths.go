package source

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/cell"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source/internal/kept"
)

// A Measurer is a source that can tell how long the lists in its first column are, without decoding their items. A null
// list counts as an empty one.
type Measurer interface {
	// Items counts a group's lists from metadata that was read at opening. It reports false if that does not tell.
	Items(group int) (ItemCount, bool)
	// Lengths returns the length of each of a group's lists, or else [errors.ErrUnsupported].
	Lengths(ctx context.Context, group int) ([]uint32, error)
}

// An ItemCount counts the items in some lists, and the lists that are not empty.
type ItemCount struct{ Items, Lists int64 }

// Lengths is [Measurer.Lengths] for any source, and for strings too.
func Lengths(ctx context.Context, src Source, group int) ([]uint32, error) {
	whole := src.Layout().Groups[group]
	if whole.Rows == 0 {
		return nil, nil
	}
	lengths, err := []uint32(nil), errors.ErrUnsupported
	if measurer, ok := src.(Measurer); ok {
		lengths, err = measurer.Lengths(ctx, group)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		lengths, err = readLengths(ctx, src, group)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", NewIndex(src).describe(Request{Group: group, Ranges: []partition.Range{{Hi: whole.Rows}}}), err)
	}
	return lengths, nil
}

func readLengths(ctx context.Context, src Source, group int) (lengths []uint32, _ error) {
	whole := src.Layout().Groups[group]
	for _, ranges := range kept.Regroup([]partition.Range{{Hi: whole.Rows}}, whole.size().RowsPerRead()) {
		result, err := readExactly(ctx, src.Read, Request{Group: group, Ranges: ranges, Mem: memory.DefaultAllocator})
		if err != nil {
			return nil, err
		}
		for _, record := range result.Records {
			column := cell.Find(record.Column(0).Data(), nil)
			length := column.Lengths()
			for row := range int(record.NumRows()) {
				lengths = append(lengths, 0)
				if i := column.At(row); i >= 0 {
					lengths[len(lengths)-1] = uint32(min(length(i), math.MaxUint32))
				}
			}
		}
		result.Release()
	}
	return lengths, nil
}

// Items is known only for a group that is selected whole.
func (s *Selected) Items(group int) (ItemCount, bool) {
	if measurer, ok := s.inner.(Measurer); ok && s.rows[group] == nil {
		return measurer.Items(group)
	}
	return ItemCount{}, s.layout.Groups[group].Rows == 0
}

// Lengths returns those of the selected rows.
func (s *Selected) Lengths(ctx context.Context, group int) ([]uint32, error) {
	measurer, ok := s.inner.(Measurer)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	all, err := measurer.Lengths(ctx, group)
	if err != nil || s.rows[group] == nil {
		return all, err
	}
	lengths := make([]uint32, 0, s.layout.Groups[group].Rows)
	for row := range roaring.Values(s.rows[group]) {
		lengths = append(lengths, all[row])
	}
	return lengths, nil
}
