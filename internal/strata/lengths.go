package strata

import (
	"context"
	"math/bits"

	"github.com/millrace-io/millrace/internal/cell"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/internal/parallel"
	"github.com/millrace-io/millrace/source"
)

// Lengths returns, for each of a source's rows, a code for the length of its list or string in a column. Longer ones have
// higher codes, and those that share a code differ by at most 6%, up to half a million.
func Lengths(ctx context.Context, src source.Source, column string, workers int) ([]uint8, error) {
	measured, err := source.Project(ctx, src, []string{column})
	if err != nil {
		return nil, option.Errorf("%s: %w", option.Label("group_by_length"), err)
	}
	defer measured.Close()
	if schema := measured.Schema(); schema.NumFields() != 1 || !cell.HasLength(cell.Plain(schema.Field(0).Type)) {
		return nil, option.Errorf("%s: %q has no lengths; name one column of lists or strings", option.Label("group_by_length"), column)
	}

	layout := src.Layout()
	codes := make([]uint8, layout.Rows())
	ofGroup := make([][]uint8, len(layout.Groups))
	rest := codes
	for i, group := range layout.Groups {
		ofGroup[i], rest = rest[:group.Rows], rest[group.Rows:]
	}
	err = parallel.For(ctx, max(workers, layout.Readers), len(ofGroup), func(ctx context.Context, group int) error {
		lengths, err := source.Lengths(ctx, measured, group)
		for row, length := range lengths {
			ofGroup[group][row] = codeOf(length)
		}
		return err
	})
	return codes, err
}

// codeOf keeps the first five bits of a length, as a float does.
func codeOf(length uint32) uint8 {
	shift := max(bits.Len32(length)-5, 0)
	return uint8(min(uint32(shift)<<4+length>>shift, 255))
}
