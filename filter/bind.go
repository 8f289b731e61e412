package filter

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/cell"
)

// A Predicate is an expression that is bound to a schema. It is safe for concurrent use.
type Predicate struct {
	expr    Expr
	term    Term
	plan    *plan
	columns []arrow.Field
}

// Bind checks e against a schema, and gives its literals the types of their columns.
func (e Expr) Bind(schema *arrow.Schema) (*Predicate, error) {
	p, err := e.bind(schema)
	if err != nil {
		return nil, fmt.Errorf("filter: %w", err)
	}
	return p, nil
}

func (e Expr) bind(schema *arrow.Schema) (*Predicate, error) {
	if e.IsZero() {
		return newPredicate(e, always, schema)
	}
	if e.err != nil {
		return nil, e.err
	}
	b := binder{fields: schema.Fields()}
	resolved, err := b.resolve(e)
	if err != nil {
		return nil, err
	}
	term, err := b.term(resolved, false)
	if err != nil {
		return nil, err
	}
	return newPredicate(resolved, term, schema)
}

func newPredicate(resolved Expr, term Term, schema *arrow.Schema) (*Predicate, error) {
	plan, err := compile(term)
	if err != nil {
		return nil, err
	}
	p := &Predicate{expr: resolved, term: term, plan: plan}
	for _, name := range resolved.Names() {
		p.columns = append(p.columns, schema.Field(schema.FieldIndices(name)[0]))
	}
	return p, nil
}

// String is as for [Expr], with names spelt as in the schema.
func (p *Predicate) String() string { return p.expr.String() }

// Term returns the predicate as a tree. The caller must not modify it.
func (p *Predicate) Term() Term { return p.term }

// Columns returns the names of the columns that [Predicate.Eval] needs.
func (p *Predicate) Columns() []string { return p.expr.Names() }

type binder struct{ fields []arrow.Field }

// resolve spells e's names as the schema does, and decides whether each double-quoted operand is a column or text.
func (b binder) resolve(e Expr) (_ Expr, err error) {
	n := *e.node
	n.args = slices.Clone(n.args)
	for i, arg := range n.args {
		n.args[i], err = b.resolve(arg)
		if err != nil {
			return Expr{}, err
		}
	}
	if len(n.column.path) > 0 {
		n.column.path, _, err = n.column.path.Find(b.fields)
		if err != nil {
			return Expr{}, err
		}
	}
	n.operands = slices.Clone(n.operands)
	for i, o := range n.operands {
		n.operands[i], err = b.resolveOperand(o)
		if err != nil {
			return Expr{}, err
		}
	}
	return Expr{&n}, nil
}

func (b binder) resolveOperand(o operand) (_ operand, err error) {
	switch o.kind {
	case quotedOperand:
		if slices.ContainsFunc(b.fields, func(f arrow.Field) bool { return f.Name == o.text }) {
			return operand{kind: columnOperand, column: Col(o.text)}, nil
		}
		return textual(o.text), nil
	case columnOperand:
		o.column.path, _, err = o.column.path.Find(b.fields)
	}
	return o, err
}

// The terms that are true for every row, and for none.
var (
	always = Term{Op: OpAnd}
	never  = Term{Op: OpOr}
)

// term returns the term that is true where e is true. With negate set, it is true where e is false.
func (b binder) term(e Expr, negate bool) (Term, error) {
	switch e.op {
	case not:
		return b.term(e.args[0], !negate)
	case and, or:
		return b.branch(e, negate)
	case constant:
		value := e.operands[0]
		if value.kind == boolOperand && (value.text == "true") != negate {
			return always, nil
		}
		return never, nil
	case between:
		notAValue := func(o operand) bool { return o.kind == nullOperand || o.kind == columnOperand }
		if slices.ContainsFunc(e.operands, notAValue) {
			lower := e.column.leaf(ge, e.operands[0])
			upper := e.column.leaf(le, e.operands[1])
			return b.term(And(lower, upper), negate)
		}
	}
	path, columnType, err := b.find(e.column)
	if err != nil {
		return Term{}, err
	}
	d := domainOf(columnType)
	t, err := b.leaf(Term{Path: path, Length: e.column.length, Type: d.DataType, Not: negate}, d, e.op, e.operands)
	if err != nil {
		return Term{}, fmt.Errorf("column %s is %s: %w", e.column, d.DataType, err)
	}
	if t.Op == OpIn && len(t.Values) == 0 && !t.Not {
		return never, nil
	}
	return t, nil
}

