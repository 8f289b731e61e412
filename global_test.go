package millrace_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/transform"
)

// sorted returns steps whose rows are in one order, whichever ranks had them.
func sorted(steps []step) []step {
	for _, s := range steps {
		slices.SortFunc(s.rows, func(a, b row) int {
			return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.noise, b.noise), cmp.Compare(fmt.Sprint(a.padding), fmt.Sprint(b.padding)))
		})
	}
	return steps
}

// randomDraw returns a source and options that draw from it in a random way.
func randomDraw(t *testing.T, random *rand.Rand) (source.Source, millrace.Options) {
	opts := millrace.Options{
		Seed: random.Int64(), ChunkSize: pick(random, 0, 1, 7, 40), WindowSize: pick(random, 0, 30, 200, 1000), NoShuffle: random.IntN(8) == 0,
	}
	l := newLog(0, 60+random.Int64N(200), 0, 1+random.Int64N(200))
	l.label = func(id int64) int64 { return id % 7 / 5 }
	if random.IntN(3) == 0 {
		opts.Sample = []millrace.Sample{{Rate: pick(random, 0.7, 2, 5.5), Filter: filter.Col("label").Eq(1)}}
	}
	if random.IntN(4) == 0 {
		opts.Balance = "label"
	}
	if random.IntN(3) == 0 && !opts.NoShuffle {
		opts.GroupByLength = "text"
	}
	if random.IntN(2) == 0 {
		opts.OrderBy = pick(random, "", "day", "label")
		return l, opts
	}
	logs := append([]*clickLog{l}, randomLogs(random, 2+random.IntN(10))[1:]...)
	opts.Weights = randomWeights(random, len(logs))
	opts.Steps = pick(random, 0, 3+random.IntN(20))
	for step := random.Int64N(20) + 1; random.IntN(2) == 0; step += 1 + random.Int64N(10) {
		opts.Schedule = append(opts.Schedule, millrace.Reweighting{Step: step, Weights: randomWeights(random, len(logs))})
	}
	opts.Weights[0] += 0.01 // so that an epoch has some steps
	return blendOf(t, logs...), opts
}

func TestGlobalBatchesAreTheSameOnAnyRanksAndAcrossAnyCuts(t *testing.T) {
	seeded(t, func(t *testing.T, random *rand.Rand) {
		src, opts := randomDraw(t, random)
		opts.GlobalBatchSize = pick(random, 12, 16, 30)
		opts.Lanes = pick(random, append(divisors(opts.GlobalBatchSize), 0)...)
		opts.Tail = pick(random, millrace.Even, millrace.Even, millrace.Drop, millrace.Pad)
		opts.Transforms = []transform.Transform{rowNoise}
		const epochs = 2
		want, last := train(t, src, opts, all, epochs)

		var got []step
		for len(got) < len(want) {
			opts.WorldSize = pick(random, divisors(opts.GlobalBatchSize/2)...)
			opts.BatchSize = pick(random, divisors(opts.GlobalBatchSize / opts.WorldSize)[1:]...)
			opts.TransformBatchSize = pick(random, 0, 5)
			opts.Memory = pick[int64](random, 0, 1)
			var steps []step
			steps, opts.Resume = train(t, src, opts, 1+random.IntN(len(want)), epochs)
			got = append(got, steps...)
		}
		require.Equal(t, sorted(want), sorted(got))
		require.Equal(t, last, opts.Resume)
	})
}

func TestTheLastGlobalBatchUnderEachTail(t *testing.T) {
	for _, c := range []struct {
		rows    int64
		tail    millrace.Tail
		global  []int    // the rows in each global batch
		batches [2][]int // on each of two ranks, in batches of 4
	}{
		{43, millrace.Even, []int{16, 16, 11}, [2][]int{{4, 4, 4, 4, 3, 3}, {4, 4, 4, 4, 3, 2}}},
		{33, millrace.Even, []int{16, 8, 9}, [2][]int{{4, 4, 2, 2, 3, 2}, {4, 4, 2, 2, 2, 2}}},
		{33, millrace.Drop, []int{16, 16}, [2][]int{{4, 4, 4, 4}, {4, 4, 4, 4}}},
		{33, millrace.Pad, []int{16, 16, 1}, [2][]int{{4, 4, 4, 4, 4, 4}, {4, 4, 4, 4, 4, 4}}},
		{33, millrace.Uneven, []int{16, 16, 1}, [2][]int{{4, 4, 4, 4, 1}, {4, 4, 4, 4}}},
	} {
		src := newTable(c.rows)
		var global []int
		for _, rows := range epochOf(t, src, millrace.Options{GlobalBatchSize: 16, Tail: c.tail}, 0) {
			global = append(global, len(idsOf([][]row{rows})))
		}
		assert.Equal(t, c.global, global, c)
		var ids []int64
		for rank, want := range c.batches {
			steps := epochOf(t, src, millrace.Options{GlobalBatchSize: 16, BatchSize: 4, Tail: c.tail, Rank: rank, WorldSize: 2}, 0)
			var sizes []int
			for _, rows := range steps {
				sizes = append(sizes, len(rows))
			}
			assert.Equal(t, want, sizes, c)
			ids = append(ids, idsOf(steps)...)
		}
		if c.tail != millrace.Drop {
			eachOnce(t, ids, c.rows)
		}
	}
	_, err := millrace.New(newTable(33), millrace.Options{GlobalBatchSize: 16, BatchSize: 1, WorldSize: 2})
	wantError(t, err, "33 rows", "pad, drop or uneven")
}

func TestAGlobalBatchWithoutAShuffleIsInStoredOrder(t *testing.T) {
	l := newLog(0, 50, 46)
	steps, _ := train(t, l, millrace.Options{GlobalBatchSize: 12, BatchSize: 2, WorldSize: 3, NoShuffle: true, WindowSize: 20}, all, 1)
	assert.Equal(t, l.ids(), idsOfSteps(steps))
}

