package filter

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"

	"github.com/millrace-io/millrace/internal/fieldpath"
)

// meaning turns syntax into an Expr, and keeps the first mistake.
type meaning struct {
	text string
	err  error
}

func (m *meaning) fail(at lexer.Position, format string, args ...any) Expr {
	if m.err == nil {
		m.err = &SyntaxError{m.text, at.Offset, fmt.Sprintf(format, args...)}
	}
	return failed(m.err)
}

func each[From, To any](from []From, convert func(*From) To) []To {
	to := make([]To, len(from))
	for i := range from {
		to[i] = convert(&from[i])
	}
	return to
}

func negateIf(negate bool, e Expr) Expr {
	if negate {
		return Not(e)
	}
	return e
}

func (m *meaning) or(s *orSyntax) Expr   { return Or(each(s.Terms, m.and)...) }
func (m *meaning) and(s *andSyntax) Expr { return And(each(s.Terms, m.not)...) }

func (m *meaning) not(s *notSyntax) Expr {
	if s.Group != nil {
		return negateIf(len(s.Nots)%2 == 1, m.or(s.Group))
	}
	return negateIf(len(s.Nots)%2 == 1, m.test(s.Test))
}

func (m *meaning) test(s *testSyntax) Expr {
	switch {
	case s.Chain != nil:
		return m.chain(s)
	case s.Is != nil:
		return negateIf(s.IsNot != s.Distinct, m.is(m.column(&s.Left), s.Is, s.Distinct))
	case s.In:
		return negateIf(s.Not, m.in(m.column(&s.Left), s.List))
	case s.Between != nil:
		return negateIf(s.Not, m.between(s))
	case s.Like != "":
		return negateIf(s.Not, m.like(s))
	}
	return m.alone(&s.Left)
}

// chain gives one or more comparisons. As in Python, a < b < c is a < b and b < c.
func (m *meaning) chain(s *testSyntax) Expr {
	all := make([]Expr, len(s.Chain))
	left := &s.Left
	for i := range s.Chain {
		right := &s.Chain[i].Right
		all[i] = m.comparison(left, s.Chain[i].Op, right)
		left = right
	}
	return And(all...)
}

func (m *meaning) like(s *testSyntax) Expr {
	op := operator(strings.ToLower(s.Like))
	column := m.column(&s.Left)
	return column.leaf(op, each(s.Pattern, m.literal)...)
}

