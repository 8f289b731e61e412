package millrace

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/sizing"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/transform"
)

// A Tail says what to do when the rows do not fill every rank's last batch.
type Tail = partition.Tail

// The tail policies, which package partition describes.
const (
	Even   = partition.Even
	Drop   = partition.Drop
	Pad    = partition.Pad
	Uneven = partition.Uneven
)

// Options configure a [Loader]. The zero value shuffles the whole source into batches of 128 rows.
type Options struct {
	// BatchSize is the number of rows delivered at a step. The default is 128, or a rank's whole part of a global batch.
	BatchSize int
	// GlobalBatchSize, if set, is the number of rows in one optimizer step over all ranks. Each such step then has the same
	// rows on any world size and batch size whose product divides it. Steps, SkipSteps, Schedule and states count them.
	GlobalBatchSize int
	// Lanes is the fixed number of streams that fill a global batch. A rank reads only its share as long as the world size
	// divides them. The default is a divisor of the global batch size up to 64.
	Lanes int
	// ReadBatchSize is the number of rows that leave the read and mix stages at a time. Pages are decoded whole
	// whatever it is, so a small one costs little and never shrinks a transform batch.
	ReadBatchSize int
	// TransformBatchSize is the number of rows in one call of the transforms. The default is 8,192, or the larger of
	// the other two sizes; for large rows, such as images, it is about 8 MiB, so that every worker has a batch.
	TransformBatchSize int

	// NoShuffle delivers the rows in stored order.
	NoShuffle bool
	// Seed decides the order of every epoch. All ranks need the same.
	Seed int64
	// ChunkSize is the most adjacent rows that move together, and WindowSize the number of rows that are permuted
	// together. Smaller chunks and larger windows mix better. The defaults come from the source's layout.
	ChunkSize, WindowSize int

	// Weights draws from the sources of a blend by their shares of the rows, with one weight for each. See package
	// source/blend. A source is used up before it repeats, and goes on from one epoch to the next.
	Weights []float64
	// Schedule changes the weights at given steps.
	Schedule []Reweighting
	// Sample draws rows at other rates than once an epoch. A row takes the rate of the first filter that it passes.
	Sample []Sample
	// Balance names a column whose classes all get the same share of an epoch, which keeps its length.
	Balance string
	// OrderBy names a column whose values come in ascending order on all ranks at once, shuffled within each.
	OrderBy string
	// GroupByLength names a column of lists or strings. A batch then holds rows of similar length, and the lengths come in a
	// random order.
	GroupByLength string

	// Rank is this process's number among WorldSize. See [FromLauncher].
	Rank, WorldSize int
	// Tail is the tail policy. The default is Even.
	Tail Tail
	// Steps, if set, ends every epoch after this many steps. It is how ranks keep equal steps when a transform changes
	// the row count; a rank that runs out of rows before then fails. With Weights it may be more than the sources have.
	Steps int

	// RowIDs adds the column "_row", as [source.WithRowIDs] does.
	RowIDs bool
	// Transforms are applied in turn to each transform batch.
	Transforms []transform.Transform
	// Fitted gives the transforms the parameters of another [Loader.Fitted], in place of fitting them to the data.
	Fitted Fitted
	// IndependentFit allows parameters that differ from those of an earlier loader in this process, as another model
	// needs. Otherwise that is an error, since it gives a validation set other codes and scales than the training set.
	IndependentFit bool
	// AfterMix are stages of your own that see the shuffled rows before the transforms, in batches of any size.
	// AfterBatch see each step as it will be delivered.
	AfterMix, AfterBatch []Stage
	// Resume continues from a [Loader.State]. Sizes that are left at their defaults are taken from it.
	Resume *State
	// NewWeights lets a resume change the weights, their schedule, Steps and the list of sources. NewData lets it take in
	// files that were added. Either way, rows that were seen do not come again before the others.
	NewWeights, NewData bool
	// SkipSteps starts this many steps after Resume, or after the start of epoch 0, and reads none of them. The epoch to
	// ask for is then that of [Loader.State].
	SkipSteps int64

	// The options below never change the output.

	// Epochs, if set, is the number of the first epoch that will not be asked for, so that it is not read ahead.
	Epochs int
	// Workers is the size of each pool. The default is one for each core, shared among the ranks on the machine.
	Workers int
	// Prefetch is the number of batches kept ready. The default covers 32 MiB or two transform batches, up to 1,024.
	Prefetch int
	// Memory is the budget in bytes for all data in the pipeline. The default is what full speed needs, up to 2 GiB
	// and to half of this rank's share of the machine's or the container's memory.
	Memory int64
	// Allocator, if set, replaces the loader's pools. With the default, a batch that is never released is collected.
	Allocator memory.Allocator
}

