package entropy

import (
	"math"

	"github.com/millrace-io/millrace/internal/intmath"
)

const (
	// classes is the number of equal classes that a source is taken to be sorted into.
	classes = 100
	// MinBatch is the smallest batch that is scored. Smaller ones are taken together with their neighbours.
	MinBatch = 128
)

// A Population counts, for each class, the rows that a batch is drawn from.
type Population [classes]float64

// Add counts a range of the rows of a sorted source, each with a weight.
func (p *Population) Add(r struct{ Lo, Hi int64 }, rows int64, weight float64) {
	for r.Lo < r.Hi {
		class := intmath.Scale(r.Lo, classes, rows)
		end := min(r.Hi, rows-intmath.Scale(classes-1-class, rows, classes))
		p[class] += weight * float64(end-r.Lo)
		r.Lo = end
	}
}

func (p *Population) expected(batch int64) float64 {
	var counts [classes]int64
	for i, rows := range p {
		counts[i] = int64(math.Round(rows))
	}
	return Expected(counts[:], batch)
}

// Score returns the mean entropy of batches that are drawn from some populations, as a share of that of the source's.
func Score(populations []Population, source Population, batch int64) float64 {
	var sum float64
	for _, p := range populations {
		sum += p.expected(batch)
	}
	return min(Share(sum/float64(max(len(populations), 1)), source.expected(batch)), 1)
}