func TestAStateInsideAGlobalBatchResumesOnlyAsItWasTaken(t *testing.T) {
	src := newTable(200)
	opts := millrace.Options{GlobalBatchSize: 24, BatchSize: 4, WorldSize: 2}
	whole := epochOf(t, src, opts, 0)
	_, opts.Resume = stateAfter(t, src, opts, 4)
	assert.EqualValues(t, 1, opts.Resume.Step())
	sameSteps(t, "the rest", epochOf(t, src, opts, 0), whole[4:])

	opts.WorldSize = 1
	_, err := millrace.New(src, opts)
	wantError(t, err, "inside a global batch", "2 ranks", "SkipSteps: 1")
	opts.SkipSteps = 1
	rest := epochOf(t, src, opts, 0)
	opts.Resume, opts.SkipSteps = nil, 0
	sameSteps(t, "after the skip", rest, epochOf(t, src, opts, 0)[12:])
}

func TestARankReadsOnlyItsLanes(t *testing.T) {
	const rows = 96_000
	for _, c := range []struct {
		world, lanes int
		rereading    float64
	}{{1, 0, 1}, {4, 0, 1}, {32, 0, 1}, {3, 4, 1.5}, {8, 2, 4}} {
		l := newLog(0, rows/2, rows/2)
		opts := millrace.Options{GlobalBatchSize: 96, Lanes: c.lanes, WorldSize: c.world, Rank: c.world / 2, WindowSize: 9600, ChunkSize: 100, Epochs: 1}
		withLoader(t, l, opts, func(loader *millrace.Loader) {
			for batch, err := range loader.Epoch(t.Context(), 0).All() {
				require.NoError(t, err)
				batch.Release()
			}
			assert.Equal(t, c.rereading, loader.Plan().Rereading)
			assert.InEpsilon(t, c.rereading, float64(l.read.Load())/float64(rows/c.world), 0.02, c)
			assert.InEpsilon(t, c.rereading, loader.Loads(0)[opts.Rank].Amplification(), 0.02, c)
		})
	}
}

func meanEntropy(steps []step, classOf func(id int64) int64) (mean float64) {
	for _, s := range steps {
		counts := map[int64]float64{}
		for _, r := range s.rows {
			counts[classOf(r.id)]++
		}
		for _, count := range counts {
			p := count / float64(len(s.rows))
			mean -= p * math.Log2(p) / float64(len(steps))
		}
	}
	return mean
}

func TestGlobalBatchesMixSortedRows(t *testing.T) {
	const rows = 100_000
	l := newLog(0, rows)
	l.layout.Groups[0].Overhead = 24 * 500 // so that chunks are as large as they may be
	classOf := func(id int64) int64 { return id * 100 / rows }
	for _, size := range []int{128, 1024} {
		opts := millrace.Options{GlobalBatchSize: size, WindowSize: 20_000, Tail: millrace.Drop}
		steps, _ := train(t, l, opts, all, 1)
		ids := l.ids()
		rand.New(rand.NewPCG(1, 1)).Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
		ideal := make([]step, len(steps))
		for i, id := range ids[:len(steps)*size] {
			ideal[i/size].rows = append(ideal[i/size].rows, row{id: id})
		}
		tenth := len(steps) / 10
		for _, part := range [][]step{steps, steps[:tenth], steps[len(steps)-tenth:]} {
			assert.Greater(t, meanEntropy(part, classOf)/meanEntropy(ideal, classOf), 0.9)
		}
		withLoader(t, l, opts, func(loader *millrace.Loader) {
			assert.InDelta(t, meanEntropy(steps, classOf)/meanEntropy(ideal, classOf), loader.Mixing().Global, 0.08)
		})
	}
}

func TestStepRowsAndSkipsCountGlobalBatches(t *testing.T) {
	src := blendOf(t, newLog(0, 500), newLog(1, 70))
	opts := millrace.Options{GlobalBatchSize: 12, BatchSize: 2, WorldSize: 2, Weights: []float64{1, 1}, Steps: 10, WindowSize: 50}
	want, _ := train(t, src, opts, all, 3)
	opts.SkipSteps = 13
	got, _ := train(t, src, opts, all, 3)
	assert.Equal(t, want[13:], got)

	withLoader(t, src, opts, func(loader *millrace.Loader) {
		origins, err := loader.StepRows(2, 4)
		require.NoError(t, err)
		require.Len(t, origins, 6)
		for i, origin := range origins {
			id := want[24].rows[i].id
			assert.Equal(t, fmt.Sprintf("log-%d: part-%d", sourceOf(id), id/fileIDs), origin.File)
			assert.Equal(t, id%fileIDs, origin.Row)
		}
	})
}

func TestOnlyRowsHaveRandomNumbersUnderAGlobalBatch(t *testing.T) {
	opts := millrace.Options{GlobalBatchSize: 16, Transforms: []transform.Transform{noise}}
	loader, err := millrace.New(newTable(100), opts)
	require.NoError(t, err)
	defer loader.Close()
	_, err = loader.Epoch(t.Context(), 0).Next()
	wantError(t, err, "would depend on the world size", "RowRand")

	opts.Transforms = []transform.Transform{rowNoise}
	noises := map[int64]bool{}
	steps, _ := train(t, newLog(0, 3), millrace.Options{GlobalBatchSize: 16, Weights: []float64{1}, Steps: 5, Transforms: opts.Transforms}, all, 2)
	for _, s := range steps {
		for _, r := range s.rows {
			noises[r.noise] = true
		}
	}
	assert.Greater(t, len(noises), 130, "a row that repeats gets other numbers")
}