var (
	comparisons = map[string]operator{"=": eq, "==": eq, "!=": ne, "<>": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
	mirrored    = map[operator]operator{eq: eq, ne: ne, lt: gt, le: ge, gt: lt, ge: le}
)

func (m *meaning) comparison(leftSyntax *operandSyntax, spelling string, rightSyntax *operandSyntax) Expr {
	op := comparisons[spelling]
	left, right := m.operand(leftSyntax), m.operand(rightSyntax)
	if !left.isName() {
		if !right.isName() {
			return m.fold(leftSyntax.Pos, left, op, right)
		}
		// Put the column on the left.
		leftSyntax, rightSyntax = rightSyntax, leftSyntax
		right = left
		op = mirrored[op]
	}
	column := m.column(leftSyntax)
	switch {
	case rightSyntax.word() == "none" && (op == eq || op == ne):
		return negateIf(op == ne, column.IsNull())
	case spelling == "==" && right.kind == quotedOperand: // as in Python and SOMA, this is text
		right = textual(right.text)
	}
	return column.leaf(op, right)
}

func (o operand) isName() bool { return o.kind == columnOperand || o.kind == quotedOperand }

// fold evaluates a comparison of two numbers, such as the 1 = 1 that starts generated clauses.
func (m *meaning) fold(at lexer.Position, left operand, op operator, right operand) Expr {
	a, _ := parseQuantity(left.text)
	b, _ := parseQuantity(right.text)
	if left.kind != numberOperand || right.kind != numberOperand || a.exact == nil || b.exact == nil {
		return m.fail(at, `neither side is a column; a column's name goes in "double quotes" or in none`)
	}
	order := a.exact.Cmp(b.exact)
	holds := map[operator]bool{eq: order == 0, ne: order != 0, lt: order < 0, le: order <= 0, gt: order > 0, ge: order >= 0}
	return Column{}.leaf(constant, boolean(holds[op]))
}

// is gives "column is value", or with distinct set "column is not distinct from value".
func (m *meaning) is(column Column, s *operandSyntax, distinct bool) Expr {
	switch value := m.literal(s); {
	case value.kind == nullOperand:
		return column.IsNull()
	case distinct || value.kind == boolOperand:
		return And(column.leaf(eq, value), column.NotNull())
	case s.word() == "nan":
		return column.IsNaN()
	}
	return m.fail(s.Pos, `"is" takes null, nan, true or false; compare with =`)
}

func (m *meaning) in(column Column, list []operandSyntax) Expr {
	values := slices.DeleteFunc(list, func(s operandSyntax) bool { return s.word() == "none" })
	e := column.leaf(in, each(values, m.literal)...)
	if len(values) < len(list) {
		return Or(e, column.IsNull())
	}
	return e
}

func (m *meaning) between(s *testSyntax) Expr {
	if !m.operand(&s.Left).isName() {
		lower := m.comparison(&s.Left, ">=", &s.Between[0])
		upper := m.comparison(&s.Left, "<=", &s.Between[1])
		return And(lower, upper)
	}
	return m.column(&s.Left).leaf(between, each(s.Between, m.operand)...)
}

// alone gives the meaning of an operand that is a whole condition.
func (m *meaning) alone(s *operandSyntax) Expr {
	switch name := s.function(); {
	case (name == "isnan" || name == "is_nan") && len(s.Args) == 1:
		return m.column(&s.Args[0]).IsNaN()
	case (name == "starts_with" || name == "startswith" || name == "prefix") && len(s.Args) == 2:
		return m.column(&s.Args[0]).leaf(startsWith, m.literal(&s.Args[1]))
	}
	switch value := m.operand(s); {
	case value.isName():
		return m.column(s).Eq(true)
	case value.kind == nullOperand || value.kind == boolOperand:
		return Column{}.leaf(constant, value)
	}
	return m.fail(s.Pos, "a value is not a condition; compare a column with it")
}

func (m *meaning) column(s *operandSyntax) Column {
	switch o := m.operand(s); o.kind {
	case columnOperand:
		return o.column
	case quotedOperand:
		return Col(o.text)
	}
	m.fail(s.Pos, `expected a column; its name goes in "double quotes" or in none`)
	return Col("")
}

func (m *meaning) literal(s *operandSyntax) operand {
	o := m.operand(s)
	switch o.kind {
	case quotedOperand:
		return textual(o.text)
	case columnOperand:
		m.fail(s.Pos, "expected a value; text goes in 'single quotes'")
	}
	return o
}

// textTypes are the types that text may be marked with. The mark adds nothing: the column's type gives the meaning.
var textTypes = []string{"date", "time", "timestamp", "timestamptz", "datetime", "interval", "uuid", "decimal"}

func (m *meaning) operand(s *operandSyntax) operand {
	if s.Cast != "" && (s.Text == "" || !slices.Contains(textTypes, strings.ToLower(s.Cast))) {
		m.fail(s.Pos, "only text can be cast, to %s", strings.Join(textTypes, ", "))
	}
	switch word := s.word(); {
	case s.Number != "":
		if _, ok := parseQuantity(s.Number); !ok {
			m.fail(s.Pos, "a number's length and exponent may be at most %d", maxDigits)
		}
		return number(strings.ToLower(strings.TrimPrefix(s.Number, "+")))
	case s.Text != "":
		return textual(unquote(s.Text))
	case s.Tagged != "":
		return m.tagged(s)
	case s.Call:
		return m.call(s)
	case word == "null" || word == "none":
		return operand{}
	case word == "true" || word == "false":
		return boolean(word == "true")
	case word == "nan" || word == "inf" || word == "infinity":
		return number(word)
	case fieldpath.IsKeyword(word):
		m.fail(s.Pos, `unexpected %q; a column of that name goes in "double quotes"`, s.Name[0])
	case len(s.Name) == 1 && s.Name[0][0] == '"':
		return operand{kind: quotedOperand, text: unquote(s.Name[0])}
	}
	return operand{kind: columnOperand, column: Column{path: s.path()}}
}

// path returns the names in an operand that is a column. A dot parts two names, unless it is in quotes.
func (s *operandSyntax) path() []string {
	var path []string
	for _, name := range s.Name {
		if name[0] == '"' || name[0] == '`' {
			path = append(path, unquote(name))
		} else {
			path = append(path, strings.Split(name, ".")...)
		}
	}
	return path
}

// tagged gives the meaning of a word before text: date '2024-01-31', or x'ff00' for bytes.
func (m *meaning) tagged(s *operandSyntax) operand {
	text := unquote(s.Tagged)
	switch tag := s.name(); {
	case tag == "x":
		b, err := hex.DecodeString(text)
		if err != nil {
			m.fail(s.Pos, "x'...' takes pairs of hexadecimal digits")
		}
		text = string(b)
	case !slices.Contains(textTypes, tag):
		m.fail(s.Pos, "expected an operator between %s and %s", fieldpath.Brief(tag), fieldpath.Brief(s.Tagged))
	}
	return textual(text)
}

var lengthFunctions = []string{"len", "length", "size", "cardinality", "array_length", "char_length"}

// call gives the meaning of len(column), of date('2024-01-31') and the like, and of SOMA's attr("name") and
// val(value).
func (m *meaning) call(s *operandSyntax) operand {
	switch name := s.function(); {
	case len(s.Args) != 1:
	case name == "attr":
		return operand{kind: columnOperand, column: Col(m.literal(&s.Args[0]).text)}
	case slices.Contains(lengthFunctions, name):
		column := m.column(&s.Args[0])
		if column.length {
			m.fail(s.Pos, "a length is a number, which has none")
		}
		return operand{kind: columnOperand, column: column.Len()}
	case name == "val", slices.Contains(textTypes, name):
		return m.literal(&s.Args[0])
	}
	m.fail(s.Pos, "a filter's only functions are len(column), and the conditions isnan(column) and starts_with(column, 'text')")
	return operand{}
}

func (s *operandSyntax) name() string { return strings.ToLower(strings.Join(s.Name, ".")) }

// word returns the operand in lower case if it is only a name.
func (s *operandSyntax) word() string {
	if s.Call || cmp.Or(s.Tagged, s.Cast) != "" {
		return ""
	}
	return s.name()
}

// function returns the name in lower case if the operand is a call.
func (s *operandSyntax) function() string {
	if !s.Call || s.Cast != "" {
		return ""
	}
	return s.name()
}