// find returns a column's path as the schema spells it, and the type of what it stands for.
func (b binder) find(c Column) ([]string, arrow.DataType, error) {
	path, t, err := c.path.Find(b.fields)
	switch {
	case err != nil || !c.length:
		return path, t, err
	case !cell.HasLength(cell.Plain(t)):
		return nil, nil, fmt.Errorf("column %s is %s, which has no length; len takes a list, a map or a string", c.path, t)
	}
	return path, arrow.PrimitiveTypes.Int64, nil
}

// branch is term for "and" and "or". Negating one turns it into the other.
func (b binder) branch(e Expr, negate bool) (Term, error) {
	terms := make([]Term, len(e.args))
	for i, arg := range e.args {
		term, err := b.term(arg, negate)
		if err != nil {
			return Term{}, err
		}
		terms[i] = term
	}
	if (e.op == and) != negate {
		return Term{Op: OpAnd, Terms: terms}, nil
	}
	return Term{Op: OpOr, Terms: terms}, nil
}

// leaf completes t, which has its column and its negation.
func (b binder) leaf(t Term, d domain, op operator, operands []operand) (Term, error) {
	switch {
	case arrow.IsUnion(d.ID()):
		return t, errors.New("a union cannot be tested")
	case op == isNull:
		return t.with(OpIsNull), nil
	case d.kind == cell.Null:
		return never, nil
	case d.kind == cell.Other:
		return t, errors.New(`it can only be tested with "is null"; a struct's field is written as column.field`)
	case op == in:
		return inTerm(t, d, operands)
	case op == isNaN && d.family() != cell.Signed:
		return t, errors.New("only a number can be NaN")
	case op == isNaN:
		return inTerm(t, d, []operand{number("nan")})
	case operands[0].kind == nullOperand:
		return never, nil
	case op == startsWith || op == like || op == ilike:
		return patternTerm(t, d, op, operands)
	case operands[0].kind == columnOperand:
		return b.pairTerm(t, d, op, operands[0].column)
	case op == eq || op == ne:
		return inTerm(t.negated(op == ne), d, operands)
	}
	return rangeTerm(t, d, op, operands)
}

// rangeTerm gives <, <=, >, >= and between as a closed range or its negation: x < v is not x >= v.
func rangeTerm(t Term, d domain, op operator, operands []operand) (Term, error) {
	_, lo, err := d.around(operands[0])
	if err != nil {
		return t, err
	}
	hi, _, err := d.around(operands[len(operands)-1])
	if err != nil {
		return t, err
	}
	t = t.negated(op == lt || op == gt)
	hasLo := op != le && op != gt
	hasHi := op != ge && op != lt
	switch {
	case hasLo && lo == nil, hasHi && hi == nil, hasLo && hasHi && compare(lo, hi) > 0: // no value is in the range
		return t.with(OpIn), nil
	case hasLo && isNaNValue(lo): // NaN is the highest value
		return t.with(OpIn, math.NaN()), nil
	case !hasLo && isNaNValue(hi): // every value is in the range
		return t.negated(true).with(OpIn), nil
	case !hasLo:
		lo = nil
	case !hasHi || isNaNValue(hi):
		hi = nil
	}
	return t.with(OpBetween, lo, hi), nil
}

func (t Term) with(op Op, values ...any) Term {
	t.Op = op
	t.Values = values
	return t
}

func (t Term) negated(negate bool) Term {
	t.Not = t.Not != negate
	return t
}

func inTerm(t Term, d domain, operands []operand) (Term, error) {
	var values []any
	hasNull := false
	for _, o := range operands {
		if o.kind == nullOperand {
			hasNull = true
			continue
		}
		floor, ceiling, err := d.around(o)
		if err != nil {
			return t, err
		}
		if floor != nil && ceiling != nil && compare(floor, ceiling) == 0 {
			values = append(values, floor)
		}
	}
	if hasNull && t.Not {
		return never, nil
	}
	slices.SortFunc(values, compare)
	distinct := slices.CompactFunc(values, func(a, b any) bool { return compare(a, b) == 0 })
	return t.with(OpIn, distinct...), nil
}

// pairTerm compares two columns.
func (b binder) pairTerm(t Term, d domain, op operator, other Column) (Term, error) {
	path, otherType, err := b.find(other)
	if err != nil {
		return t, err
	}
	switch od := domainOf(otherType); {
	case od.kind == cell.Null:
		return never, nil
	case od.family() != d.family():
		return t, fmt.Errorf("it cannot be compared with column %s, which is %s", other, od.DataType)
	case op == gt || op == le: // a > b is b < a
		t.Other, t.OtherLength = t.Path, t.Length
		t.Path, t.Length = path, other.length
		t.Type = od.DataType
	default:
		t.Other, t.OtherLength = path, other.length
	}
	if op == eq || op == ne {
		return t.negated(op == ne).with(OpEqual), nil
	}
	return t.negated(op == le || op == ge).with(OpLess), nil
}
