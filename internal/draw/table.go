package draw

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/internal/strata"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
)

// A Table is one source's part of the rows that a loader reads.
type Table struct {
	// Name is empty if the source is no blend.
	Name   string
	Layout source.Layout

	rows   []partition.Range // of each group, in the loader's source
	strata []strata.Group    // nil if each row is drawn once, at any time
	digest string            // of all its files

	storedRowBytes float64
}

// Tables returns the sources of a blend, or else the source itself. sorted is nil, or has the strata of each group.
func Tables(layout source.Layout, apart bool, sorted []strata.Group) []*Table {
	parts := layout.Parts
	if !apart || len(parts) == 0 {
		parts = []source.Part{{Files: len(layout.Files), Groups: len(layout.Groups)}}
	}
	var tables []*Table
	var file, group int
	var row int64
	for _, part := range parts {
		t := &Table{Name: part.Name, Layout: partOf(layout, part, file, group)}
		if sorted != nil {
			t.strata = sorted[group : group+part.Groups]
		}
		t.rows = make([]partition.Range, part.Groups)
		for i, g := range t.Layout.Groups {
			t.rows[i] = partition.Range{Lo: row, Hi: row + g.Rows}
			row += g.Rows
			t.storedRowBytes += float64(g.Stored)
		}
		t.storedRowBytes /= float64(max(t.Layout.Rows(), 1))
		t.digest = t.digestOf(t.allFiles())
		tables = append(tables, t)
		file += part.Files
		group += part.Groups
	}
	return tables
}

// partOf returns the layout of the part that starts at a file and a group.
func partOf(layout source.Layout, part source.Part, file, group int) source.Layout {
	own := source.Layout{
		Files:    layout.Files[file : file+part.Files],
		Groups:   slices.Clone(layout.Groups[group : group+part.Groups]),
		Settings: map[string]string{},
		Selected: layout.Selected ^ random.Mix(part.Selected),
		Readers:  layout.Readers,
		Derived:  layout.Derived,
	}
	for i := range own.Groups {
		own.Groups[i].File -= file
	}
	for _, settings := range []map[string]string{layout.Settings, part.Settings} {
		for name, value := range settings {
			own.Settings[name] = checkpoint.Storable(value)
		}
	}
	return own
}

// label names the table in a message.
func (t *Table) label() string {
	if t.Name == "" {
		return "the source"
	}
	return t.Name
}

// A fileSet says which of a table's files belong to a version of it.
type fileSet []bool

func (t *Table) allFiles() fileSet { return slices.Repeat(fileSet{true}, len(t.Layout.Files)) }

func (s fileSet) others() fileSet {
	others := make(fileSet, len(s))
	for i, in := range s {
		others[i] = !in
	}
	return others
}

// groupsIn lists the groups of some files.
func (t *Table) groupsIn(files fileSet) (groups []int) {
	for i, g := range t.Layout.Groups {
		if g.File >= len(files) || files[g.File] {
			groups = append(groups, i)
		}
	}
	return groups
}

// digestOf covers some files, and the lengths and the strata of their groups.
func (t *Table) digestOf(files fileSet) string {
	var digest random.Key
	for i, file := range t.Layout.Files {
		if files[i] {
			digest = random.Key(digest.At(file.Digest))
		}
	}
	for _, group := range t.groupsIn(files) {
		digest = random.Key(digest.At(uint64(t.rows[group].Len())))
		if t.strata != nil {
			digest = random.Key(digest.At(t.strata[group].Digest))
		}
	}
	return fmt.Sprintf("%016x", uint64(digest))
}

// maxMarks is the most files of which a state keeps a mark.
const maxMarks, markBytes = 4096, 4

func markOf(file source.File) uint32 { return uint32(random.Mix(file.Digest)) }

// marksIn returns the set of a version's marks.
func marksIn(v checkpoint.Version) map[uint32]bool {
	marks := map[uint32]bool{}
	for mark := range slices.Chunk(v.Marks, markBytes) {
		marks[binary.LittleEndian.Uint32(mark)] = true
	}
	return marks
}

// filesOf finds the files of an earlier version, if the table still has them all. Without marks, it finds them only if
// the others come before them or after them.
func (t *Table) filesOf(v checkpoint.Version) (fileSet, bool) {
	if v.Digest == t.digest {
		return t.allFiles(), true
	}
	n := len(t.Layout.Files)
	if v.Files >= n {
		return nil, false
	}
	marks := marksIn(v)
	for _, belongs := range []func(i int) bool{
		func(i int) bool { return marks[markOf(t.Layout.Files[i])] },
		func(i int) bool { return i < v.Files },
		func(i int) bool { return i >= n-v.Files },
	} {
		files := make(fileSet, n)
		for i := range files {
			files[i] = belongs(i)
		}
		if t.digestOf(files) == v.Digest {
			return files, true
		}
	}
	return nil, false
}

// version describes the table as it is now, but for its chunk size.
func (t *Table) version(rates []float64, balanced, marked bool) checkpoint.Version {
	v := checkpoint.Version{Rows: t.Layout.Rows(), Files: len(t.Layout.Files), Digest: t.digest}
	v.LapRows = t.lapRowsIn(t.groupsIn(t.allFiles()), rates, balanced)
	if marked {
		for _, file := range t.Layout.Files {
			v.Marks = binary.LittleEndian.AppendUint32(v.Marks, markOf(file))
		}
	}
	return v
}

// lapRowsIn returns the number of rows in a lap over some groups.
func (t *Table) lapRowsIn(groups []int, rates []float64, balanced bool) (rows int64) {
	if t.strata == nil {
		for _, group := range groups {
			rows += t.rows[group].Len()
		}
		return rows
	}
	for _, k := range t.kindsIn(groups, rates, balanced) {
		rows += k.draws
	}
	return rows
}

func sum(counts []int64) (total int64) {
	for _, count := range counts {
		total += count
	}
	return total
}
