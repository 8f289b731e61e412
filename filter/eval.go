package filter

import (
	"cmp"
	"fmt"
	"math/big"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/cell"
)

// Eval returns the rows of a record for which the predicate is true. The record must have the predicate's columns,
// under the names and types that it was bound to, in any order.
func (p *Predicate) Eval(record arrow.RecordBatch) (Mask, error) {
	columns := make(map[string]arrow.ArrayData, len(p.columns))
	for _, field := range p.columns {
		found := record.Schema().FieldIndices(field.Name)
		if len(found) == 0 || !arrow.TypeEqual(record.Column(found[0]).DataType(), field.Type) {
			return nil, fmt.Errorf("filter: the record has no column %q of type %s; bind the filter to its schema", field.Name, field.Type)
		}
		columns[field.Name] = record.Column(found[0]).Data()
	}
	return p.plan.eval(columns, int(record.NumRows())), nil
}

// A plan is a term that is ready to be evaluated.
type plan struct {
	Term
	parts  []*plan
	domain domain
	kernel kernel
	// last is the answer for the dictionary that was met last.
	last atomic.Pointer[answer]
}

type answer struct {
	data        arrow.ArrayData // only compared: it may have been released
	offset, len int
	mask        Mask
}

func compile(t Term) (p *plan, err error) {
	p = &plan{Term: t, parts: make([]*plan, len(t.Terms))}
	for i, term := range t.Terms {
		if p.parts[i], err = compile(term); err != nil {
			return nil, err
		}
	}
	if t.Path != nil {
		p.domain = domainOf(t.Type)
		p.kernel, err = kernelOf(t, p.domain)
	}
	return p, err
}

func (p *plan) eval(columns map[string]arrow.ArrayData, rows int) Mask {
	find := func(path []string) *cell.Column { return new(cell.Find(columns[path[0]], path[1:])) }
	switch {
	case rows == 0:
		return nil
	case p.Op == OpAnd:
		m := maskOf(nil, 0, rows)
		for _, part := range p.parts {
			if m.and(part.eval(columns, rows)).Count() == 0 {
				break
			}
		}
		return m
	case p.Op == OpOr:
		m := newMask(rows)
		for _, part := range p.parts {
			m.or(part.eval(columns, rows))
		}
		return m
	case p.Op == OpLess || p.Op == OpEqual:
		return p.evalPair(find(p.Path), find(p.Other), rows)
	}
	column := find(p.Path)
	m := p.evalValues(column)
	if column.Index != nil {
		m = lookUp(m, column.Index)
	}
	if p.Op == OpIsNull && !p.Not {
		m.invert(rows)
	}
	return m
}

// evalValues tests a column's values. For OpIsNull it finds those that are not null.
func (p *plan) evalValues(c *cell.Column) Mask {
	if last := p.last.Load(); c.Shared && last != nil && last.data == c.Data && last.offset == c.Offset && last.len == c.Len {
		return last.mask
	}
	valid := maskOf(c.Valid, c.Offset, c.Len)
	if p.Op != OpIsNull && c.Len > 0 {
		matches := newMask(c.Len)
		p.kernel(c, valid, matches)
		if p.Not {
			matches.invert(c.Len)
		}
		valid.and(matches)
	}
	if c.Shared {
		p.last.Store(&answer{c.Data, c.Offset, c.Len, valid})
	}
	return valid
}

// lookUp returns the bit of each row's value.
func lookUp(values Mask, index []int32) Mask {
	m := newMask(len(index))
	for w := range m {
		var word uint64
		for row, i := range block(index, w) {
			if i >= 0 {
				word |= values[i>>6] >> (i & 63) & 1 << (row & 63)
			}
		}
		m[w] = word
	}
	return m
}

func (p *plan) evalPair(a, b *cell.Column, rows int) Mask {
	want := 0
	if p.Op == OpLess {
		want = -1
	}
	m, order := newMask(rows), orderOf(a, b)
	for row := range rows {
		if i, j := a.At(row), b.At(row); i >= 0 && j >= 0 {
			m.set(row, (order(i, j) == want) != p.Not)
		}
	}
	return m
}

// orderOf returns a function that compares a value of one column with a value of another.
func orderOf(a, b *cell.Column) func(i, j int) int {
	da, db := domainOf(a.Type), domainOf(b.Type)
	switch {
	case da.kind == cell.Text:
		return ordered(a.Texts(), b.Texts(), cmp.Compare[string])
	case da.kind == cell.Float || db.kind == cell.Float:
		return ordered(a.Floats(), b.Floats(), compareFloats)
	case da.unit.Cmp(db.unit) == 0 && da.max.IsInt64() && db.max.IsInt64():
		return ordered(a.Ints(), b.Ints(), cmp.Compare[int64])
	}
	ratio := new(big.Rat).Quo(da.unit, db.unit)
	return ordered(scaled(a.Bigs(), ratio.Num()), scaled(b.Bigs(), ratio.Denom()), (*big.Int).Cmp)
}

func ordered[T any](a, b func(int) T, order func(T, T) int) func(i, j int) int {
	return func(i, j int) int { return order(a(i), b(j)) }
}

func scaled(value func(int) *big.Int, factor *big.Int) func(int) *big.Int {
	product := new(big.Int)
	return func(i int) *big.Int { return product.Mul(value(i), factor) }
}
