package trial

import (
	"iter"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/job"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
)

// A Survey is what an epoch would do, worked out without reading data.
type Survey struct {
	Source   string            `json:"source"`
	Kind     string            `json:"kind"`
	Settings map[string]string `json:"settings,omitempty"`
	Files    int               `json:"files"`
	Groups   int               `json:"groups"`
	Columns  []Column          `json:"columns"`
	Epoch    int               `json:"epoch"`
	// ResumedAt counts the epoch's steps that a state has taken. The loads are those since its last change of world size.
	ResumedAt int64 `json:"resumed_at,omitempty"`
	millrace.Plan
	Shuffled     bool `json:"shuffled"`
	Transforming bool `json:"transforming"`

	// Sources is set if rows are drawn by weight or at rates, in the order of a column, or for a global batch.
	Sources []millrace.SourceShare `json:"sources,omitempty"`
	OrderBy string                 `json:"order_by,omitempty"`
	// Packs is set if the rows are sequences.
	Packs []job.Pack `json:"packs,omitempty"`

	Mixing            millrace.Mixing `json:"mixing"`
	ChunksInWindow    float64         `json:"chunks_in_window"`
	ReadAmplification float64         `json:"read_amplification"`

	Ranks []millrace.Load `json:"ranks"`
	// WholeChunks is what dealing whole chunks to the ranks would give. Unaligned is what cutting the rows into equal
	// shares, and then each share into new chunks, would give. Both read one chunk at a time. They are left out where Sources is set.
	WholeChunks []millrace.Load `json:"whole_chunks,omitempty"`
	Unaligned   []millrace.Load `json:"unaligned,omitempty"`

	// Step, if one was asked for, holds its rows.
	Step *StepRows `json:"step,omitempty"`
}

// A Column is a delivered column.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// StepRows are the rows of one step of one rank, in order.
type StepRows struct {
	Rank   int               `json:"rank"`
	Number int64             `json:"number"`
	Rows   []millrace.Origin `json:"rows"`
}

// Survey describes the first epoch and, unless step is nil, lists that step's rows.
func (c *Course) Survey(step *int64) (*Survey, error) {
	layout := c.Job.Source.Layout()
	opts := c.Job.Options
	s := &Survey{
		Source: c.Job.Name, Kind: c.Job.Format, Settings: layout.Settings, Files: len(layout.Files), Groups: len(layout.Groups),
		Epoch: c.First, Plan: c.Plan(), Shuffled: !opts.NoShuffle, Transforming: len(opts.Transforms) > 0, Ranks: c.Loads(c.First),
		OrderBy: opts.OrderBy, Packs: c.Job.Packs,
	}
	if opts.Resume != nil {
		s.ResumedAt = opts.Resume.Step()
	}
	for _, field := range c.Schema().Fields() {
		s.Columns = append(s.Columns, Column{field.Name, field.Type.String()})
	}
	s.Mixing = c.Mixing()
	all := Sum(s.Ranks)
	s.ChunksInWindow = float64(all.Chunks) / float64(max(all.Windows, 1))
	s.ReadAmplification = all.Amplification()

	var err error
	if s.Sources, err = c.Sources(c.First); err != nil {
		return nil, err
	}
	if s.Sources == nil {
		c.compareSharing(s)
	}
	if step != nil {
		rows, err := c.StepRows(c.First, *step)
		if err != nil {
			return nil, err
		}
		s.Step = &StepRows{opts.Rank, *step, rows}
	}
	return s, nil
}

// compareSharing adds what other ways of sharing the epoch would give.
func (c *Course) compareSharing(s *Survey) {
	chunks := partition.Chunk(c.Job.Source.Layout().GroupRows(), s.ChunkSize)
	order := chunks.All()
	if s.Shuffled {
		order = partition.Shuffle(chunks, c.Job.Options.Seed, c.First)
	}
	others := otherLoaders{source.NewIndex(c.Job.Source), s.Plan, int64(len(s.Ranks))}
	s.WholeChunks = others.wholeChunks(order)
	s.Unaligned = others.unaligned(order)
}

// Sum adds up the ranks' loads.
func Sum(loads []millrace.Load) (all millrace.Load) {
	for _, l := range loads {
		all.Rows += l.Rows
		all.Padding += l.Padding
		all.Steps += l.Steps
		all.Windows += l.Windows
		all.Chunks += l.Chunks
		all.Reads += l.Reads
		all.Fetched += l.Fetched
		all.Stored += l.Stored
	}
	return all
}

// otherLoaders works out the loads that other ways of sharing an epoch give.
type otherLoaders struct {
	index source.Index
	plan  millrace.Plan
	world int64
}

// read adds some rows to a load.
func (o otherLoaders) read(load *millrace.Load, rows partition.Range) {
	for _, req := range o.index.Requests([]partition.Range{rows}) {
		cost := o.index.Cost(req)
		load.Reads++
		load.Fetched += cost.Fetched
		load.Stored += cost.Stored
	}
	load.Rows += rows.Len()
	load.Steps = (load.Rows + o.plan.BatchSize - 1) / o.plan.BatchSize
	load.Chunks = (load.Rows + o.plan.ChunkSize - 1) / o.plan.ChunkSize
}

// wholeChunks deals the chunks to the ranks in turn.
func (o otherLoaders) wholeChunks(order iter.Seq[partition.Range]) []millrace.Load {
	loads := make([]millrace.Load, o.world)
	var dealt int64
	for chunk := range order {
		load := &loads[dealt%o.world]
		o.read(load, chunk)
		load.Chunks = load.Reads
		dealt++
	}
	return loads
}

// unaligned gives each rank an equal run of the order, which it cuts into chunks again.
func (o otherLoaders) unaligned(order iter.Seq[partition.Range]) []millrace.Load {
	loads := make([]millrace.Load, o.world)
	var rank int64
	for chunk := range order {
		for chunk.Len() > 0 {
			load := &loads[rank]
			share := (o.plan.Rows + o.world - 1 - rank) / o.world
			leftInShare := share - load.Rows
			leftInNewChunk := o.plan.ChunkSize - load.Rows%o.plan.ChunkSize
			n := min(chunk.Len(), leftInShare, leftInNewChunk)
			o.read(load, partition.Range{Lo: chunk.Lo, Hi: chunk.Lo + n})
			chunk.Lo += n
			if load.Rows == share {
				rank++
			}
		}
	}
	return loads
}
