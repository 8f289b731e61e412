package main

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/cmd/pipebench/internal/trial"
	"github.com/millrace-io/millrace/internal/s3test"
)

func TestACacheIsAdvisedAndThenSparesEveryRead(t *testing.T) {
	inTables(t)
	network := s3test.Network{Latency: 5 * time.Millisecond}
	s3test.Isolate(t, network.Serve(t, s3test.Folder(must(os.Getwd()))))
	slow := decode[trial.Result](t, pipebench(t, "run s3://data/parquet --json --epochs 8 --read-delay 100ms"))
	assert.Nil(t, slow.Cache)
	contains(t, slow.Verdict.Advice, "Give the cache a local folder")

	for _, table := range []string{"parquet", "arrow", "iceberg"} {
		want, cached := pipebench(t, "cat "+table), " s3://data/"+table+" --cache "+t.TempDir()
		for range 2 {
			assert.Equal(t, want, pipebench(t, "cat"+cached))
		}
		stats := decode[trial.Result](t, pipebench(t, "run --json --seed 1"+cached)).Cache
		require.NotNil(t, stats)
		assert.Positive(t, stats.Hit)
		assert.Zero(t, stats.Missed)
		contains(t, pipebench(t, "run"+cached), "100% hits")
	}
}
