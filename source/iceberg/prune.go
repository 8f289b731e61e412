package iceberg

import (
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	ice "github.com/apache/iceberg-go"

	"github.com/millrace-io/millrace/filter"
)

// translate returns an expression that holds for at least the rows that expr selects. It tests only the usable
// fields, which it knows by their ids.
func (v *view) translate(expr filter.Expr, usable func(id int) bool) (ice.BooleanExpression, error) {
	if expr.IsZero() {
		return ice.AlwaysTrue{}, nil
	}
	predicate, err := expr.Bind(v.reader.arrow)
	if err != nil {
		return nil, err
	}
	return v.term(predicate.Term(), usable), nil
}

func anyField(int) bool { return true }

func (v *view) term(t filter.Term, usable func(id int) bool) ice.BooleanExpression {
	var joined ice.BooleanExpression
	switch t.Op {
	case filter.OpAnd:
		joined = ice.AlwaysTrue{}
		for _, child := range t.Terms {
			joined = ice.NewAnd(joined, v.term(child, usable))
		}
	case filter.OpOr:
		joined = ice.AlwaysFalse{}
		for _, child := range t.Terms {
			joined = ice.NewOr(joined, v.term(child, usable))
		}
	default:
		joined = v.leaf(t, usable)
	}
	return joined
}

// leaf translates a test of one field. It is always true if iceberg-go cannot be trusted to prune by the test.
func (v *view) leaf(t filter.Term, usable func(id int) bool) ice.BooleanExpression {
	field, ok := v.primitiveAt(t.Path)
	if !ok || t.Length || !usable(field.ID) || v.promoted(field) {
		return ice.AlwaysTrue{}
	}
	column := ice.Reference(strings.Join(t.Path, "."))
	if t.Op == filter.OpIsNull {
		return nullTest(column, t)
	}
	values := make([]ice.Literal, len(t.Values))
	for i, value := range t.Values {
		values[i] = literal(field.Type, value)
		if values[i] == nil && value != nil {
			return ice.AlwaysTrue{}
		}
	}
	switch {
	case t.Op == filter.OpIn && t.Not:
		return ice.SetPredicate(ice.OpNotIn, column, values)
	case t.Op == filter.OpIn:
		return ice.SetPredicate(ice.OpIn, column, values)
	case t.Op == filter.OpPrefix && !t.Not && field.Type.Equals(ice.PrimitiveTypes.String):
		return ice.LiteralPredicate(ice.OpStartsWith, column, values[0])
	case t.Op == filter.OpBetween && t.Not:
		return between(column, values[0], values[1]).Negate()
	case t.Op == filter.OpBetween:
		return between(column, values[0], values[1])
	}
	return ice.AlwaysTrue{}
}

// primitiveAt returns the primitive field at a path through structs. iceberg-go joins a path with dots, so it may find
// another field if a name has a dot; then there is none.
func (v *view) primitiveAt(path []string) (ice.NestedField, bool) {
	field, found := v.reader.schema.FindFieldByName(strings.Join(path, "."))
	_, primitive := field.Type.(ice.PrimitiveType)
	if !found || !primitive {
		return field, false
	}
	hasName := func(name string, f ice.NestedField) bool { return name == f.Name }
	return field, slices.EqualFunc(path, v.reader.fieldsTo(field.ID), hasName)
}

func nullTest(column ice.Reference, t filter.Term) ice.BooleanExpression {
	switch {
	case len(t.Path) > 1: // statistics and "required" ignore the structs around a field
		return ice.AlwaysTrue{}
	case t.Not:
		return ice.NotNull(column)
	}
	return ice.IsNull(column)
}

// between tests for a closed range. A nil end is no limit.
func between(column ice.Reference, lo, hi ice.Literal) ice.BooleanExpression {
	var inside ice.BooleanExpression = ice.AlwaysTrue{}
	if lo != nil {
		inside = ice.NewAnd(inside, ice.LiteralPredicate(ice.OpGTEQ, column, lo))
	}
	if hi != nil {
		inside = ice.NewAnd(inside, ice.LiteralPredicate(ice.OpLTEQ, column, hi))
	}
	return inside
}

// promoted reports whether a field ever had another type, whose bounds and partition values iceberg-go misreads.
// Later schemas do not count, so that a commit never changes the plan of an older view.
func (v *view) promoted(field ice.NestedField) bool {
	return slices.ContainsFunc(v.Schemas(), func(schema *ice.Schema) bool {
		earlier, ok := schema.FindTypeByID(field.ID)
		return ok && schema.ID < v.reader.schema.ID && !earlier.Equals(field.Type)
	})
}

// literal converts a [filter.Term]'s value. It gives nil for floats and UUIDs, which writers and filters order
// differently, and which are left to the Parquet statistics.
func literal(t ice.Type, value any) ice.Literal {
	switch value := value.(type) {
	case bool:
		return ice.BoolLiteral(value)
	case *big.Int:
		if decimal, ok := t.(ice.DecimalType); ok && value.BitLen() < 127 {
			return ice.DecimalLiteral{Val: decimal128.FromBigInt(value), Scale: decimal.Scale()}
		}
	case string:
		if t.Equals(ice.PrimitiveTypes.String) && utf8.ValidString(value) {
			return ice.StringLiteral(value)
		}
	case int64:
		return integerLiteral(t, value)
	}
	return nil
}

// integerLiteral gives nil for a value near the ends of its type's range, where partition transforms overflow.
func integerLiteral(t ice.Type, value int64) ice.Literal {
	below := func(limit int64, literal ice.Literal) ice.Literal {
		if -limit < value && value < limit {
			return literal
		}
		return nil
	}
	switch t.(type) {
	case ice.Int32Type:
		return below(1<<30, ice.Int32Literal(value))
	case ice.DateType:
		return below(1<<20, ice.DateLiteral(value))
	case ice.Int64Type:
		return below(1<<62, ice.Int64Literal(value))
	case ice.TimeType:
		return ice.TimeLiteral(value)
	case ice.TimestampType, ice.TimestampTzType:
		return below(1<<58, ice.TimestampLiteral(value))
	case ice.TimestampNsType, ice.TimestampTzNsType:
		return below(1<<62, ice.TimestampNsLiteral(value))
	}
	return nil
}
