package millrace_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/transform"
)

// stateAfter runs so many steps of the epoch that opts start in.
func stateAfter(t *testing.T, src source.Source, opts millrace.Options, limit int) (steps [][]row, state *millrace.State) {
	t.Helper()
	withLoader(t, src, opts, func(loader *millrace.Loader) {
		steps = take(t, loader, loader.State().Epoch(), limit)
		state = throughJSON(t, loader.State())
	})
	return steps, state
}

func TestResumeAtEveryStep(t *testing.T) {
	chains := [][]transform.Transform{nil, {noise}, {noise, thinOut}}
	for seed := range uint64(36) {
		rng := rand.New(rand.NewPCG(seed, 1))
		src, opts := randomJob(rng)
		opts.Rank, opts.Transforms = rng.IntN(opts.WorldSize), chains[seed%3]
		if seed%3 == 2 && opts.Tail != millrace.Uneven {
			opts.Rank, opts.WorldSize = 0, 1
		}
		want := [][][]row{epochOf(t, src, opts, 0), epochOf(t, src, opts, 1)}
		for cut := range len(want[0]) + 1 {
			head, state := stateAfter(t, src, anySpeed(rng, opts), cut)
			if over := cut == len(want[0]) && cut > 0; opts.Tail != millrace.Uneven && over != (state.Epoch() == 1) {
				t.Fatalf("seed %d: after %d of %d steps the state is in epoch %d", seed, cut, len(want[0]), state.Epoch())
			}
			resumed := anySpeed(rng, opts)
			resumed.Resume, resumed.ChunkSize, resumed.WindowSize = state, 0, 0
			withLoader(t, src, resumed, func(loader *millrace.Loader) {
				what := fmt.Sprintf("seed %d, cut at %d", seed, cut)
				sameSteps(t, what, append(head, take(t, loader, 0, -1)...), want[0])
				sameSteps(t, what+", the next epoch", take(t, loader, 1, -1), want[1])
			})
		}
	}
}

func TestResumeReadsOnlyTheWindowsThatAreLeft(t *testing.T) {
	src, opts := newTable(1000), millrace.Options{BatchSize: 10, ChunkSize: 10, WindowSize: 100, Epochs: 1}
	_, opts.Resume = stateAfter(t, src, opts, 85)
	src.read.Store(0)
	if steps := epochOf(t, src, opts, 0); len(steps) != 15 || src.read.Load() != 200 {
		t.Fatalf("read %d rows for %d steps", src.read.Load(), len(steps))
	}
}

func TestResumeOnOtherWorldSizes(t *testing.T) {
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 2))
		_, opts := randomJob(rng)
		src := newTable(90+rng.Int64N(50), 0, 100+rng.Int64N(90))
		if seed%2 == 0 {
			opts.Transforms = []transform.Transform{noise}
		}
		var all []int64
		for leg, world := range []int{4, 3, 3, 1 + rng.IntN(5), 5} {
			limit, states, counts := rng.IntN(2), []*millrace.State(nil), []int(nil)
			if leg == 4 {
				limit = -1
			}
			for rank := range world {
				opts.Rank, opts.WorldSize = rank, world
				steps, state := stateAfter(t, src, anySpeed(rng, opts), limit)
				all, states, counts = append(all, idsOf(steps)...), append(states, state), append(counts, len(steps))
			}
			if opts.Tail != millrace.Uneven && slices.Min(counts) != slices.Max(counts) {
				t.Fatalf("seed %d: %v steps", seed, counts)
			}
			opts.Resume = states[rng.IntN(world)]
		}
		if opts.Tail != millrace.Drop {
			eachOnce(t, all, src.layout.Rows())
		} else if slices.Sort(all); len(slices.Compact(slices.Clone(all))) != len(all) || int(src.layout.Rows())-len(all) >= 5*opts.BatchSize {
			t.Fatalf("seed %d: delivered %v", seed, all)
		}
	}
}

