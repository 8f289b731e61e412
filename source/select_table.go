package source

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source/internal/kept"
	"github.com/millrace-io/millrace/source/internal/split"
)

// A scanTable presents a source as the scan.Table of the columns that a selection reads.
type scanTable struct {
	src     Source
	layout  Layout // of src
	columns Source // nil if the selection reads no values
	fetched atomic.Int64
}

func openScanTable(ctx context.Context, src Source, selection Selection) (*scanTable, error) {
	names, err := selection.columns(src)
	if err != nil {
		return nil, err
	}
	t := &scanTable{src: src, layout: src.Layout()}
	if len(names) == 0 {
		return t, nil
	}
	t.columns, err = Project(ctx, src, names)
	if err != nil {
		return nil, err
	}
	return t, nil
}

// columns names the columns of src that the filter and the split's key read.
func (s Selection) columns(src Source) ([]string, error) {
	names, err := ColumnsOf(src, s.Filter)
	if err != nil {
		return nil, fmt.Errorf("filter: %w", err)
	}
	var keyNames []string
	if s.Split.Key != "" {
		keyNames, err = ColumnsOf(src, filter.Col(s.Split.Key).NotNull())
		if err != nil {
			return nil, fmt.Errorf("split key: %w", err)
		}
	}
	all := slices.Concat(names, keyNames)
	slices.Sort(all)
	return slices.Compact(all), nil
}

// ColumnsOf names the columns that an expression reads, as src spells them.
func ColumnsOf(src Source, e filter.Expr) ([]string, error) {
	if table := TableColumns(src); table != nil {
		return e.Columns(table)
	}
	if columns, err := e.Columns(namesOf(src.Schema())); err == nil {
		return columns, nil
	}
	return e.Names(), nil // Project will say if it has no such columns
}

func (t *scanTable) readsValues() bool { return t.columns != nil }

func (t *scanTable) schema() *arrow.Schema {
	if !t.readsValues() {
		return arrow.NewSchema(nil, nil)
	}
	return t.columns.Schema()
}

func (t *scanTable) close() {
	if t.readsValues() {
		_ = t.columns.Close() // it was only read
	}
}

func (t *scanTable) Groups() []kept.Size {
	groups := t.layout.Groups
	if t.readsValues() {
		groups = t.columns.Layout().Groups
	}
	sizes := make([]kept.Size, len(groups))
	for i, group := range groups {
		sizes[i] = group.size()
	}
	return sizes
}

func (t *scanTable) Readers() int { return t.layout.Readers }

func (t *scanTable) Read(ctx context.Context, mem memory.Allocator, group int, ranges []partition.Range) ([]arrow.RecordBatch, error) {
	result, err := readExactly(ctx, t.columns.Read, Request{Group: group, Ranges: ranges, Mem: mem})
	t.fetched.Add(result.Fetched)
	return result.Records, err
}

func (t *scanTable) Zones(ctx context.Context, group int, path []string, fine bool) ([]filter.Zone, error) {
	result, err := zonesOf(ctx, t.columns, ZoneRequest{Group: group, Path: path, Fine: fine})
	t.fetched.Add(result.Fetched)
	return result.Zones, err
}

func (t *scanTable) Place(group int) split.Place {
	g := t.layout.Groups[group]
	return split.Place{Digest: t.layout.Files[g.File].Digest, First: g.First, Stored: storedRows(t.src, group)}
}

func (t *scanTable) Describe(group int, ranges []partition.Range) string {
	return NewIndex(t.src).describe(Request{Group: group, Ranges: ranges})
}
