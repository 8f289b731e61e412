package filter

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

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

func (e Expr) bind(schema *arrow.Schema) (p *Predicate, err error) {
	p = &Predicate{term: Term{Op: OpAnd}}
	if !e.IsZero() {
		if e.err != nil {
			return nil, e.err
		}
		b := binder{fields: schema.Fields()}
		if p.expr, err = b.resolve(e); err != nil {
			return nil, err
		}
		if p.term, err = b.term(p.expr, false); err != nil {
			return nil, err
		}
		for _, name := range p.expr.Names() {
			p.columns = append(p.columns, schema.Field(schema.FieldIndices(name)[0]))
		}
	}
	p.plan, err = compile(p.term)
	return p, err
}

// String is as for [Expr], with names spelt as in the schema.
func (p *Predicate) String() string { return p.expr.String() }

// Term returns the predicate as a tree. The caller must not modify it.
func (p *Predicate) Term() Term { return p.term }

// Columns returns the names of the columns that [Predicate.Eval] needs.
func (p *Predicate) Columns() []string { return p.expr.Names() }

type binder struct{ fields []arrow.Field }

// resolve spells e's names as the schema does, and settles what each double-quoted operand is.
func (b binder) resolve(e Expr) (_ Expr, err error) {
	n := *e.node
	n.args, n.operands = slices.Clone(n.args), slices.Clone(n.operands)
	for i, arg := range n.args {
		if n.args[i], err = b.resolve(arg); err != nil {
			return e, err
		}
	}
	if len(n.column.path) > 0 {
		if n.column.path, _, err = n.column.find(b.fields); err != nil {
			return e, err
		}
	}
	for i, o := range n.operands {
		switch o.kind {
		case quotedOperand:
			n.operands[i] = textual(o.text)
			if slices.ContainsFunc(b.fields, func(f arrow.Field) bool { return f.Name == o.text }) {
				n.operands[i] = operand{kind: columnOperand, column: Col(o.text)}
			}
		case columnOperand:
			if n.operands[i].column.path, _, err = o.column.find(b.fields); err != nil {
				return e, err
			}
		}
	}
	return Expr{&n}, nil
}

var never = Term{Op: OpOr}

// term returns what holds where e is true, or with negate set, where it is false.
func (b binder) term(e Expr, negate bool) (t Term, err error) {
	switch e.op {
	case not:
		return b.term(e.args[0], !negate)
	case and, or:
		terms := make([]Term, len(e.args))
		for i, arg := range e.args {
			if terms[i], err = b.term(arg, negate); err != nil {
				return t, err
			}
		}
		if (e.op == and) != negate {
			return Term{Op: OpAnd, Terms: terms}, nil
		}
		return Term{Op: OpOr, Terms: terms}, nil
	case constant:
		if value := e.operands[0]; value.kind == boolOperand && (value.text == "true") != negate {
			return Term{Op: OpAnd}, nil
		}
		return never, nil
	case between:
		if slices.ContainsFunc(e.operands, func(o operand) bool { return o.kind == nullOperand || o.kind == columnOperand }) {
			return b.term(And(e.column.leaf(ge, e.operands[0]), e.column.leaf(le, e.operands[1])), negate)
		}
	}
	path, columnType, err := e.column.find(b.fields)
	if err != nil {
		return t, err
	}
	d := domainOf(columnType)
	if t, err = b.leaf(Term{Path: path, Type: d.DataType, Not: negate}, d, e.op, e.operands); err != nil {
		return t, fmt.Errorf("column %s is %s: %w", e.column, d.DataType, err)
	}
	if t.Op == OpIn && len(t.Values) == 0 && !t.Not {
		return never, nil
	}
	return t, nil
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
	// Every other comparison is a closed range or its negation.
	_, ceiling, err := d.around(operands[0])
	if err != nil {
		return t, err
	}
	floor, _, err := d.around(operands[len(operands)-1])
	t = t.negated(op == lt || op == gt)
	hasLo, hasHi := op != le && op != gt, op != ge && op != lt
	switch {
	case err != nil:
		return t, err
	case hasLo && ceiling == nil, hasHi && floor == nil, hasLo && hasHi && compare(ceiling, floor) > 0:
		return t.with(OpIn), nil
	case hasLo && isNaNValue(ceiling):
		return t.with(OpIn, math.NaN()), nil
	case !hasLo && isNaNValue(floor):
		return t.negated(true).with(OpIn), nil
	case !hasLo:
		ceiling = nil
	case !hasHi || isNaNValue(floor):
		floor = nil
	}
	return t.with(OpBetween, ceiling, floor), nil
}

