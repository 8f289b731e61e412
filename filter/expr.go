// Package filter holds predicates on rows. An [Expr] is built in Go or parsed from a SQL WHERE clause. Bound to a
// schema it is a [Predicate], which is evaluated on records, or on the statistics of rows that were not read.
//
// The logic is SQL's: a comparison with a null is neither true nor false, and only rows for which the whole
// expression is true are selected. As in DuckDB and PostgreSQL, NaN equals itself and is above every other number.
package filter

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/fieldpath"
)

// The limits of an expression.
const (
	MaxLength = 4 << 20 // bytes of text
	MaxDepth  = 200     // levels of nesting
)

var errTooDeep = fmt.Errorf("nested more than %d levels deep", MaxDepth)

// An Expr is a condition on rows. It never changes. The zero Expr is no condition: it selects every row, and
// [And], [Or] and [Not] ignore it. A mistake in building one is reported by [Expr.Bind].
type Expr struct{ *node }

type node struct {
	op       operator
	args     []Expr // of and, or and not
	column   Column // of the rest
	operands []operand
	depth    int
	err      error
}

// An operator is spelt as it is printed.
type operator string

const (
	and, or, not           operator = "and", "or", "not"
	constant               operator = "constant" // true, false or null
	eq, ne, lt, le, gt, ge operator = "=", "!=", "<", "<=", ">", ">="
	in, between            operator = "in", "between"
	isNull, isNaN          operator = "null", "nan"
	startsWith             operator = "starts_with"
	like, ilike            operator = "like", "ilike" // with a second operand if there is an escape character
)

// IsZero reports whether e is no condition.
func (e Expr) IsZero() bool { return e.node == nil }

// And returns the condition that all the given ones hold.
func And(all ...Expr) Expr { return join(and, all) }

// Or returns the condition that some given one holds.
func Or(some ...Expr) Expr { return join(or, some) }

// Not returns the condition that e is false.
func Not(e Expr) Expr {
	switch {
	case e.IsZero():
		return e
	case e.op == not:
		return e.args[0]
	}
	return branch(not, []Expr{e})
}

// And returns the condition that both e and other hold.
func (e Expr) And(other Expr) Expr { return And(e, other) }

// Or returns the condition that e or other holds.
func (e Expr) Or(other Expr) Expr { return Or(e, other) }

func join(op operator, exprs []Expr) Expr {
	var args []Expr
	for _, e := range exprs {
		switch {
		case e.IsZero():
		case e.op == op && len(e.args) > 0:
			args = append(args, e.args...)
		default:
			args = append(args, e)
		}
	}
	switch len(args) {
	case 0:
		return Expr{}
	case 1:
		return args[0]
	}
	return branch(op, args)
}

func branch(op operator, args []Expr) Expr {
	n := &node{op: op, args: args}
	for _, arg := range args {
		n.depth = max(n.depth, arg.depth+1)
		n.err = cmp.Or(n.err, arg.err)
	}
	if n.depth >= MaxDepth {
		n.err = errTooDeep
	}
	if n.err != nil {
		return failed(n.err)
	}
	return Expr{n}
}

// failed returns an Expr that holds a mistake, for [Expr.Bind] to report.
func failed(err error) Expr { return Expr{&node{op: constant, operands: []operand{{}}, err: err}} }

// A Column names a column, or a struct field within one. Its methods make conditions.
//
// A value to compare it with is a number, bool, string, []byte, [time.Time], [time.Duration], *big.Int, nil for
// null, or another Column. A string may hold a date, a time, a UUID or an exact decimal.
type Column struct {
	path   fieldpath.Path
	length bool // it stands for the lengths of the values
}

// Col names a column and then any fields below it: Col("user", "age") or Col("user.age"). Letter case matters only
// between names that differ in nothing else.
func Col(name string, fields ...string) Column {
	return Column{path: slices.Concat([]string{name}, fields)}
}

// Len is len(c): the items in a list or a map, the characters in a string, or the bytes in a binary.
func (c Column) Len() Column { return Column{c.path, true} }

// Eq is c = value.
func (c Column) Eq(value any) Expr { return c.test(eq, value) }

// Ne is c != value.
func (c Column) Ne(value any) Expr { return c.test(ne, value) }

// Lt is c < value.
func (c Column) Lt(value any) Expr { return c.test(lt, value) }

// Le is c <= value.
func (c Column) Le(value any) Expr { return c.test(le, value) }

// Gt is c > value.
func (c Column) Gt(value any) Expr { return c.test(gt, value) }

// Ge is c >= value.
func (c Column) Ge(value any) Expr { return c.test(ge, value) }

// In is c in (values). A slice among them stands for its elements.
func (c Column) In(values ...any) Expr { return c.test(in, spread(values)...) }

// NotIn is c not in (values).
func (c Column) NotIn(values ...any) Expr { return Not(c.In(values...)) }

// Between is lo <= c and c <= hi.
func (c Column) Between(lo, hi any) Expr { return c.test(between, lo, hi) }

// IsNull is c is null.
func (c Column) IsNull() Expr { return c.test(isNull) }

// NotNull is c is not null.
func (c Column) NotNull() Expr { return Not(c.IsNull()) }

// IsNaN is c is nan.
func (c Column) IsNaN() Expr { return c.test(isNaN) }

// HasPrefix is starts_with(c, prefix).
func (c Column) HasPrefix(prefix string) Expr { return c.test(startsWith, prefix) }

// Like is c like pattern, in which % stands for any characters and _ for one.
func (c Column) Like(pattern string) Expr { return c.test(like, pattern) }

func (c Column) test(op operator, values ...any) Expr {
	if len(c.path) == 0 {
		return failed(fmt.Errorf("the column of a %q test has no name; make it with Col", op))
	}
	operands := make([]operand, len(values))
	for i, value := range values {
		o, err := operandOf(value)
		if err != nil {
			return failed(fmt.Errorf("column %s: %w", c, err))
		}
		operands[i] = o
	}
	return c.leaf(op, operands...)
}

func (c Column) leaf(op operator, operands ...operand) Expr {
	return Expr{&node{op: op, column: c, operands: operands}}
}
