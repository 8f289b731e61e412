package remote_test

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowparquet "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/s3test"
	"github.com/millrace-io/millrace/source/parquet"
	"github.com/millrace-io/millrace/source/remote"
)

// writeParquet writes 4,000 rows of noise, in several groups and pages.
func writeParquet(t *testing.T, dir, name string, seed byte) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "noise", Type: arrow.BinaryTypes.Binary}}, nil)
	builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for value := range slices.Chunk(noise(seed, 4000*50), 50) {
		builder.Field(0).(*array.BinaryBuilder).Append(value)
	}
	var b bytes.Buffer
	properties := arrowparquet.NewWriterProperties(
		arrowparquet.WithDictionaryDefault(false), arrowparquet.WithDataPageSize(4096), arrowparquet.WithBatchSize(64))
	table := array.NewTableFromRecords(schema, []arrow.RecordBatch{builder.NewRecordBatch()})
	require.NoError(t, pqarrow.WriteTable(table, &b, 500, properties, pqarrow.DefaultWriterProps()))
	write(t, dir, name, b.Bytes())
}

func openLoader(tb testing.TB, location string, opts millrace.Options) *millrace.Loader {
	src, err := parquet.Open(tb.Context(), location, parquet.Options{Store: newStore(tb, remote.Options{})})
	require.NoError(tb, err)
	loader, err := millrace.New(src, opts)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, errors.Join(loader.Close(), src.Close())) })
	return loader
}

// epochBytes returns the bytes of a shuffled epoch of what writeParquet wrote.
func epochBytes(t *testing.T, location string) (all []byte) {
	for batch, err := range openLoader(t, location, millrace.Options{ChunkSize: 100, WindowSize: 1000}).Epoch(t.Context(), 0).All() {
		require.NoError(t, err)
		all = append(all, batch.Column(0).(*array.Binary).ValueBytes()...)
		batch.Release()
	}
	return all
}

// BenchmarkLatency gives the rate of a shuffled epoch with 30 ms a request, as a share of the rate with none. The
// two take turns, and the fastest epoch of each counts. The mock server is the harder case: it takes less of the CPU.
func BenchmarkLatency(b *testing.B) {
	home, _ := os.UserHomeDir()
	data := filepath.Join(cmp.Or(os.Getenv("YARDSTICK"), filepath.Join(home, ".cache/millrace-yardstick")), "data")
	if _, err := os.Stat(data); err != nil {
		b.Skip("set YARDSTICK to a folder whose data folder holds the workloads")
	}
	workloads := []string{"embed", "embed-onegroup", "tabular", "tokens", "cells"}
	b.Run("mock", func(b *testing.B) {
		for _, name := range workloads {
			b.Run(name, func(b *testing.B) { benchmarkLatency(b, s3test.Folder(data), name) })
		}
	})
	b.Run("seaweedfs", func(b *testing.B) {
		weed := s3test.StartWeed(b)
		for _, name := range workloads {
			b.Run(name, func(b *testing.B) {
				weed.Upload(b, filepath.Join(data, name), name)
				benchmarkLatency(b, weed, name)
			})
		}
	})
}

func benchmarkLatency(b *testing.B, server http.Handler, folder string) {
	networks := []*s3test.Network{{}, {Latency: 30 * time.Millisecond}}
	var urls []string
	for _, network := range networks {
		urls = append(urls, network.Serve(b, server))
	}
	var rates [2]float64
	for b.Loop() {
		for i, url := range urls {
			s3test.Isolate(b, url)
			// Nothing is read ahead for a next epoch, so each pays for its own start.
			loader := openLoader(b, "s3://"+s3test.Bucket+"/"+folder, millrace.Options{Epochs: 1})
			for range 2 {
				start, requests := time.Now(), networks[i].Requests.Load()
				for batch, err := range loader.Epoch(b.Context(), 0).All() {
					require.NoError(b, err)
					batch.Release()
				}
				rates[i] = max(rates[i], float64(loader.Plan().Rows)/time.Since(start).Seconds())
				b.ReportMetric(float64(networks[i].Requests.Load()-requests), "requests")
			}
			require.NoError(b, loader.Close())
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rates[0], "rows/s@0ms")
	b.ReportMetric(rates[1], "rows/s@30ms")
	b.ReportMetric(100*rates[1]/rates[0], "%")
}
