package source

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/alias"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/partition"
)

// RowColumn holds each row's number in its source.
const RowColumn = "_row"

// WithRowIDs returns src with the int64 [RowColumn] at its end. Rows are numbered from 0 in stored order, before any
// [Selection] of src, so a row has the same number under every filter and in every subset. The layout is that of src,
// and so is the order that a loader gives. Closing the result closes src.
func WithRowIDs(src Source) (Source, error) {
	if src.Schema().HasField(RowColumn) {
		return nil, option.Errorf("row ids are asked for, but there is a column %q already; leave it out with %s", RowColumn, option.Name("columns"))
	}
	if blend, ok := src.(interface{ WithRowIDs() (Source, error) }); ok { // it numbers each source's rows apart
		return blend.WithRowIDs()
	}
	return withRowIDs(src), nil
}

// withRowIDs numbers the rows beneath any selections, and puts copies of the selections back on top.
func withRowIDs(src Source) Source {
	selected, ok := alias.Resolve(src).(*Selected)
	if !ok {
		return number(src, src.Schema().NumFields())
	}
	same := *selected
	same.inner = withRowIDs(selected.inner)
	same.close = src.Close
	return &same
}

// A numbered source has the row ids among the columns of another.
type numbered struct {
	Source
	schema *arrow.Schema
	column int
	index  Index
}

func number(src Source, column int) *numbered {
	return &numbered{Source: src, schema: withRowColumn(src.Schema(), column), column: column, index: NewIndex(src)}
}

func withRowColumn(schema *arrow.Schema, column int) *arrow.Schema {
	fields := slices.Insert(schema.Fields(), column, arrow.Field{Name: RowColumn, Type: arrow.PrimitiveTypes.Int64})
	return arrow.NewSchema(fields, new(schema.Metadata()))
}

func (n *numbered) Schema() *arrow.Schema { return n.schema }

func (n *numbered) Read(ctx context.Context, req Request) (Result, error) {
	return n.read(ctx, n.Source.Read, req)
}

func (n *numbered) read(ctx context.Context, inner readFunc, req Request) (Result, error) {
	read, err := readExactly(ctx, inner, req)
	if err != nil {
		return Result{}, err
	}
	defer read.Release()
	ids := n.ids(req)
	defer ids.Release()
	result := Result{Fetched: read.Fetched}
	var lo int64
	for _, record := range read.Records {
		recordIDs := array.NewSlice(ids, lo, lo+record.NumRows())
		columns := slices.Insert(slices.Clone(record.Columns()), n.column, recordIDs)
		result.Records = append(result.Records, gather.CodedRecord(n.schema, columns, record.NumRows()))
		recordIDs.Release()
		lo += record.NumRows()
	}
	return result, nil
}

// ids returns the numbers of the requested rows.
func (n *numbered) ids(req Request) arrow.Array {
	rows := int(partition.Rows(req.Ranges))
	buffer := pool.Buffer(req.Mem, 8*rows)
	defer buffer.Release()
	ids := pool.Cast[int64](buffer.Bytes())[:0]
	first := n.index.start(req.Group)
	for _, r := range req.Ranges {
		for row := r.Lo; row < r.Hi; row++ {
			ids = append(ids, first+row)
		}
	}
	data := array.NewData(arrow.PrimitiveTypes.Int64, rows, []*memory.Buffer{nil, buffer}, nil, 0, 0)
	defer data.Release()
	return array.NewInt64Data(data)
}

func (n *numbered) Project(ctx context.Context, columns []string) (Source, error) {
	column := slices.Index(columns, RowColumn)
	if column < 0 {
		return Project(ctx, n.Source, columns)
	}
	others, err := Project(ctx, n.Source, slices.Delete(slices.Clone(columns), column, column+1))
	if err != nil {
		return nil, err
	}
	return number(others, column), nil
}

func (n *numbered) TableColumns() []string { return TableColumns(n.Source) }

func (n *numbered) FileRow(group int, row int64) int64 {
	_, fileRow := n.index.Origin(group, row)
	return fileRow
}

func (n *numbered) Subsets(ctx context.Context) ([]string, error) { return subsetsOf(ctx, n.Source) }

func (n *numbered) OpenSubset(ctx context.Context, name string) (Source, error) {
	subset, err := openSubset(ctx, n.Source, name)
	if err != nil {
		return nil, err
	}
	return withRowIDs(subset), nil
}
