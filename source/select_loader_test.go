package source_test

import (
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source"
)

// stepsOf returns the ids of each step of an epoch of a selection, and the state after each.
func stepsOf(t *testing.T, selection source.Selection, opts millrace.Options, epoch int) (steps [][]int64, states []millrace.State) {
	t.Helper()
	loader, err := millrace.New(mustSelect(t, newLedger(300, 300, 300), selection), opts)
	require.NoError(t, err)
	defer loader.Close()
	for batch, err := range loader.Epoch(t.Context(), epoch).All() {
		require.NoError(t, err)
		steps, states = append(steps, idColumn([]arrow.RecordBatch{batch})), append(states, loader.State())
		batch.Release()
	}
	return steps, states
}

func TestAFilterThatEmptiesFilesKeepsEqualStepsAndExactResume(t *testing.T) {
	selection := where(t, "id between 650 and 777 or id in (301, 305)")
	var all []int64
	for rank := range 3 {
		opts := millrace.Options{BatchSize: 8, ChunkSize: 4, WindowSize: 16, Rank: rank, WorldSize: 3}
		steps, states := stepsOf(t, selection, opts, 0)
		require.Len(t, steps, 6)
		all = append(all, slices.Concat(steps...)...)
		for step := range len(steps) - 1 {
			opts.Resume = &states[step]
			rest, _ := stepsOf(t, selection, opts, 0)
			assert.Equal(t, steps[step+1:], rest)
		}
		_, err := millrace.New(mustSelect(t, newLedger(300, 300, 300), where(t, "id between 650 and 777 or id in (301, 306)")), opts)
		assert.ErrorContains(t, err, "306")
	}
	assert.Len(t, all, 130)
	assert.Equal(t, selectedIDs(t, newLedger(300, 300, 300), selection), slices.Sorted(slices.Values(all)))
}

func TestASubsetHasNewOrdersButTheSameRows(t *testing.T) {
	selection := withSplit(t, where(t, "id > 100"), "train=0.9,val=0.1", "val")
	want := selectedIDs(t, newLedger(300, 300, 300), selection)
	var orders [][]int64
	for seed := range int64(3) {
		for epoch := range 3 {
			for _, world := range []int{1, 4} {
				var order []int64
				for rank := range world {
					steps, _ := stepsOf(t, selection, millrace.Options{BatchSize: 8, Seed: seed, Rank: rank, WorldSize: world}, epoch)
					order = append(order, slices.Concat(steps...)...)
				}
				assert.Equal(t, want, slices.Sorted(slices.Values(order)))
				if world == 1 {
					assert.NotContains(t, orders, order)
					orders = append(orders, order)
				}
			}
		}
	}
}
