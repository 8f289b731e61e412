package draw

import (
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/human"
)

// A match says which of a job's sources a saved one has become.
type match struct {
	number int // in the blend, or checkpoint.Removed
	grown  bool
}

// matchSources finds each saved source among a job's by its contents, since it may have been moved. It fails for one
// that is there with changes that its order cannot follow.
func matchSources(tables []*Table, saved, now []checkpoint.Source) ([]match, error) {
	matches := slices.Repeat([]match{{number: checkpoint.Removed}}, len(saved))
	taken := make([]bool, len(now))
	pair := func(grown bool, fits func(was checkpoint.Source, number int) bool) {
		for i, was := range saved {
			for number := 0; number < len(now) && matches[i].number == checkpoint.Removed; number++ {
				if !taken[number] && fits(was, number) {
					matches[i] = match{number, grown}
					taken[number] = true
				}
			}
		}
	}
	same := func(was checkpoint.Source, number int) bool {
		is := now[number]
		return was.Latest().Digest == is.First.Digest && was.Selected == is.Selected && sameSelection(was, is)
	}
	pair(false, func(was checkpoint.Source, number int) bool { return was.Number == number && same(was, number) })
	pair(false, same)
	pair(true, func(was checkpoint.Source, number int) bool {
		if was.Latest().Files >= now[number].First.Files || !sameSelection(was, now[number]) {
			return false
		}
		_, found := tables[number].filesOf(was.Latest())
		return found
	})

	for i, was := range saved {
		for number := 0; number < len(now) && matches[i].number == checkpoint.Removed; number++ {
			if !taken[number] && isRelated(was, now[number], tables[number]) {
				return nil, fmt.Errorf("%s has changed: %s, so it is not known which of its rows were seen; restore it, or start without the state",
					tables[number].label(), describeChange(was, now[number], tables[number]))
			}
		}
	}
	return matches, nil
}

// versionSettings name a table's data at one time, so they change with newer data.
var versionSettings = []string{"snapshot", "snapshot-schema", "branch", "timestamp"}

// otherSetting returns a setting, besides the version, that differs between two sources, or "".
func otherSetting(was, now checkpoint.Source) string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(was.Settings)), maps.Keys(now.Settings))
	slices.Sort(names)
	for _, name := range names {
		if was.Settings[name] != now.Settings[name] && !slices.Contains(versionSettings, name) {
			return name
		}
	}
	return ""
}

func sameSelection(was, now checkpoint.Source) bool { return otherSetting(was, now) == "" }

// isRelated reports whether a source has the name or a file of a saved one.
func isRelated(was, now checkpoint.Source, t *Table) bool {
	return was.Name == now.Name || len(addedFiles(was.Latest(), t)) < len(t.Layout.Files)
}

// addedFiles names the files that have no mark in a version.
func addedFiles(v checkpoint.Version, t *Table) (names []string) {
	marks := marksIn(v)
	for _, file := range t.Layout.Files {
		if !marks[markOf(file)] {
			names = append(names, file.Name)
		}
	}
	return names
}

func describeChange(was, now checkpoint.Source, t *Table) string {
	if name := otherSetting(was, now); name != "" {
		return fmt.Sprintf("its %s is %q, but was %q", name, now.Settings[name], was.Settings[name])
	}
	before := was.Latest()
	sizes := fmt.Sprintf("%s of %s, was %d of %d", human.Count(now.First.Files, "file"), human.Count(now.First.Rows, "row"), before.Files, before.Rows)
	added := addedFiles(before, t)
	switch missing := before.Files - (now.First.Files - len(added)); {
	case len(before.Marks) == 0:
		return fmt.Sprintf("files were removed, rewritten or added among the others (%s)", sizes)
	case missing > 0 && len(added) > 0:
		return fmt.Sprintf("files were removed or rewritten, and %s is not as it was (%s)", added[0], sizes)
	case missing > 0:
		return fmt.Sprintf("files were removed (%s)", sizes)
	}
	return fmt.Sprintf("its files give other rows (%s)", sizes)
}
