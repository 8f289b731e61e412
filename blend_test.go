package millrace_test

import (
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/blend"
	"github.com/millrace-io/millrace/transform"
)

// webster gives out n rows one at a time, each to the source that is furthest behind its weight.
func webster(n int, weights []float64) []int {
	counts := make([]int, len(weights))
	for range n {
		best := 0
		for i, w := range weights {
			if w/(float64(counts[i])+0.5) > weights[best]/(float64(counts[best])+0.5) {
				best = i
			}
		}
		counts[best]++
	}
	return counts
}

func countsIn(steps []step, sources int) []int {
	counts := make([]int, sources)
	for _, id := range idsOfSteps(steps) {
		counts[sourceOf(id)]++
	}
	return counts
}

func TestBlendsFollowTheirScheduleAndUseUpTheirSources(t *testing.T) {
	seeded(t, func(t *testing.T, random *rand.Rand) {
		logs := append(randomLogs(random, 1+random.IntN(12)), newLog(20, 100))
		logs[len(logs)-1] = newLog(len(logs)-1, 100)
		opts := millrace.Options{
			Seed: random.Int64(), ChunkSize: pick(random, 0, 1, 7, 40), WindowSize: pick(random, 0, 30, 300, 2000),
			WorldSize: 1 + random.IntN(4), BatchSize: 2 + random.IntN(10), Steps: 5 + random.IntN(40), Weights: randomWeights(random, len(logs)),
		}
		if random.IntN(2) == 0 {
			opts.GlobalBatchSize = opts.WorldSize * opts.BatchSize * (1 + random.IntN(3))
		}
		const epochs = 3
		for step := 1 + random.IntN(50); step < epochs*opts.Steps; step += 1 + random.IntN(50) {
			opts.Schedule = append(opts.Schedule, millrace.Reweighting{Step: int64(step), Weights: randomWeights(random, len(logs))})
		}
		steps, _ := train(t, blendOf(t, logs...), opts, all, epochs)
		require.Len(t, steps, epochs*opts.Steps)

		schedule := slices.Concat([]millrace.Reweighting{{Weights: opts.Weights}}, opts.Schedule, []millrace.Reweighting{{Step: int64(len(steps))}})
		for i, r := range schedule[:len(schedule)-1] {
			stretch := steps[r.Step:schedule[i+1].Step]
			want, got := webster(len(idsOfSteps(stretch)), r.Weights), countsIn(stretch, len(logs))
			for source := range logs {
				// Only sources that are all but level may be taken in another order.
				require.InDelta(t, want[source], got[source], min(math.Ceil(r.Weights[source]), 1), "from step %d: %v, not %v", r.Step, got, want)
			}
		}
		for epoch := range epochs {
			times := timesOf(idsOfSteps(steps[:(epoch+1)*opts.Steps]))
			for _, l := range logs {
				evenlyUsed(t, l, times)
			}
		}
	})
}

func TestBlendsKeepTheirSharesAllAlong(t *testing.T) {
	logs := []*clickLog{newLog(0, 30_000, 30_000), newLog(1, 500), newLog(2, 39_500), newLog(3, 28_000)}
	weights := []float64{0.699, 0.2, 0.1, 0.001}
	for _, opts := range []millrace.Options{{}, {WindowSize: 5000}, {WindowSize: 5000, GlobalBatchSize: 128}} {
		opts.Weights = weights
		steps, _ := train(t, blendOf(t, logs...), opts, all, 1)
		assert.Equal(t, []int{89_472, 25_600, 12_800, 128}, countsIn(steps, 4))
		for first := 0; first+50 <= len(steps); first += 7 {
			for source, count := range countsIn(steps[first:first+50], 4) {
				require.InDelta(t, weights[source], float64(count)/50/128, 0.01)
			}
		}
		for tenth := range slices.Chunk(steps, len(steps)/10) {
			assert.InDelta(t, 12.8, countsIn(tenth, 4)[3], 3)
		}

		// On one lane a source is used up before any row repeats, and each time in a new order.
		small := slices.DeleteFunc(idsOfSteps(steps), func(id int64) bool { return sourceOf(id) != 1 })
		for lap := range slices.Chunk(small[:25_500], 500) {
			distinct := len(timesOf(lap))
			assert.True(t, distinct == 500 || opts.GlobalBatchSize > 0 && distinct > 450, "a lap has %d rows", distinct)
		}
		assert.NotEqual(t, small[:500], small[500:1000])
	}
}

