package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/testenv"
)

func TestFailuresGetOneLineEach(t *testing.T) {
	whole := must(os.ReadFile(must(filepath.Glob(filepath.Join(table, "*.parquet")))[0]))
	for _, c := range []struct {
		args   []string
		status int
		lines  []string
	}{
		{line("run no/such/path"), failed, []string{"no/such/path"}},
		{line("run TABLE --columns nope"), failed, []string{"id, label, emb"}},
		{line("run", write(t, "cut.parquet", whole[:len(whole)/2])), failed, []string{"cut.parquet"}},
		{line("run", write(t, "text.parquet", []byte("a sentence, and no table at all"))), failed, []string{"text.parquet"}},
		{line("run", write(t, "rows.csv", []byte("a,b\n1,2\n"))), failed, []string{"duckdb"}},
		{line("run TABLE --resume", write(t, "state.json", []byte("{"))), failed, []string{"damaged"}},
		{line("run TABLE --label nope"), failed, []string{"nope"}},
		{line("run TABLE --save-state no/such/folder/state"), failed, []string{"cannot be written"}},
		{line("export TABLE --out TABLE"), failed, []string{"never overwritten"}},
		{line("run TABLE --no-such-flag"), wrongUsage, []string{"--no-such-flag"}},
		{line("run TABLE --transform nope"), wrongUsage, []string{"densify"}},
		{line("run TABLE --snapshot 7"), wrongUsage, []string{"--snapshot is for Iceberg"}},
		{line("sweep TABLE --vary colour=1,2"), wrongUsage, []string{"colour"}},
		{line("cat TABLE --batch-size -1 --rank 3 --tail odd --workers 0"), wrongUsage, []string{"batch size is -1", "rank is 3", `tail is "odd"`, "--workers is 0"}},
	} {
		var out, errs bytes.Buffer
		status := execute(t.Context(), c.args, &out, &errs)
		if status != c.status || out.Len() > 0 || strings.Count(errs.String(), "\n") != len(c.lines) {
			t.Errorf("%q: status %d, output %q, errors:\n%s", c.args, status, &out, &errs)
		}
		contains(t, errs.String(), c.lines...)
	}
}

func TestPlanAgreesWithCat(t *testing.T) {
	const job = "TABLE --filter id<1025 --world-size 2 --seed 3 --epoch 2"
	type load struct{ Rows, Steps int }
	if plan := decode[struct{ Ranks []load }](t, pipebench(t, "plan --json "+job)); !slices.Equal(plan.Ranks, []load{{513, 5}, {512, 5}}) {
		t.Errorf("ranks are %v", plan.Ranks)
	}
	contains(t, pipebench(t, "plan "+job), "whole chunks", "unaligned chunks", "expected amplification", "fingerprint")

	var listed []int64
	for _, row := range decode[struct {
		Step struct{ Rows []struct{ Row int64 } }
	}](t, pipebench(t, "plan --json --rank 1 --step 2 "+job)).Step.Rows {
		listed = append(listed, row.Row)
	}
	if delivered := ids(t, pipebench(t, "cat --rank 1 "+job))[256:384]; !slices.Equal(listed, delivered) {
		t.Errorf("plan lists %v, but cat gives %v", listed, delivered)
	}
}

func TestCatWritesTheSameRowsAsJSONLines(t *testing.T) {
	var got []int64
	for text := range strings.Lines(pipebench(t, "cat TABLE --max-steps 3 --format jsonl")) {
		got = append(got, decode[struct{ ID int64 }](t, text).ID)
	}
	if want := ids(t, pipebench(t, "cat TABLE --max-steps 3")); len(want) != 384 || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestExportShufflesTheSelectedRows(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out")
	pipebench(t, "export TABLE --filter label<2 --shuffle --out", out)
	got := ids(t, pipebench(t, "cat --no-shuffle", out))
	if want := ids(t, pipebench(t, "cat TABLE --filter label<2 --no-shuffle")); slices.IsSorted(got) || !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Errorf("exported %d rows of %d, sorted: %v", len(got), len(want), slices.IsSorted(got))
	}
}

func TestRealFilesReadAsInPyarrow(t *testing.T) {
	const compare = `
import sys, pyarrow as pa, pyarrow.parquet as pq
want = [repr(row) for row in pq.read_table(sys.argv[1]).to_pylist()]
ordered, *shuffled = ([repr(row) for row in pa.ipc.open_stream(path).read_all().to_pylist()] for path in sys.argv[2:])
assert ordered == want
for rows in shuffled:
    assert rows != want and sorted(rows) == sorted(want)
`
	paths := must(filepath.Glob(testenv.Corpus(t, "parquet", "*")))
	if len(paths) == 0 {
		t.Fatal("the corpus has no Parquet")
	}
	for _, path := range paths {
		args := []string{path}
		for _, order := range []string{"--no-shuffle", "--seed 1", "--chunk-size 37 --window-size 30000"} {
			args = append(args, write(t, "out", []byte(pipebench(t, "cat --batch-size 1000 "+order, path))))
		}
		testenv.Python(t, compare, args...)
	}
}
