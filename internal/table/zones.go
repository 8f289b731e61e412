package table

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
)

// Zones answers for a column that a file lacks or has in its path, and asks the file about the rest.
func (v *view) Zones(ctx context.Context, req source.ZoneRequest) (source.ZoneResult, error) {
	member, within, err := v.locate(req.Group)
	if err != nil {
		return source.ZoneResult{}, err
	}
	if len(req.Path) == 0 || !v.schema.HasField(req.Path[0]) {
		return source.ZoneResult{}, fmt.Errorf("no column %q", req.Path)
	}
	rows := partition.Range{Hi: v.layout.Groups[req.Group].Rows}
	if rows.Len() == 0 {
		return source.ZoneResult{}, nil
	}
	m, i := &v.table.members[member], v.schema.FieldIndices(req.Path[0])[0]
	out, nulls := v.outputs[i], source.ZoneResult{Zones: []filter.Zone{{Rows: rows, Nulls: rows.Len(), NoNaN: true}}}
	field, stored := v.bindings[m.shape].field(i)
	if !stored {
		switch constant := v.constant(member, out); {
		case constant == nil:
			return nulls, nil
		case len(req.Path) > 1:
			return source.ZoneResult{}, nil
		default:
			return source.ZoneResult{Zones: []filter.Zone{filter.Constant(constant, 0, rows)}}, nil
		}
	}
	own := descend(m.Schema().Field(field).Type, req.Path[1:])
	if own == arrow.Null || out.blank[member] {
		return nulls, nil
	}
	zoner, ok := m.Part.(Zoner)
	if !ok || own == nil {
		return source.ZoneResult{}, nil
	}
	req.Group = within
	result, err := zoner.Zones(ctx, field, req)
	if err == nil && !arrow.TypeEqual(own, descend(out.Type, req.Path[1:])) {
		zones := result.Zones
		result.Zones = make([]filter.Zone, len(zones))
		for i, zone := range zones {
			if zone.Type == nil {
				zone.Type = own
			}
			result.Zones[i] = zone
		}
	}
	return result, err
}

// descend returns the type of the values at a path of struct fields: the null type if a field is missing, and nil if
// the path leads through anything else.
func descend(t arrow.DataType, path []string) arrow.DataType {
	switch t := t.(type) {
	case *arrow.NullType:
		return arrow.Null
	case *arrow.DictionaryType:
		return descend(t.ValueType, path)
	case *arrow.StructType:
		if len(path) > 0 {
			if field, ok := t.FieldByName(path[0]); ok {
				return descend(field.Type, path[1:])
			}
			return arrow.Null
		}
	}
	if len(path) > 0 {
		return nil
	}
	return t
}
