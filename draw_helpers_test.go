package millrace_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/blend"
	"github.com/millrace-io/millrace/transform"
)

// A clickLog is a source with an id, a label, a day and a text, which are worked out from the id. Each file has ids of its own, so
// files can be added anywhere.
type clickLog struct {
	*table
	files      []int64 // the number of each
	label, day func(id int64) int64
}

var logSchema = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64},
	{Name: "label", Type: arrow.PrimitiveTypes.Int64},
	{Name: "day", Type: arrow.PrimitiveTypes.Int64},
	{Name: "text", Type: arrow.BinaryTypes.String},
}, nil)

// A file's ids start at its number times fileIDs. The files of source n are numbered from n times sourceFiles.
const fileIDs, sourceFiles = 1_000_000, 100

func sourceOf(id int64) int { return int(id / fileIDs / sourceFiles) }

func newLog(number int, lengths ...int64) *clickLog {
	l := &clickLog{table: newTable(), label: func(id int64) int64 { return id % 2 }, day: func(id int64) int64 { return id / fileIDs }}
	for i, rows := range lengths {
		l = l.with(i, int64(number*sourceFiles+i), rows)
	}
	return l
}

// with returns the log with one more file, at a place among the others.
func (l *clickLog) with(place int, file, rows int64) *clickLog {
	grown := &clickLog{table: newTable(), files: slices.Insert(slices.Clone(l.files), place, file), label: l.label, day: l.day}
	for i, rows := range slices.Insert(l.layout.GroupRows(), place, rows) {
		grown.layout.Files = append(grown.layout.Files, source.File{Name: fmt.Sprint("part-", grown.files[i]), Digest: uint64(grown.files[i])})
		grown.layout.Groups = append(grown.layout.Groups, source.Group{File: i, Rows: rows, Bytes: 24 * rows, Stored: 24 * rows})
	}
	return grown
}

func (l *clickLog) ids() (ids []int64) {
	for i, group := range l.layout.Groups {
		for row := range group.Rows {
			ids = append(ids, l.files[i]*fileIDs+row)
		}
	}
	return ids
}

func (l *clickLog) Schema() *arrow.Schema { return logSchema }

func (l *clickLog) Read(ctx context.Context, req source.Request) (source.Result, error) {
	if l.before != nil {
		if err := l.before(ctx, req); err != nil {
			return source.Result{}, err
		}
	}
	b := array.NewRecordBuilder(req.Mem, logSchema)
	defer b.Release()
	for _, r := range req.Ranges {
		for row := r.Lo; row < r.Hi; row++ {
			id := l.files[req.Group]*fileIDs + row
			for i, value := range []int64{id, l.label(id), l.day(id)} {
				b.Field(i).(*array.Int64Builder).Append(value)
			}
			b.Field(3).(*array.StringBuilder).Append(strings.Repeat("x", int(id*5%13)))
		}
		l.read.Add(r.Len())
	}
	record := b.NewRecordBatch()
	return source.Result{Records: []arrow.RecordBatch{record}, Fetched: 24 * record.NumRows()}, nil
}

func blendOf(t testing.TB, logs ...*clickLog) source.Source {
	t.Helper()
	var parts []blend.Part
	for _, l := range logs {
		parts = append(parts, blend.Part{Name: fmt.Sprint("log-", slices.Min(l.files)/sourceFiles), Source: l})
	}
	src, err := blend.New(t.Context(), parts...)
	require.NoError(t, err)
	return src
}

// rowNoise adds a random column that is keyed by row.
var rowNoise = transform.Map("noise", func(_ context.Context, call transform.Call, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	b := array.NewInt64Builder(call.Mem)
	defer b.Release()
	for i := range int(in.NumRows()) {
		b.Append(call.RowRand(i).Int64N(1000))
	}
	column := b.NewArray()
	defer column.Release()
	schema := arrow.NewSchema(append(in.Schema().Fields(), noiseField), nil)
	return array.NewRecordBatch(schema, append(slices.Clone(in.Columns()), column), -1), nil
}).Adds(noiseField)

func logRows(batch arrow.RecordBatch) []row {
	rows := make([]row, batch.NumRows())
	for c, column := range batch.Columns() {
		for i := range rows {
			switch batch.ColumnName(c) {
			case "id":
				rows[i].id = column.(*array.Int64).Value(i)
			case "noise":
				rows[i].noise = column.(*array.Int64).Value(i)
			case transform.PaddingColumn:
				rows[i].padding = column.(*array.Boolean).Value(i)
			}
		}
	}
	return rows
}

