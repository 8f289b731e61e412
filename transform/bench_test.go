//go:build unix

package transform_test

import (
	"math"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/transform"
)

// BenchmarkCase is our side of bench/transforms.py. It reports the CPU time of a call in the best of several rounds.
func BenchmarkCase(b *testing.B) {
	stream, err := os.ReadFile(testenv.Need(b, "MILLRACE_CASE", "a case from bench/transforms.py"))
	require.NoError(b, err)
	in := testenv.ReadStream(b, stream)[0]
	bound, err := bind(b, in, transformsOf(b, in)...)
	require.NoError(b, err)
	mem := pool.Mapped(0)
	defer mem.Close()
	// In a pipeline the input is in the pool too.
	in, err = gather.RecordSpans(mem, []arrow.RecordBatch{in}, []gather.Span{{Hi: int(in.NumRows())}})
	require.NoError(b, err)
	defer in.Release()
	cpu := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	best := math.Inf(1)
	for calls, rounds := 1, 0; rounds < 8*b.N; {
		start := cpu()
		for range calls {
			out, err := bound.Apply(b.Context(), transform.Call{Mem: mem}, in)
			if err != nil {
				b.Fatal(err)
			}
			out.Release()
		}
		if spent := cpu() - start; spent < 10*time.Millisecond {
			calls *= 2
		} else {
			best, rounds = min(best, float64(spent)/float64(calls)), rounds+1
		}
	}
	b.ReportMetric(best, "cpu-ns/batch")
}
