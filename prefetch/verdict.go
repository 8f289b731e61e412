package prefetch

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// The bottlenecks that are not stages.
const (
	// Consumer means that the trainer hardly waits: the loader keeps up.
	Consumer = "consumer"
	// Processor means that no core is spare.
	Processor = "cpu"
	// Conversion means that batches are ready, but turning them into tensors or other objects holds the trainer up.
	Conversion = "convert"
	// Inconclusive means that the run was too short, or that nothing measured explains the wait.
	Inconclusive = "inconclusive"
)

// A Cause says why a bottleneck is one.
type Cause string

// The causes.
const (
	SlowStorage       Cause = "slow storage"
	ReadAmplification Cause = "read amplification"
	TightBudget       Cause = "tight memory budget"
	SmallBatches      Cause = "small transform batches"
	SlowTransform     Cause = "slow transform"
	CallsTakeTurns    Cause = "calls take turns"
	MakingTensors     Cause = "making tensors and other objects"
	SlowStage         Cause = "slow stage"
	FewWorkers        Cause = "too few workers"
	SerialStage       Cause = "a serial stage"
	ShallowQueue      Cause = "shallow prefetch queue"
	SlowStart         Cause = "slow first batch"
	UnevenCalls       Cause = "few or uneven calls"
	BusyCores         Cause = "every core is busy"
	SharedCores       Cause = "other work takes the cores"
)

// A Verdict says why the trainer waits, and what to change.
type Verdict struct {
	// Bottleneck is a stage's name, Consumer, Processor, Conversion or Inconclusive.
	Bottleneck string `json:"bottleneck"`
	// Cause is empty for Consumer and Inconclusive.
	Cause Cause `json:"cause,omitempty"`
	// Transform names the transform that takes the most time, if the transforms are what holds the trainer up.
	Transform string `json:"transform,omitempty"`
	// Source names the slowest of a blend's sources, if reading is what holds the trainer up.
	Source string `json:"source,omitempty"`
	// Evidence and Advice are clauses for people to read.
	Evidence string `json:"evidence"`
	Advice   string `json:"advice"`
	// Change is the advice as a setting, if it is one.
	Change *Change `json:"change,omitempty"`
	// Rate is the rows delivered in a second, and Expected what following the advice should give, or 0.
	Rate     float64 `json:"rate"`
	Expected float64 `json:"expected_rate,omitempty"`
}

// A Change is a new value for one of the loader's options.
type Change struct {
	// Option is in snake case, such as "transform_batch_size".
	Option string `json:"option"`
	Value  int64  `json:"value"`
	// Reorders is set if the batches may differ afterwards, so that a checkpoint from before cannot resume.
	Reorders bool `json:"reorders"`
}

// String gives the verdict in two sentences.
func (v Verdict) String() string {
	var text string
	switch v.Bottleneck {
	case Consumer:
		text = "The loader keeps up"
	case Inconclusive:
		text = "No verdict"
	default:
		text = fmt.Sprintf("The bottleneck is %s (%s)", v.Bottleneck, v.Cause)
	}
	text += ": " + v.Evidence + ". " + v.Advice
	if v.Expected > 0 && v.Rate > 0 {
		text += fmt.Sprintf(", and expect about %s rows/s (%.1fx)", rounded(v.Expected), v.Expected/v.Rate)
	}
	return text + "."
}

// A TransformTime is how long one of a chain's transforms has run, summed over the workers.
type TransformTime struct {
	Name string
	Busy time.Duration
}

// MarshalJSON implements [json.Marshaler]. The time is in seconds.
func (t TransformTime) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{"name": t.Name, "busy_seconds": t.Busy.Seconds()})
}

// rounded gives a number to two significant digits.
func rounded(x float64) string {
	near, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 2, 64), 64)
	return humanize.Commaf(near)
}
