package transform

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/stage"
)

// PaddingColumn is true in the rows that the pad tail policy repeats.
const PaddingColumn = "_padding"

// WithPadding returns schema with the [PaddingColumn] at its end.
func WithPadding(schema *arrow.Schema) *arrow.Schema {
	metadata := schema.Metadata()
	return arrow.NewSchema(append(schema.Fields(), arrow.Field{Name: PaddingColumn, Type: arrow.FixedWidthTypes.Boolean}), &metadata)
}

// TailOptions configure [Tail].
type TailOptions struct {
	// Size is the number of rows in a full batch.
	Size int64
	// Drop leaves out a batch that is not full.
	Drop bool
	// Pad adds the [PaddingColumn], and fills up a batch that is not full by repeating its rows.
	Pad bool
	// Planned, if set, gives the position in an epoch from which the plan itself repeats rows.
	Planned func(epoch int) int64
	// Allocator holds what is added. The default reuses buffers on the Go heap.
	Allocator memory.Allocator
}

// Tail adds the stage that finishes each epoch of delivered batches, where the plan alone cannot: with padding, or
// after a transform that changes the row count. It looks one batch ahead, so that the last with rows is marked Last.
func Tail(in *stage.Stream[Batch], opts TailOptions) *stage.Stream[Batch] {
	opts.Allocator = pool.Or(opts.Allocator)
	return stage.Loop(in, stage.Config{Name: "tail"}, func(_ context.Context, batches iter.Seq2[Batch, error], emit func(Batch) bool) error {
		var held Batch
		pass := func() {
			if batch := held; batch.Record != nil {
				held = Batch{}
				emit(batch)
			}
		}
		defer pass()
		var schema *arrow.Schema
		for batch, err := range batches {
			if err != nil {
				return err
			}
			rows := batch.Record.NumRows()
			switch empty := rows == 0 || opts.Drop && rows < opts.Size; {
			case empty && held.Record != nil:
				held.End, held.Last = batch.End, batch.Last
			case empty:
				batch.Record = batch.Record.NewSlice(0, 0)
				held = batch
			case opts.Pad:
				pass()
				if schema == nil {
					schema = WithPadding(batch.Record.Schema())
				}
				if batch.Record, err = opts.pad(schema, batch); err != nil {
					return err
				}
				held = batch
			default:
				pass()
				batch.Retain()
				held = batch
			}
			if held.Last {
				pass()
			}
		}
		return nil
	})
}

func (o TailOptions) pad(schema *arrow.Schema, batch Batch) (_ arrow.RecordBatch, err error) {
	record, fresh := batch.Record, batch.Record.NumRows()
	if fresh < o.Size {
		rows := make([]gather.Row, o.Size)
		for i := range rows {
			rows[i].Index = uint32(int64(i) % fresh)
		}
		if record, err = gather.Records(o.Allocator, []arrow.RecordBatch{record}, rows); err != nil {
			return nil, err
		}
		defer record.Release()
	}
	if o.Planned != nil {
		fresh = max(min(fresh, o.Planned(batch.Epoch)-batch.Start.Position()), 0)
	}
	bits := make([]byte, bitutil.BytesForBits(o.Size))
	bitutil.SetBitsTo(bits, fresh, o.Size-fresh, true)
	padding := array.NewBoolean(int(o.Size), memory.NewBufferBytes(bits), nil, 0)
	defer padding.Release()
	return array.NewRecordBatch(schema, append(slices.Clone(record.Columns()), padding), o.Size), nil
}
