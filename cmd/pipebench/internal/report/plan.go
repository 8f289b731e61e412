package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/cmd/pipebench/internal/trial"
	"github.com/millrace-io/millrace/internal/human"
	"github.com/millrace-io/millrace/internal/job"
)

// maxListed is how many ranks or columns are listed. JSON has them all.
const maxListed = 16

// Plan describes an epoch or, if the survey has one, lists a step's rows.
func Plan(p *trial.Survey) string {
	if p.Step != nil {
		return stepRows(p.Epoch, p.Step)
	}
	var s sheet
	s.paragraph("", fmt.Sprintf("%s: %s, %s in %s and %s",
		p.Source, p.Kind, human.Count(p.Rows, "row"), human.Count(p.Files, "file"), human.Count(p.Groups, "group")))
	s.line("")
	s.facts(planFacts(p))
	s.line("")
	if len(p.Sources) > 1 || len(p.Sources) == 1 && p.Sources[0].Repeats != 1 {
		s.sources(p.Sources)
		s.line("")
	}
	s.ranks(p.Ranks)
	if len(p.WholeChunks) > 1 {
		s.line("")
		s.table([][]string{
			{"ways to share", "rows a rank", "steps a rank", "reads", "fetched"},
			sharing("Millrace", p.Ranks), sharing("whole chunks", p.WholeChunks), sharing("unaligned chunks", p.Unaligned),
		}, 0)
	}
	return s.String()
}

// stepRows lists where each row of a step is stored.
func stepRows(epoch int, step *trial.StepRows) string {
	var s sheet
	s.line("epoch %d, rank %d, step %d: %s", epoch, step.Rank, step.Number, human.Count(len(step.Rows), "row"))
	rows := [][]string{{"source row", "row in file", "file"}}
	for _, origin := range step.Rows {
		rows = append(rows, []string{fmt.Sprint(origin.SourceRow), fmt.Sprint(origin.Row), origin.File})
	}
	s.table(rows, 2)
	return s.String()
}

