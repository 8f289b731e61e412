package source_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
	inmemory "github.com/millrace-io/millrace/source/memory"
	"github.com/millrace-io/millrace/source/sourcetest"
)

func where(t testing.TB, text string) source.Selection {
	t.Helper()
	e, err := filter.Parse(text)
	require.NoError(t, err)
	return source.Selection{Filter: e}
}

func mustSelect(t testing.TB, src source.Source, selection source.Selection) *source.Selected {
	t.Helper()
	selected, err := source.Select(t.Context(), src, selection)
	require.NoError(t, err)
	return selected
}

func selectedIDs(t testing.TB, src source.Source, selection source.Selection) []int64 {
	t.Helper()
	return idColumn(sourcetest.ReadAll(t, mustSelect(t, src, selection)))
}

func everyTypeSource(t testing.TB, columns ...string) source.Source {
	src, err := inmemory.New(testenv.EveryType(0, 200), testenv.EveryType(200, 0), testenv.EveryType(200, 100))
	require.NoError(t, err)
	if columns != nil {
		src, err = src.(source.Projector).Project(t.Context(), columns)
		require.NoError(t, err)
	}
	return src
}

func TestSelectIsASource(t *testing.T) {
	selection := withSplit(t, where(t, "bool or struct.n > 100"), "train=0.8,val=0.2", "train")
	sourcetest.Run(t, func(t *testing.T) source.Source { return mustSelect(t, everyTypeSource(t), selection) })
}

func TestSelectByColumnsThatAreNotDelivered(t *testing.T) {
	src := mustSelect(t, everyTypeSource(t, "id"), where(t, `DICTIONARY != "a" and Struct.N between 190 and 205`))
	assert.Equal(t, []int64{198, 201, 204}, idColumn(sourcetest.ReadAll(t, src)))
	assert.Equal(t, 1, src.Schema().NumFields())
	assert.Equal(t, map[string]string{"filter": "dictionary != 'a' and struct.n between 190 and 205"}, src.Layout().Settings)
	assert.Equal(t, everyTypeSource(t, "dictionary", "struct").Layout().Groups[0].Stored+
		everyTypeSource(t, "dictionary", "struct").Layout().Groups[2].Stored, src.Scanned())

	other, err := src.Project(t.Context(), []string{"bool", "id"})
	require.NoError(t, err)
	assert.Equal(t, []int64{198, 201, 204}, idColumn(sourcetest.ReadAll(t, other)))
	assert.Equal(t, src.Layout().Settings, other.Layout().Settings)

	again := mustSelect(t, src, where(t, "bool"))
	assert.Equal(t, []int64{198, 204}, idColumn(sourcetest.ReadAll(t, again)))
	assert.Equal(t, src.Layout().Settings["filter"]+", then bool = true", again.Layout().Settings["filter"])
}

func TestSelectReadsOnlyWhereZonesLeaveDoubt(t *testing.T) {
	l := newLedger(10_000, 10_000, 10_000, 0)
	src := mustSelect(t, l, where(t, "id > 12500"))
	assert.Equal(t, []int64{0, 7499, 10_000, 0}, src.Layout().GroupRows())
	assert.Equal(t, []int{1}, l.fine)
	require.Len(t, l.requests, 1)
	assert.Equal(t, []partition.Range{{Lo: 2000, Hi: 3000}}, l.requests[0].Ranges)
	assert.EqualValues(t, 8*1000+1, src.Scanned())
	assert.Zero(t, l.closed)
	require.NoError(t, src.Close())
	assert.Equal(t, 1, l.closed)

	kept := mustKeep(t, newLedger(10_000), everyNth(500, 10_000))
	assert.Equal(t, []int64{8500, 9000, 9500}, selectedIDs(t, kept, where(t, "id > 8000")))
}

func TestSelectScansAHugeGroupInParallelWithinItsMemory(t *testing.T) {
	const rows = 4 << 20
	l := newLedger(rows)
	var now, most atomic.Int32
	two := make(chan struct{})
	l.hook = func(req source.Request) error {
		defer now.Add(-1)
		assert.LessOrEqual(t, partition.Rows(req.Ranges), int64(512<<10))
		if n := now.Add(1); n > most.Load() && most.Swap(n) == 1 {
			close(two)
		}
		select {
		case <-two:
			return nil
		case <-time.After(time.Minute):
			return errors.New("no other read came")
		}
	}
	selection := where(t, "id <= id") // statistics cannot settle it
	selection.Workers, selection.Memory = 8, 16<<20
	assert.EqualValues(t, rows, mustSelect(t, l, selection).Layout().Rows())
	assert.EqualValues(t, 2, most.Load())
}

