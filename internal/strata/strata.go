// Package strata sorts a source's rows by what decides when and how often they are drawn.
package strata

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/internal/parallel"
	"github.com/millrace-io/millrace/source"
)

// A Request says what to sort the rows by.
type Request struct {
	// Rules are filters, of which a row belongs to the first that it passes. A zero one passes every row.
	Rules []filter.Expr
	// Balance and OrderBy name columns, or are empty.
	Balance, OrderBy string
	Workers          int
}

// A Group holds the strata of one of the source's groups.
type Group struct {
	Strata []Stratum
	// Digest changes if a row moves to another stratum.
	Digest uint64
}

// A Stratum is a group's rows that are alike.
type Stratum struct {
	// Value and Class are the places of its values of OrderBy and of Balance, among all of the source's in ascending order.
	Value, Class int32
	// Rule is the number of its rule, or the number of rules if it passes none.
	Rule int32
	// Rows count from the group's first.
	Rows *roaring.Bitmap
}

// Scan reads the columns of a request, and returns the strata of each of the source's groups.
func Scan(ctx context.Context, src source.Source, req Request) ([]Group, error) {
	names, err := req.columns(src)
	if err != nil {
		return nil, err
	}
	columns, err := source.Project(ctx, src, names)
	if err != nil {
		return nil, err
	}
	defer columns.Close()
	s, err := newScanner(columns, req)
	if err != nil {
		return nil, err
	}
	defer s.mem.Close()

	groups := make([]Group, len(src.Layout().Groups))
	err = parallel.For(ctx, max(req.Workers, src.Layout().Readers), len(groups), func(ctx context.Context, i int) (err error) {
		groups[i], err = s.scanGroup(ctx, i)
		return err
	})
	if err != nil {
		return nil, err
	}
	values, classes := s.values.places(), s.classes.places()
	for _, group := range groups {
		for i := range group.Strata {
			stratum := &group.Strata[i]
			stratum.Value = values[stratum.Value]
			stratum.Class = classes[stratum.Class]
		}
	}
	return groups, nil
}

// columns names all that the scan reads, as the source spells them.
func (r Request) columns(src source.Source) ([]string, error) {
	type use struct {
		option string
		expr   filter.Expr
	}
	var uses []use
	for _, rule := range r.Rules {
		uses = append(uses, use{"sample", rule})
	}
	if r.Balance != "" {
		uses = append(uses, use{"balance", filter.Col(r.Balance).NotNull()})
	}
	if r.OrderBy != "" {
		uses = append(uses, use{"order_by", filter.Col(r.OrderBy).NotNull()})
	}
	var all []string
	for _, use := range uses {
		names, err := source.ColumnsOf(src, use.expr)
		if err != nil {
			return nil, option.Errorf("%s: %w", option.Label(use.option), err)
		}
		all = append(all, names...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}
