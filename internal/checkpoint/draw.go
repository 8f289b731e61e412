package checkpoint

import "slices"

// A Draw describes an order with weights, sampling or a global batch. Format 3 adds it. Package draw gives the numbers
// their meaning.
type Draw struct {
	GlobalBatchSize int64    `json:"global_batch_size,omitempty"`
	Lanes           int64    `json:"lanes,omitempty"`
	Sample          []string `json:"sample,omitempty"`
	Balance         string   `json:"balance,omitempty"`
	OrderBy         string   `json:"order_by,omitempty"`
	GroupByLength   string   `json:"group_by_length,omitempty"`
	// Weights are in the order of their steps, and the first is for step 0.
	Weights []Weights `json:"weights,omitempty"`
	// Sources are all that the run has had, in the order in which it got them. Every other list of sources follows it.
	Sources []Source `json:"sources"`
	// Origin is where the run was last resumed with a change, if it was.
	Origin *Origin `json:"origin,omitempty"`
}

// Weights are the sources' shares from a step of the run on.
type Weights struct {
	Step   int64     `json:"step"`
	Shares []float64 `json:"shares"`
}

// A Source is one source of a draw.
type Source struct {
	Name string `json:"name,omitempty"`
	// Number is its place in the blend, or Removed.
	Number   int               `json:"number"`
	Settings map[string]string `json:"settings,omitempty"`
	Selected string            `json:"selected,omitempty"`
	// First is its data before the Changes.
	First   Version  `json:"data"`
	Changes []Change `json:"changes,omitempty"`
}

// Removed is the Number of a source that has left the blend. Its place is kept in case it comes back.
const Removed = -1

// A Version is a source's files at one time.
type Version struct {
	Rows   int64  `json:"rows"`
	Files  int    `json:"files"`
	Digest string `json:"digest"`
	// Marks has four bytes of each file's digest, unless the draw has too many files.
	Marks     []byte `json:"marks,omitempty"`
	ChunkSize int64  `json:"chunk_size"`
	// Start is the position in the source's stream at which its laps begin, and LapRows the length of each.
	Start   int64 `json:"start,omitempty"`
	LapRows int64 `json:"lap_rows"`
}

// A Change rearranges a source's stream. It is either a round that was cut short, or newer data.
type Change struct {
	// From and End are the positions that it rearranges.
	From int64 `json:"from"`
	End  int64 `json:"end"`
	// Round is the ID of that round, which began at the position Start.
	Round int   `json:"round,omitempty"`
	Start int64 `json:"start,omitempty"`
	// Newer is the data after the change. The positions are the rest of the lap that was in progress.
	Newer *Version `json:"newer,omitempty"`
}

// An Origin is a place in a run, from which its order is worked out afresh.
type Origin struct {
	Epoch int `json:"epoch"`
	// Step and Row count what the epoch had delivered, and RunStep the steps of all epochs.
	Step    int64 `json:"step"`
	Row     int64 `json:"row"`
	RunStep int64 `json:"run_step"`
	// Used is the position in each source's stream. Owed, if set, is what each still had to give at its present weight.
	Used []int64 `json:"used"`
	Owed []int64 `json:"owed,omitempty"`
	// Rounds are those that the sources' changes refer to.
	Rounds []Round `json:"rounds,omitempty"`
}

// A Round is the rows that all lanes hold at one time.
type Round struct {
	ID  int    `json:"id"`
	Key uint64 `json:"key,string"`
	// First is its first position in the epoch, and Taken the number of its positions that were delivered.
	First   int64 `json:"first"`
	Taken   int64 `json:"taken"`
	Lanes   int64 `json:"lanes"`
	Granule int64 `json:"granule"`
	// StepRows and TurnKey are set if rows are grouped by length.
	StepRows int64  `json:"step_rows,omitempty"`
	TurnKey  uint64 `json:"turn_key,omitempty,string"`
	// Counts has each source's rows. Coarse lists the sources that are dealt to the lanes in granules.
	Counts []int64 `json:"counts"`
	Coarse []int   `json:"coarse,omitempty"`
}

// Inside is a place within a global batch. It has a meaning only for the world size and batch size that reached it.
type Inside struct {
	Batches   int64 `json:"batches"`
	WorldSize int   `json:"world_size"`
	BatchSize int64 `json:"batch_size"`
}

// Latest returns the source's newest data.
func (s Source) Latest() Version {
	for _, change := range slices.Backward(s.Changes) {
		if change.Newer != nil {
			return *change.Newer
		}
	}
	return s.First
}

// HoldsAt reports whether d gives the order from the start of an epoch. Otherwise [Draw.Fresh] does. An origin decides
// only what comes after it, and only weights carry anything from one epoch to the next.
func (d *Draw) HoldsAt(epoch int) bool {
	if d == nil || d.Origin == nil {
		return true
	}
	after := epoch > d.Origin.Epoch || epoch == d.Origin.Epoch && d.Origin.Step == 0
	return after && len(d.Weights) > 0
}

// Fresh returns the draw of a run that has had d's weights and its latest data from the start.
func (d *Draw) Fresh() *Draw {
	fresh := *d
	fresh.Origin = nil
	fresh.Sources = slices.Clone(d.Sources)
	for i := range fresh.Sources {
		s := &fresh.Sources[i]
		s.First = s.Latest()
		s.First.Start = 0
		s.Changes = nil
	}
	return &fresh
}

// WithChunkSizes returns the draw of a new run with a chunk size for each source.
func (d *Draw) WithChunkSizes(sizes []int64) *Draw {
	sized := d.Fresh()
	for i, size := range sizes {
		sized.Sources[i].First.ChunkSize = size
	}
	return sized
}

// Unnamed returns d without its sources' names, which depend on where they are kept. A nil draw gives nil.
func (d *Draw) Unnamed() *Draw {
	if d == nil {
		return nil
	}
	unnamed := *d
	unnamed.Sources = slices.Clone(d.Sources)
	for i := range unnamed.Sources {
		unnamed.Sources[i].Name = ""
	}
	return &unnamed
}

func (d *Draw) inRange() bool {
	if d == nil {
		return true
	}
	n := len(d.Sources)
	ok := n > 0 && d.Lanes >= 0 && d.GlobalBatchSize >= d.Lanes
	for _, w := range d.Weights {
		ok = ok && len(w.Shares) == n
	}
	for _, s := range d.Sources {
		ok = ok && s.First.ChunkSize > 0 && s.First.LapRows > 0 && (d.Origin != nil || len(s.Changes) == 0)
	}
	return ok && (d.Origin == nil || len(d.Origin.Used) == n)
}