func (t Term) with(op Op, values ...any) Term {
	t.Op, t.Values = op, values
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
	return t.with(OpIn, slices.CompactFunc(values, func(a, b any) bool { return compare(a, b) == 0 })...), nil
}

func (b binder) pairTerm(t Term, d domain, op operator, other Column) (Term, error) {
	path, otherType, err := other.find(b.fields)
	if err != nil {
		return t, err
	}
	switch od := domainOf(otherType); {
	case od.kind == cell.Null:
		return never, nil
	case od.family() != d.family():
		return t, fmt.Errorf("it cannot be compared with column %s, which is %s", other, od.DataType)
	case op == gt || op == le:
		t.Path, t.Other, t.Type = path, t.Path, od.DataType
	default:
		t.Other = path
	}
	if op == eq || op == ne {
		return t.negated(op == ne).with(OpEqual), nil
	}
	return t.negated(op == le || op == ge).with(OpLess), nil
}

func patternTerm(t Term, d domain, op operator, operands []operand) (Term, error) {
	if d.kind != cell.Text {
		return t, fmt.Errorf("%s needs text", op)
	}
	pattern, escape := operands[0], rune(-1)
	if _, err := d.text(pattern); err != nil || op == startsWith {
		return t.with(OpPrefix, pattern.text), err
	}
	if len(operands) > 1 {
		if utf8.RuneCountInString(operands[1].text) != 1 {
			return t, fmt.Errorf("the escape %s is not one character", brief(operands[1].String()))
		}
		escape, _ = utf8.DecodeRuneInString(operands[1].text)
	}
	prefix, rest, err := translateLike(pattern.text, escape)
	const anything = ".*"
	switch {
	case err != nil:
		return t, err
	case op == like && len(rest) == 0:
		return t.with(OpIn, prefix), nil
	case op == like && slices.Equal(rest, []string{anything}):
		return t.with(OpPrefix, prefix), nil
	}
	// An unanchored start lets the matcher search for the first literal.
	start, flags := "^"+regexp.QuoteMeta(prefix), map[operator]string{like: "(?s)", ilike: "(?si)"}[op]
	if prefix == "" && len(rest) > 0 && rest[0] == anything {
		start, rest = "", rest[1:]
	}
	end := "$"
	if len(rest) > 0 && rest[len(rest)-1] == anything {
		end, rest = "", rest[:len(rest)-1]
	}
	matches := t.with(OpLike, flags+start+strings.Join(rest, "")+end)
	if op == ilike || t.Not || prefix == "" {
		return matches, nil
	}
	return Term{Op: OpAnd, Terms: []Term{t.with(OpPrefix, prefix), matches}}, nil // the prefix lets statistics prune
}

// translateLike returns the text before a pattern's first wildcard, and a regular expression for each thing after.
func translateLike(pattern string, escape rune) (prefix string, rest []string, err error) {
	if !utf8.ValidString(pattern) {
		return "", nil, errors.New("a pattern must be UTF-8; use starts_with for bytes")
	}
	var literal strings.Builder
	escaped := false
	for _, r := range pattern {
		switch {
		case !escaped && r == escape:
			escaped = true
			continue
		case !escaped && r == '%':
			rest = append(rest, ".*")
		case !escaped && r == '_':
			rest = append(rest, ".")
		case rest == nil:
			literal.WriteRune(r)
		default:
			rest = append(rest, regexp.QuoteMeta(string(r)))
		}
		escaped = false
	}
	if escaped {
		return "", nil, errors.New("the pattern ends with its escape character")
	}
	return literal.String(), rest, nil
}