// Limits, far above any real job.
const (
	maxWorkers  = 1 << 12
	maxPrefetch = 1 << 20
)

// Validate reports every option that is wrong whatever the source, one on each line. [New] calls it.
func (o Options) Validate() error {
	var problems []error
	for _, option := range []struct {
		name         string
		value, limit int64
	}{
		{"batch size", int64(o.BatchSize), costs.MaxWindowRows},
		{"global batch size", int64(o.GlobalBatchSize), costs.MaxWindowRows},
		{"lanes", int64(o.Lanes), maxLanes},
		{"read batch size", int64(o.ReadBatchSize), costs.MaxWindowRows},
		{"transform batch size", int64(o.TransformBatchSize), costs.MaxWindowRows},
		{"chunk size", int64(o.ChunkSize), costs.MaxWindowRows},
		{"window size", int64(o.WindowSize), costs.MaxWindowRows},
		{"world size", int64(o.WorldSize), checkpoint.MaxWorldSize},
		{"steps", int64(o.Steps), math.MaxInt64},
		{"skip steps", o.SkipSteps, math.MaxInt64},
		{"epochs", int64(o.Epochs), math.MaxInt64},
		{"workers", int64(o.Workers), maxWorkers},
		{"prefetch", int64(o.Prefetch), maxPrefetch},
		{"memory", o.Memory, math.MaxInt64},
	} {
		if option.value < 0 {
			problems = append(problems, fmt.Errorf("%s is %d; make it positive, or leave it out for the default", option.name, option.value))
		} else if option.value > option.limit {
			problems = append(problems, fmt.Errorf("%s is %d; make it at most %d", option.name, option.value, option.limit))
		}
	}
	if world := max(o.WorldSize, 1); o.Rank < 0 || o.Rank >= world {
		problems = append(problems, fmt.Errorf("rank is %d, but the world size is %d; give a rank from 0 to %d, or set the world size",
			o.Rank, world, world-1))
	}
	if !o.Tail.Valid() {
		problems = append(problems, fmt.Errorf("tail is %q; use even, drop, pad or uneven", o.Tail))
	}
	return errors.Join(append(problems, o.validateGlobalBatch(), o.validateWeights(), o.validateSample())...)
}

func (o Options) withDefaults() Options {
	o.WorldSize = cmp.Or(o.WorldSize, 1)
	o.BatchSize = cmp.Or(o.BatchSize, o.GlobalBatchSize/o.WorldSize, sizing.DefaultBatchSize)
	o.Tail = cmp.Or(o.Tail, Even)
	switch {
	case o.GlobalBatchSize == 0 || o.Lanes > 0:
	case o.Resume != nil && o.Resume.stored.Draw != nil && o.Resume.stored.Draw.GlobalBatchSize == int64(o.GlobalBatchSize):
		o.Lanes = int(o.Resume.stored.Draw.Lanes)
	case o.NoShuffle: // only one lane keeps the stored order
		o.Lanes = 1
	default:
		o.Lanes = defaultLanes(o.GlobalBatchSize)
	}
	return o
}