func TestARemainderTooSmallToShare(t *testing.T) {
	src := newTable(22)
	head, state := stateAfter(t, src, millrace.Options{BatchSize: 4}, 5)
	opts := millrace.Options{BatchSize: 4, WorldSize: 3, Resume: state}
	_, err := millrace.New(src, opts)
	wantError(t, err, "the rest of epoch 0", "2 rows cannot give 3 ranks", "pad, drop or uneven")

	for tail, want := range map[millrace.Tail][]int{millrace.Pad: {1, 1, 1}, millrace.Drop: {0, 0, 0}, millrace.Uneven: {1, 1, 0}} {
		all := idsOf(head)
		for opts.Rank, opts.Tail = 0, tail; opts.Rank < 3; opts.Rank++ {
			withLoader(t, src, opts, func(loader *millrace.Loader) {
				steps := take(t, loader, 0, -1)
				if all = append(all, idsOf(steps)...); len(steps) != want[opts.Rank] || len(take(t, loader, 1, -1)) == 0 {
					t.Errorf("%s: rank %d took %v", tail, opts.Rank, steps)
				}
			})
		}
		if tail != millrace.Drop {
			eachOnce(t, all, 22)
		}
	}
}

func TestChangesAreRefusedByName(t *testing.T) {
	files := func(n int, change func(*source.Layout)) *table {
		src := newTable(slices.Repeat([]int64{10}, n)...)
		change(&src.layout)
		return src
	}
	same := func(*source.Layout) {}
	rewrite := func(l *source.Layout) { l.Files[2].Digest = 1234 }
	opts := millrace.Options{BatchSize: 4, Seed: 7, ChunkSize: 5, WindowSize: 20}
	for _, c := range []struct {
		before int
		after  *table
		want   string
	}{
		{4, files(5, same), "part-4 was added"},
		{4, files(3, same), "part-3 was removed"},
		{4, files(4, rewrite), "part-2 was rewritten"},
		{4, files(4, func(l *source.Layout) { slices.Reverse(l.Files) }), "another order"},
		{4, files(4, func(l *source.Layout) { l.Settings = map[string]string{"filter": "id > 1"} }), `filter is "id > 1", but was ""`},
		{200, files(201, same), "part-200 was added"},
		{200, files(200, rewrite), "part-2 was rewritten"},
		{200, files(198, same), "198 files of 1980 rows, was 200 of 2000"},
	} {
		resumed := opts
		_, resumed.Resume = stateAfter(t, files(c.before, same), opts, 1)
		_, err := millrace.New(c.after, resumed)
		wantError(t, err, c.want)
	}

	src := files(4, same)
	_, state := stateAfter(t, src, opts, 1)
	_, err := millrace.New(src, millrace.Options{BatchSize: 5, Seed: 8, ChunkSize: 2, WindowSize: 30, Tail: millrace.Pad, Resume: state})
	wantError(t, err, "seed is 8, but was 7", "batch size is 5, but was 4", "chunk size is 2", "window size is 30", "the tail is pad, but was even")

	renamed := files(4, func(l *source.Layout) { l.Files[0].Name = "moved" })
	whole := epochOf(t, src, opts, 0)
	opts.Resume = state
	sameSteps(t, "renamed", epochOf(t, renamed, opts, 0), whole[1:])

	opts = millrace.Options{BatchSize: 2, WorldSize: 2, Tail: millrace.Uneven, TransformBatchSize: 4, Transforms: []transform.Transform{thinOut}}
	_, opts.Resume = stateAfter(t, src, opts, 1)
	opts.Rank = 1
	_, err = millrace.New(src, opts)
	wantError(t, err, "each rank resumes from its own state")
	opts.Rank, opts.Transforms = 0, nil
	_, err = millrace.New(src, opts)
	wantError(t, err, `but was "thin"`)
}

func TestSavedStates(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	_, state := stateAfter(t, newTable(40), millrace.Options{BatchSize: 4}, 3)
	if err := state.Save(path); err != nil {
		t.Fatal(err)
	}
	saved, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	good := string(saved)
	for text, want := range map[string]string{
		good: "",
		"\ufeff" + strings.ReplaceAll(good, "\n", "\r\n"):        "",
		strings.Replace(good, `"step": 3`, `"step": 4`, 1):       "checksum does not match",
		strings.Replace(good, `"version": 2`, `"version": 4`, 1): "format 4, and this release reads up to 3",
		good[:len(good)/2]: "damaged",
		"{}":               "no Millrace state",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if read, err := millrace.LoadState(path); want != "" {
			wantError(t, err, want, "state.json")
		} else if err != nil || read.Step() != 3 {
			t.Fatal(read, err)
		}
	}
}

func FuzzState(f *testing.F) {
	for _, g := range loadGolden(f) {
		f.Add([]byte(g.State))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var state millrace.State
		if json.Unmarshal(text, &state) != nil {
			return
		}
		if again := throughJSON(t, state); again.Epoch() != state.Epoch() || again.Step() != state.Step() {
			t.Fatalf("%+v became %+v", state, again)
		}
	})
}
