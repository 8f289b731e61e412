package draw

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/human"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/partition"
)

// Allowed says which changes the user has asked for.
type Allowed struct{ Weights, Data bool }

// Resume returns the draw that goes on from a checkpoint. wanted is what [Describe] gives for the job. The result is the
// checkpoint's own if nothing has changed, and otherwise has its origin at the checkpoint.
func Resume(job Job, wanted *checkpoint.Draw, saved checkpoint.Checkpoint, allowed Allowed) (*checkpoint.Draw, error) {
	was := saved.Draw
	matches, err := matchSources(job.Tables, was.Sources, wanted.Sources)
	if err != nil {
		return nil, err
	}
	r := resumption{job: job, wanted: wanted, saved: saved, matches: matches}
	next := r.nextSources()
	reweighted := r.describeNewWeights(next)
	grown := slices.IndexFunc(matches, func(m match) bool { return m.grown })

	var problems []error
	if reweighted != "" && !allowed.Weights {
		problems = append(problems, option.Errorf("%s; set that back, or set %s if it is meant", reweighted, option.Set("new_weights", true)))
	}
	if grown >= 0 && !allowed.Data {
		number := matches[grown].number
		added := wanted.Sources[number].First.Files - was.Sources[grown].Latest().Files
		problems = append(problems, option.Errorf("the data has changed: %s has %s more; restore it, or set %s to take them in",
			job.Tables[number].label(), human.Count(added, "file"), option.Set("new_data", true)))
	}
	if len(next.Sources) > costs.MaxSources {
		problems = append(problems, fmt.Errorf("the run has had over %d sources; start without the state", costs.MaxSources))
	}
	resized := was.GlobalBatchSize == 0 && int64(saved.WorldSize) != job.WorldSize
	switch {
	case len(problems) > 0:
		return nil, errors.Join(problems...)
	case reweighted == "" && grown < 0 && !resized:
		return r.renamed(), nil
	case saved.Own != nil || saved.Inside != nil:
		return nil, errors.New("the weights and the data can change only where all ranks are at the same place: after a whole global " +
			"batch, or between epochs if a transform changes the row count; resume as it was, and save a state there")
	}
	return r.moveOrigin(next, reweighted == "")
}

// A resumption turns a saved draw into a job's.
type resumption struct {
	job     Job
	wanted  *checkpoint.Draw
	saved   checkpoint.Checkpoint
	matches []match
}

// renamed returns the saved draw with the names and the settings that its sources have now.
func (r resumption) renamed() *checkpoint.Draw {
	d := *r.saved.Draw
	d.Sources = slices.Clone(d.Sources)
	for i, m := range r.matches {
		s := &d.Sources[i]
		s.Number = m.number
		if m.number != checkpoint.Removed {
			now := r.wanted.Sources[m.number]
			s.Name, s.Settings, s.Selected = now.Name, now.Settings, now.Selected
		}
	}
	return &d
}

// nextSources returns the saved draw with the job's sources and weights. New sources come after the saved ones.
func (r resumption) nextSources() *checkpoint.Draw {
	next := r.renamed()
	known := map[int]bool{}
	for _, m := range r.matches {
		known[m.number] = true
	}
	for _, s := range r.wanted.Sources {
		if !known[s.Number] {
			next.Sources = append(next.Sources, s)
		}
	}
	next.Weights = nil
	for _, w := range r.wanted.Weights {
		shares := make([]float64, len(next.Sources))
		for i, s := range next.Sources {
			if s.Number != checkpoint.Removed {
				shares[i] = w.Shares[s.Number]
			}
		}
		next.Weights = append(next.Weights, checkpoint.Weights{Step: w.Step, Shares: shares})
	}
	return next
}

// describeNewWeights says how the sources, their weights or the length of an epoch differ, or returns "".
func (r resumption) describeNewWeights(next *checkpoint.Draw) string {
	was := r.saved.Draw
	if len(next.Sources) > len(was.Sources) {
		return next.Sources[len(was.Sources)].Name + " was not among the sources"
	}
	for i, s := range was.Sources {
		switch r.matches[i].number {
		case s.Number:
		case checkpoint.Removed:
			return s.Name + " is no longer among the sources"
		default:
			return s.Name + " has another place among the sources"
		}
	}
	sameShare := func(a, b float64) bool { return math.Abs(a-b) <= 1e-12*a }
	same := func(a, b checkpoint.Weights) bool {
		return a.Step == b.Step && slices.EqualFunc(a.Shares, b.Shares, sameShare)
	}
	if !slices.EqualFunc(was.Weights, next.Weights, same) {
		return fmt.Sprintf("the weights are %.200s, but were %.200s", spell(next), spell(was))
	}
	if steps := r.savedJob().Steps; steps != r.job.Steps {
		return fmt.Sprintf("steps is %d, but was %d", r.job.Steps, steps)
	}
	return ""
}

