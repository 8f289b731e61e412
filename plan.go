package millrace

import (
	"cmp"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/sizing"
)

// A Plan is a loader's settings with every default worked out.
type Plan struct {
	// Rows counts an epoch's rows over all ranks.
	Rows int64 `json:"rows"`
	// RowBytes and OutputRowBytes estimate a row before and after the transforms.
	RowBytes       int64 `json:"row_bytes"`
	OutputRowBytes int64 `json:"output_row_bytes"`

	BatchSize          int64 `json:"batch_size"`
	ReadBatchSize      int64 `json:"read_batch_size"`
	TransformBatchSize int64 `json:"transform_batch_size"`
	ChunkSize          int64 `json:"chunk_size"`
	WindowSize         int64 `json:"window_size"`
	// ChunkReason and WindowReason say why those sizes were chosen.
	ChunkReason  string `json:"chunk_reason"`
	WindowReason string `json:"window_reason"`

	// GlobalBatchSize and Lanes are 0 without a global batch. With one, WindowSize is for all lanes together.
	GlobalBatchSize int64 `json:"global_batch_size,omitempty"`
	Lanes           int64 `json:"lanes,omitempty"`
	// Rereading is the most rows that a rank reads for each that it delivers. It is more than 1 where ranks share a lane.
	Rereading float64 `json:"rereading"`

	Workers  int `json:"workers"`
	Prefetch int `json:"prefetch"`
	// Memory is the budget. With FastestMemory nothing is held back for lack of it. With less than LeastMemory a
	// window does not fit, and is read several times, which Passes counts.
	Memory        int64 `json:"memory"`
	LeastMemory   int64 `json:"least_memory"`
	FastestMemory int64 `json:"fastest_memory"`
	Passes        int   `json:"passes"`

	// Fingerprint covers the data, all that decides the order and where it resumes, but not the rank. Ranks whose
	// fingerprints differ would lose and repeat rows.
	Fingerprint string `json:"fingerprint"`
}

// plan works out the sizes and the budget, and returns the order of a new run.
func (e *engine) plan() (order ordering, err error) {
	job := e.sizingJob()
	if e.draw == nil {
		e.sizes = sizing.Choose(job)
		order = e.newPlainOrder(e.sizes)
	} else if order, err = e.planDraw(job); err != nil {
		return nil, err
	}
	e.budget = sizing.Spend(job, e.sizes)
	return order, nil
}

// sizingJob takes the sizes that the options leave out from the state to resume, so that an order outlives the defaults.
func (e *engine) sizingJob() sizing.Job {
	opts := e.opts
	var saved checkpoint.Order
	if opts.Resume != nil {
		saved = opts.Resume.stored.Order
	}
	return sizing.Job{
		Layout:             e.src.Layout(),
		In:                 e.src.Schema(),
		Out:                e.schema,
		BatchSize:          int64(opts.BatchSize),
		ReadBatchSize:      int64(opts.ReadBatchSize),
		TransformBatchSize: cmp.Or(int64(opts.TransformBatchSize), saved.TransformBatchSize),
		ChunkSize:          cmp.Or(int64(opts.ChunkSize), saved.ChunkSize),
		WindowSize:         cmp.Or(int64(opts.WindowSize), saved.WindowSize),
		NoShuffle:          opts.NoShuffle,
		HasTransforms:      len(opts.Transforms) > 0,
		WorldSize:          opts.WorldSize,
		Workers:            opts.Workers,
		Prefetch:           opts.Prefetch,
		Memory:             opts.Memory,
		HeldAfterMix:       e.afterMix.held(),
		HeldAfterBatch:     e.afterBatch.held(),
	}
}

// Plan returns the loader's settings.
func (l *Loader) Plan() Plan {
	return Plan{
		Rows:               l.sizes.Rows,
		RowBytes:           l.sizes.RowBytes,
		OutputRowBytes:     l.sizes.OutputRowBytes,
		BatchSize:          l.sizes.Batch,
		ReadBatchSize:      l.budget.ReadBatch,
		TransformBatchSize: l.sizes.TransformBatch,
		ChunkSize:          l.sizes.Chunk,
		WindowSize:         l.sizes.Window,
		ChunkReason:        l.sizes.ChunkReason,
		WindowReason:       l.sizes.WindowReason,
		GlobalBatchSize:    int64(l.opts.GlobalBatchSize),
		Lanes:              int64(l.opts.Lanes),
		Rereading:          sizing.Rereading(int64(l.opts.Lanes), int64(l.opts.WorldSize)),
		Workers:            l.budget.Workers,
		Prefetch:           l.budget.Prefetch,
		Memory:             l.budget.Memory,
		LeastMemory:        l.budget.Least,
		FastestMemory:      l.budget.Fastest,
		Passes:             l.budget.Passes,
		Fingerprint:        l.fingerprint(),
	}
}

func (e *engine) fingerprint() string {
	c := e.stateAt(*e.origin.Load()).stored
	c.Draw = c.Draw.Unnamed()
	c.Data.Each, c.Data.Sums = nil, nil // they hold names too
	c.Own, c.Fits = nil, nil
	return checkpoint.Digest(c, e.opts.WorldSize, e.opts.BatchSize)
}

// Steps returns the number of batches that this rank takes in an epoch. After a state is resumed, that is the number left
// of its epoch, and 0 for those before. It is -1 if a transform changes the row count and Options.Steps is not set.
func (l *Loader) Steps(epoch int) int64 {
	at := l.startOf(epoch)
	switch {
	case l.passed(epoch):
		return 0
	case l.bound.ChangesRows && l.opts.Steps == 0:
		return -1
	case l.bound.ChangesRows:
		return l.stepsLeft(at)
	}
	return min(l.stepsLeft(at), max(at.share.Steps-at.step, 0))
}