func TestEachRankHasTheSharesAmongManySources(t *testing.T) {
	logs, weights := []*clickLog{newLog(0, 50_000)}, []float64{0.5}
	for number := 1; number <= 200; number++ {
		logs, weights = append(logs, newLog(number, 1000)), append(weights, 0.0025)
	}
	opts := millrace.Options{Weights: weights, WorldSize: 4, Rank: 2, WindowSize: 10_000, Epochs: 1}
	withLoader(t, blendOf(t, logs...), opts, func(loader *millrace.Loader) {
		var steps []step
		for batch, err := range loader.Epoch(t.Context(), 0).All() {
			require.NoError(t, err)
			steps = append(steps, step{rows: logRows(batch)})
			batch.Release()
		}
		for fifty := range slices.Chunk(steps[:450], 50) {
			for source, count := range countsIn(fifty, len(logs)) {
				require.InDelta(t, weights[source], float64(count)/50/128, 0.03)
			}
		}
		for source, count := range countsIn(steps, len(logs)) {
			assert.EqualValues(t, count, loader.Stats().Sources[source].Rows)
		}
	})
}

func TestAnotherWorldSizeKeepsADrawExact(t *testing.T) {
	seeded(t, func(t *testing.T, random *rand.Rand) {
		src, opts := randomDraw(t, random)
		opts.Steps, opts.Schedule = 0, nil
		opts.BatchSize, opts.Tail = 2+random.IntN(6), millrace.Pad
		want, _ := train(t, src, opts, all, 1)
		var got []step
		for opts.Resume == nil || opts.Resume.Epoch() == 0 {
			opts.WorldSize = 1 + random.IntN(5)
			var steps []step
			steps, opts.Resume = train(t, src, opts, 1+random.IntN(8), 1)
			got = append(got, steps...)
		}
		require.Equal(t, countsIn(want, 12), countsIn(got, 12))
		if opts.Weights == nil {
			require.Equal(t, timesOf(idsOfSteps(want)), timesOf(idsOfSteps(got)))
		}
	})
}

func TestDeliberateChangesRepeatNoRowEarly(t *testing.T) {
	seeded(t, func(t *testing.T, random *rand.Rand) {
		logs := randomLogs(random, 6)
		present := []int{0, 1}
		opts := millrace.Options{
			Seed: random.Int64(), ChunkSize: pick(random, 0, 1, 7), WindowSize: pick(random, 0, 30, 300),
			GlobalBatchSize: pick(random, 0, 12), BatchSize: 2, Steps: 30, NewWeights: true,
		}
		var ids []int64
		for cuts := 0; cuts < 8 || opts.Resume.Step() > 0; cuts++ {
			switch other := random.IntN(len(logs)); {
			case cuts == 0 || cuts >= 8:
			case !slices.Contains(present, other):
				present = slices.Insert(present, random.IntN(len(present)), other)
			case len(present) > 1:
				present = slices.DeleteFunc(present, func(number int) bool { return number == other })
			}
			var parts []*clickLog
			for _, number := range present {
				parts = append(parts, logs[number])
			}
			opts.WorldSize = pick(random, 1, 2, 3, 6)
			opts.Weights = randomWeights(random, len(present))
			steps, state := train(t, blendOf(t, parts...), opts, 1+random.IntN(12), all)
			for _, id := range idsOfSteps(steps) {
				require.Positive(t, opts.Weights[slices.Index(present, sourceOf(id))], "a source without weight is drawn")
			}
			ids, opts.Resume = append(ids, idsOfSteps(steps)...), state
		}
		// Lanes change laps within a row or two of each other, so the test ends by using every source again.
		opts.Weights = []float64{1, 1, 1, 1, 1, 1}
		steps, state := train(t, blendOf(t, logs...), opts, all, opts.Resume.Epoch()+3)
		for _, l := range logs {
			evenlyUsed(t, l, timesOf(append(ids, idsOfSteps(steps)...)))
		}
		text, _ := json.Marshal(state)
		assert.Less(t, len(text), 6000)
	})
}

func TestNewerDataJoinsTheLapInProgress(t *testing.T) {
	seeded(t, func(t *testing.T, random *rand.Rand) {
		old, other := newLog(0, 300, 300), newLog(1, 1000)
		grown := old.with(random.IntN(3), 7, 200)
		grownAgain := grown.with(random.IntN(4), 8, 100)
		opts := millrace.Options{
			Seed: random.Int64(), Weights: []float64{1, 1}, BatchSize: 5, WorldSize: 2, Steps: 20,
			WindowSize: pick(random, 0, 40), GlobalBatchSize: pick(random, 0, 10),
		}
		first, state := train(t, blendOf(t, old, other), opts, 1+random.IntN(50), all)
		opts.Resume = state
		_, err := millrace.New(blendOf(t, grown, other), opts)
		wantError(t, err, "log-0 has 1 file more", "NewData: true")

		opts.NewData = true
		second, state := train(t, blendOf(t, grown, other), opts, 1+random.IntN(50), all)
		opts.Resume = state
		third, state := train(t, blendOf(t, grownAgain, other), opts, 1+random.IntN(50), all)
		opts.Resume, opts.NewData = state, false
		rest, _ := train(t, blendOf(t, grownAgain, other), opts, all, 18)
		steps := slices.Concat(first, second, third, rest)
		for _, end := range []int{8, 9, 12, 18} {
			evenlyUsed(t, grownAgain, timesOf(idsOfSteps(steps[:20*end])))
		}
	})
}