// A step is what all ranks take for one optimizer step.
type step struct {
	epoch int
	rows  []row
}

// train takes up to limit steps on every rank, in the epochs before end. It checks that the ranks keep equal steps and
// agree on the state, which it returns.
func train(t *testing.T, src source.Source, opts millrace.Options, limit, end int) (steps []step, state *millrace.State) {
	t.Helper()
	opts.WorldSize = max(opts.WorldSize, 1)
	opts.Epochs, opts.Workers = end, 1
	var firstBatches int
	for opts.Rank = range opts.WorldSize {
		withPooledLoader(t, src, opts, func(loader *millrace.Loader) {
			plan := loader.Plan()
			perStep := int(max(plan.GlobalBatchSize/plan.BatchSize/int64(opts.WorldSize), 1))
			batches := 0
			for epoch := loader.State().Epoch(); epoch < end && batches < limit*perStep; epoch++ {
				left := loader.Steps(epoch)
				for batch, err := range loader.Epoch(t.Context(), epoch).All() {
					require.NoError(t, err)
					require.Positive(t, batch.NumRows())
					require.LessOrEqual(t, batch.NumRows(), plan.BatchSize)
					if batches/perStep == len(steps) {
						steps = append(steps, step{epoch: epoch})
					}
					steps[batches/perStep].rows = append(steps[batches/perStep].rows, logRows(batch)...)
					batch.Release()
					batches++
					left--
					if batches == limit*perStep {
						break
					}
				}
				require.True(t, left == 0 || batches == limit*perStep, "Steps is off by %d", left)
			}
			own := throughJSON(t, loader.State())
			if opts.Rank == 0 {
				firstBatches, state = batches, own
			}
			require.Equal(t, firstBatches, batches, "rank %d has other steps", opts.Rank)
			require.Equal(t, state, own)
		})
	}
	return steps, state
}

// withPooledLoader is withLoader with the loader's own pools, which is many times quicker.
func withPooledLoader(t *testing.T, src source.Source, opts millrace.Options, use func(*millrace.Loader)) {
	t.Helper()
	loader, err := millrace.New(src, opts)
	require.NoError(t, err)
	defer loader.Close()
	use(loader)
	require.NoError(t, loader.Close())
	require.Zero(t, loader.Stats().Memory)
}

// all is a limit that no test reaches.
const all = 1 << 30

func idsOfSteps(steps []step) (ids []int64) {
	for _, s := range steps {
		ids = append(ids, idsOf([][]row{s.rows})...)
	}
	return ids
}

func timesOf(ids []int64) map[int64]int {
	times := map[int64]int{}
	for _, id := range ids {
		times[id]++
	}
	return times
}

// evenlyUsed checks that the numbers of times that a log's rows have come differ by at most one.
func evenlyUsed(t *testing.T, l *clickLog, times map[int64]int) {
	t.Helper()
	var counts []int
	for _, id := range l.ids() {
		counts = append(counts, times[id])
	}
	require.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), 1, "the rows of %v came from %d to %d times", l.files, slices.Min(counts), slices.Max(counts))
}

func randomLogs(random *rand.Rand, n int) (logs []*clickLog) {
	for number := range n {
		lengths := []int64{1 + random.Int64N(3)}
		for range random.IntN(4) {
			lengths = append(lengths, random.Int64N(150))
		}
		logs = append(logs, newLog(number, lengths...))
	}
	return logs
}

func randomWeights(random *rand.Rand, n int) []float64 {
	weights := make([]float64, n)
	for i := range weights {
		weights[i] = []float64{0, random.Float64() / 50, random.Float64(), random.Float64()}[random.IntN(4)]
	}
	weights[random.IntN(n)] = 0.1 + random.Float64()
	return weights
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func divisors(n int) (all []int) {
	for d := 1; d <= n; d++ {
		if n%d == 0 {
			all = append(all, d)
		}
	}
	return all
}

var seeds = flag.Uint64("seeds", 12, "the number of seeds for each property test of a draw")

// seeded runs a property test with each of some seeds.
func seeded(t *testing.T, test func(t *testing.T, random *rand.Rand)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 17))) })
	}
}
