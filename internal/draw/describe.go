package draw

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/internal/sizing"
)

// Describe completes the draw of a new run with its sources, but for their chunk sizes.
func Describe(job Job, d checkpoint.Draw) (*checkpoint.Draw, error) {
	files := 0
	for _, t := range job.Tables {
		files += len(t.Layout.Files)
	}
	for number, t := range job.Tables {
		s := checkpoint.Source{Name: checkpoint.Storable(t.Name), Number: number, First: t.version(job.Rates, d.Balance != "", files <= maxMarks)}
		if s.First.LapRows == 0 {
			return nil, fmt.Errorf("%s has no rows to draw; raise the rates of its sample, or leave it out", t.label())
		}
		if len(t.Layout.Settings) > 0 {
			s.Settings = t.Layout.Settings
		}
		if t.Layout.Selected != 0 {
			s.Selected = strconv.FormatUint(t.Layout.Selected, 16)
		}
		d.Sources = append(d.Sources, s)
	}
	return &d, checkRules(job, d.Sample)
}

// checkRules refuses a rule that no row belongs to, which is nearly always a mistake.
func checkRules(job Job, rules []string) error {
	used := make([]bool, len(rules)+1)
	for _, t := range job.Tables {
		for _, group := range t.strata {
			for _, s := range group.Strata {
				used[s.Rule] = true
			}
		}
	}
	for i, rule := range rules {
		if !used[i] {
			return option.Errorf("%s: no row is left for %q, since a row takes the first rate that it matches; "+
				"check its values and its place, or leave it out", option.Label("sample"), rule)
		}
	}
	return nil
}

// Outline returns what the default sizes depend on, for the draw of a new run.
func Outline(job Job, d *checkpoint.Draw) sizing.Outline {
	o := sizing.Outline{Rows: epochRows(d), Lanes: d.Lanes}
	stepRows := cmp.Or(d.GlobalBatchSize, job.WorldSize*job.BatchSize)
	if job.Steps > 0 {
		o.Rows = min(job.Steps, maxRunRows/stepRows) * stepRows
	}
	for i, t := range job.Tables {
		s := sizing.DrawnSource{Layout: t.Layout, LapRows: d.Sources[i].First.LapRows}
		for _, w := range d.Weights {
			s.Shares = append(s.Shares, w.Shares[i])
		}
		if s.Shares == nil {
			s.Shares = []float64{1}
		}
		o.Sources = append(o.Sources, s)
	}

	var stretches []int64
	if d.OrderBy != "" {
		stretches = job.Tables[0].valueRows()
	}
	for i := 1; i < len(d.Weights); i++ {
		stretches = append(stretches, min(d.Weights[i].Step-d.Weights[i-1].Step, o.Rows/stepRows+1)*stepRows)
	}
	if d.OrderBy == "" { // the last weights hold for the rest of the epoch
		stretches = append(stretches, max(o.Rows-sum(stretches), 0))
	}
	o.Stretch = typical(stretches)
	return o
}

// valueRows returns the number of rows with each value of OrderBy.
func (t *Table) valueRows() []int64 {
	byValue := map[int32]int64{}
	for _, group := range t.strata {
		for _, s := range group.Strata {
			byValue[s.Value] += int64(s.Rows.GetCardinality())
		}
	}
	return slices.Collect(maps.Values(byValue))
}

// typical returns the length of the stretch that the median row is in, if stretches are sorted by length.
func typical(lengths []int64) int64 {
	toMedian := sum(lengths) / 2
	for _, length := range slices.Sorted(slices.Values(lengths)) {
		toMedian -= length
		if toMedian < 0 {
			return length
		}
	}
	return 0
}
