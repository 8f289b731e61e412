package iceberg_test

import (
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/iceberg"
)

func newLoader(t *testing.T, src source.Source, opts millrace.Options) *millrace.Loader {
	loader, err := millrace.New(src, opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, loader.Close()) })
	return loader
}

// steps returns the ids of each step of the first epoch, and the state after each.
func steps(t *testing.T, loader *millrace.Loader) (ids [][]int64, states []millrace.State) {
	for batch, err := range loader.Epoch(t.Context(), 0).All() {
		require.NoError(t, err)
		ids = append(ids, slices.Clone(batch.Column(0).(*array.Int64).Int64Values()))
		states = append(states, loader.State())
		batch.Release()
	}
	return ids, states
}

func TestRanksShareTheLiveRows(t *testing.T) {
	l, live := randomHistory(t, 2)
	src := open(t, l.dir, iceberg.Options{})
	var all, rows, counts []int
	for rank := range 3 {
		ids, _ := steps(t, newLoader(t, src, millrace.Options{BatchSize: 8, Rank: rank, WorldSize: 3}))
		for _, id := range slices.Concat(ids...) {
			all = append(all, int(id))
		}
		rows, counts = append(rows, len(slices.Concat(ids...))), append(counts, len(ids))
	}
	assert.ElementsMatch(t, live[12], all)
	assert.LessOrEqual(t, slices.Max(rows)-slices.Min(rows), 1)
	assert.Equal(t, slices.Max(counts), slices.Min(counts))
}

func TestResumesAfterLaterCommits(t *testing.T) {
	l := newLake(t, idField)
	l.add(1, 2, 3, 4, 5, 6, 7)
	l.add(8, 9, 10, 11)
	l.alter(field(1, "renamed", "long")) // the schema is now newer than the snapshot's
	options := millrace.Options{BatchSize: 2}
	first := open(t, l.dir, iceberg.Options{})
	before := newLoader(t, first, options)
	want, states := steps(t, before)

	l.alter(fields(field(2, "added", "string"), idField))
	l.add(12)
	current := open(t, l.dir, iceberg.Options{})
	assert.NotEqual(t, before.Plan().Fingerprint, newLoader(t, current, options).Plan().Fingerprint, "ranks can tell")
	options.Resume = &states[1]
	_, err := millrace.New(current, options)
	assert.ErrorContains(t, err, "snapshot")

	pinned := open(t, l.dir, iceberg.Options{Branch: "main", Resume: options.Resume.Settings()})
	assert.Equal(t, first.Schema(), pinned.Schema())
	got, _ := steps(t, newLoader(t, pinned, options))
	assert.Equal(t, want[2:], got)
}

func TestTakesInLaterCommitsOnRequest(t *testing.T) {
	l := newLake(t, idField)
	l.add(1, 2, 3, 4, 5, 6, 7, 8)
	options := millrace.Options{GlobalBatchSize: 2}
	before, states := steps(t, newLoader(t, open(t, l.dir, iceberg.Options{}), options))

	l.add(9, 10, 11, 12)
	options.Resume, options.NewData = &states[1], true
	after, _ := steps(t, newLoader(t, open(t, l.dir, iceberg.Options{}), options))
	assert.ElementsMatch(t, []int64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, slices.Concat(append(before[:2], after...)...))
}