func columnList(all []trial.Column) string {
	var columns []string
	for _, column := range all[:min(len(all), maxListed)] {
		columns = append(columns, column.Name+" "+column.Type)
	}
	if more := len(all) - len(columns); more > 0 {
		columns = append(columns, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(columns, "; ")
}

func planFacts(p *trial.Survey) []Fact {
	facts := []Fact{{"columns", columnList(p.Columns)}}
	add := func(name, format string, args ...any) {
		facts = append(facts, Fact{name, fmt.Sprintf(format, args...)})
	}
	for _, name := range slices.Sorted(maps.Keys(p.Settings)) {
		add(name, "%.400s", p.Settings[name])
	}

	for _, packed := range p.Packs[:min(len(p.Packs), maxListed)] {
		add("packing", "%s", packing(packed, len(p.Packs) > 1))
	}

	order := "in stored order"
	if p.Shuffled {
		order = "shuffled"
	}
	if p.OrderBy != "" {
		order += " within each value of " + p.OrderBy
	}
	if p.ResumedAt > 0 {
		order += ", resumed after step " + human.Number(p.ResumedAt)
	}
	add("epoch", "%d, %s", p.Epoch, order)

	batches := fmt.Sprintf("%s delivered, %s read", human.Count(p.BatchSize, "row"), human.Number(p.ReadBatchSize))
	if p.Transforming {
		batches += fmt.Sprintf(", %s transformed", human.Number(p.TransformBatchSize))
	}
	add("batches", "%s at a time; a row is about %s", batches, human.Size(p.OutputRowBytes))

	if p.GlobalBatchSize > 0 {
		add("global", "%s", globalBatch(p))
	}

	chunksInWindow := int64(math.Round(p.ChunksInWindow))
	add("chunk", "at most %s: %s", human.Count(p.ChunkSize, "row"), p.ChunkReason)
	add("window", "%s, about %s: %s", human.Count(p.WindowSize, "row"), human.Count(chunksInWindow, "chunk"), p.WindowReason)
	if p.OrderBy == "" {
		add("mixing", "%s", mixing(p.Mixing, len(p.Ranks)))
	}
	add("reads", "expected amplification %.2f", p.ReadAmplification)
	add("memory", "a budget of %s; one window needs %s, and full speed %s",
		human.Size(p.Memory), human.Size(p.LeastMemory), human.Size(p.FastestMemory))
	add("speed", "%s a pool, prefetch %s", human.Count(p.Workers, "worker"), human.Number(p.Prefetch))
	add("fingerprint", "%s", p.Fingerprint)
	return facts
}

func packing(p job.Pack, named bool) string {
	text := fmt.Sprintf("%s of %s in %s, with %.2f%% padding", human.Count(p.Tokens, "token"), human.Count(p.Documents, "document"),
		human.Count(p.Sequences, "sequence"), 100*fraction(p.Padding, p.Padding+p.Tokens-p.Lost))
	if named {
		text = p.Source + ": " + text
	}
	if p.TooLong == 0 {
		return text + "; no token is lost"
	}
	return text + fmt.Sprintf("; %s too long, and %s lost (split loses none, truncate %s and drop %s)",
		human.Count(p.TooLong, "document"), human.Count(p.Lost, "token"), human.Number(p.OverLength), human.Number(p.InTooLong))
}

func globalBatch(p *trial.Survey) string {
	batches := p.GlobalBatchSize / p.BatchSize / int64(len(p.Ranks))
	text := fmt.Sprintf("%s from %s, in %s on each rank; ",
		human.Count(p.GlobalBatchSize, "row"), human.Count(p.Lanes, "lane"), human.Count(batches, "step"))
	if p.Rereading == 1 {
		return text + "a rank reads only its share"
	}
	return text + fmt.Sprintf("the world size does not divide the lanes, so a rank reads up to %.2f times its share", p.Rereading)
}

// sources adds a table of what the epoch draws from each source.
func (s *sheet) sources(all []millrace.SourceShare) {
	rows := [][]string{{"source", "rows", "drawn", "share", "repeats"}}
	for _, source := range all {
		rows = append(rows, []string{
			shorten(source.Name), human.Number(source.Rows), human.Number(source.Drawn),
			fmt.Sprintf("%.3g%%", 100*source.Share), fmt.Sprintf("%.3g", source.Repeats),
		})
	}
	s.table(abridge(rows), 0)
}

// shorten keeps the end of a source's name, so that its table fits the screen.
func shorten(name string) string {
	const maxWidth = 32
	if excess := runewidth.StringWidth(name) - maxWidth; excess > 0 {
		return runewidth.TruncateLeft(name, excess+len("..."), "...")
	}
	return name
}

// abridge keeps the first rows and the last one of a long table.
func abridge(rows [][]string) [][]string {
	if len(rows)-1 > maxListed {
		return slices.Replace(rows, maxListed-1, len(rows)-1, []string{"..."})
	}
	return rows
}

func mixing(m millrace.Mixing, worldSize int) string {
	text := fmt.Sprintf("if the rows are sorted, a batch has %.0f%% of a true shuffle's entropy", 100*m.Rank)
	if worldSize > 1 {
		text += fmt.Sprintf(", and the global batch %.0f%%", 100*m.Global)
	}
	return text
}

// ranks adds a table of each rank's load. If there are many, it shows the first ranks and the last one.
func (s *sheet) ranks(loads []millrace.Load) {
	rows := [][]string{{"rank", "rows", "padding", "steps", "windows", "chunks", "reads", "fetched"}}
	for rank, l := range loads {
		rows = append(rows, []string{
			fmt.Sprint(rank), human.Number(l.Rows), human.Number(l.Padding), human.Number(l.Steps),
			human.Number(l.Windows), human.Number(l.Chunks), human.Number(l.Reads), human.Size(l.Fetched),
		})
	}
	if trial.Sum(loads).Padding == 0 {
		padding := slices.Index(rows[0], "padding")
		for i, cells := range rows {
			rows[i] = slices.Delete(cells, padding, padding+1)
		}
	}
	s.table(abridge(rows))
}

// sharing returns the row of one way to share an epoch among the ranks.
func sharing(name string, loads []millrace.Load) []string {
	var rows, steps []int64
	for _, l := range loads {
		rows = append(rows, l.Rows)
		steps = append(steps, l.Steps)
	}
	all := trial.Sum(loads)
	return []string{name, spread(rows), spread(steps), human.Number(all.Reads), human.Size(all.Fetched)}
}

// spread writes the range of some numbers, or their one value.
func spread(numbers []int64) string {
	lo, hi := slices.Min(numbers), slices.Max(numbers)
	if lo == hi {
		return human.Number(hi)
	}
	return human.Number(lo) + " to " + human.Number(hi)
}
