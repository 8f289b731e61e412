package filter

import "github.com/apache/arrow-go/v18/arrow"

// An Op is the operator of a [Term].
type Op uint8

// The operators. Each of the tests, from OpIn on, is false for a null whether it is negated or not.
const (
	OpAnd     Op = iota // all of Terms; true if there are none
	OpOr                // any of Terms; false if there are none
	OpIsNull            // the value is null
	OpIn                // the value is one of Values, which are ascending and may be none
	OpBetween           // Values[0] <= value <= Values[1]; a nil end is open
	OpPrefix            // the value starts with Values[0]
	OpLike              // the value matches the regular expression Values[0]
	OpLess              // the value is less than that of the column Other
	OpEqual             // the value equals that of the column Other
)

// A Term is a node of a bound filter, in a form that is easy to hand to another engine. Its logic has two values:
// negations are pushed down to the leaves, names are spelt as in the schema, and each literal is a value of its
// column's type. So "age > 20.5" on integers is a negated OpBetween with the values nil and 20.
//
// A translation that only prunes may take any leaf that it does not know as true.
type Term struct {
	Op    Op
	Terms []Term // of OpAnd and OpOr
	// Not negates a leaf.
	Not bool
	// Path is the column's name, then those of the struct fields below it.
	Path, Other []string
	// Length and OtherLength put the lengths of those columns' values in their place.
	Length, OtherLength bool
	// Type is the column's, or that of its values if it is a dictionary, run-end encoded or an extension.
	Type arrow.DataType
	// Values are as in [Zone.Min]; a decimal is a *big.Int. NaN is the highest float, so it is in every range that has
	// no upper end, and in every negated range that has one.
	Values []any
}
