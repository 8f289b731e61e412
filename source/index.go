package source

import (
	"fmt"
	"sort"

	"github.com/millrace-io/millrace/partition"
)

// An Index finds the groups that hold a source's rows.
type Index struct {
	src    Source
	layout Layout
	ends   []int64 // the row after each group

	partEnds []int // the group after each of a blend's sources
}

// NewIndex indexes a source.
func NewIndex(src Source) Index {
	x := Index{src: src, layout: src.Layout()}
	x.ends = x.layout.GroupRows()
	for i := 1; i < len(x.ends); i++ {
		x.ends[i] += x.ends[i-1]
	}
	end := 0
	for _, part := range x.layout.Parts {
		end += part.Groups
		x.partEnds = append(x.partEnds, end)
	}
	return x
}

// partOf returns the number of the blend's source that holds a group.
func (x Index) partOf(group int) int { return sort.SearchInts(x.partEnds, group+1) }

// Locate returns the group that holds a row, and the row's number within it.
func (x Index) Locate(row int64) (group int, offset int64) {
	group = sort.Search(len(x.ends), func(i int) bool { return x.ends[i] > row })
	return group, row - x.start(group)
}

// start returns the number of a group's first row.
func (x Index) start(group int) int64 { return x.ends[group] - x.layout.Groups[group].Rows }

// Requests turns ascending ranges of the source's rows into one request for each group that they touch.
func (x Index) Requests(ranges []partition.Range) []Request {
	var requests []Request
	for _, r := range ranges {
		for r.Len() > 0 {
			group, offset := x.Locate(r.Lo)
			if len(requests) == 0 || requests[len(requests)-1].Group != group {
				requests = append(requests, Request{Group: group})
			}
			req := &requests[len(requests)-1]
			n := min(r.Hi, x.ends[group]) - r.Lo
			req.Ranges = partition.Append(req.Ranges, partition.Range{Lo: offset, Hi: offset + n})
			r.Lo += n
		}
	}
	return requests
}

// A Cost estimates one request, in bytes.
type Cost struct {
	Bytes   int64 // its rows as Arrow
	Stored  int64 // its rows in storage
	Fetched int64 // what reading them takes from storage
}

// Cost estimates a request.
func (x Index) Cost(req Request) Cost {
	g := x.layout.Groups[req.Group]
	fraction := float64(partition.Rows(req.Ranges)) / float64(g.Rows)
	cost := Cost{Bytes: int64(fraction * float64(g.Bytes)), Stored: int64(fraction * float64(g.Stored))}
	if g.Overhead >= g.Stored { // the group is fetched whole or not at all
		cost.Fetched = g.Stored
		return cost
	}
	// Each end of a range that lies inside the group costs half the overhead of a cut.
	var extra int64
	for _, r := range req.Ranges {
		extra += (g.overheadAt(r.Lo) + g.overheadAt(r.Hi)) / 2
	}
	cost.Fetched = min(cost.Stored+extra, g.Stored)
	return cost
}

// overheadAt returns the extra fetch for a cut before a row.
func (g Group) overheadAt(row int64) int64 {
	switch {
	case row == 0 || row == g.Rows:
		return 0
	case g.PageRows > 0 && row%g.PageRows == 0:
		return g.AlignedOverhead
	}
	return g.Overhead
}

// Origin returns the file that holds a group's row, and the row's number in it.
func (x Index) Origin(group int, row int64) (file string, fileRow int64) {
	g := x.layout.Groups[group]
	if g.File < len(x.layout.Files) {
		file = x.layout.Files[g.File].Name
	} else {
		file = fmt.Sprintf("group %d", group)
	}
	fileRow = g.First + row
	if sparse, ok := x.src.(Sparse); ok {
		fileRow = sparse.FileRow(group, row)
	}
	return file, fileRow
}

// describe names a request's file and rows.
func (x Index) describe(req Request) string {
	file, first := x.Origin(req.Group, req.Ranges[0].Lo)
	_, last := x.Origin(req.Group, req.Ranges[len(req.Ranges)-1].Hi-1)
	return fmt.Sprintf("%s, rows %d-%d", file, first, last)
}
