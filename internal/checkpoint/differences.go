package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/source"
)

// Differences lists every reason why a checkpoint with the identity was cannot resume in a job with the identity now.
// files are that job's.
func (was Identity) Differences(now Identity, files []source.File) []error {
	var d differences
	d.compareData(was.Data, now.Data, files)
	d.compareFits(was.Fits, now.Fits)
	d.compareOrder(was.Order, now.Order, was.Data.Digest == now.Data.Digest)
	return d
}

// DrawDifferences is [Identity.Differences] for a checkpoint or a job that has a draw. It leaves out the sources, their
// weights and the steps that those are drawn for, which may change on request.
func (c Checkpoint) DrawDifferences(now Identity, draw *Draw) []error {
	var d differences
	was := cmp.Or(c.Draw, new(Draw))
	draw = cmp.Or(draw, new(Draw))
	d.compare("global batch size", was.GlobalBatchSize, draw.GlobalBatchSize)
	d.compare("sample", strings.Join(was.Sample, "; "), strings.Join(draw.Sample, "; "))
	d.compare("balance", was.Balance, draw.Balance)
	d.compare("order by", was.OrderBy, draw.OrderBy)
	d.compare("group by length", was.GroupByLength, draw.GroupByLength)
	if wasWeighted, weighted := len(was.Weights) > 0, len(draw.Weights) > 0; wasWeighted != weighted {
		d.add(errors.New("only one of the run and the state has weights; a run that may become a blend needs them from its start, " +
			"even for one source, so set that back, or start without the state"))
	} else if weighted {
		c.Order.Steps = now.Order.Steps
	}
	if len(d) > 0 { // the sizes differ only as a result
		return d
	}
	d.compare("lanes", was.Lanes, draw.Lanes)
	d.compareFits(c.Fits, now.Fits)
	d.compareOrder(c.Order, now.Order, true)
	return d
}

type differences []error

func (d *differences) add(err error) { *d = append(*d, err) }

func (d *differences) compare(name string, was, now any) {
	if was != now {
		d.add(fmt.Errorf("%s is %#v, but was %#v; set it back, or start without the state", name, now, was))
	}
}

func (d *differences) dataChanged(how string) {
	d.add(errors.New("the data has changed: " + how + "; restore it, or start without the state"))
}

func (d *differences) compareData(was, now Data, files []source.File) {
	for _, name := range keysOf(was.Settings, now.Settings) {
		d.compare(name, was.Settings[name], now.Settings[name])
	}
	change := ""
	if was.Digest != now.Digest {
		change = was.changedFiles(now, files)
	}
	switch {
	case change != "":
		d.dataChanged(change)
	case len(*d) > 0: // another setting explains why the rows differ
	case was.Digest != now.Digest:
		d.dataChanged(fmt.Sprintf("the files are in another order or give other rows (%d, was %d)", now.Rows, was.Rows))
	case was.Selected != "" && was.Selected != now.Selected:
		d.dataChanged("other rows are selected, though as many")
	}
}

// compareFits compares the parameters that both have.
func (d *differences) compareFits(was, now *Fits) {
	if was == nil || now == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(was.Digests)) {
		if digest, ok := now.Digests[name]; ok && digest != was.Digests[name] {
			d.add(option.Errorf("%s has other parameters than when the state was saved; give that run's with %s", name, option.Name("fitted")))
		}
	}
}

func (d *differences) compareOrder(was, now Order, sameData bool) {
	d.compare("seed", was.Seed, now.Seed)
	d.compare("batch size", was.BatchSize, now.BatchSize)
	if was.RowTransforms == "" { // otherwise the steps are a guess, which a rank that runs out must be able to lower
		d.compare("steps", was.Steps, now.Steps)
	}
	d.compare("the list of transforms, which change the row count,", was.RowTransforms, now.RowTransforms)
	d.compare("no shuffle", was.NoShuffle, now.NoShuffle)
	if sameData && was.NoShuffle == now.NoShuffle { // otherwise these sizes differ only as a result
		d.compare("chunk size", was.ChunkSize, now.ChunkSize)
		d.compare("window size", was.WindowSize, now.WindowSize)
	}
	if was.TransformBatchSize > 0 && now.TransformBatchSize > 0 {
		d.compare("transform batch size", was.TransformBatchSize, now.TransformBatchSize)
	}
}

// changedFiles names the files that were added, removed or rewritten, as far as was tells.
func (was Data) changedFiles(now Data, files []source.File) string {
	if len(was.Sums) == 2 {
		return was.changedAmongMany(now, files)
	}
	var changes []string
	each := byName(files)
	for _, name := range keysOf(was.Each, each) {
		switch before, after := was.Each[name], each[name]; {
		case before == "":
			changes = append(changes, name+" was added")
		case after == "":
			changes = append(changes, name+" was removed")
		case before != after:
			changes = append(changes, name+" was rewritten")
		}
	}
	const maxNamed = 5
	if len(changes) > maxNamed {
		changes = append(changes[:maxNamed], fmt.Sprintf("and %d more", len(changes)-maxNamed))
	}
	return strings.Join(changes, ", ")
}

// changedAmongMany can name one added or rewritten file. If only one has changed, the weighted sum has moved by the
// hash of its name times what the plain sum has moved by.
func (was Data) changedAmongMany(now Data, files []source.File) string {
	plain, weighted := sums(files)
	plainBefore, _ := strconv.ParseUint(was.Sums[0], 16, 64)
	weightedBefore, _ := strconv.ParseUint(was.Sums[1], 16, 64)
	if plain == plainBefore {
		return ""
	}
	for _, file := range files {
		if weighted-weightedBefore != (plain-plainBefore)*xxh3.HashString(file.Name) {
			continue
		}
		if now.Files > was.Files {
			return file.Name + " was added"
		}
		return file.Name + " was rewritten"
	}
	return fmt.Sprintf("files were removed, added or rewritten (%d files of %d rows, was %d of %d)", now.Files, now.Rows, was.Files, was.Rows)
}

func keysOf(a, b map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
