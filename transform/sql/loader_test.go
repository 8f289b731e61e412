//go:build duckdb_arrow

package sql_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source/memory"
	"github.com/millrace-io/millrace/transform"
	"github.com/millrace-io/millrace/transform/sql"
)

func TestSmallReadsDoNotMultiplyTheRuns(t *testing.T) {
	src, err := memory.New(numbered(8192))
	require.NoError(t, err)
	for transformBatchSize, want := range map[int]int{0: 1, 128: 64} {
		// DuckDB turns a function of no arguments into a constant as it plans a run, so each run has its own.
		var ticks atomic.Int64
		query, err := sql.New("SELECT id, tick() AS run FROM batch", sql.Func("tick", func() int64 { return ticks.Add(1) }))
		require.NoError(t, err)
		loader, err := millrace.New(src, millrace.Options{
			ReadBatchSize: 128, TransformBatchSize: transformBatchSize, Epochs: 1, Transforms: []transform.Transform{query},
		})
		require.NoError(t, err)
		seen, runs := map[int64]bool{}, map[string]bool{}
		for batch, err := range loader.Epoch(t.Context(), 0).All() {
			require.NoError(t, err)
			require.EqualValues(t, 128, batch.NumRows())
			for i, id := range ids(batch) {
				seen[id], runs[batch.Column(1).ValueStr(i)] = true, true
			}
			batch.Release()
		}
		require.NoError(t, loader.Close())
		assert.Len(t, seen, 8192)
		assert.Len(t, runs, want)
	}
}

func TestOnlyAProjectionKeepsEqualSteps(t *testing.T) {
	src, err := memory.New(numbered(100))
	require.NoError(t, err)
	open := func(text string) (*millrace.Loader, error) {
		query, err := sql.New(text)
		require.NoError(t, err)
		return millrace.New(src, millrace.Options{WorldSize: 2, Transforms: []transform.Transform{query}})
	}
	loader, err := open("SELECT id + 1 AS id FROM batch")
	require.NoError(t, err)
	require.NoError(t, loader.Close())
	_, err = open("FROM batch WHERE id > 5")
	assert.ErrorContains(t, err, "uneven")
}

func ExampleNew() {
	domain := func(email string) string { return email[strings.IndexByte(email, '@')+1:] }
	query, err := sql.New("SELECT * REPLACE (domain(email) AS email) FROM batch", sql.Func("domain", domain))
	if err != nil {
		log.Fatal(err)
	}
	src, err := memory.New(numbered(2))
	if err != nil {
		log.Fatal(err)
	}
	loader, err := millrace.New(src, millrace.Options{Transforms: []transform.Transform{query}})
	if err != nil {
		log.Fatal(err)
	}
	defer loader.Close()
	for batch, err := range loader.Epoch(context.Background(), 0).All() {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(batch.Column(1))
		batch.Release()
	}
	// Output: ["example.com" "example.com"]
}
