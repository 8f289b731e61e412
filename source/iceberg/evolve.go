package iceberg

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/millrace-io/millrace/internal/conform"
	"github.com/millrace-io/millrace/internal/pool"
)

// rootID stands for the schema itself, as the parent of its columns.
const rootID = -1

// A nameMapping gives ids to the fields of files that were written without any.
type nameMapping map[childName]int

type childName struct {
	parent int
	name   string
}

func (n nameMapping) add(parent int, fields []ice.MappedField) {
	for _, field := range fields {
		if field.FieldID != nil {
			for _, name := range field.Names {
				n[childName{parent, name}] = *field.FieldID
			}
			n.add(*field.FieldID, field.Fields)
		}
	}
}

// index returns where each field id is among the stored children of a struct. Ids in the file outrank the mapping.
func (n nameMapping) index(parent int, stored []arrow.Field) (map[int]int, error) {
	index := make(map[int]int, len(stored))
	for i, field := range stored {
		text, _ := field.Metadata.GetValue(icetable.ArrowParquetFieldIDKey)
		if id, err := strconv.Atoi(text); err == nil && id >= 0 {
			index[id] = i
		} else if id, ok := n[childName{parent, field.Name}]; ok {
			if _, taken := index[id]; !taken {
				index[id] = i
			}
		}
	}
	if len(index) == 0 && len(stored) > 0 && len(n) == 0 {
		return nil, errors.New("the file has no field ids; set the table property " + icetable.DefaultNameMappingKey)
	}
	return index, nil
}

// evolve returns stored data as a field of the table. from is the data's type in the file's schema, which has the ids.
func (p *part) evolve(mem memory.Allocator, data arrow.ArrayData, from arrow.DataType, field ice.NestedField, to arrow.DataType) (arrow.ArrayData, error) {
	if from.ID() == arrow.NULL || to.ID() == arrow.NULL {
		return conform.Nulls(mem, to, data.Len()), nil
	}
	if extension, ok := from.(arrow.ExtensionType); ok {
		from = extension.StorageType()
		data = retype(data, from, data.Children())
		defer data.Release()
	}
	if _, nested := field.Type.(ice.NestedType); !nested {
		return promote(mem, data, to)
	}
	var children []arrow.ArrayData
	defer func() { release(children) }()
	switch t := field.Type.(type) {
	case *ice.StructType:
		stored, ok := from.(*arrow.StructType)
		if !ok {
			break
		}
		index, err := p.names.index(field.ID, stored.Fields())
		if err != nil {
			return nil, err
		}
		for i, inner := range t.FieldList {
			var child arrow.ArrayData
			if at, ok := index[inner.ID]; ok {
				child, err = p.evolve(mem, data.Children()[at], stored.Field(at).Type, inner, to.(*arrow.StructType).Field(i).Type)
			} else {
				child, err = p.absent(mem, inner, to.(*arrow.StructType).Field(i).Type, data.Offset()+data.Len())
			}
			if err != nil {
				return nil, fmt.Errorf("field %q: %w", inner.Name, err)
			}
			children = append(children, child)
		}
		return retype(data, to, children), nil
	case *ice.MapType:
		stored, ok := from.(*arrow.MapType)
		if !ok {
			break
		}
		entries, entry := data.Children()[0], to.(*arrow.MapType).Elem().(*arrow.StructType)
		for i, inner := range t.Fields() {
			child, err := p.evolve(mem, entries.Children()[i], stored.Elem().(*arrow.StructType).Field(i).Type, inner, entry.Field(i).Type)
			if err != nil {
				return nil, err
			}
			children = append(children, child)
		}
		entries = retype(entries, entry, children)
		defer entries.Release()
		return retype(data, to, []arrow.ArrayData{entries}), nil
	case *ice.ListType:
		element := to.(*arrow.ListType).ElemField()
		same := listLike(from, element)
		if same == nil {
			break
		}
		child, err := p.evolve(mem, data.Children()[0], from.(arrow.ListLikeType).Elem(), t.ElementField(), element.Type)
		if err != nil {
			return nil, err
		}
		children = append(children, child)
		list := retype(data, same, children)
		defer list.Release()
		return conform.Cast(mem, list, to)
	}
	return nil, fmt.Errorf("%s cannot be read as %s", from, field.Type)
}

// listLike returns t's kind of list with another element, or nil if t is no list.
func listLike(t arrow.DataType, element arrow.Field) arrow.DataType {
	switch t := t.(type) {
	case *arrow.ListType:
		return arrow.ListOfField(element)
	case *arrow.LargeListType:
		return arrow.LargeListOfField(element)
	case *arrow.FixedSizeListType:
		return arrow.FixedSizeListOfField(t.Len(), element)
	}
	return nil
}

// retype returns data's own buffers under another type, with the given children.
func retype(data arrow.ArrayData, to arrow.DataType, children []arrow.ArrayData) arrow.ArrayData {
	return array.NewData(to, data.Len(), data.Buffers(), children, data.NullN(), data.Offset())
}

// promote converts a primitive column.
func promote(mem memory.Allocator, data arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
	from := data.DataType()
	switch to := to.(type) {
	case arrow.ExtensionType:
		storage, err := promote(mem, data, to.StorageType())
		if err != nil {
			return nil, err
		}
		defer storage.Release()
		return retype(storage, to, nil), nil
	case *arrow.StringType:
		if from.ID() == arrow.BINARY { // as older Impala and Hive write strings
			return retype(data, to, nil), nil
		}
	case *arrow.TimestampType:
		// Whether values are instants is the table's to say: the INT96 of Hive and Spark does not tell.
		unit := int64(to.Unit.Multiplier())
		if stored, ok := from.(*arrow.TimestampType); ok && stored.Unit > to.Unit {
			return mapTimes(mem, data, to, func(ns int64) int64 { return (ns - (ns%unit+unit)%unit) / unit }), nil
		} else if ok {
			data = retype(data, &arrow.TimestampType{Unit: stored.Unit, TimeZone: to.TimeZone}, nil)
			defer data.Release()
		} else if from.ID() == arrow.DATE32 { // by way of seconds, so that Cast checks the range
			data = mapTimes(mem, data, &arrow.TimestampType{TimeZone: to.TimeZone}, func(days int32) int64 { return int64(days) * 86400 })
			defer data.Release()
		}
	}
	return conform.Cast(mem, data, to)
}

func mapTimes[T int32 | int64](mem memory.Allocator, data arrow.ArrayData, to arrow.DataType, f func(T) int64) arrow.ArrayData {
	end := data.Offset() + data.Len()
	values := pool.Buffer(mem, 8*end)
	defer values.Release()
	out := pool.Cast[int64](values.Bytes())
	for i := data.Offset(); i < end; i++ {
		out[i] = f(pool.Cast[T](data.Buffers()[1].Bytes())[i])
	}
	return array.NewData(to, data.Len(), []*memory.Buffer{data.Buffers()[0], values}, nil, data.NullN(), data.Offset())
}
