package filter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/cell"
)

// Columns returns those of a table's columns that e needs, so that it can be bound to them alone. If e names one that
// is not there, the error gives the choices.
func (e Expr) Columns(table []string) ([]string, error) {
	var needed []string
	var err error
	e.eachColumn(func(c Column, optional bool) {
		found := false
		for name := range c.readings {
			for _, i := range matches(table, name) {
				if found = true; !slices.Contains(needed, table[i]) && (!optional || table[i] == c.path[0]) {
					needed = append(needed, table[i])
				}
			}
		}
		if !found && !optional && err == nil {
			err = unknownColumn(c, table)
		}
	})
	return needed, err
}

// Names returns the first name of each column in e as it is spelt there, for a table that cannot list its own.
func (e Expr) Names() []string {
	var names []string
	e.eachColumn(func(c Column, optional bool) {
		if !optional && !slices.Contains(names, c.path[0]) {
			names = append(names, c.path[0])
		}
	})
	return names
}

// eachColumn visits the columns in e. An optional one is double-quoted, and is text if there is no such column.
func (e Expr) eachColumn(visit func(c Column, optional bool)) {
	if e.IsZero() {
		return
	}
	for _, arg := range e.args {
		arg.eachColumn(visit)
	}
	if len(e.column.path) > 0 {
		visit(e.column, false)
	}
	for _, o := range e.operands {
		switch o.kind {
		case columnOperand:
			visit(o.column, false)
		case quotedOperand:
			visit(Col(o.text), true)
		}
	}
}

// Find returns the column's name and those of its fields as the schema spells them, and its type.
func (c Column) Find(schema *arrow.Schema) (path []string, t arrow.DataType, err error) {
	return c.find(schema.Fields())
}

func (c Column) find(fields []arrow.Field) (path []string, t arrow.DataType, err error) {
	names := each(fields, func(f *arrow.Field) string { return f.Name })
	for name, rest := range c.readings {
		found := matches(names, name)
		if len(found) > 1 {
			return nil, nil, fmt.Errorf("%s could be %q or %q; give the exact name of one", brief(c.String()), names[found[0]], names[found[1]])
		} else if len(found) == 0 {
			continue
		}
		field := fields[found[0]]
		if len(rest) == 0 {
			return []string{field.Name}, field.Type, nil
		}
		parent, ok := cell.Plain(field.Type).(*arrow.StructType)
		if !ok {
			err = cmp.Or(err, fmt.Errorf("column %q is %s, which has no field %q", field.Name, field.Type, brief(rest[0])))
			continue
		}
		below, t, failure := Column{rest}.find(parent.Fields())
		if failure == nil {
			return append([]string{field.Name}, below...), t, nil
		}
		err = cmp.Or(err, fmt.Errorf("in %q: %w", field.Name, failure))
	}
	return nil, nil, cmp.Or(err, unknownColumn(c, names))
}

// readings yields each way to read the path as a name and the fields below it, the literal one first. A dot may part
// two names, or be in one, as in Seurat's orig.ident.
func (c Column) readings(yield func(name string, rest []string) bool) {
	if !yield(c.path[0], c.path[1:]) {
		return
	}
	parts := strings.Split(strings.Join(c.path, "."), ".")
	for n := 1; n <= min(len(parts), MaxDepth); n++ {
		if name := strings.Join(parts[:n], "."); name != c.path[0] && !yield(name, parts[n:]) {
			return
		}
	}
}

// matches returns the places of name in names, or failing that, of name in any letter case.
func matches(names []string, name string) []int {
	var exact, folded []int
	for i, candidate := range names {
		if candidate == name {
			exact = append(exact, i)
		} else if strings.EqualFold(candidate, name) {
			folded = append(folded, i)
		}
	}
	if exact != nil {
		return exact
	}
	return folded
}

func unknownColumn(c Column, names []string) error {
	const shown = 100
	choices := strings.Join(each(names[:min(len(names), shown)], func(name *string) string { return Col(*name).String() }), ", ")
	if len(names) > shown {
		choices += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return fmt.Errorf("no column %q; the columns are %s", brief(strings.Join(c.path, ".")), choices)
}