func TestSelectErrors(t *testing.T) {
	l := newLedger(10, 5000)
	for text, want := range map[string]string{
		"age > 1":     `filter: no column "age"; the columns are id`,
		"id = 'x'":    "'x' is not a number",
		"id < 0":      "no rows are selected: none of the 5010 rows is left by filter id < 0",
		"not (1 = 1)": "no rows are selected",
	} {
		_, err := source.Select(t.Context(), l, where(t, text))
		assert.ErrorContains(t, err, want)
		assert.Equal(t, strings.HasPrefix(want, "no rows"), errors.Is(err, source.ErrNoRows))
	}
	assert.Empty(t, l.requests)

	l.hook = func(source.Request) error { return errors.ErrUnsupported }
	_, err := source.Select(t.Context(), l, where(t, "id = 2500"))
	assert.EqualError(t, err, "select: part-1, rows 2000-2999: unsupported operation")
	l.hook = func(source.Request) error { panic("bad page") }
	_, err = source.Select(t.Context(), l, where(t, "id = 2500"))
	assert.ErrorContains(t, err, "bad page")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = source.Select(ctx, l, where(t, "id >= 0"))
	assert.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, l.closed)

	_, err = source.Select(t.Context(), newLedger(1<<32), where(t, "id >= 0"))
	assert.ErrorContains(t, err, "at most 4294967295 rows")
}

func TestLongFiltersHaveShortSettings(t *testing.T) {
	setting := func(last int) string {
		e := filter.Col("id").In(everyNth(1, 1000).ToArray(), last)
		return mustSelect(t, newLedger(10), source.Selection{Filter: e}).Layout().Settings["filter"]
	}
	assert.Less(t, len(setting(1)), 300)
	assert.NotEqual(t, setting(1), setting(2))
}

var rewriteSelection = flag.Bool("rewrite-selection", false, "rewrite the golden saved selection")

func TestSavedSelection(t *testing.T) {
	open := func() *ledger { return newLedger(100, 0, 70_000, 30) }
	selection := withSplit(t, where(t, "id < 40 or id between 1000 and 1200 or id > 70110"), "train=0.9,val=0.1", "train")
	want := selectedIDs(t, open(), selection)
	selection.File = filepath.Join(t.TempDir(), "new folder", "train.selection")
	assert.Equal(t, want, selectedIDs(t, open(), selection))
	saved, err := os.ReadFile(selection.File)
	require.NoError(t, err)
	const golden = "testdata/v1.selection"
	if *rewriteSelection {
		require.NoError(t, os.WriteFile(golden, saved, 0o644))
	}
	stored, err := os.ReadFile(golden)
	require.NoError(t, err)
	assert.Equal(t, stored, saved)

	l := open()
	l.layout.Files[0].Name = "renamed"
	loaded := mustSelect(t, l, selection)
	assert.Empty(t, l.requests)
	assert.Zero(t, loaded.Scanned())
	assert.Equal(t, want, idColumn(sourcetest.ReadAll(t, loaded)))

	for difference, change := range map[string]func(*source.Layout, *source.Selection){
		`and is now "id < 41"`:                    func(_ *source.Layout, s *source.Selection) { s.Filter = filter.Col("id").Lt(41) },
		`its subset was "train" and is now "val"`: func(_ *source.Layout, s *source.Selection) { s.Subset = "val" },
		`its split-seed was "" and is now "7"`:    func(_ *source.Layout, s *source.Selection) { s.Split.Seed = 7 },
		`its snapshot was "" and is now "2"`:      func(l *source.Layout, _ *source.Selection) { l.Settings = map[string]string{"snapshot": "2"} },
		"part-2 was rewritten":                    func(l *source.Layout, _ *source.Selection) { l.Files[2].Digest++ },
		"part-0 was rewritten":                    func(l *source.Layout, _ *source.Selection) { l.Groups[0].Rows-- },
		"part-3 was removed":                      func(l *source.Layout, _ *source.Selection) { l.Files, l.Groups = l.Files[:3], l.Groups[:3] },
		"part-3 has moved":                        func(l *source.Layout, _ *source.Selection) { slices.Reverse(l.Files) },
		"new was added": func(l *source.Layout, _ *source.Selection) {
			l.Files = slices.Insert(l.Files, 1, source.File{Name: "new"})
		},
	} {
		l, changed := open(), selection
		change(&l.layout, &changed)
		_, err := source.Select(t.Context(), l, changed)
		assert.ErrorContains(t, err, difference)
	}

	for i := range saved {
		flipped := slices.Clone(saved)
		flipped[i] ^= 4
		for _, damaged := range [][]byte{flipped, saved[:i]} {
			require.NoError(t, os.WriteFile(selection.File, damaged, 0o644))
			_, err := source.Select(t.Context(), open(), selection)
			require.Error(t, err)
			require.Regexp(t, "train.selection: (not a saved selection|the saved selection is damaged)", err.Error())
		}
	}
}

func BenchmarkSelect(b *testing.B) {
	const rows = 4 << 20
	byKey := withSplit(b, source.Selection{}, "train=0.9,val=0.1", "train")
	byKey.Split.Key = "id"
	for name, selection := range map[string]source.Selection{
		"fraction": withSplit(b, source.Selection{}, "train=0.9,val=0.1", "train"), "key": byKey,
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			selection.Workers = 1
			for b.Loop() {
				mustSelect(b, newLedger(rows), selection)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row")
		})
	}
	b.Run("read", func(b *testing.B) {
		src := mustKeep(b, newLedger(rows), roaring.Xor(everyNth(2, rows), everyNth(7, rows)))
		req := source.Request{Ranges: []partition.Range{{Hi: src.Layout().Rows()}}, Mem: pool.Heap()}
		b.ReportAllocs()
		for b.Loop() {
			read, err := src.Read(b.Context(), req)
			require.NoError(b, err)
			read.Release()
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row")
	})
}
