// Package checkpoint is the stored form of a loader's state, and the rules for when one may be resumed.
//
// Every later release must read what these types write. The checksum is taken over their JSON, so no field may be
// renamed, moved or removed. They hold no public type, which could change.
package checkpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/partition"
)

// newestVersion is the last format. Format 2 is format 1 with another shuffle, and more to check. Format 3 is format 2
// with a [Draw].
const newestVersion = 3

// MaxWorldSize is far above any real job.
const MaxWorldSize = 1 << 20

// A Checkpoint is a place in an epoch, and the identity of the job that reached it.
type Checkpoint struct {
	Version   int     `json:"version"`
	Epoch     int     `json:"epoch"`
	Step      int64   `json:"step"`
	WorldSize int     `json:"world_size"`
	Tail      string  `json:"tail"`
	History   []Leg   `json:"history,omitempty"`
	Own       *Cursor `json:"cursor,omitempty"`
	Identity
	// Format 3 adds these. Step then counts all of the epoch's steps, which are global batches if it has those.
	Draw     *Draw   `json:"draw,omitempty"`
	Inside   *Inside `json:"inside,omitempty"`
	Checksum string  `json:"checksum"`
}

// A Leg is a stretch of the epoch on one world size.
type Leg struct {
	WorldSize int    `json:"world_size"`
	Tail      string `json:"tail"`
	Steps     int64  `json:"steps"`
}

// A Cursor is one rank's own place, after a transform that changes the row count.
type Cursor struct {
	Rank int   `json:"rank"`
	Row  int64 `json:"row"`
	Skip int64 `json:"skip"`
	// Format 2 adds the digests of the schema, and of what the batch in progress gave.
	Schema string `json:"schema,omitempty"`
	Output uint64 `json:"output,omitempty,string"`
}

// An Identity is all that must be the same for a state to resume.
type Identity struct {
	Order Order `json:"order"`
	Data  Data  `json:"data"`
	// Format 2 adds what the transforms were fitted to.
	Fits *Fits `json:"fitted,omitempty"`
}

// Order holds the options that decide the order. Those that have no effect on it are zero.
type Order struct {
	Seed               int64  `json:"seed"`
	NoShuffle          bool   `json:"no_shuffle,omitempty"`
	BatchSize          int64  `json:"batch_size"`
	ChunkSize          int64  `json:"chunk_size,omitempty"`
	WindowSize         int64  `json:"window_size,omitempty"`
	TransformBatchSize int64  `json:"transform_batch_size,omitempty"`
	Steps              int    `json:"steps,omitempty"`
	RowTransforms      string `json:"row_transforms,omitempty"`
	// Format 2 adds the shuffle that spreads the ranks' windows apart. A run that began with format 1 goes on without it.
	Spread bool `json:"spread,omitempty"`
}

// Data identifies the rows. Digest and Selected decide whether they are the same; the rest is to say what changed.
type Data struct {
	Rows     int64             `json:"rows"`
	Files    int               `json:"files"`
	Digest   string            `json:"digest"`
	Settings map[string]string `json:"settings,omitempty"`
	// Each holds every file's digest by its name, if there are few. Sums stands in for it if there are many: over
	// the files, the sum of their hashes, and of each one's hash times its name's.
	Each map[string]string `json:"each,omitempty"`
	Sums []string          `json:"sums,omitempty"`
	// Format 2 adds the digest of which rows are selected.
	Selected string `json:"selected,omitempty"`
}

// Fits records the parameters that the transforms were fitted to.
type Fits struct {
	// Digests has one for each parameter. Values has the JSON of those that are small, as text so that no parser
	// respells its numbers.
	Digests map[string]string `json:"digests"`
	Values  map[string]string `json:"values,omitempty"`
	// OwnSubset is set in a run that began with format 1, which fitted each subset to itself.
	OwnSubset bool `json:"own_subset,omitempty"`
}

// WithVersion returns c in the oldest format that can hold it.
func (c Checkpoint) WithVersion() Checkpoint {
	c.Version = 1
	if c.Order.Spread || c.Fits != nil || c.Data.Selected != "" || c.Own != nil && c.Own.Schema != "" {
		c.Version = 2
	}
	if c.Draw != nil {
		c.Version = 3
	}
	return c
}

// Encode returns the JSON of c, with its checksum.
func (c Checkpoint) Encode() ([]byte, error) {
	c.Checksum = c.checksum()
	return json.Marshal(c)
}

// Decode reads what [Checkpoint.Encode] wrote. It refuses a checkpoint that is damaged or from a newer release.
func Decode(text []byte) (Checkpoint, error) {
	var header struct{ Version int }
	if err := json.Unmarshal(text, &header); err != nil {
		return Checkpoint{}, damaged(err)
	}
	if header.Version > newestVersion {
		return Checkpoint{}, fmt.Errorf("the state has format %d, and this release reads up to %d; upgrade Millrace", header.Version, newestVersion)
	}
	var c Checkpoint
	if err := json.Unmarshal(text, &c); err != nil {
		return Checkpoint{}, damaged(err)
	}
	switch {
	case c.Version < 1:
		return Checkpoint{}, damaged(errors.New("it has no version"))
	case c.Checksum != c.checksum():
		return Checkpoint{}, damaged(errors.New("its checksum does not match"))
	case !c.inRange():
		return Checkpoint{}, damaged(errors.New("a number is out of range"))
	}
	return c, nil
}

func damaged(cause error) error {
	return fmt.Errorf("the state is damaged, or is no Millrace state (%w); use an earlier checkpoint", cause)
}

func (c Checkpoint) checksum() string {
	c.Checksum = ""
	return Digest(c)
}

func (c Checkpoint) inRange() bool {
	for _, size := range []int64{c.Order.ChunkSize, c.Order.WindowSize, c.Order.TransformBatchSize} {
		if size < 0 || size > costs.MaxWindowRows {
			return false
		}
	}
	for _, leg := range append(c.EarlierLegs(), c.LastLeg()) {
		if leg.Steps < 0 || leg.WorldSize < 1 || leg.WorldSize > MaxWorldSize || !leg.Tail.Valid() {
			return false
		}
	}
	return c.Epoch >= 0 && c.Draw.inRange() && (c.Own == nil || c.Own.Row >= 0 && c.Own.Skip >= 0)
}

// LastLeg returns the stretch of the epoch that c was saved in.
func (c Checkpoint) LastLeg() partition.Leg {
	return partition.Leg{WorldSize: c.WorldSize, Tail: partition.Tail(c.Tail), Steps: c.Step}
}

// EarlierLegs returns the stretches before that one.
func (c Checkpoint) EarlierLegs() []partition.Leg {
	var legs []partition.Leg
	for _, leg := range c.History {
		legs = append(legs, partition.Leg{WorldSize: leg.WorldSize, Tail: partition.Tail(leg.Tail), Steps: leg.Steps})
	}
	return legs
}

// HistoryOf returns the stored form of earlier legs.
func HistoryOf(legs []partition.Leg) []Leg {
	var history []Leg
	for _, leg := range legs {
		history = append(history, Leg{WorldSize: leg.WorldSize, Tail: string(leg.Tail), Steps: leg.Steps})
	}
	return history
}

// Digest hashes the JSON form of values.
func Digest(values ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values) // numbers and strings always encode
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
