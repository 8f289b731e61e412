//go:build duckdb_arrow

package sql

import (
	"cmp"
	"slices"
)

// Copying a column into DuckDB and back is most of what a query costs, and loses its exact type and its metadata. So
// the parsed query is asked which columns it needs, and which it only hands on.

// A lineage says what a query does with the columns of batch, by their folded names.
type lineage struct {
	all     bool            // it may compute with any column
	needed  map[string]bool // otherwise, with these
	handsOn map[string]bool // its output of such a name is the input's column
}

func lineageOf(query node, columns map[string]int, changesRows bool) lineage {
	l := lineage{needed: map[string]bool{}, handsOn: map[string]bool{}}
	from := query.child("from_table")
	if from.text("type") != "BASE_TABLE" || from["column_name_alias"] != nil || query.child("cte_map")["map"] != nil {
		return lineage{all: true}
	}
	table := cmp.Or(from.name("alias"), "batch")
	computed := []any{query["where_clause"]}
	for _, item := range query.children("select_list") {
		names := item.names("column_names")
		switch {
		case changesRows:
			computed = append(computed, map[string]any(item))
		case len(names) == 1 && item["alias"] == nil && has(columns, names[0]):
			l.handsOn[names[0]] = true
		case isPlainStar(item):
			changed := item.names("exclude_list")
			for _, replacement := range item.children("replace_list") {
				changed = append(changed, replacement.name("key"))
			}
			for name := range columns {
				l.handsOn[name] = l.handsOn[name] || !slices.Contains(changed, name)
			}
			computed = append(computed, item["replace_list"])
		default:
			computed = append(computed, map[string]any(item))
		}
	}
	for n := range within(computed...) {
		names := n.names("column_names")
		if n.text("class") == "FUNCTION" { // x.f() calls f(x)
			names = n.child("qualified_name").names("path")
			names = names[:max(len(names)-1, 0)]
		}
		for _, name := range names {
			l.needed[name] = true
		}
		wholeRow := len(names) > 0 && names[len(names)-1] == table
		l.all = l.all || wholeRow || n.text("class") == "STAR" || n.text("class") == "POSITIONAL_REFERENCE"
	}
	return l
}

// isPlainStar reports whether n is *, with nothing but EXCLUDE and REPLACE.
func isPlainStar(n node) bool {
	for key, value := range n {
		switch key {
		case "class", "type", "query_location", "query_location_length", "exclude_list", "replace_list":
		default:
			if value != false {
				return false
			}
		}
	}
	return n.text("class") == "STAR"
}

func has(columns map[string]int, name string) bool {
	_, ok := columns[name]
	return ok
}
