package millrace

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/option"
)

// A Reweighting gives a blend other weights from a step on. Steps count from the start of epoch 0, through all epochs.
type Reweighting struct {
	Step    int64
	Weights []float64
}

// A Sample draws the rows that pass a filter at a rate. An epoch takes each of them as many times as the rate's whole
// part, and a fresh draw of them for its fraction. A zero Filter passes every row.
type Sample struct {
	Rate   float64
	Filter filter.Expr
}

// String returns s as pipebench takes it, such as "0.1:label = 0".
func (s Sample) String() string {
	rate := strconv.FormatFloat(s.Rate, 'g', -1, 64)
	if s.Filter.IsZero() {
		return rate
	}
	return rate + ":" + s.Filter.String()
}

// Limits, far above any real job.
const (
	maxLanes       = 1 << 16
	maxRate        = 1 << 20
	maxSampleRules = 1 << 10
)

// isDrawn reports whether the options need a [drawnOrder].
func (o Options) isDrawn() bool {
	return o.GlobalBatchSize > 0 || len(o.Weights) > 0 || o.GroupByLength != "" || o.needsStrata()
}

func (o Options) needsStrata() bool { return len(o.Sample) > 0 || o.Balance != "" || o.OrderBy != "" }

// batchesInStep returns the number of batches in which a rank takes its part of a global batch, or 1 without one.
func (o Options) batchesInStep() int64 {
	return max(int64(o.GlobalBatchSize)/(int64(o.WorldSize)*int64(o.BatchSize)), 1)
}

// defaultLanes divides a global batch among up to 64 lanes. World sizes are mostly powers of two, so those come first.
func defaultLanes(globalBatchSize int) int {
	const most = 64
	twos := min(globalBatchSize&-globalBatchSize, most)
	lanes := most / twos * twos
	for globalBatchSize%lanes != 0 {
		lanes -= twos
	}
	return lanes
}

func (o Options) validateGlobalBatch() error {
	global, world := int64(o.GlobalBatchSize), int64(max(o.WorldSize, 1))
	switch rows := world * int64(max(o.BatchSize, 1)); {
	case global <= 0 && o.Lanes > 0:
		return option.Errorf("%s is given, but no %s; give one, or leave out the lanes", option.Name("lanes"), option.Name("global_batch_size"))
	case global <= 0 && o.isDrawn() && rows > costs.MaxWindowRows:
		return fmt.Errorf("the world size times the batch size is %d; make it at most %d", rows, costs.MaxWindowRows)
	case global <= 0:
		return nil
	case global%world != 0:
		return fmt.Errorf("the global batch size is %d, which %d ranks cannot share equally; make it a multiple of the world size", global, world)
	case global%rows != 0:
		return fmt.Errorf("the global batch size is %d, which is no multiple of the world size, %d, times the batch size, %d; "+
			"give a batch size that divides %d", global, world, o.BatchSize, global/world)
	case o.Lanes > 0 && global%int64(o.Lanes) != 0:
		return fmt.Errorf("the global batch size is %d, which %d lanes cannot share equally; give lanes that divide it, such as %d",
			global, o.Lanes, defaultLanes(o.GlobalBatchSize))
	}
	return nil
}

func (o Options) validateWeights() error {
	if len(o.Weights) == 0 && len(o.Schedule) > 0 {
		return fmt.Errorf("there are weights from step %d on, but none before; give those for the start too", o.Schedule[0].Step)
	}
	if len(o.Weights) == 0 && o.NewWeights {
		return option.Errorf("%s is set, but there are no weights; give them, or leave it out", option.Name("new_weights"))
	}
	if len(o.Weights) > 1 && o.OrderBy != "" {
		return option.Errorf("%s cannot keep sources that are drawn by weight on the same value; leave out one of the two", option.Name("order_by"))
	}
	last := int64(-1)
	for _, r := range o.allWeights() {
		isWrong := func(w float64) bool { return !(w >= 0) || w > math.MaxFloat32 }
		switch wrong := slices.IndexFunc(r.Weights, isWrong); {
		case r.Step <= last:
			return fmt.Errorf("the weights for step %d come after those for step %d; give each step once, in order", r.Step, max(last, 0))
		case len(r.Weights) != len(o.Weights):
			return fmt.Errorf("there are %d weights from step %d on, and %d before; give one for each source", len(r.Weights), r.Step, len(o.Weights))
		case wrong >= 0:
			return fmt.Errorf("a weight is %v; give numbers of 0 or more, such as 0.7 and 0.3", r.Weights[wrong])
		case slices.Max(r.Weights) == 0:
			return fmt.Errorf("the weights from step %d on are all 0; make at least one positive", r.Step)
		}
		last = r.Step
	}
	return nil
}

// allWeights returns the schedule, with the weights for step 0 first. It is empty without weights.
func (o Options) allWeights() []Reweighting {
	if len(o.Weights) == 0 {
		return nil
	}
	return append([]Reweighting{{Weights: o.Weights}}, o.Schedule...)
}

func (o Options) validateSample() error {
	if len(o.Sample) > maxSampleRules {
		return fmt.Errorf("the sample has %d rates; give at most %d", len(o.Sample), maxSampleRules)
	}
	if o.GroupByLength != "" && o.NoShuffle {
		return option.Errorf("%s changes the order, so it cannot go with %s; leave out one of the two",
			option.Name("group_by_length"), option.Set("no_shuffle", true))
	}
	if o.NewData && !o.isDrawn() {
		return option.Errorf("%s needs a run with weights, a sample, a balance, values in order or a global batch size; "+
			"with %s it follows any source", option.Name("new_data"), option.Set("weights", 1))
	}
	var problems []error
	for _, s := range o.Sample {
		if !(s.Rate >= 0) || s.Rate > maxRate {
			problems = append(problems, fmt.Errorf("a sample's rate is %v; give one from 0 to %d, such as 0.1", s.Rate, maxRate))
		}
	}
	return errors.Join(problems...)
}
