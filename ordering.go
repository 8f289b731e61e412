package millrace

import (
	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/stage"
)

// An ordering says which rows come at which step, from some place in a run on. It is a [plainOrder] or a [drawnOrder].
type ordering interface {
	// share returns a rank's part of what is left of an epoch. It fails for all ranks or for none.
	share(epoch, rank int) (share, error)
	// earlierSteps returns the batches that the epoch had delivered before that.
	earlierSteps(epoch int) int64
	// at returns the ordering that holds at the start of an epoch.
	at(epoch int) ordering

	// pieces starts a pipeline with the stages that plan the epochs from a position up to end.
	pieces(p *stage.Pipeline, from position, end int) *stage.Stream[partition.Piece]
	// sourceRows returns the source's rows that are some of the rows of a position's share.
	sourceRows(at position, rows partition.Range) ([]int64, error)
	loads(at position) []Load
	mixing() Mixing

	// resume returns the position of a checkpoint, without its share and its cursor.
	resume(c checkpoint.Checkpoint) (position, error)
	// store records a position in a checkpoint.
	store(c *checkpoint.Checkpoint, at position)
}

// A share is what one rank delivers of an epoch. Its numbers are as in [partition.Share].
type share struct {
	Rows, Padding, Steps, MostSteps int64
	batches
}

type batches interface {
	// Before returns the number of rows, padding included, that come before a batch.
	Before(batch int64) int64
	// BatchAt returns the number of rows in the batch that starts at a row.
	BatchAt(row int64) int64
}

// plannedTail returns the tail policy of the plan. Where a transform changes the row count, the user's applies to its
// output instead.
func (e *engine) plannedTail() Tail {
	if e.bound.ChangesRows {
		return Uneven
	}
	return e.opts.Tail
}
