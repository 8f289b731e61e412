package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/cmd/pipebench/internal/trial"
	"github.com/millrace-io/millrace/internal/human"
	"github.com/millrace-io/millrace/prefetch"
	"github.com/millrace-io/millrace/stage"
)

// Run returns a run's report: the trainer's wait, a bar for each stage, the totals and the verdict.
func Run(r *trial.Result) string {
	var s sheet
	s.paragraph("", title(r))
	s.line("")
	s.paragraph("", headline(r))
	s.paragraph("  ", waits(r.Trainer))
	if len(r.Stages) > 0 {
		s.line("")
		s.stages(r.Stats)
	}
	if len(r.Sources) > 0 {
		s.line("")
		s.delivered(r.Stats)
	}
	s.line("")
	s.facts(totals(r))
	s.line("")
	s.paragraph("", r.Verdict.String())
	if change := r.Verdict.Change; change != nil {
		s.line("  %s", advice(change))
	}
	return s.String()
}

func title(r *trial.Result) string {
	text := fmt.Sprintf("%s: %s, %s in batches of %s", r.Source, r.Kind, human.Count(r.Plan.Rows, "row"), human.Number(r.Plan.BatchSize))
	if r.WorldSize > 1 {
		text += fmt.Sprintf(", rank %d of %d", r.Rank, r.WorldSize)
	}
	if r.Interrupted {
		text += " (interrupted)"
	}
	return text
}

func headline(r *trial.Result) string {
	text := fmt.Sprintf("The trainer waited %s of its time after the first batch, which took %v.",
		human.Percent(r.Trainer.Share()), human.Time(r.Trainer.First))
	if r.StepSeconds == 0 {
		text += " It does no work of its own: give --step-time to simulate yours."
	}
	return text
}

func waits(w prefetch.Waits) string {
	return fmt.Sprintf("p50 %v, p99 %v, longest %v; queue empty at %s of %s",
		human.Time(w.Quantile(0.5)), human.Time(w.Quantile(0.99)), human.Time(w.Quantile(1)), human.Number(w.Empty), human.Count(w.Steps, "step"))
}

// clocks returns the shares of a stage's time that it was busy, blocked, waiting for memory and starved.
func clocks(s stage.Stats, elapsed time.Duration) []float64 {
	return []float64{s.Share(s.Busy, elapsed), s.Share(s.Blocked, elapsed), s.Share(s.Budget, elapsed), s.Share(s.Starved, elapsed)}
}

func (s *sheet) stages(stats millrace.Stats) {
	const legend = "█ busy  ▒ blocked  ▓ no memory  · starved"
	rows := [][]string{{"stage", "workers", legend, "busy"}}
	for _, stage := range stats.Stages {
		shares := clocks(stage, stats.Trainer.Elapsed)
		bar := human.Bar(len([]rune(legend)), "█▒▓· ", shares...)
		rows = append(rows, []string{stage.Name, human.Number(stage.Workers), bar, human.Percent(shares[0])})
	}
	s.table(rows, 0, 2)
}

// delivered adds a table of what each source gave, and what reading it took.
func (s *sheet) delivered(stats millrace.Stats) {
	var all millrace.SourceStats
	for _, source := range stats.Sources {
		all.Rows += source.Rows
		all.Busy += source.Busy
	}
	rows := [][]string{{"source", "delivered", "share", "fetched", "of read time"}}
	for _, source := range stats.Sources {
		rows = append(rows, []string{
			shorten(source.Name), human.Number(source.Rows), fmt.Sprintf("%.3g%%", 100*fraction(source.Rows, all.Rows)),
			human.Size(source.Fetched), human.Percent(fraction(source.Busy, all.Busy)),
		})
	}
	s.table(abridge(rows), 0)
	if slowest, ofTime, ofRows := stats.SlowestSource(); ofTime > 0 {
		s.paragraph("", fmt.Sprintf("The slowest source is %s: %s of the time in reads, for %s of the rows.",
			slowest.Name, human.Percent(ofTime), human.Percent(ofRows)))
	}
}

func totals(r *trial.Result) []Fact {
	var facts []Fact
	add := func(name, format string, args ...any) {
		facts = append(facts, Fact{name, fmt.Sprintf(format, args...)})
	}

	add("rate", "%s rows/s over the whole run: %s in %v", human.Number(r.Rate), human.Count(r.Rows, "row"), human.Seconds(r.Seconds))
	if len(r.Epochs) > 1 {
		bySeconds := func(a, b trial.Epoch) int { return cmp.Compare(a.Seconds, b.Seconds) }
		fastest := slices.MinFunc(r.Epochs, bySeconds)
		slowest := slices.MaxFunc(r.Epochs, bySeconds)
		add("epochs", "%s, of %v to %v each", human.Number(len(r.Epochs)), human.Seconds(fastest.Seconds), human.Seconds(slowest.Seconds))
	}

	calls := ""
	if r.TransformCalls > 0 {
		calls = fmt.Sprintf("; %s of %s", human.Count(r.TransformCalls, "transform call"), human.Count(r.Plan.TransformBatchSize, "row"))
	}
	add("work", "%s fetched, amplification %.2f%s", human.Size(r.Fetched), r.ReadAmplification, calls)
	if c := r.Cache; c != nil {
		add("cache", "%s were there, and %s were not: %.0f%% hits", human.Size(c.Hit), human.Size(c.Missed), 100*float64(c.Hit)/float64(max(c.Hit+c.Missed, 1)))
	}

	coresUsed := fraction(r.CPU.Used, r.Trainer.Elapsed)
	add("used", "%.1f of %s; at most %s, of a budget of %s",
		coresUsed, human.Count(r.CPU.Cores, "core"), human.Size(r.PeakMemory), human.Size(r.Plan.Memory))

	add("mixing", "%s", mixing(r.Mixing, r.WorldSize))
	if score := r.Shuffle; score != nil {
		add("shuffle", "%s has %s of a true shuffle's entropy in a batch (%.2f of %.2f bits)",
			score.Label, human.Percent(score.Ratio), score.Entropy, score.Ideal)
		add("", "%s", along(score))
	}
	return facts
}

func along(score *trial.Score) string {
	text := "along the epoch:"
	for _, ratio := range score.Along {
		text += fmt.Sprintf(" %.0f%%", 100*ratio)
	}
	return text
}

func advice(change *prefetch.Change) string {
	if change.Reorders {
		return trial.Flag(change) + "  (this can change the batches)"
	}
	return trial.Flag(change)
}