func TestAccidentalChangesAreRefused(t *testing.T) {
	web, code := newLog(0, 300, 100), newLog(1, 200)
	base := millrace.Options{Weights: []float64{0.7, 0.3}, GlobalBatchSize: 16, Steps: 20}
	_, base.Resume = train(t, blendOf(t, web, code), base, 3, 1)
	rewritten := newLog(0, 300).with(1, 9, 100)
	filtered, err := source.Select(t.Context(), code, source.Selection{Filter: filter.Col("label").Eq(1)})
	require.NoError(t, err)
	withFilter, err := blend.New(t.Context(), blend.Part{Name: "log-0", Source: web}, blend.Part{Name: "log-1", Source: filtered})
	require.NoError(t, err)

	for want, c := range map[string]struct {
		src    source.Source
		change func(*millrace.Options)
	}{
		"the weights are 0.5,0.5, but were 0.7,0.3; set that back, or set NewWeights": {change: func(o *millrace.Options) { o.Weights = []float64{1, 1} }},
		"the weights are 0.7,0.3 90:0,1": {change: func(o *millrace.Options) {
			o.Schedule = []millrace.Reweighting{{Step: 90, Weights: []float64{0, 1}}}
		}},
		"steps is 30, but was 20":             {change: func(o *millrace.Options) { o.Steps = 30 }},
		"global batch size is 32, but was 16": {change: func(o *millrace.Options) { o.GlobalBatchSize, o.NewWeights = 32, true }},
		"lanes is 4, but was 16":              {change: func(o *millrace.Options) { o.Lanes = 4 }},
		"seed is 1, but was 0":                {change: func(o *millrace.Options) { o.Seed, o.NewWeights = 1, true }},
		`balance is "label"`:                  {change: func(o *millrace.Options) { o.Balance = "label" }},
		"the tail is drop":                    {change: func(o *millrace.Options) { o.Tail, o.WorldSize = millrace.Drop, 2 }},
		"only one of the run and the state":   {change: func(o *millrace.Options) { o.Weights = nil }},
		"log-0 has another place":             {src: blendOf(t, code, web)},
		"log-2 was not among the sources":     {src: blendOf(t, web, newLog(2, 200))},
		"log-1 is no longer":                  {blendOf(t, web), func(o *millrace.Options) { o.Weights = []float64{1} }},
		"log-0 has changed: files were removed or rewritten, and log-0: part-9": {
			blendOf(t, rewritten, code), func(o *millrace.Options) { o.NewData, o.NewWeights = true, true },
		},
		`log-1 has changed: its filter is "label = 1"`: {withFilter, func(o *millrace.Options) { o.NewData, o.NewWeights = true, true }},
	} {
		opts := base
		if c.change != nil {
			c.change(&opts)
		}
		if c.src == nil {
			c.src = blendOf(t, web, code)
		}
		_, err := millrace.New(c.src, opts)
		assert.ErrorContains(t, err, want)
	}

	base.Weights = []float64{7, 3}
	moved, err := blend.New(t.Context(), blend.Part{Name: "a", Source: web}, blend.Part{Name: "b", Source: code})
	require.NoError(t, err)
	train(t, moved, base, 1, 1)
}

