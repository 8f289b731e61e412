package source

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/millrace-io/millrace/internal/pattern"
)

// A ColumnLister is a [Projector] that can name every column of the underlying table. It lets a filter spell a column
// that is not delivered in any letter case.
type ColumnLister interface {
	TableColumns() []string
}

// Project is [Projector.Project] for any source. One that is not a Projector can give only its own columns, and still
// reads them all.
func Project(ctx context.Context, src Source, columns []string) (Source, error) {
	if projector, ok := src.(Projector); ok {
		return projector.Project(ctx, columns)
	}
	columns, err := pattern.Expand(columns, namesOf(src.Schema()))
	if err != nil {
		return nil, fmt.Errorf("%w; the columns are %q", err, TableColumns(src))
	}
	n := narrowed{Source: src}
	var fields []arrow.Field
	for _, name := range columns {
		found := src.Schema().FieldIndices(name)
		if len(found) == 0 {
			return nil, fmt.Errorf("%w %q; the columns are %q", ErrNoColumn, name, TableColumns(src))
		}
		n.columns = append(n.columns, found[0])
		fields = append(fields, src.Schema().Field(found[0]))
	}
	n.schema = arrow.NewSchema(fields, new(src.Schema().Metadata()))
	return n, nil
}

// TableColumns returns the names that [Project] accepts, or nil if they are unknown.
func TableColumns(src Source) []string {
	switch src := src.(type) {
	case ColumnLister:
		return src.TableColumns()
	case Projector:
		return nil
	}
	return namesOf(src.Schema())
}

func namesOf(schema *arrow.Schema) []string {
	names := make([]string, schema.NumFields())
	for i := range names {
		names[i] = schema.Field(i).Name
	}
	return names
}

// A narrowed source reads another and drops some of its columns.
type narrowed struct {
	Source
	schema  *arrow.Schema
	columns []int
}

func (n narrowed) Schema() *arrow.Schema { return n.schema }
func (n narrowed) Close() error          { return nil }

func (n narrowed) Read(ctx context.Context, req Request) (Result, error) {
	read, err := n.Source.Read(ctx, req)
	if err != nil {
		return Result{}, err
	}
	defer read.Release()
	result := Result{Fetched: read.Fetched}
	arrays := make([]arrow.Array, len(n.columns))
	for _, record := range read.Records {
		for i, column := range n.columns {
			arrays[i] = record.Column(column)
		}
		result.Records = append(result.Records, array.NewRecordBatch(n.schema, arrays, record.NumRows()))
	}
	return result, nil
}

func (n narrowed) Zones(ctx context.Context, req ZoneRequest) (ZoneResult, error) {
	return zonesOf(ctx, n.Source, req)
}
