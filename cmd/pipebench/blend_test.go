package main

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/cmd/pipebench/internal/trial"
	"github.com/millrace-io/millrace/internal/human"
)

const twoParts = "TABLE TABLE --columns id --per-source 0:filter=id<1000 --per-source 1:filter=id>=130000 "

func TestPlanAndRunShowEachSource(t *testing.T) {
	const job = twoParts + "--weights 3,1 --weights 8:0,1 --steps 10 --global-batch-size 200 --batch-size 50"
	plan := decode[trial.Survey](t, pipebench(t, "plan --json --world-size 2 "+job))
	require.Len(t, plan.Sources, 2)
	assert.Equal(t, []int64{1000, 1200, 1072, 800}, []int64{plan.Sources[0].Rows, plan.Sources[0].Drawn, plan.Sources[1].Rows, plan.Sources[1].Drawn})
	assert.EqualValues(t, 20, plan.Ranks[1].Steps)
	contains(t, pipebench(t, "plan --world-size 2 "+job), "1,000 1,200 60% 1.2", "200 rows from 40 lanes, in 2 steps on each rank; a rank reads only its share")
	contains(t, pipebench(t, "plan --world-size 4 --lanes 2 "+job), "a rank reads up to 2.00 times its share")
	contains(t, pipebench(t, "run "+job), "1,200 60%", "#1 800 40%", "The slowest source is")
}

func TestMaxStepsStopsAfterAGlobalBatch(t *testing.T) {
	const job = "cat " + twoParts + "--weights 1,1 --global-batch-size 48 "
	want := ids(t, pipebench(t, job+"--max-steps 5"))
	state := filepath.Join(t.TempDir(), "state.json")
	assert.Equal(t, want[:96], ids(t, pipebench(t, job+"--batch-size 4 --max-steps 2 --save-state", state)))
	var rest []int64
	for _, rank := range []string{"0", "1", "2"} {
		rest = append(rest, ids(t, pipebench(t, job+"--world-size 3 --batch-size 8 --max-steps 3 --rank "+rank+" --resume", state))...)
	}
	assert.ElementsMatch(t, want[96:], rest)
	assert.Equal(t, want[144:192], ids(t, pipebench(t, job+"--skip-steps 1 --max-steps 1 --resume", state)))

	far := decode[trial.Survey](t, pipebench(t, "plan "+twoParts+"--weights 1,1 --global-batch-size 48 --steps 20000000 --step 10000000 --json"))
	var planned []int64
	for _, origin := range far.Step.Rows {
		planned = append(planned, origin.SourceRow%1000+origin.SourceRow/1000*130_000+origin.SourceRow/2000*(1000-130_000))
	}
	assert.True(t, slices.Equal(planned, ids(t, pipebench(t, job+"--steps 20000000 --skip-steps 10000000 --max-steps 1"))))
}

func TestWrongBlendsAreWrongUsage(t *testing.T) {
	for flags, want := range map[string]string{
		"--weights 1":                               "--weights: 1 has 1 weight for 2 sources",
		"--weights 70%,30%":                         `"70%" is no number`,
		"--weights 1,1 --weights x:1,1":             `"x" is no step`,
		"--weights 1,1 --weights 2,2":               "give each step once",
		"--weights -1,2":                            "a weight is -1",
		"--weights 1,1 --per-source 2:filter=id<1":  "a source's number from 0 to 1",
		"--weights 1,1 --per-source 0:seed=1":       `cannot have its own "seed"`,
		"--weights 1,1 --per-source 0:snapshot=x":   `"x" is no whole number`,
		"--per-source 0:columns=id":                 "give --weights too",
		"--weights 1,1 --filter id<9 --selection s": "give each a file of its own",
		"--global-batch-size 100 --world-size 3":    "3 ranks cannot share equally",
		"--sample label=0":                          "does not start with a rate",
	} {
		var out, errs bytes.Buffer
		assert.Equal(t, wrongUsage, execute(t.Context(), line("cat TABLE TABLE "+flags), &out, &errs), flags)
		contains(t, errs.String(), want)
		assert.Equal(t, 1, bytes.Count(errs.Bytes(), []byte("\n")), errs.String())
	}
}

func TestPlanSaysWhatPackingLoses(t *testing.T) {
	inTables(t)
	var tokens, over int
	for id := range 300 { // as in testdata/released/corpus.py
		if id%31 != 0 {
			tokens += id * id % 23
			over += max(id*id%23-16, 0)
		}
	}
	const job = "plan corpus " + packed
	contains(t, pipebench(t, job), human.Count(tokens, "token"))
	contains(t, pipebench(t, job+"--pack-mode fit --pack-overflow truncate"), human.Count(over, "token"))
}
