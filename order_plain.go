package millrace

import (
	"slices"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/order"
	"github.com/millrace-io/millrace/internal/sizing"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/stage"
)

// A plainOrder gives each rank one run of an epoch's shuffled chunks.
type plainOrder struct {
	*engine
	chunks  order.Order
	history []partition.Leg // the epoch's earlier world sizes
}

func (e *engine) newPlainOrder(sizes sizing.Sizes) plainOrder {
	return plainOrder{engine: e, chunks: order.Order{
		Groups:     e.src.Layout().GroupRows(),
		ChunkSize:  sizes.Chunk,
		WindowSize: sizes.Window,
		Seed:       e.opts.Seed,
		NoShuffle:  e.opts.NoShuffle,
		OneLane:    e.keepsFirstShuffle(),
	}}
}

// keepsFirstShuffle reports whether the run began with a checkpoint of format 1.
func (e *engine) keepsFirstShuffle() bool {
	return e.opts.Resume != nil && !e.opts.Resume.stored.Order.Spread
}

func (o plainOrder) share(_, rank int) (share, error) {
	now := partition.Leg{WorldSize: o.opts.WorldSize, Tail: o.plannedTail()}
	s, err := partition.NewShare(o.sizes.Rows, o.sizes.Batch, rank, append(slices.Clip(o.history), now)...)
	return share{s.Rows, s.Padding, s.Steps, s.MostSteps, s}, err
}

func (s share) plain() partition.Share { return s.batches.(partition.Share) }

func (o plainOrder) earlierSteps(int) (steps int64) {
	for _, leg := range o.history {
		steps += leg.Steps
	}
	return steps
}

func (o plainOrder) at(int) ordering {
	o.history = nil
	return o
}

func (o plainOrder) pieces(p *stage.Pipeline, from position, end int) *stage.Stream[partition.Piece] {
	return o.chunks.Pieces(p, from.epoch, end, func(epoch int) (partition.Share, int64) {
		at := o.startInRun(from, epoch)
		rows := o.rowsToRead(at)
		return at.share.plain().Upto(rows.Hi), rows.Lo
	})
}

func (o plainOrder) sourceRows(at position, rows partition.Range) ([]int64, error) {
	return o.chunks.SourceRows(at.epoch, at.share.plain(), rows), nil
}

func (o plainOrder) loads(at position) []Load {
	type claim struct {
		rank      int
		positions partition.Range
	}
	var claims []claim // ascending, as the ranks' shares are
	loads := make([]Load, o.opts.WorldSize)
	for rank := range loads {
		share, _ := o.share(at.epoch, rank)
		loads[rank] = Load{Rows: share.Rows, Padding: share.Padding, Steps: share.Steps}
		for _, positions := range share.plain().Positions {
			claims = append(claims, claim{rank, positions})
		}
	}

	index := source.NewIndex(o.src)
	for window, chunks := range o.chunks.Windows(at.epoch, at.share.plain()) {
		whole := loadOfWindow(index, partition.Sorted(chunks))
		for len(claims) > 0 && claims[0].positions.Lo < window.Hi {
			c := claims[0]
			part := float64(c.positions.Intersect(window).Len()) / float64(window.Len())
			loads[c.rank].addWindow(whole, part)
			if c.positions.Hi > window.Hi { // it goes on in the next window
				break
			}
			claims = claims[1:]
		}
	}
	return loads
}

func (o plainOrder) mixing() Mixing {
	rank, global := o.chunks.Score(0, o.fresh.share.plain(), o.sizes.Batch)
	return Mixing{Rank: rank, Global: global}
}

func (o plainOrder) resume(c checkpoint.Checkpoint) (position, error) {
	at := position{epoch: c.Epoch}
	o.history = c.EarlierLegs()
	if c.WorldSize == o.opts.WorldSize {
		at.step = c.Step
	} else if c.Step > 0 {
		o.history = append(o.history, c.LastLeg())
	}
	at.order = o
	return at, nil
}

func (o plainOrder) store(c *checkpoint.Checkpoint, at position) {
	c.Step = at.step
	c.History = checkpoint.HistoryOf(o.history)
}
