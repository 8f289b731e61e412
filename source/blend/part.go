package blend

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/parts"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
)

// A numbered source is a table.Part that has the SourceColumn after the source's own.
type numbered struct {
	src    source.Source
	schema *arrow.Schema
	number int32
}

func newNumbered(src source.Source, number int) numbered {
	fields := append(src.Schema().Fields(), arrow.Field{Name: SourceColumn, Type: arrow.PrimitiveTypes.Int32})
	return numbered{src, arrow.NewSchema(fields, new(src.Schema().Metadata())), int32(number)}
}

func (n numbered) Schema() *arrow.Schema { return n.schema }
func (n numbered) Digest() uint64        { return 0 } // the blend lists the source's own files
func (n numbered) Close() error          { return nil }

func (n numbered) Groups(context.Context, []int) ([]source.Group, error) {
	groups := slices.Clone(n.src.Layout().Groups)
	for i := range groups {
		groups[i].Bytes += groups[i].Rows * int64(arrow.Int32SizeBytes)
	}
	return groups, nil
}

func (n numbered) Read(ctx context.Context, columns []int, req source.Request) (source.Result, error) {
	result, err := n.src.Read(ctx, req)
	if err != nil {
		return source.Result{}, err
	}
	return n.choose(req.Mem, result, columns, nil)
}

func (n numbered) ReadCoded(ctx context.Context, columns []int, codable []bool, req source.Request) (source.Result, error) {
	result, err := source.ReadCoded(ctx, n.src, req)
	if err != nil {
		return source.Result{}, err
	}
	return n.choose(req.Mem, result, columns, codable)
}

// choose returns some columns of a result, and decodes those that are not codable. A nil codable decodes none.
func (n numbered) choose(mem memory.Allocator, result source.Result, columns []int, codable []bool) (source.Result, error) {
	schema := parts.SchemaOf(n.schema, columns)
	return parts.Convert(result, func(record arrow.RecordBatch) (arrow.RecordBatch, error) {
		rows := int(record.NumRows())
		chosen := make([]arrow.ArrayData, len(columns))
		defer gather.Release(chosen)
		for i, column := range columns {
			if column == int(record.NumCols()) {
				chosen[i] = repeat(mem, n.number, rows)
				continue
			}
			chosen[i] = record.Column(column).Data()
			chosen[i].Retain()
			if codable == nil || codable[i] {
				continue
			}
			if err := gather.Decode(mem, chosen[i:i+1]); err != nil {
				return nil, err
			}
		}
		return gather.Record(schema, chosen, rows), nil
	})
}

func repeat(mem memory.Allocator, value int32, n int) arrow.ArrayData {
	buffer := pool.Buffer(mem, n*arrow.Int32SizeBytes)
	defer buffer.Release()
	values := pool.Cast[int32](buffer.Bytes())
	for i := range values {
		values[i] = value
	}
	return array.NewData(arrow.PrimitiveTypes.Int32, n, []*memory.Buffer{nil, buffer}, nil, 0, 0)
}

func (n numbered) Items(column, group int) (source.ItemCount, bool) {
	if measurer, ok := n.src.(source.Measurer); ok && column == 0 {
		return measurer.Items(group)
	}
	return source.ItemCount{}, false
}

func (n numbered) Lengths(ctx context.Context, column, group int) ([]uint32, error) {
	if measurer, ok := n.src.(source.Measurer); ok && column == 0 {
		return measurer.Lengths(ctx, group)
	}
	return nil, errors.ErrUnsupported
}

// Dictionaries reads one row, since all of a source's records have the same dictionaries.
func (n numbered) Dictionaries(ctx context.Context, column int) ([]arrow.Array, error) {
	group := slices.IndexFunc(n.src.Layout().Groups, func(g source.Group) bool { return g.Rows > 0 })
	if group < 0 {
		return nil, nil
	}
	result, err := n.src.Read(ctx, source.Request{Group: group, Ranges: []partition.Range{{Hi: 1}}, Mem: memory.DefaultAllocator})
	if err != nil {
		return nil, err
	}
	defer result.Release()
	var dictionaries []arrow.Array
	for _, record := range result.Records {
		if record.NumRows() > 0 {
			dictionaries = append(dictionaries, array.MakeFromData(record.Column(column).Data().Dictionary()))
		}
	}
	return dictionaries, nil
}