func TestWrongDrawsGetOneClearError(t *testing.T) {
	type options = millrace.Options
	two := []float64{1, 1}
	for want, opts := range map[string]options{
		"there are 3 weights for 2 sources":   {Weights: []float64{1, 1, 1}},
		"a weight is -1":                      {Weights: []float64{2, -1}},
		"a weight is NaN":                     {Weights: []float64{math.NaN(), math.Inf(1)}},
		"from step 0 on are all 0":            {Weights: []float64{0, 0}},
		"but none before":                     {Schedule: []millrace.Reweighting{{Step: 5, Weights: two}}},
		"give each step once, in order":       {Weights: two, Schedule: []millrace.Reweighting{{Step: 5, Weights: two}, {Step: 5, Weights: two}}},
		"there are 1 weights from step 5":     {Weights: two, Schedule: []millrace.Reweighting{{Step: 5, Weights: two[:1]}}},
		"3 ranks cannot share equally":        {GlobalBatchSize: 64, WorldSize: 3},
		"give a batch size that divides 32":   {GlobalBatchSize: 64, WorldSize: 2, BatchSize: 24},
		"5 lanes cannot share equally":        {GlobalBatchSize: 64, Lanes: 5},
		"Lanes is given, but no":              {Lanes: 4},
		"a sample's rate is -0.5":             {Sample: []millrace.Sample{{Rate: -0.5}}},
		"has no rows to draw":                 {Sample: []millrace.Sample{{Rate: 0}}},
		`no row is left for "0.1:label = 5"`:  {Sample: []millrace.Sample{{Rate: 0.1, Filter: filter.Col("label").Eq(5)}}},
		"Balance: ":                           {Balance: "lable"},
		"on the same value":                   {Weights: two, OrderBy: "day"},
		"let the rows repeat":                 {GlobalBatchSize: 10, Steps: 21},
		"which is the limit":                  {Weights: two, Steps: 1 << 60},
		"would depend on the world size":      {GlobalBatchSize: 10, Transforms: []transform.Transform{thinOut}},
		"NewData needs a run with weights":    {NewData: true},
		"the sources do not fill one step":    {Weights: two, BatchSize: 500, Tail: millrace.Drop},
		"NewWeights is set, but there are no": {NewWeights: true},
	} {
		_, err := millrace.New(blendOf(t, newLog(0, 100), newLog(1, 100)), opts)
		if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), "\n")
		}
	}
}

func TestABlendWithAFilterResumesExactly(t *testing.T) {
	src := blendOf(t, newLog(0, 300), newLog(1, 40))
	opts := millrace.Options{Weights: []float64{1, 1}, BatchSize: 8, TransformBatchSize: 20, WindowSize: 50, Transforms: []transform.Transform{thinOut}}
	run := func(limit int) (ids []int64) {
		withLoader(t, src, opts, func(loader *millrace.Loader) {
			for batch, err := range loader.Epoch(t.Context(), 0).All() {
				require.NoError(t, err)
				ids = append(ids, idsOf([][]row{logRows(batch)})...)
				batch.Release()
				if len(ids) >= limit {
					break
				}
			}
			opts.Resume = throughJSON(t, loader.State())
		})
		return ids
	}
	want := run(all)
	opts.Resume = nil
	assert.Equal(t, want, slices.Concat(run(24), run(40), run(all)))
}

func TestTheReportNamesTheSlowSource(t *testing.T) {
	slow := newLog(1, 4000)
	slow.before = func(context.Context, source.Request) error {
		time.Sleep(40 * time.Millisecond)
		return nil
	}
	opts := millrace.Options{Weights: []float64{3, 1}, WindowSize: 1000, BatchSize: 100, Epochs: 1, Workers: 1}
	withLoader(t, blendOf(t, newLog(0, 4000), slow), opts, func(loader *millrace.Loader) {
		for batch, err := range loader.Epoch(t.Context(), 0).All() {
			require.NoError(t, err)
			batch.Release()
		}
		stats := loader.Stats()
		assert.EqualValues(t, 6000, stats.Sources[0].Rows)
		assert.EqualValues(t, 2000, stats.Sources[1].Rows)
		assert.Equal(t, "log-1", loader.Verdict(t.Context()).Source)

		sources, err := loader.Sources(0)
		require.NoError(t, err)
		assert.Equal(t, millrace.SourceShare{Name: "log-0", Rows: 4000, Drawn: 6000, Share: 0.75, Repeats: 1.5, ChunkSize: sources[0].ChunkSize}, sources[0])
	})
}

// trillion is 1,000 sources of a billion rows each, with weights that fall as a power law.
func trillion(t testing.TB) (source.Source, millrace.Options) {
	var parts []blend.Part
	opts := millrace.Options{WorldSize: 4096, Rank: 1234, BatchSize: 8, GlobalBatchSize: 4096 * 8, Lanes: 4096, SkipSteps: 10_000_000}
	for i := range 1000 {
		one := newTable(slices.Repeat([]int64{1_000_000}, 1000)...)
		for g := range one.layout.Groups {
			one.layout.Files[g].Digest = uint64(i*1000 + g)
			one.layout.Groups[g].Overhead = 20_000 * tableRowBytes
		}
		parts = append(parts, blend.Part{Name: "corpus", Source: one})
		opts.Weights = append(opts.Weights, 1/float64(i+1))
	}
	src, err := blend.New(t.Context(), parts...)
	require.NoError(t, err)
	return src, opts
}

// BenchmarkPlanATrillionRows times one rank's way from the footers to the rows of step 10,000,000.
func BenchmarkPlanATrillionRows(b *testing.B) {
	src, opts := trillion(b)
	for b.Loop() {
		loader, err := millrace.New(src, opts)
		require.NoError(b, err)
		rows, err := loader.StepRows(0, loader.State().Step())
		require.NoError(b, err)
		require.Len(b, rows, 8)
		require.NoError(b, loader.Close())
	}
}
