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
	// last caches the result for the most recent dictionary.
	last atomic.Pointer[answer]
}

type answer struct {
	data        arrow.ArrayData // only compared: it may have been released
	offset, len int
	mask        Mask
}

// isFor reports whether a, which may be nil, is the answer for a column's values.
func (a *answer) isFor(c *cell.Column) bool {
	return a != nil && a.data == c.Data && a.offset == c.Offset && a.len == c.Len
}

func compile(t Term) (*plan, error) {
	p := &plan{Term: t}
	for _, term := range t.Terms {
		part, err := compile(term)
		if err != nil {
			return nil, err
		}
		p.parts = append(p.parts, part)
	}
	if t.Path == nil {
		return p, nil
	}
	p.domain = domainOf(t.Type)
	var err error
	p.kernel, err = kernelOf(t, p.domain)
	return p, err
}

func (p *plan) eval(columns map[string]arrow.ArrayData, rows int) Mask {
	find := func(path []string, length bool) *cell.Column {
		column := cell.Find(columns[path[0]], path[1:])
		if length {
			column = column.Measured()
		}
		return &column
	}
	switch {
	case rows == 0:
		return nil
	case p.Op == OpAnd:
		m := maskOf(nil, 0, rows)
		for _, part := range p.parts {
			m.and(part.eval(columns, rows))
			if m.Count() == 0 {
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
		return p.evalPair(find(p.Path, p.Length), find(p.Other, p.OtherLength), rows)
	}
	column := find(p.Path, p.Length)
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
	if last := p.last.Load(); c.Shared && last.isFor(c) {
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
		p.last.Store(&answer{data: c.Data, offset: c.Offset, len: c.Len, mask: valid})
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
				selected := values[i>>6] >> (i & 63) & 1
				word |= selected << (row & 63)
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
	m := newMask(rows)
	order := orderOf(a, b)
	for row := range rows {
		i, j := a.At(row), b.At(row)
		if i >= 0 && j >= 0 {
			holds := order(i, j) == want
			m.set(row, holds != p.Not)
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
	// Bring both to a common unit.
	scaledA := scaled(a.Bigs(), ratio.Num())
	scaledB := scaled(b.Bigs(), ratio.Denom())
	return ordered(scaledA, scaledB, (*big.Int).Cmp)
}

func ordered[T any](a, b func(int) T, order func(T, T) int) func(i, j int) int {
	return func(i, j int) int { return order(a(i), b(j)) }
}

func scaled(value func(int) *big.Int, factor *big.Int) func(int) *big.Int {
	product := new(big.Int)
	return func(i int) *big.Int { return product.Mul(value(i), factor) }
}
