//go:build cgo

package main

import (
	"cmp"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/sizing"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/stage"
)

// Python pays about 100 µs for each block, and 10 µs for each of its columns. Blocks of this size keep that
// to a few percent of the whole.
var pythonBlock = sizing.Block{BytesForEachColumn: 512 << 10, MinBytes: 8 << 20, MaxBytes: 1 << 30}

// blockRows returns a read batch size at which what Python pays for a block is small, or 0.
func blockRows(src source.Source, opts millrace.Options) int {
	rowBytes := sizing.RowBytes(src.Layout(), src.Schema())
	batchSize := cmp.Or(opts.BatchSize, opts.GlobalBatchSize/max(opts.WorldSize, 1), sizing.DefaultBatchSize)
	return int(pythonBlock.Rows(src.Schema().NumFields(), rowBytes, int64(batchSize), opts.Memory))
}

// A block is a run of steps that are adjacent in memory. Python imports it at once, and cuts it into views.
type block struct {
	columns []arrow.ArrayData
	ends    []int64 // the row at which each step ends
	coded   bool    // whether codeStrings has replaced a column
}

// newBlock joins steps, which the caller still has to release.
func newBlock(steps []arrow.RecordBatch) (*block, error) {
	b := &block{}
	var rows int64
	for _, step := range steps {
		rows += step.NumRows()
		b.ends = append(b.ends, rows)
	}
	err := stage.Catch(func() error {
		joined, err := gather.Concat(memory.DefaultAllocator, steps)
		if err != nil {
			return err
		}
		defer joined.Release()
		b.columns = columnsOf(joined)
		for _, column := range b.columns {
			column.Retain()
		}
		return nil
	})
	return b, err
}

// codeStrings replaces each column of strings that repeat by a dictionary array.
func (b *block) codeStrings(coder *stringCoder) {
	for i, plain := range b.columns {
		if coded := coder.code(i, plain); coded != nil {
			plain.Release()
			b.columns[i] = coded
			b.coded = true
		}
	}
}

// release does nothing if b is nil.
func (b *block) release() {
	if b != nil {
		gather.Release(b.columns)
	}
}
