// Pipebench runs a Millrace pipeline, and says why the trainer waits.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kong"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/millrace-io/millrace/internal/job"
	"github.com/millrace-io/millrace/internal/trial"
)

type flags struct {
	job.Spec   `embed:""`
	trial.Span `embed:""`
	JSON       bool
}

func main() {
	var cli struct {
		Run flags `cmd:""`
		Cat flags `cmd:""`
	}
	k := kong.Parse(&cli)
	f, do := cli.Run, run
	if k.Selected().Name == "cat" {
		f, do = cli.Cat, cat
	}
	ctx := context.Background()
	j, err := job.Open(ctx, f.Spec)
	k.FatalIfErrorf(err)
	course, err := trial.NewCourse(ctx, j.Source, j.Options, f.Span)
	k.FatalIfErrorf(err)
	if warning := job.Warning(course.Plan()); warning != "" {
		fmt.Fprintln(os.Stderr, warning)
	}
	k.FatalIfErrorf(do(ctx, course))
}

func cat(ctx context.Context, course *trial.Course) error {
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	w := ipc.NewWriter(out, ipc.WithSchema(course.Schema()))
	for step, err := range course.All(ctx) {
		if err != nil {
			return err
		}
		if err := w.Write(step.RecordBatch); err != nil {
			return err
		}
		step.Release()
	}
	if err := w.Close(); err != nil {
		return err
	}
	return out.Flush()
}

func run(ctx context.Context, course *trial.Course) error {
	var epochs []map[string]float64
	start, last := time.Now(), time.Now()
	for step, err := range course.All(ctx) {
		if err != nil {
			return err
		}
		if step.Epoch-course.First == len(epochs) {
			start = last
			epochs = append(epochs, map[string]float64{"first_batch_seconds": time.Since(start).Seconds()})
		}
		e := epochs[len(epochs)-1]
		last = time.Now()
		e["rows"], e["batches"], e["seconds"] = e["rows"]+float64(step.NumRows()), e["batches"]+1, last.Sub(start).Seconds()
		step.Release()
	}
	stats, calls := course.Stats(), int64(0)
	for _, s := range stats.Stages {
		if s.Name == "transform" {
			calls = s.Taken
		}
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]any{
		"epochs": epochs, "transform_calls": calls, "stages": stats.Stages,
		"read_amplification": float64(stats.Fetched) / float64(max(stats.Needed, 1)),
	})
}
