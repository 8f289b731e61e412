package order

import (
	"github.com/millrace-io/millrace/internal/entropy"
	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/partition"
)

// samples is the number of batches of each rank that are scored.
const samples = 10

// Score returns the expected entropy of a rank's batch, and of all ranks' batches together, as a share of a true shuffle's.
// fresh is any rank's share of an epoch that has no history. It walks the epoch's chunks once.
func (o Order) Score(epoch int, fresh partition.Share, batchSize int64) (rank, global float64) {
	var rows int64
	for _, group := range o.Groups {
		rows += group
	}
	world := min(int64(fresh.FirstWorldSize()), rows)
	s := scorer{rows: rows, world: world, batchSize: min(max(batchSize, entropy.MinBatch), rows/world)}
	for span, chunks := range o.Windows(epoch, fresh) {
		s.addWindow(span, chunks, o.NoShuffle)
	}
	var source entropy.Population
	source.Add(partition.Range{Hi: rows}, rows, 1)
	return entropy.Score(s.ofRank[:], source, s.batchSize), entropy.Score(s.ofAll[:], source, s.batchSize*world)
}

type scorer struct {
	rows, world, batchSize int64
	ofRank, ofAll          [samples]entropy.Population // each sample of ofRank is from another rank
}

// addWindow adds a window to the population of each sampled batch that it gives rows to.
func (s *scorer) addWindow(span partition.Range, chunks []partition.Range, inOrder bool) {
	rank, first := s.rankAt(span.Lo)
	for i := range int64(samples) {
		// Evenly spaced samples could all fall where windows end, and seem to draw from two.
		starts := uint64(s.rows/s.world-s.batchSize) + 1
		lo := first + int64(random.Key(0).Below(uint64(i), starts))
		drawn := span.Intersect(partition.Range{Lo: lo, Hi: lo + s.batchSize})
		if drawn.Len() == 0 {
			continue
		}
		from := chunks
		if inOrder {
			from = []partition.Range{drawn}
		}
		s.count(&s.ofAll[i], from)
		if rank == i*s.world/samples {
			s.count(&s.ofRank[i], from)
		}
	}
}

// rankAt returns the rank that has a position, and that rank's first position.
func (s *scorer) rankAt(position int64) (rank, first int64) {
	length, longer := s.rows/s.world, s.rows%s.world
	rank = max(position/(length+1), (position-longer)/length)
	return rank, rank*length + min(rank, longer)
}

func (s *scorer) count(p *entropy.Population, chunks []partition.Range) {
	for _, chunk := range chunks {
		p.Add(chunk, s.rows, 1)
	}
}
