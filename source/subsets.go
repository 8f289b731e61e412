package source

import (
	"context"
	"errors"

	"github.com/millrace-io/millrace/internal/subsets"
)

// A Subsetter is a source that may be one subset of a split. Transforms are fitted to the split as a whole, so that
// every subset gets the same parameters.
type Subsetter interface {
	// Subsets names them all, the largest first, in the same order whichever is asked. It is empty without a split.
	Subsets(ctx context.Context) ([]string, error)
	// OpenSubset returns one of them, under the receiver's filter. If that leaves no rows the error is [ErrNoRows]. The
	// result is a [Projector], or has the receiver's columns. Closing it leaves the receiver open, and must come first.
	OpenSubset(ctx context.Context, name string) (Source, error)
}

var errNoSubset = errors.New("the source has no subset of that name")

// subsetsOf is [Subsetter.Subsets] for any source.
func subsetsOf(ctx context.Context, src Source) ([]string, error) {
	if subsetter, ok := src.(Subsetter); ok {
		return subsetter.Subsets(ctx)
	}
	return nil, nil
}

// openSubset is [Subsetter.OpenSubset] for any source.
func openSubset(ctx context.Context, src Source, name string) (Source, error) {
	if subsetter, ok := src.(Subsetter); ok {
		return subsetter.OpenSubset(ctx, name)
	}
	return nil, errNoSubset
}

// Subsets names the subsets of the selection's split, or else those of the inner source. The result of [Keep] has none.
func (s *Selected) Subsets(ctx context.Context) ([]string, error) {
	switch {
	case s.selection == nil:
		return nil, nil
	case s.selection.Subset == "":
		return subsetsOf(ctx, s.inner)
	}
	return subsets.LargestFirst(s.selection.Split.Fractions), nil
}

// OpenSubset selects the rows of one of the [Selected.Subsets].
func (s *Selected) OpenSubset(ctx context.Context, name string) (Source, error) {
	if s.selection == nil || name == "" {
		return nil, errNoSubset
	}
	selection := *s.selection
	selection.File = "" // it holds only the receiver's rows
	switch selection.Subset {
	case name:
		return s.borrow(), nil
	case "":
		return selectInSubset(ctx, s.inner, name, selection)
	}
	selection.Subset = name
	selected, err := Select(ctx, s.inner, selection)
	if err != nil {
		return nil, err
	}
	return selected.borrow(), nil
}

// selectInSubset applies a selection to one of src's own subsets.
func selectInSubset(ctx context.Context, src Source, name string, selection Selection) (Source, error) {
	subset, err := openSubset(ctx, src, name)
	if err != nil {
		return nil, err
	}
	if _, err := ColumnsOf(subset, selection.Filter); err != nil { // no row passes a filter whose columns it lacks
		return nil, errors.Join(ErrNoRows, subset.Close())
	}
	selected, err := Select(ctx, subset, selection)
	if err != nil {
		return nil, errors.Join(err, subset.Close())
	}
	return selected, nil
}

// borrow returns a copy of s whose Close does nothing.
func (s *Selected) borrow() *Selected {
	borrowed := *s
	borrowed.close = func() error { return nil }
	return &borrowed
}
