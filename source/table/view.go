package table

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/conform"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/parts"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/internal/kept"
)

// A view is some columns of a table, as a source.
type view struct {
	whole      *table // as it was opened
	table      *table // whole, with any chosen fields of structs as more columns
	schema     *arrow.Schema
	outputs    []*output
	bindings   []binding // for each shape
	layout     source.Layout
	firstGroup []int // for each member
	close      func() error
}

// A binding says where a shape keeps the view's columns.
type binding struct {
	fields  []int  // to read
	outputs []int  // for each field, ascending
	exact   []bool // for each field: it is delivered as it is read
	growth  int64  // the bytes that conversion adds to each row
}

// view returns the given columns as a source, which does not own the table.
func (t *table) view(ctx context.Context, columns []int) (*view, error) {
	v := &view{whole: t, table: t, bindings: make([]binding, len(t.shapes)), close: func() error { return nil }}
	fields := make([]arrow.Field, len(columns))
	var width int64
	for i, c := range columns {
		out, err := t.resolve(ctx, &t.columns[c])
		if err != nil {
			return nil, err
		}
		v.outputs = append(v.outputs, out)
		fields[i] = out.Field
		width += out.width
		for _, p := range t.columns[c].stored {
			stored := t.typeAt(p)
			b := &v.bindings[p.shape]
			b.fields = append(b.fields, p.field)
			b.outputs = append(b.outputs, i)
			b.exact = append(b.exact, out.dictionary == nil && arrow.TypeEqual(stored, out.Type))
			b.growth -= min(out.width, gather.FixedSize(stored)) // the part counts these bytes itself
		}
	}
	for i := range v.bindings {
		v.bindings[i].growth += width
	}
	metadata := withoutRanges(t.shapes[0].schema.Metadata())
	v.schema = arrow.NewSchema(fields, &metadata)
	return v, v.makeLayout(ctx)
}

// makeLayout joins the members' groups.
func (v *view) makeLayout(ctx context.Context) error {
	t := v.table
	groups := make([][]source.Group, len(t.members))
	v.layout = source.Layout{Files: make([]source.File, len(t.members)), Settings: t.settings, Readers: t.readers}
	err := t.each(ctx, 0, len(t.members), func(ctx context.Context, i int) (err error) {
		m := &t.members[i]
		v.layout.Files[i] = source.File{Name: m.name, Digest: m.Digest(), Version: m.version}
		groups[i], err = m.Groups(ctx, v.bindings[m.shape].fields)
		return err
	})
	if err != nil {
		return err
	}
	count := 0
	for _, own := range groups {
		count += len(own)
	}
	v.layout.Groups = make([]source.Group, 0, count)
	for i, m := range t.members {
		v.firstGroup = append(v.firstGroup, len(v.layout.Groups))
		var first int64
		for _, group := range groups[i] {
			group.File = i
			group.First = first
			group.Bytes += group.Rows * v.bindings[m.shape].growth
			v.layout.Groups = append(v.layout.Groups, group)
			first += group.Rows
		}
	}
	return nil
}

func (v *view) Schema() *arrow.Schema { return v.schema }
func (v *view) Layout() source.Layout { return v.layout }
func (v *view) Close() error          { return v.close() }

func (v *view) Project(ctx context.Context, names []string) (source.Source, error) {
	projected, err := v.whole.project(ctx, names)
	if err != nil {
		return nil, err
	}
	return projected, nil
}

func (v *view) TableColumns() []string {
	names := make([]string, len(v.whole.columns))
	for i, c := range v.whole.columns {
		names[i] = c.name
	}
	return names
}

// locate returns the member that holds a group, and the group's number within it.
func (v *view) locate(group int) (member, within int, err error) {
	if group < 0 || group >= len(v.layout.Groups) {
		return 0, 0, fmt.Errorf("no group %d among %d", group, len(v.layout.Groups))
	}
	member = v.layout.Groups[group].File
	return member, group - v.firstGroup[member], nil
}

