package job

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/human"
)

// Drawing holds the options that say how often, and when, each row is drawn.
type Drawing struct {
	Weights   []string `group:"Blends" json:"weights,omitempty" sep:"none" placeholder:"[STEP:]W,W,..." help:"Blend the sources by these shares of the rows. Repeat it with a step to change them there."`
	PerSource []string `group:"Blends" json:"-" sep:"none" placeholder:"'N:FLAG=VALUE'" help:"Give source N, from 0, its own columns, filter, split or version; repeatable."`
	// Blend, if set, has the options of each source, in place of Sources and PerSource.
	Blend []Input `kong:"-" json:"-"`

	Sample        []string `group:"Blends" json:"sample,omitempty" sep:"none" placeholder:"'RATE:EXPR'" help:"Draw the rows that match at this rate, afresh in each epoch; repeatable."`
	Balance       string   `group:"Blends" json:"balance,omitempty" placeholder:"COLUMN" help:"Give every class of this column the same share."`
	OrderBy       string   `group:"Blends" json:"order_by,omitempty" placeholder:"COLUMN" help:"Take this column's values in order, shuffled within each."`
	GroupByLength string   `group:"Packing" json:"group_by_length,omitempty" placeholder:"COLUMN" help:"Batch rows whose lists or strings here are of similar length."`

	NewWeights bool `group:"Checkpoints" json:"new_weights,omitempty" help:"Let a resume change the weights, the sources and --steps."`
	NewData    bool `group:"Checkpoints" json:"new_data,omitempty" help:"Let a resume take in files that were added."`
}

// addTo parses the drawing's options into a loader's.
func (d Drawing) addTo(opts *millrace.Options, sources int) error {
	opts.Balance, opts.OrderBy, opts.GroupByLength = d.Balance, d.OrderBy, d.GroupByLength
	opts.NewWeights, opts.NewData = d.NewWeights, d.NewData
	var problems []error
	for _, text := range d.Sample {
		sample, err := parseSample(text)
		opts.Sample = append(opts.Sample, sample)
		problems = append(problems, about("sample", err))
	}
	for i, text := range d.Weights {
		weights, err := parseWeights(text, sources)
		if err != nil {
			opts.Weights, opts.Schedule, opts.NewWeights, opts.NewData = nil, nil, false, false // so that no other error follows from it
			return errors.Join(append(problems, about("weights", err))...)
		}
		if i == 0 && weights.Step == 0 {
			opts.Weights = weights.Weights
		} else {
			opts.Schedule = append(opts.Schedule, weights)
		}
	}
	return errors.Join(problems...)
}

func parseWeights(text string, sources int) (r millrace.Reweighting, err error) {
	list := text
	if step, rest, hasStep := strings.Cut(text, ":"); hasStep {
		list = rest
		if r.Step, err = strconv.ParseInt(strings.TrimSpace(step), 10, 64); err != nil || r.Step < 0 {
			return r, fmt.Errorf("%q is no step; give a number from 0, as in 1000:0.2,0.8", step)
		}
	}
	for item := range strings.SplitSeq(list, ",") {
		weight, err := strconv.ParseFloat(strings.TrimSpace(item), 64)
		if err != nil {
			return r, fmt.Errorf("%q is no number; give one for each source, as in 0.7,0.3", item)
		}
		r.Weights = append(r.Weights, weight)
	}
	if len(r.Weights) != sources {
		return r, fmt.Errorf("%.200s has %s for %s; give one for each", text, human.Count(len(r.Weights), "weight"), human.Count(sources, "source"))
	}
	return r, nil
}

func parseSample(text string) (s millrace.Sample, err error) {
	rate, condition, _ := strings.Cut(text, ":")
	if s.Rate, err = strconv.ParseFloat(strings.TrimSpace(rate), 64); err != nil {
		return millrace.Sample{}, fmt.Errorf("%q does not start with a rate; give one and a condition, as in '0.1:label = 0'", text)
	}
	s.Filter, err = parseFilter(condition)
	return s, err
}
