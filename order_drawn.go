package millrace

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/draw"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/stage"
)

// A drawnOrder is that of a run with weights, sampling, values in order or a global batch.
type drawnOrder struct {
	*engine
	plan *draw.Plan
}

func (o drawnOrder) share(epoch, rank int) (share, error) {
	s, err := o.plan.Share(epoch, rank)
	return share{s.Rows, s.Padding, s.Steps, s.MostSteps, s}, err
}

func (s share) drawn() draw.Share { return s.batches.(draw.Share) }

func (o drawnOrder) earlierSteps(epoch int) int64 {
	return o.plan.EarlierSteps(epoch) * o.opts.batchesInStep()
}

func (o drawnOrder) at(epoch int) ordering { return drawnOrder{o.engine, o.plan.At(epoch)} }

func (o drawnOrder) pieces(p *stage.Pipeline, from position, end int) *stage.Stream[partition.Piece] {
	return stage.Generate(p, stage.Config{Name: "shuffle", Depth: 1}, func(_ context.Context, emit func(partition.Piece) bool) error {
		for number := from.epoch; number < end; number++ {
			at := o.startInRun(from, number)
			epoch, err := at.order.(drawnOrder).plan.Epoch(number)
			if err != nil {
				return err
			}
			for piece := range epoch.Pieces(at.share.drawn(), o.opts.Rank, o.rowsToRead(at)) {
				o.tally.plan(piece)
				if !emit(piece.Piece) {
					return nil
				}
			}
		}
		return nil
	})
}

func (o drawnOrder) sourceRows(at position, rows partition.Range) (found []int64, err error) {
	epoch, err := o.plan.Epoch(at.epoch)
	if err != nil {
		return nil, err
	}
	for piece := range epoch.Pieces(at.share.drawn(), o.opts.Rank, rows) {
		found = append(found, piece.SourceRows()...)
	}
	return found, nil
}

// loads works out a few of a long epoch's rounds, and takes the others to be like them.
func (o drawnOrder) loads(at position) []Load {
	const maxRounds, maxWindows = 64, 4096
	loads := make([]Load, o.opts.WorldSize)
	var rounds []draw.Sketch
	if epoch, err := o.plan.Epoch(at.epoch); err == nil {
		rounds = epoch.Sketches(int64(min(max(maxWindows/len(loads), 1), maxRounds)))
	}
	index := source.NewIndex(o.src)
	for rank := range loads {
		share, _ := o.plan.Share(at.epoch, rank)
		var sum [5]float64
		for _, round := range rounds {
			chunks, stored := round.Window(share)
			if len(chunks) == 0 {
				continue
			}
			window := loadOfWindow(index, draw.Union(slices.Clone(chunks)))
			for i, n := range []int64{1, int64(len(chunks)), window.Reads, window.Fetched, stored} {
				sum[i] += round.Weight * float64(n)
			}
		}
		loads[rank] = Load{
			Rows: share.Rows, Padding: share.Padding, Steps: share.Steps,
			Windows: int64(sum[0] + 0.5), Chunks: int64(sum[1]), Reads: int64(sum[2]), Fetched: int64(sum[3]), Stored: int64(sum[4]),
		}
	}
	return loads
}

func (o drawnOrder) mixing() Mixing {
	rank, global := o.plan.Score(o.opts.Rank)
	return Mixing{Rank: rank, Global: global}
}

func (o drawnOrder) resume(c checkpoint.Checkpoint) (position, error) {
	stored, err := draw.Resume(o.draw.job, o.draw.wanted, c, draw.Allowed{Weights: o.opts.NewWeights, Data: o.opts.NewData})
	if err != nil {
		return position{}, err
	}
	if o.plan, err = draw.New(o.draw.job, stored); err != nil {
		return position{}, err
	}
	at := position{epoch: c.Epoch, order: o, step: (c.Step - o.plan.EarlierSteps(c.Epoch)) * o.opts.batchesInStep()}
	if c.Inside == nil {
		return at, nil
	}
	if c.Inside.WorldSize != o.opts.WorldSize || c.Inside.BatchSize != o.sizes.Batch {
		return position{}, option.Errorf("the state is inside a global batch, which was being taken on %d ranks in batches of %d; "+
			"resume with those, or leave out the rest of that global batch with %s",
			c.Inside.WorldSize, c.Inside.BatchSize, option.Set("skip_steps", 1))
	}
	at.step += c.Inside.Batches
	return at, nil
}

func (o drawnOrder) store(c *checkpoint.Checkpoint, at position) {
	perStep := o.opts.batchesInStep()
	c.Draw = o.plan.Stored()
	c.Step = o.plan.EarlierSteps(at.epoch) + at.step/perStep
	if o.opts.GlobalBatchSize > 0 {
		c.WorldSize = 1 // the state is the same on any
	}
	if batches := at.step % perStep; batches > 0 {
		c.Inside = &checkpoint.Inside{Batches: batches, WorldSize: o.opts.WorldSize, BatchSize: o.sizes.Batch}
	}
}

// A SourceShare is what an epoch draws from one source.
type SourceShare struct {
	Name string `json:"name"`
	// Rows is the number that the source has, and Drawn the number that all ranks take from it.
	Rows  int64 `json:"rows"`
	Drawn int64 `json:"drawn"`
	// Share is Drawn's part of the epoch, and Repeats is Drawn over Rows.
	Share     float64 `json:"share"`
	Repeats   float64 `json:"repeats"`
	ChunkSize int64   `json:"chunk_size"`
}

// Sources returns what an epoch draws from each source, in the order of the weights, without reading data. After a resume
// with a change, that is for the rest of its epoch. It is nil without weights, sampling, values in order or a global batch.
func (l *Loader) Sources(epoch int) ([]SourceShare, error) {
	o, drawn := l.startOf(epoch).order.(drawnOrder)
	if !drawn {
		return nil, nil
	}
	planned, err := o.plan.Epoch(epoch)
	if err != nil {
		return nil, fmt.Errorf("epoch %d: %w", epoch, err)
	}
	counts := planned.Counts()
	parts := draw.Normalised(counts)
	shares := make([]SourceShare, len(counts))
	for _, s := range o.plan.Stored().Sources {
		if i, data := s.Number, s.Latest(); i != checkpoint.Removed {
			shares[i] = SourceShare{s.Name, data.Rows, counts[i], parts[i], float64(counts[i]) / float64(data.Rows), data.ChunkSize}
		}
	}
	return shares, nil
}