// spell gives a draw's weights as pipebench takes them.
func spell(d *checkpoint.Draw) string {
	var all []string
	for _, w := range d.Weights {
		shares := make([]string, len(d.Sources))
		present := 0
		for i, s := range d.Sources {
			if s.Number != checkpoint.Removed {
				shares[s.Number] = fmt.Sprintf("%.6g", w.Shares[i])
				present++
			}
		}
		all = append(all, fmt.Sprintf("%d:%s", w.Step, strings.Join(shares[:present], ",")))
	}
	return strings.TrimPrefix(strings.Join(all, " "), "0:")
}

// savedJob returns the job that saved the checkpoint, on the present tables.
func (r resumption) savedJob() Job {
	job := r.job
	job.WorldSize = int64(r.saved.WorldSize)
	job.BatchSize = cmp.Or(r.saved.Draw.GlobalBatchSize, r.saved.Order.BatchSize)
	if r.saved.Order.RowTransforms == "" {
		job.Tail = partition.Tail(r.saved.Tail)
		if len(r.saved.Draw.Weights) > 0 {
			job.Steps = int64(r.saved.Order.Steps)
		}
	}
	return job
}

// moveOrigin gives next an origin at the checkpoint, and the changes to its streams that lead there.
func (r resumption) moveOrigin(next *checkpoint.Draw, sameWeights bool) (*checkpoint.Draw, error) {
	before, err := New(r.savedJob(), r.renamed())
	if err != nil {
		return nil, err
	}
	epoch, err := before.Epoch(r.saved.Epoch)
	if err != nil {
		return nil, err
	}
	epoch.interrupt(next, r.saved.Step)
	if !sameWeights {
		next.Origin.Owed = nil
	}
	if err := r.takeNewerData(next); err != nil {
		return nil, err
	}
	forgetUsedChanges(next)
	if r.saved.Step == 0 && !next.HoldsAt(r.saved.Epoch) {
		return next.Fresh(), nil
	}
	return next, nil
}

// interrupt sets the origin of next to the start of one of the epoch's steps.
func (e *Epoch) interrupt(next *checkpoint.Draw, step int64) {
	taken := step - e.EarlierSteps(e.number)
	position := e.steps.start(taken)
	_, earlier := e.before(e.number)
	origin := &checkpoint.Origin{
		Epoch: e.number, Step: step, Row: e.earlierRows + position, RunStep: e.origin.RunStep + earlier + taken,
		Used: make([]int64, len(next.Sources)), Rounds: slices.Clone(e.origin.Rounds),
	}
	next.Origin = origin
	copy(origin.Used, e.origin.Used) // in case nothing is left of the epoch
	for r := range e.rounds(position) {
		copy(origin.Used, r.starts)
		r.Taken = position - r.First
		r.ID = 1
		if n := len(origin.Rounds); n > 0 {
			r.ID += origin.Rounds[n-1].ID
		}
		origin.Rounds = append(origin.Rounds, r.Round)
		for source, start := range r.starts {
			taken := sum(r.takenOf(source))
			if taken == 0 {
				continue
			}
			origin.Used[source] += taken
			if change, changes := cutShort(e.streams[source], r.round, source, start); changes {
				next.Sources[source].Changes = append(slices.Clip(next.Sources[source].Changes), change)
			}
		}
		if e.isWeighted() {
			origin.Owed = subtract(add(r.phase.starts, r.phase.counts), origin.Used[:len(r.starts)])
		}
		break
	}
}

// takeNewerData adds the new files of each source that has grown to the lap that it is in.
func (r resumption) takeNewerData(next *checkpoint.Draw) error {
	var older *Plan
	for i, m := range r.matches {
		if !m.grown {
			continue
		}
		s, used := &next.Sources[i], next.Origin.Used[i]
		newer := r.wanted.Sources[m.number].First
		if used == 0 {
			s.First = newer
			continue
		}
		if older == nil {
			unchanged := *next
			unchanged.Sources = slices.Clone(next.Sources)
			older = &Plan{job: r.job, stored: &unchanged, origin: *next.Origin}
			if err := older.openStreams(); err != nil {
				return err
			}
		}
		table := r.job.Tables[m.number]
		files, _ := table.filesOf(s.Latest())
		end := older.streams[i].lapEnd(used)
		newer.Start = end + table.lapRowsIn(table.groupsIn(files.others()), r.job.Rates, next.Balance != "")
		s.Changes = append(slices.Clip(s.Changes), checkpoint.Change{From: used, End: end, Newer: &newer})
	}
	return nil
}

// forgetUsedChanges drops the changes that no position from the origin on depends on, so that a state stays small.
func forgetUsedChanges(d *checkpoint.Draw) {
	needed := map[int]bool{}
	for i := range d.Sources {
		s := &d.Sources[i]
		lowest := d.Origin.Used[i] // of the positions that may still be asked for
		var kept []checkpoint.Change
		for _, change := range slices.Backward(s.Changes) {
			if change.Newer != nil && change.Newer.Start <= lowest {
				s.First = *change.Newer
				break
			}
			if change.Newer != nil || change.End > lowest {
				kept = append(kept, change)
				needed[change.Round] = true
				lowest = min(lowest, change.From)
			}
		}
		slices.Reverse(kept)
		s.Changes = kept
	}
	d.Origin.Rounds = slices.DeleteFunc(d.Origin.Rounds, func(r checkpoint.Round) bool { return !needed[r.ID] })
}