func (v *view) Read(ctx context.Context, req source.Request) (source.Result, error) {
	return v.read(ctx, req, false)
}

// ReadCoded is Read, but may return coded columns, as in [gather.NewCoded].
func (v *view) ReadCoded(ctx context.Context, req source.Request) (source.Result, error) {
	return v.read(ctx, req, true)
}

func (v *view) read(ctx context.Context, req source.Request, coded bool) (source.Result, error) {
	member, within, err := v.locate(req.Group)
	if err != nil {
		return source.Result{}, err
	}
	if err := kept.CheckRanges(req.Ranges, v.layout.Groups[req.Group].Rows); err != nil {
		return source.Result{}, err
	}
	if err := ctx.Err(); err != nil {
		return source.Result{}, err
	}
	if len(req.Ranges) == 0 {
		return source.Result{}, nil
	}

	m := &v.table.members[member]
	b := &v.bindings[m.shape]
	var codable []bool
	if coded {
		codable = b.exact
	}
	req.Group = within
	stored, err := readPart(ctx, m.Part, b.fields, codable, req)
	if err != nil {
		return source.Result{}, err
	}
	if err := checkCount(stored, partition.Rows(req.Ranges)); err != nil {
		stored.Release()
		return source.Result{}, err
	}
	return parts.Convert(stored, func(record arrow.RecordBatch) (arrow.RecordBatch, error) {
		return v.deliver(req.Mem, member, record)
	})
}

// checkCount checks that a part gave as many rows as it was asked for.
func checkCount(result source.Result, want int64) error {
	var rows int64
	for _, record := range result.Records {
		rows += record.NumRows()
	}
	if rows != want {
		return fmt.Errorf("%d rows were read in place of %d: the file is damaged", rows, want)
	}
	return nil
}

// deliver gives a member's record the view's schema.
func (v *view) deliver(mem memory.Allocator, member int, record arrow.RecordBatch) (arrow.RecordBatch, error) {
	b := &v.bindings[v.table.members[member].shape]
	columns := make([]arrow.Array, len(v.outputs))
	var made []arrow.Array
	defer func() { gather.Release(made) }()
	next := 0 // the record's next column
	for i, out := range v.outputs {
		var stored arrow.Array
		exact := false
		if next < len(b.outputs) && b.outputs[next] == i {
			stored = record.Column(next)
			exact = b.exact[next]
			next++
		}
		if exact {
			columns[i] = stored
			continue
		}
		data, err := v.conform(mem, member, out, stored, int(record.NumRows()))
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", out.Name, err)
		}
		columns[i] = array.MakeFromData(data)
		made = append(made, columns[i])
		data.Release()
	}
	return gather.CodedRecord(v.schema, columns, record.NumRows()), nil
}

// conform makes one column from what a member stores of it, which may be nothing.
func (v *view) conform(mem memory.Allocator, member int, out *output, stored arrow.Array, rows int) (arrow.ArrayData, error) {
	if stored == nil {
		if constant := v.constant(member, out); constant != nil {
			return parts.Constant(mem, constant.Data(), rows)
		}
	}
	absent := stored == nil || out.blank[member]
	switch {
	case absent && out.dictionary != nil:
		return out.dictionary.Nulls(mem, rows), nil
	case absent:
		return conform.Nulls(mem, out.Type, rows), nil
	case out.dictionary != nil:
		return out.dictionary.Encode(mem, stored.Data())
	}
	return conform.Cast(mem, stored.Data(), out.Type)
}

// constant returns the one value that a member's path gives a column, or nil.
func (v *view) constant(member int, out *output) arrow.Array {
	if value, ok := v.table.members[member].partition(out.Name); ok {
		return out.constants[value]
	}
	return nil
}

// field returns where a shape stores an output.
func (b *binding) field(output int) (field int, stored bool) {
	i, stored := slices.BinarySearch(b.outputs, output)
	if stored {
		field = b.fields[i]
	}
	return field, stored
}
