package millrace

import (
	"github.com/millrace-io/millrace/internal/draw"
	"github.com/millrace-io/millrace/internal/sizing"
)

// Mixing says how well a shuffle mixes sorted data. The source is taken to be sorted into 100 classes of the same size.
// Each figure is the expected entropy of the classes in a batch, as a share of a true shuffle's. Batches of fewer than 128
// rows are scored together with their neighbours.
type Mixing struct {
	// Rank is for one rank's batch, and Global for all ranks' batches of one step together.
	Rank   float64 `json:"rank"`
	Global float64 `json:"global"`
}

// Mixing works out how well the loader mixes, from the positions of rows alone. It takes as long as planning an epoch.
func (l *Loader) Mixing() Mixing { return l.origin.Load().order.mixing() }

// MixesBadly reports whether the chunk and window sizes, as given or resumed, mix much worse than the default ones. If
// so, it returns how well each would mix.
func (l *Loader) MixesBadly() (given, byDefault Mixing, bad bool) {
	const goodEnough, muchWorse = 0.8, 0.1
	job := l.sizingJob()
	if l.opts.NoShuffle || job.ChunkSize == 0 && job.WindowSize == 0 {
		return given, byDefault, false
	}
	job.ChunkSize, job.WindowSize = 0, 0
	defaults, order := l.orderWith(job)
	if defaults.Chunk == l.sizes.Chunk && defaults.Window == l.sizes.Window {
		return given, byDefault, false
	}
	given = l.Mixing()
	if min(given.Rank, given.Global) >= goodEnough {
		return given, byDefault, false
	}
	byDefault = order.mixing()
	loss := max(byDefault.Rank-given.Rank, byDefault.Global-given.Global)
	return given, byDefault, loss >= muchWorse
}

// orderWith returns the sizes and the order that a new run would have under another sizing job.
func (e *engine) orderWith(job sizing.Job) (sizing.Sizes, ordering) {
	if e.draw == nil {
		sizes := sizing.Choose(job)
		return sizes, e.newPlainOrder(sizes)
	}
	sizes, sized, wanted := e.sizeDraw(job)
	plan, _ := draw.New(sized, wanted) // sizes cannot make it fail
	return sizes, drawnOrder{e, plan}
}
