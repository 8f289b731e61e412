package blend

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/source"
)

// This file makes other blends of the same sources.

// derive joins the given columns of what open returns for each part. Closing the result closes those.
func (b *blend) derive(ctx context.Context, columns []string, open func(source.Source) (source.Source, error)) (source.Source, error) {
	var members []Part
	for _, part := range b.parts {
		src, err := open(part.Source)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", part.Name, err), closeAll(members))
		}
		members = append(members, Part{part.Name, src})
	}
	derived, err := join(ctx, members, columns)
	if err != nil {
		return nil, errors.Join(err, closeAll(members))
	}
	return derived, nil
}

// WithRowIDs is what [source.WithRowIDs] returns, so that a row has its number in its own source.
func (b *blend) WithRowIDs() (source.Source, error) {
	// Closing these closes the parts' own sources, which are all that b holds.
	members := slices.Clone(b.parts)
	for i, part := range members {
		withIDs, err := source.WithRowIDs(part.Source)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", part.Name, err)
		}
		members[i].Source = withIDs
	}
	return New(context.Background(), members...)
}

// TableColumns names the columns of every source, or returns nil if one of them cannot.
func (b *blend) TableColumns() []string {
	all := []string{SourceColumn}
	for _, part := range b.parts {
		names := source.TableColumns(part.Source)
		if names == nil {
			return nil
		}
		all = append(all, names...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Project gives nulls for a column that only some of the sources have.
func (b *blend) Project(ctx context.Context, columns []string) (source.Source, error) {
	stored := slices.DeleteFunc(slices.Clone(columns), func(name string) bool { return name == SourceColumn })
	return b.derive(ctx, columns, func(src source.Source) (source.Source, error) { return projectSome(ctx, src, stored) })
}

// projectSome is [source.Project] for those of the columns that a source has.
func projectSome(ctx context.Context, src source.Source, columns []string) (source.Source, error) {
	projected, err := source.Project(ctx, src, columns)
	if !errors.Is(err, source.ErrNoColumn) {
		return projected, err
	}
	var present []string
	for _, name := range columns {
		one, err := source.Project(ctx, src, []string{name})
		if errors.Is(err, source.ErrNoColumn) {
			continue
		}
		if err != nil {
			return nil, err
		}
		_ = one.Close() // nothing was read
		present = append(present, name)
	}
	return source.Project(ctx, src, present)
}

// Subsets names those of every source that is one subset of a split.
func (b *blend) Subsets(ctx context.Context) ([]string, error) {
	var all []string
	for _, part := range b.parts {
		names, err := subsetsOf(ctx, part.Source)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", part.Name, err)
		}
		for _, name := range names {
			if !slices.Contains(all, name) {
				all = append(all, name)
			}
		}
	}
	return all, nil
}

func subsetsOf(ctx context.Context, src source.Source) ([]string, error) {
	if split, ok := src.(source.Subsetter); ok {
		return split.Subsets(ctx)
	}
	return nil, nil
}

// OpenSubset blends that subset of each source. A source that has no split is all in the first subset.
func (b *blend) OpenSubset(ctx context.Context, name string) (source.Source, error) {
	all, err := b.Subsets(ctx)
	if err != nil {
		return nil, err
	}
	return b.derive(ctx, nil, func(src source.Source) (source.Source, error) {
		names, err := subsetsOf(ctx, src)
		switch {
		case err != nil:
			return nil, err
		case len(names) == 0 && slices.Index(all, name) == 0:
			return source.Project(ctx, src, namesIn([]Part{{Source: src}}))
		case !slices.Contains(names, name):
			return empty{src}, nil
		}
		own, err := src.(source.Subsetter).OpenSubset(ctx, name)
		if errors.Is(err, source.ErrNoRows) {
			return empty{src}, nil
		}
		return own, err
	})
}

// An empty source has the schema of another, and no rows.
type empty struct{ source.Source }

func (empty) Layout() source.Layout { return source.Layout{} }
func (empty) Close() error          { return nil }
