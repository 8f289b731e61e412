package millrace_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/transform"
)

// These states have been through deliberate changes, so they hold rounds that were cut short and files that were added.
func TestGoldenDrawsAfterChanges(t *testing.T) {
	type options = millrace.Options
	web, code := newLog(0, 40, 33), newLog(1, 9)
	grown := web.with(1, 5, 20)
	sample := []millrace.Sample{{Rate: 0.4, Filter: labelIs(0)}, {Rate: 2.5}}
	entries := loadGolden(t)
	for name, c := range map[string]struct {
		first, later       source.Source
		opts               options
		weights, reweighed []float64
	}{
		"blend, changed":  {blendOf(t, web, code), blendOf(t, newLog(2, 30), grown), options{BatchSize: 2, WindowSize: 12}, []float64{3, 1}, []float64{1, 2}},
		"global, changed": {blendOf(t, web, code), blendOf(t, grown, code), options{GlobalBatchSize: 12, Transforms: []transform.Transform{rowNoise}}, []float64{1, 1}, []float64{5, 1}},
		"sample, changed": {web, grown, options{BatchSize: 4, ChunkSize: 2, WindowSize: 20, Sample: sample}, nil, nil},
		"days, changed":   {web, grown, options{BatchSize: 4, OrderBy: "day", Balance: "label"}, nil, nil},
	} {
		want, known := entries[name]
		opts := c.opts
		opts.WorldSize, opts.Weights = 2, c.weights
		if known {
			opts.Resume = new(millrace.State)
			require.NoError(t, json.Unmarshal(want.State, opts.Resume))
		} else {
			require.True(t, *addGolden, "%s is missing", name)
			_, opts.Resume = train(t, c.first, opts, 3, all)
			changed := opts
			changed.WorldSize, changed.Weights, changed.NewWeights, changed.NewData = 3, c.reweighed, c.weights != nil, true
			_, opts.Resume = train(t, c.later, changed, 1, all)
		}

		opts.Weights = c.reweighed
		steps, _ := train(t, c.later, opts, all, 2)
		var rest string
		for _, s := range steps {
			rest += describe([][]row{s.rows})
		}
		if known {
			require.Equal(t, want.Rest, rest, name)
			continue
		}
		state, _ := json.Marshal(opts.Resume)
		entries[name] = golden{State: state, Rest: rest}
		text, _ := json.MarshalIndent(entries, "", "  ")
		require.NoError(t, os.WriteFile(goldenFile, append(text, '\n'), 0o600))
	}
}
