package draw

import (
	"github.com/millrace-io/millrace/internal/entropy"
	"github.com/millrace-io/millrace/partition"
)

// Score returns the expected entropy of a rank's batch, and of a step of all ranks, as a share of a true shuffle's. Each
// source is taken to be sorted into the same classes.
func (p *Plan) Score(rank int) (ofRank, global float64) {
	const rounds = 4
	number := p.origin.Epoch
	if p.stored.Origin != nil { // the rest of its epoch may be short
		number++
	}
	p = p.At(number)
	epoch, err := p.Epoch(number)
	share, shareErr := p.Share(number, rank)
	if err != nil || shareErr != nil {
		return 0, 0
	}
	var source entropy.Population
	source.Add(partition.Range{Hi: epoch.steps.rows}, epoch.steps.rows, 1)
	var ofRanks, ofAll []entropy.Population
	for _, s := range epoch.Sketches(rounds) {
		ofRanks = append(ofRanks, s.population(share.lanesAt(s.round.positions())))
		ofAll = append(ofAll, s.population(partition.Range{Hi: p.lanes}))
	}
	batch := max(p.job.BatchSize, entropy.MinBatch)
	return entropy.Score(ofRanks, source, batch), entropy.Score(ofAll, source, max(p.stepRows, entropy.MinBatch))
}

func (s Sketch) population(lanes partition.Range) (all entropy.Population) {
	for _, run := range s.runsIn(lanes) {
		table := run.table.rows
		whole := partition.Range{Lo: table[0].Lo, Hi: table[len(table)-1].Hi}
		weight := float64(run.rows) / float64(partition.Rows(run.chunks))
		for _, chunk := range run.chunks {
			all.Add(chunk.Shift(-whole.Lo), whole.Len(), weight)
		}
	}
	return all
}
