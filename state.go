package millrace

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"

	"github.com/google/renameio/v2/maybe"

	"github.com/millrace-io/millrace/internal/checkpoint"
)

// A State is a checkpoint: what the trainer has received, never what was queued. It is a small JSON value, and the
// same on every rank after the same step, so any one rank's resumes all ranks, on any world size. The exception is a
// transform that changes the row count: inside an epoch, each rank then needs its own.
type State struct{ stored checkpoint.Checkpoint }

// State returns the place after the last batch that was delivered. After an epoch's last, it is the next one's start.
func (l *Loader) State() State {
	l.deliveredMu.Lock()
	at := l.delivered
	l.deliveredMu.Unlock()
	return l.stateAt(at)
}

// StateBefore returns the state that the loader would have if the epoch of that number were started now.
func (l *Loader) StateBefore(epoch int) State {
	if resumed := l.resumed.Load(); resumed != nil && epoch <= resumed.epoch {
		return l.stateAt(*resumed)
	}
	return l.stateAt(l.freshAt(*l.origin.Load(), epoch))
}

func (e *engine) stateAt(at position) State {
	c := checkpoint.Checkpoint{Epoch: at.epoch, WorldSize: e.opts.WorldSize, Tail: string(e.opts.Tail), Identity: e.identity}
	at.order.store(&c, at)
	if e.bound.ChangesRows && at.step > 0 {
		c.Own = &checkpoint.Cursor{Rank: e.opts.Rank, Row: at.cursor.Row, Skip: at.cursor.Skip, Schema: e.schemaDigest, Output: at.cursor.Output}
	}
	return State{c.WithVersion()}
}

// identify returns all that must be the same for a state of this loader to resume.
func (e *engine) identify() checkpoint.Identity {
	order := checkpoint.Order{Seed: e.opts.Seed, NoShuffle: e.opts.NoShuffle, BatchSize: e.sizes.Batch, Steps: e.opts.Steps}
	if !e.opts.NoShuffle {
		order.ChunkSize, order.WindowSize = e.sizes.Chunk, e.sizes.Window
		order.Spread = !e.keepsFirstShuffle()
	}
	data := checkpoint.DataOf(e.src.Layout())
	if e.draw != nil { // the draw records each source's files and chunk size
		order.ChunkSize, order.WindowSize, order.Spread = e.sizingJob().ChunkSize, e.sizes.Window, false
		data.Each, data.Sums = nil, nil
	}
	if e.opts.GlobalBatchSize > 0 {
		order.BatchSize = 0
	}
	if len(e.opts.Transforms) > 0 && e.opts.GlobalBatchSize == 0 {
		order.TransformBatchSize = e.sizes.TransformBatch
	}
	if e.bound.ChangesRows {
		order.RowTransforms = e.bound.Name
	}
	return checkpoint.Identity{Order: order, Data: data, Fits: e.fitter.Stored()}
}

// Epoch returns the epoch that s resumes in.
func (s State) Epoch() int { return s.stored.Epoch }

// Step returns the number of that epoch's steps that were taken. Under a global batch size, it counts whole global batches.
func (s State) Step() int64 {
	steps := s.stored.Step
	for _, leg := range s.stored.History {
		steps += leg.Steps
	}
	return steps
}

// Settings returns the source's settings, such as the snapshot to open it at.
func (s State) Settings() map[string]string { return maps.Clone(s.stored.Data.Settings) }

// Source returns a state whose [State.Settings] are those of one of a blend's sources, to open that source with. It
// has none if the blend had no source of that name.
func (s State) Source(name string) *State {
	s.stored.Data.Settings = nil
	if s.stored.Draw == nil {
		return &s
	}
	for _, source := range s.stored.Draw.Sources {
		if source.Name == name {
			s.stored.Data.Settings = source.Settings
		}
	}
	return &s
}

// Rewind returns the state at the start of an epoch, with the data, the order and the fitted parameters of s. Unlike a
// state from inside an epoch, it suits every rank whatever the transforms are.
func (s State) Rewind(epoch int) State {
	s.stored.Epoch, s.stored.Step = epoch, 0
	s.stored.History, s.stored.Own, s.stored.Inside = nil, nil, nil
	if !s.stored.Draw.HoldsAt(epoch) {
		s.stored.Draw = s.stored.Draw.Fresh()
	}
	return State{s.stored.WithVersion()}
}

// MarshalJSON implements [json.Marshaler].
func (s State) MarshalJSON() ([]byte, error) { return s.stored.Encode() }

// UnmarshalJSON implements [json.Unmarshaler]. It refuses a state that is damaged or from a newer release.
func (s *State) UnmarshalJSON(data []byte) error {
	stored, err := checkpoint.Decode(data)
	if err != nil {
		return err
	}
	s.stored = stored
	return nil
}

// Save writes s to a file. Except on Windows it does so atomically: a crash leaves the old file or the new.
func (s State) Save(path string) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return maybe.WriteFile(path, append(data, '\n'), 0o644)
}

// LoadState reads a file that [State.Save] wrote.
func LoadState(path string) (*State, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	s := new(State)
	if err := s.UnmarshalJSON(bytes.TrimPrefix(data, []byte("\ufeff"))); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}
