package soma_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/export"
	"github.com/millrace-io/millrace/source/parquet"
	"github.com/millrace-io/millrace/source/soma"
	"github.com/millrace-io/millrace/source/sourcetest"
	"github.com/millrace-io/millrace/transform"
)

// take returns up to so many batches of epoch 0, and the state after them.
func take(t *testing.T, src source.Source, opts millrace.Options, steps int) ([]arrow.RecordBatch, millrace.State) {
	loader, err := millrace.New(src, opts)
	require.NoError(t, err)
	defer loader.Close()
	var batches []arrow.RecordBatch
	for batch, err := range loader.Epoch(t.Context(), 0).All() {
		require.NoError(t, err)
		if batches = append(batches, batch); len(batches) == steps {
			break
		}
	}
	return batches, loader.State()
}

func TestResumeAfterTheExperimentChanged(t *testing.T) {
	// The copy lacks the last round of changes until the checkpoint is taken.
	location := copyOf(t, made(t, "awkward"))
	deletions, _ := filepath.Glob(filepath.Join(location, "obs/__commits/*.del"))
	require.Len(t, deletions, 1)
	aside := filepath.Join(t.TempDir(), "deletion")
	require.NoError(t, os.Rename(deletions[0], aside))
	before := open(t, location, soma.Options{Layer: "scaled"})
	rows, state := take(t, before, millrace.Options{}, 20)
	require.NoError(t, os.Rename(aside, deletions[0]))

	_, err := millrace.New(open(t, location, soma.Options{Layer: "scaled"}), millrace.Options{Resume: &state})
	require.ErrorContains(t, err, "timestamp")

	timestamp, err := strconv.ParseInt(before.Layout().Settings["timestamp"], 10, 64)
	require.NoError(t, err)
	for rank := range 3 {
		pinned := open(t, location, soma.Options{Layer: "scaled", Timestamp: timestamp})
		rest, _ := take(t, pinned, millrace.Options{Resume: &state, Rank: rank, WorldSize: 3}, -1)
		rows = append(rows, rest...)
	}
	sourcetest.SameRows(t, answer(t, "before-deleting.cells"), rows)
}

func TestSplitsKeepTheirCellsWhenOthersComeAndGo(t *testing.T) {
	val := func(round string, filter string) (ids []int64) {
		src := open(t, made(t, "awkward"), soma.Options{Layer: "scaled", Columns: []string{"soma_joinid"}, Timestamp: timeOnce(t, round)})
		selected, err := source.Select(t.Context(), src, source.Selection{
			Filter: parse(t, filter), Split: source.Split{Fractions: map[string]float64{"train": 0.8, "val": 0.2}}, Subset: "val",
		})
		require.NoError(t, err)
		for _, record := range sourcetest.ReadAll(t, selected) {
			ids = append(ids, record.Column(0).(*array.Int64).Int64Values()...)
		}
		return ids
	}
	kept := val("written", "soma_joinid not between 100 and 199")
	assert.InDelta(t, 0.2*0.8*6900, len(kept), 50)
	assert.Equal(t, kept, val("deleted", "soma_joinid < 7000"))
}

func TestDensify(t *testing.T) {
	src := open(t, corpus(t, "pbmc-small"), soma.Options{Columns: []string{"obs_id"}})
	batches, _ := take(t, src, millrace.Options{Transforms: []transform.Transform{transform.Densify(transform.DensifyOptions{})}}, -1)
	x, err := transform.MatrixOf[float64](batches[0], "X")
	require.NoError(t, err)
	assert.Equal(t, [2]int{80, 230}, [2]int{x.Rows, x.Cols})
	var sum float64
	for _, value := range x.Values {
		sum += value
	}
	assert.InDelta(t, 20440.244696, sum, 1e-6)
}

func TestExportKeepsCellsCodesAndWidth(t *testing.T) {
	src, dir := open(t, made(t, "awkward"), soma.Options{}), t.TempDir()
	_, err := export.Write(t.Context(), src, dir, export.Options{Shuffle: true})
	require.NoError(t, err)
	back, err := parquet.Open(t.Context(), dir, parquet.Options{})
	require.NoError(t, err)
	defer back.Close()

	want, got := answer(t, "duplicates-allowed.cells"), sourcetest.ReadAll(t, back)
	sourcetest.SameRows(t, want, got)
	stage := src.Schema().FieldIndices("stage")[0]
	assert.Equal(t, want[0].Column(stage).(*array.Dictionary).Dictionary().String(), got[0].Column(stage).(*array.Dictionary).Dictionary().String())
	indices, _ := back.Schema().FieldsByName(soma.Indices)
	assert.Equal(t, "356", indices[0].Metadata.ToMap()[transform.WidthKey])
}
