package table

import (
	"context"
	"errors"

	"github.com/millrace-io/millrace/internal/parts"
	"github.com/millrace-io/millrace/source"
)

// measurer returns the part that can measure the view's first column in a group, with its own numbers for both.
func (v *view) measurer(group int) (_ parts.Measurer, column, within int, ok bool) {
	member, within, err := v.locate(group)
	if err != nil || len(v.outputs) == 0 || v.outputs[0].blank[member] {
		return nil, 0, 0, false
	}
	m := &v.table.members[member]
	column, stored := v.bindings[m.shape].field(0)
	part := m.Part
	if withIndex, hasRange := part.(*ranged); hasRange {
		part = withIndex.Part
	}
	measurer, ok := part.(parts.Measurer)
	return measurer, column, within, ok && stored && column < part.Schema().NumFields()
}

func (v *view) Items(group int) (source.ItemCount, bool) {
	if measurer, column, within, ok := v.measurer(group); ok {
		return measurer.Items(column, within)
	}
	return source.ItemCount{}, false
}

func (v *view) Lengths(ctx context.Context, group int) ([]uint32, error) {
	if measurer, column, within, ok := v.measurer(group); ok {
		return measurer.Lengths(ctx, column, within)
	}
	return nil, errors.ErrUnsupported
}
