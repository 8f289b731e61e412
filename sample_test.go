package millrace_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/filter"
)

func labelIs(label int) filter.Expr { return filter.Col("label").Eq(label) }

func TestSamplesHaveExactCountsAtAnyRate(t *testing.T) {
	seeded(t, func(t *testing.T, random *rand.Rand) {
		l := newLog(0, 200+random.Int64N(800), 0, random.Int64N(500))
		l.label = pick(random, func(id int64) int64 { return id * 7919 % 11 % 3 }, func(id int64) int64 { return min(id%fileIDs/70, 2) })
		rates := []float64{pick(random, 0, 0.1, 0.5, 0.99), pick(random, 1, 1.5, 3, 17.25), 1}
		opts := millrace.Options{
			Seed: random.Int64(), ChunkSize: pick(random, 0, 1, 50), WindowSize: pick(random, 0, 100), WorldSize: 1 + random.IntN(4), BatchSize: 32,
			Sample: []millrace.Sample{{rates[0], labelIs(0)}, {rates[1], filter.Col("label").Lt(2)}}, OrderBy: pick(random, "", "day"),
		}
		steps, _ := train(t, l, opts, all, 1)
		times := timesOf(idsOfSteps(steps))
		rows, drawn := make([]float64, 3), make([]float64, 3)
		for _, id := range l.ids() {
			label := l.label(id)
			require.InDelta(t, rates[label], times[id], 0.999)
			rows[label]++
			drawn[label] += float64(times[id])
		}
		for label, rate := range rates {
			require.Equal(t, math.Round(rate*rows[label]), drawn[label])
		}
	})
}

func TestASampleIsAFreshDrawOfSingleRows(t *testing.T) {
	l := newLog(0, 10_000)
	steps, _ := train(t, l, millrace.Options{Sample: []millrace.Sample{{0.1, labelIs(0)}}, ChunkSize: 500, BatchSize: 500}, all, 11)
	epochs := make([][]int64, 11)
	for _, s := range steps {
		negatives := slices.DeleteFunc(idsOf([][]row{s.rows}), func(id int64) bool { return id%2 == 1 })
		epochs[s.epoch] = append(epochs[s.epoch], negatives...)
	}
	assert.Len(t, timesOf(slices.Concat(epochs[:10]...)), 5000, "ten epochs take each row once")
	for _, earlier := range epochs[:10] {
		assert.Greater(t, len(timesOf(slices.Concat(earlier, epochs[10]))), 900, "the next cycle draws others")
	}
	inTwentieth := make([]int, 20)
	for _, id := range epochs[0] {
		inTwentieth[id/500]++
	}
	assert.Equal(t, slices.Repeat([]int{25}, 20), inTwentieth)
}

func TestRepeatsAreSpreadOut(t *testing.T) {
	for _, window := range []int{0, 1000} {
		steps, _ := train(t, newLog(0, 10_000), millrace.Options{Sample: []millrace.Sample{{3, labelIs(1)}}, WindowSize: window}, all, 1)
		ids := idsOfSteps(steps)
		for third := range slices.Chunk(ids, len(ids)/3+1) {
			assert.Greater(t, float64(len(timesOf(third))), 0.99*float64(len(third)))
		}
	}
}

func TestBalanceReadsTheFilesOnlyAFewTimes(t *testing.T) {
	const rows, classes = 100_000, 1000
	l := newLog(0, rows/2, rows/2)
	l.label = func(id int64) int64 { // from a few rows to thousands in a class, scattered over the files
		scattered := float64((id%fileIDs+id/fileIDs*rows/2)*7919%rows) / rows
		return int64(classes * scattered * scattered)
	}
	opts := millrace.Options{Balance: "label", WindowSize: 5000, ChunkSize: 64, BatchSize: 10_000}
	steps, _ := train(t, l, opts, all, 1)
	counts := make([]int, classes)
	for _, id := range idsOfSteps(steps) {
		counts[l.label(id)]++
	}
	assert.Equal(t, slices.Repeat([]int{rows / classes}, classes), counts)
	assert.Less(t, l.read.Load(), int64(4*rows), "with the scan")
}

func TestBalancedClassesAreEvenAllAlong(t *testing.T) {
	for _, label := range []func(int64) int64{
		func(id int64) int64 { return min(id/1000, 1) + min(id/10_000, 1) },
		func(id int64) int64 { return min(id%64, 1) + min(id%64/10, 1) },
	} {
		l := newLog(0, 64_000)
		l.label = label
		steps, _ := train(t, l, millrace.Options{Balance: "label"}, all, 1)
		for fifty := range slices.Chunk(steps, 50) {
			counts := make([]float64, 3)
			for _, id := range idsOfSteps(fifty) {
				counts[label(id)] += 1.0 / 50 / 128
			}
			assert.InDeltaSlice(t, []float64{1.0 / 3, 1.0 / 3, 1.0 / 3}, counts, 0.03)
		}
	}
}

func TestAllRanksAreOnTheSameDay(t *testing.T) {
	seeded(t, func(t *testing.T, random *rand.Rand) {
		l := newLog(0, 400, 1, 300+random.Int64N(500))
		l.day = pick(random, func(id int64) int64 { return -id / fileIDs }, func(id int64) int64 { return id * 31 % 9 }, func(id int64) int64 { return id % 200 })
		opts := millrace.Options{OrderBy: "day", Seed: random.Int64(), WindowSize: pick(random, 0, 60), BatchSize: 4, Tail: millrace.Pad}
		opts.GlobalBatchSize = pick(random, 0, 24)
		var steps []step
		for opts.Resume == nil || opts.Resume.Epoch() == 0 {
			opts.WorldSize = pick(random, 1, 2, 3, 6)
			var more []step
			more, opts.Resume = train(t, l, opts, 1+random.IntN(40), 1)
			steps = append(steps, more...)
		}
		latest := int64(math.MinInt64)
		for i := range steps {
			var days []int64
			for _, id := range idsOfSteps(steps[i : i+1]) {
				days = append(days, l.day(id))
			}
			require.GreaterOrEqual(t, slices.Min(days), latest, "step %d goes back", i)
			latest = slices.Max(days)
		}
		require.Equal(t, timesOf(l.ids()), timesOf(idsOfSteps(steps)))
		require.False(t, slices.IsSorted(idsOfSteps(steps)[:50]))
	})
}

func TestNewDaysFollowTheOldOnes(t *testing.T) {
	old := newLog(0, 100, 100)
	grown := old.with(2, 2, 100)
	opts := millrace.Options{OrderBy: "day", BatchSize: 10, WorldSize: 2, NewData: true}
	first, state := train(t, old, opts, 7, 1)
	opts.Resume = state
	rest, _ := train(t, grown, opts, all, 2)
	steps := slices.Concat(first, rest)
	require.Len(t, steps, 30)
	for day := range 6 {
		assert.ElementsMatch(t, grown.ids()[day%3*100:][:100], idsOfSteps(steps[5*day:][:5]))
	}
}

func TestAColumnOfIDsIsNoClass(t *testing.T) {
	_, err := millrace.New(newLog(0, 100_001), millrace.Options{Balance: "id"})
	wantError(t, err, `Balance: the column "id" has over 100000 values`)
}
