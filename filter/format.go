package filter

import (
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/millrace-io/millrace/internal/fieldpath"
)

// String returns e as one line of text that [Parse] reads back. Expressions that differ only in spacing, in
// parentheses that change nothing, or in how their operators are spelt give the same text.
func (e Expr) String() string {
	var b strings.Builder
	switch {
	case e.IsZero():
	case e.err != nil:
		fmt.Fprintf(&b, "<%v>", e.err)
	default:
		e.print(&b)
	}
	return b.String()
}

func (n *node) print(b *strings.Builder) {
	switch n.op {
	case and, or:
		for i, arg := range n.args {
			if i > 0 {
				fmt.Fprintf(b, " %s ", n.op)
			}
			arg.printWithin(b, arg.op == or)
		}
	case not:
		arg := n.args[0]
		printed := arg.printNegatable(b, "not ")
		if !printed {
			b.WriteString("not ")
			arg.printWithin(b, true)
		}
	case constant:
		b.WriteString(n.operands[0].String())
	case startsWith:
		fmt.Fprintf(b, "starts_with(%s, %s)", n.column, n.operands[0])
	default:
		printed := n.printNegatable(b, "")
		if !printed {
			fmt.Fprintf(b, "%s %s %s", n.column, n.op, n.operands[0])
		}
	}
}

func (n *node) printWithin(b *strings.Builder, parentheses bool) {
	if parentheses {
		b.WriteByte('(')
		defer b.WriteByte(')')
	}
	n.print(b)
}

// printNegatable prints n if it is a test that has a place for "not" inside it, and reports whether it did.
func (n *node) printNegatable(b *strings.Builder, negation string) bool {
	switch n.op {
	case isNull, isNaN:
		fmt.Fprintf(b, "%s is %s%s", n.column, negation, n.op)
	case between:
		fmt.Fprintf(b, "%s %sbetween %s and %s", n.column, negation, n.operands[0], n.operands[1])
	case like, ilike:
		fmt.Fprintf(b, "%s %s%s %s", n.column, negation, n.op, n.operands[0])
		if len(n.operands) > 1 {
			fmt.Fprintf(b, " escape %s", n.operands[1])
		}
	case in:
		fmt.Fprintf(b, "%s %sin (", n.column, negation)
		for i, o := range n.operands {
			if i > 0 {
				b.WriteString(", ")
			}
			b.WriteString(o.String())
		}
		b.WriteByte(')')
	default:
		return false
	}
	return true
}

func (o operand) String() string {
	switch o.kind {
	case nullOperand:
		return "null"
	case textOperand:
		if !utf8.ValidString(o.text) || strings.ContainsFunc(o.text, unicode.IsControl) {
			return "x'" + hex.EncodeToString([]byte(o.text)) + "'"
		}
		return fieldpath.Quote(o.text, `'`)
	case quotedOperand:
		return fieldpath.Quote(o.text, `"`)
	case columnOperand:
		return o.column.around(o.column.path.Spell("`")) // double quotes could be read as text here
	}
	return o.text
}

// String returns the column as it is written in a filter.
func (c Column) String() string { return c.around(c.path.String()) }

// around returns the column's name with any function around it.
func (c Column) around(name string) string {
	if c.length {
		return "len(" + name + ")"
	}
	return name
}

func unquote(s string) string {
	mark := s[:1]
	return strings.ReplaceAll(s[1:len(s)-1], mark+mark, mark)
}
