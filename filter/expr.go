// Package filter holds predicates on rows. An [Expr] is built in Go or parsed from a SQL WHERE clause. Bound to a
// schema it is a [Predicate], which is evaluated on records, or on the statistics of rows that were not read.
//
// The logic is SQL's: a comparison with a null is neither true nor false, and only rows for which the whole
// expression is true are selected. As in DuckDB and PostgreSQL, NaN equals itself and is above every other number.
package filter
