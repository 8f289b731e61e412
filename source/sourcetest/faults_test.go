package sourcetest_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/sourcetest"
)

// A faulty source has the fault that the subtest of that name should find.
type faulty struct {
	squares
	fault string
	salt  uint64
}

func (f faulty) Layout() source.Layout {
	layout := f.squares.Layout()
	switch f.fault {
	case "Layout":
		layout.Groups[0].File = 1
	case "Reopen":
		layout.Files[0].Digest = f.salt
	}
	return layout
}

func (f faulty) Read(ctx context.Context, req source.Request) (source.Result, error) {
	switch {
	case f.fault == "Ranges":
		req.Ranges = []partition.Range{{Hi: partition.Rows(req.Ranges)}}
	case f.fault == "Concurrent":
		req.Mem.Allocate(len(req.Ranges) - 1) // a leak
	case f.fault == "Cancel" && ctx.Err() != nil:
		return source.Result{}, errors.New("stopped")
	}
	return f.squares.Read(ctx, req)
}

func (f faulty) Project(context.Context, []string) (source.Source, error) {
	if f.fault == "Project" {
		return f, nil
	}
	return nil, errors.ErrUnsupported
}

func (f faulty) Zones(context.Context, source.ZoneRequest) (source.ZoneResult, error) {
	return source.ZoneResult{Zones: []filter.Zone{{Rows: partition.Range{Hi: 10}, Min: int64(0), Max: int64(80)}}}, nil
}

func TestTheSuiteFindsFaults(t *testing.T) {
	const variable = "SOURCETEST_FAULT"
	if fault := os.Getenv(variable); fault != "" {
		sourcetest.Run(t, func(*testing.T) source.Source { return faulty{100, fault, rand.Uint64()} })
		return
	}
	for fault, want := range map[string]string{
		"Layout": "is in file 1 of 1", "Reopen": "the layout was", "Ranges": "differs when it is read", "Concurrent": "LEAK",
		"Cancel": "does not wrap context.Canceled", "Project": "an unknown column was accepted", "Zones": "holds 81",
	} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name()+"/Layout|"+t.Name()+"/"+fault)
		cmd.Env = append(os.Environ(), variable+"="+fault, "GORACE=atexit_sleep_ms=0")
		out, err := cmd.CombinedOutput()
		require.Error(t, err, fault)
		require.Contains(t, string(out), want)
	}
}

// A spy notes a failure instead of failing.
type spy struct {
	testing.TB
	failed bool
}

func (s *spy) Fatal(...any)          { s.failed = true }
func (s *spy) Fatalf(string, ...any) { s.failed = true }

func TestComparisons(t *testing.T) {
	fails := func(compare func(testing.TB, []arrow.RecordBatch, []arrow.RecordBatch), want arrow.RecordBatch, got ...arrow.RecordBatch) bool {
		s := &spy{TB: t}
		compare(s, []arrow.RecordBatch{want}, got)
		return s.failed
	}
	whole, head, tail := testenv.EveryType(0, 30), testenv.EveryType(0, 13), testenv.EveryType(13, 17)
	require.False(t, fails(sourcetest.Equal, whole, head, tail))
	require.True(t, fails(sourcetest.Equal, whole, tail, head))
	require.False(t, fails(sourcetest.SameRows, whole, tail, head))
	require.True(t, fails(sourcetest.SameRows, whole, head, tail, head.NewSlice(0, 1)))
	require.True(t, fails(sourcetest.SameRows, whole, head, head, head.NewSlice(0, 4)))
	for c, field := range whole.Schema().Fields() {
		changed, err := whole.SetColumn(c, testenv.EveryType(1, 30).Column(c))
		require.NoError(t, err)
		require.Equal(t, field.Type.ID() != arrow.NULL, fails(sourcetest.Equal, whole, changed), field.Name)
	}
}
