package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	ice "github.com/apache/iceberg-go"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/conform"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/internal/parquet/parquetread"
	"github.com/millrace-io/millrace/internal/parts"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
)

// A part is a Parquet file seen through a reader. It is a [table.Part], a [table.Zoner], a [parts.Coder], a
// [parts.Trimmer], a [parts.Measurer] and a [parts.Nester].
type part struct {
	*parquetread.File
	*reader
	fileIndex
	identity map[int]any // the values that the file's partition gives to fields
}

func (r *reader) part(stored *parquetread.File, identity map[int]any) (*part, error) {
	index, ok := r.indexes.Load(stored.Schema())
	if !ok {
		made, err := r.indexOf(stored)
		if err != nil {
			return nil, err
		}
		index, _ = r.indexes.LoadOrStore(stored.Schema(), made)
	}
	return &part{stored, r, index.(fileIndex), identity}, nil
}

func (p *part) Schema() *arrow.Schema { return p.arrow }

// Dictionaries is never called: no Iceberg type is a dictionary.
func (p *part) Dictionaries(context.Context, int) ([]arrow.Array, error) {
	return nil, errors.ErrUnsupported
}

// stored returns the file's own columns for those of the table that it has.
func (p *part) stored(columns []int) []int {
	stored := make([]int, 0, len(columns))
	for _, c := range columns {
		if i, ok := p.places[c]; ok {
			stored = append(stored, i)
		}
	}
	return stored
}

func (p *part) Trim(columns []int) { p.File.Trim(p.stored(columns)) }

func (p *part) Items(column, group int) (source.ItemCount, bool) {
	if at, stored := p.places[column]; stored {
		return p.File.Items(at, group)
	}
	return source.ItemCount{}, false
}

func (p *part) Lengths(ctx context.Context, column, group int) ([]uint32, error) {
	if at, stored := p.places[column]; stored {
		return p.File.Lengths(ctx, at, group)
	}
	return nil, errors.ErrUnsupported
}

func (p *part) Groups(ctx context.Context, columns []int) ([]source.Group, error) {
	var growth int64 // bytes in each row, of the columns that the file lacks
	for _, c := range columns {
		field := p.readable[c].NestedField
		if hasVariant(field.Type) {
			return nil, option.Errorf("column %q: the variant type is not supported; leave it out with %s",
				field.Name, option.Name("columns"))
		}
		if _, stored := p.places[c]; stored {
			continue
		}
		value, err := p.absent(memory.DefaultAllocator, field, p.readable[c].arrow.Type, 1)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", field.Name, err)
		}
		growth += gather.Size(value)
		value.Release()
	}
	groups, err := p.File.Groups(ctx, p.stored(columns))
	for i := range groups {
		groups[i].Bytes += growth * groups[i].Rows
	}
	return groups, err
}

func hasVariant(t ice.Type) bool {
	if nested, ok := t.(ice.NestedType); ok {
		return slices.ContainsFunc(nested.Fields(), func(field ice.NestedField) bool { return hasVariant(field.Type) })
	}
	_, is := t.(ice.VariantType)
	return is
}

func (p *part) Read(ctx context.Context, columns []int, req source.Request) (source.Result, error) {
	return p.ReadCoded(ctx, columns, make([]bool, len(columns)), req)
}

func (p *part) ReadCoded(ctx context.Context, columns []int, codable []bool, req source.Request) (source.Result, error) {
	var unchanged []bool // for each stored column
	for i, c := range columns {
		if at, ok := p.places[c]; ok {
			unchanged = append(unchanged, codable[i] && arrow.TypeEqual(p.Field(at).Type, p.readable[c].arrow.Type))
		}
	}
	stored, err := p.File.ReadCoded(ctx, p.stored(columns), unchanged, req)
	if err != nil {
		return source.Result{}, err
	}
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = p.readable[c].arrow
	}
	schema := arrow.NewSchema(fields, nil)
	return parts.Convert(stored, func(record arrow.RecordBatch) (arrow.RecordBatch, error) {
		return p.record(req.Mem, schema, columns, record)
	})
}

// record makes the table's columns from a record of those that the file stores.
func (p *part) record(mem memory.Allocator, schema *arrow.Schema, columns []int, stored arrow.RecordBatch) (arrow.RecordBatch, error) {
	made := make([]arrow.ArrayData, len(columns))
	defer gather.Release(made)
	next := 0 // the stored record's next column
	for i, c := range columns {
		field := p.readable[c].NestedField
		to := p.readable[c].arrow.Type
		var err error
		if at, ok := p.places[c]; ok {
			made[i], err = p.evolve(mem, stored.Column(next).Data(), p.Field(at).Type, field, to)
			next++
		} else {
			made[i], err = p.absent(mem, field, to, int(stored.NumRows()))
		}
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", field.Name, err)
		}
	}
	return gather.Record(schema, made, int(stored.NumRows())), nil
}

// Zones asks the file, under its own names.
func (p *part) Zones(ctx context.Context, column int, req source.ZoneRequest) (source.ZoneResult, error) {
	c := p.readable[column]
	at, ok := p.places[column]
	if !ok && len(req.Path) == 1 {
		return p.absentZone(ctx, c.NestedField, c.arrow.Type, req.Group)
	}
	if !ok {
		return source.ZoneResult{}, nil
	}
	path, from, to := p.follow(c, p.Field(at), req.Path[1:])
	if path == nil || !keepsValues(from, to) {
		return source.ZoneResult{}, nil
	}
	req.Path = path
	result, err := p.File.Zones(ctx, at, req)
	result.Zones = parts.Typed(result.Zones, from)
	return result, err
}

// follow goes down through a column's structs, by the table's names for their fields. It returns the file's path to the
// last field, and that field's type in the file and in the table. The path is nil if the file lacks the field.
func (p *part) follow(c column, stored arrow.Field, names []string) (path []string, from, to arrow.DataType) {
	field := c.NestedField
	to = c.arrow.Type
	path = []string{stored.Name}
	for _, name := range names {
		fileStruct, inFile := stored.Type.(*arrow.StructType)
		tableStruct, inTable := to.(*arrow.StructType)
		if !inFile || !inTable {
			return nil, nil, nil
		}
		children, _ := p.names.index(field.ID, fileStruct.Fields())
		i, _ := tableStruct.FieldIdx(name)
		field = field.Type.(*ice.StructType).FieldList[i]
		to = tableStruct.Field(i).Type
		child, ok := children[field.ID]
		if !ok {
			return nil, nil, nil
		}
		stored = fileStruct.Field(child)
		path = append(path, stored.Name)
	}
	return path, conform.Plain(stored.Type), to
}

// keepsValues reports whether a stored type is read as the table's without rounding, and without a change of meaning.
// Only then do the file's statistics hold.
func keepsValues(from, to arrow.DataType) bool {
	unified, err := conform.Unify(from, to)
	return err == nil && (arrow.TypeEqual(unified, to) || arrow.IsBaseBinary(to.ID()))
}

func (p *part) absentZone(ctx context.Context, field ice.NestedField, to arrow.DataType, group int) (source.ZoneResult, error) {
	groups, err := p.File.Groups(ctx, nil)
	if err != nil {
		return source.ZoneResult{}, err
	}
	data, err := p.absent(memory.DefaultAllocator, field, to, 1)
	if err != nil {
		return source.ZoneResult{}, err
	}
	defer data.Release()
	value := array.MakeFromData(data)
	defer value.Release()
	zone := filter.Constant(value, 0, partition.Range{Hi: groups[group].Rows})
	return source.ZoneResult{Zones: []filter.Zone{zone}}, nil
}
