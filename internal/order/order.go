// Package order decides which rows come at which step, when each rank takes one run of a source's shuffled chunks. Package
// draw has the other orders.
package order

import (
	"iter"

	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/stage"
)

// An Order cuts a source's groups into chunks, and deals them to windows and ranks anew in each epoch.
type Order struct {
	// Groups holds the rows in each of the source's groups.
	Groups    []int64
	ChunkSize int64
	// OneLane shuffles as if for one rank whatever the world size, as a checkpoint of format 1 does.
	OneLane bool
	partition.Mixing
}

// lanes returns the number of runs of the order that are read side by side.
func (o Order) lanes(share partition.Share) int {
	if o.OneLane {
		return 1
	}
	return share.FirstWorldSize()
}

// Pieces starts a pipeline with the stages that plan the epochs from first up to end. share is as in
// [partition.PartitionStage].
func (o Order) Pieces(p *stage.Pipeline, first, end int, share func(epoch int) (partition.Share, int64)) *stage.Stream[partition.Piece] {
	epochs := partition.ChunkStage(p, o.Groups, o.ChunkSize, first, end)
	if !o.NoShuffle {
		epochs = partition.ShuffleLanesStage(epochs, o.Seed, func(epoch int) int {
			mine, _ := share(epoch)
			return o.lanes(mine)
		})
	}
	return partition.PartitionStage(epochs, o.Mixing, share)
}

// Windows yields the positions and the chunks of every window of an epoch, as [partition.Windows] does.
func (o Order) Windows(epoch int, share partition.Share) iter.Seq2[partition.Range, []partition.Range] {
	return partition.Windows(o.chunks(epoch, share), share, o.WindowSize)
}

// SourceRows returns the source's rows that a rank delivers at some of its positions, in order.
func (o Order) SourceRows(epoch int, share partition.Share, positions partition.Range) []int64 {
	var rows []int64
	for piece := range partition.Partition(o.chunks(epoch, share), share, o.Mixing, epoch) {
		if piece.Row >= positions.Hi {
			break
		}
		if part := piece.Slice(positions); part.Positions.Len() > 0 {
			rows = append(rows, part.SourceRows()...)
		}
	}
	return rows
}

// chunks is what the first two stages yield.
func (o Order) chunks(epoch int, share partition.Share) iter.Seq[partition.Range] {
	chunks := partition.Chunk(o.Groups, o.ChunkSize)
	if o.NoShuffle {
		return chunks.All()
	}
	return partition.ShuffleLanes(chunks, o.Seed, epoch, o.lanes(share))
}
