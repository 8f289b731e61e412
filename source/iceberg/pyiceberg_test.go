package iceberg_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/iceberg"
	"github.com/millrace-io/millrace/source/memory"
	"github.com/millrace-io/millrace/source/parquet"
	"github.com/millrace-io/millrace/source/sourcetest"
)

func conform(t *testing.T, location string, opts iceberg.Options) {
	sourcetest.Run(t, func(t *testing.T) source.Source {
		src, err := iceberg.Open(t.Context(), location, opts)
		require.NoError(t, err)
		return src
	})
}

func TestCorpus(t *testing.T) {
	dir := testenv.Corpus(t, "iceberg")
	spark, err := parquet.Open(t.Context(), filepath.Join(dir, "spark-position-deletes.expected"), parquet.Options{})
	require.NoError(t, err)
	defer spark.Close()
	src := open(t, filepath.Join(dir, "spark-position-deletes"), iceberg.Options{})
	assert.EqualValues(t, 6592, src.Layout().Rows())
	assert.EqualValues(t, 4786266686210019019, src.Snapshot())
	assert.Equal(t, "peter", src.Properties()["owner"])
	sourcetest.SameRows(t, sourcetest.ReadAll(t, spark), sourcetest.ReadAll(t, src))

	promoted := where(t, "schema_evol_added_col_1 > 100")
	want, err := source.Select(t.Context(), spark, source.Selection{Filter: promoted})
	require.NoError(t, err)
	src = open(t, filepath.Join(dir, "spark-position-deletes"), iceberg.Options{Filter: promoted})
	sourcetest.SameRows(t, sourcetest.ReadAll(t, want), sourcetest.ReadAll(t, src))

	assert.Equal(t, []int{4, 5}, idsOf(t, open(t, filepath.Join(dir, "equality-deletes"), iceberg.Options{})))
	assert.Equal(t, []int{1, 3, 5}, idsOf(t, open(t, filepath.Join(dir, "deletion-vectors"), iceberg.Options{})))

	src = open(t, filepath.Join(dir, "column-defaults"), iceberg.Options{})
	require.EqualValues(t, 3, src.Layout().Rows())
	var first []string
	for _, column := range sourcetest.ReadAll(t, src)[0].Columns()[1:] {
		first = append(first, column.ValueStr(0))
	}
	assert.Equal(t, []string{
		"true", "342342", "-9223372036854775808", "0.34234", "0.342343242342342", "12345", "2003-10-20", "00:00:00.012345",
		"1970-01-01T00:00:00.012345", "1970-01-01T00:00:00.012345Z", "HELLO", "f79c3e09-677c-4bbd-a479-3f349cb785e7",
		"AQID/wM=", "AQI=",
	}, first)
}

func TestPyIceberg(t *testing.T) {
	script, err := os.ReadFile("testdata/tables.py")
	require.NoError(t, err)
	dir := t.TempDir()
	var snapshots struct{ First int64 }
	require.NoError(t, json.Unmarshal(testenv.Python(t, string(script), dir), &snapshots))
	expected := func(name string) []arrow.RecordBatch {
		stream, err := os.ReadFile(filepath.Join(dir, name+".arrows"))
		require.NoError(t, err)
		return testenv.ReadStream(t, stream)
	}
	catalog := "iceberg+sqlite:///" + filepath.ToSlash(dir) + "/catalog.db/db."

	for _, name := range []string{"evolved", "partitioned", "imported", "empty"} {
		t.Run(name, func(t *testing.T) {
			for _, location := range []string{filepath.Join(dir, "db", name), catalog + name} {
				assert.True(t, iceberg.IsTable(t.Context(), nil, location))
				sourcetest.SameRows(t, expected(name), sourcetest.ReadAll(t, open(t, location, iceberg.Options{})))
			}
		})
	}
	t.Run("conforms", func(t *testing.T) { conform(t, catalog+"evolved", iceberg.Options{}) })

	t.Run("history", func(t *testing.T) {
		for name, opts := range map[string]iceberg.Options{"tag": {Branch: "v1"}, "snapshot": {Snapshot: snapshots.First}} {
			src := open(t, catalog+"evolved", opts)
			assert.Equal(t, snapshots.First, src.Snapshot(), name)
			sourcetest.Equal(t, expected("first"), sourcetest.ReadAll(t, src))
		}
		sourcetest.SameRows(t, expected("audit"), sourcetest.ReadAll(t, open(t, catalog+"evolved", iceberg.Options{Branch: "audit"})))
	})

	t.Run("filters", func(t *testing.T) {
		for _, c := range []struct {
			table, filter string
			files         int
		}{
			{"partitioned", "city = 'Oslo'", 4},
			{"partitioned", "city is null and day = '1969-12-31'", 1},
			{"partitioned", "city is not null", 7},
			{"partitioned", "city not in ('Oslo', 'Rome')", 7},
			{"partitioned", "city like 'São%' and day >= '1970-01-01'", 2},
			{"partitioned", "not day between '1969-12-31' and '1970-01-01'", 4},
			{"partitioned", "city > 'Oslo' or id < 3", 4},
			{"partitioned", "price < -25.25 and flag", 1},
			{"partitioned", "\"at\" >= '2024-01-15' and time > '10:00:00'", 3},
			{"partitioned", "score > 190", 10},
			{"partitioned", "key >= '80000000-0000-0000-0000-000000000000'", 10},
			{"evolved", "id between 90 and 110", 2},
			{"evolved", "a = 'b7' or b = 'b101'", 2},
			{"evolved", "gone is null", 1},
			{"evolved", "point.label = 'y3'", 2},
			{"evolved", "point.z is null and point.x > 50 and price > 20", 2},
			{"imported", "\"at\" < '2024-02-05' and point.y > 2", 2},
		} {
			whole, err := memory.New(expected(c.table)...)
			require.NoError(t, err)
			want, err := source.Select(t.Context(), whole, source.Selection{Filter: where(t, c.filter)})
			require.NoError(t, err, c.filter)
			src := open(t, catalog+c.table, iceberg.Options{Filter: where(t, c.filter)})
			sourcetest.SameRows(t, sourcetest.ReadAll(t, want), sourcetest.ReadAll(t, src))
			assert.Equal(t, c.files, len(src.Layout().Files), c.filter)
			require.NoError(t, want.Close())
		}
		_, err := iceberg.Open(t.Context(), catalog+"partitioned", iceberg.Options{Filter: where(t, "id > 1000")})
		assert.ErrorIs(t, err, source.ErrNoRows)
	})

	t.Run("moved", func(t *testing.T) {
		before := open(t, catalog+"partitioned", iceberg.Options{}).Layout()
		moved := filepath.Join(t.TempDir(), "new [place]")
		require.NoError(t, os.Rename(filepath.Join(dir, "db"), moved))
		src := open(t, filepath.Join(moved, "partitioned"), iceberg.Options{})
		assert.True(t, iceberg.IsTable(t.Context(), nil, filepath.Join(moved, "partitioned")))
		assert.Equal(t, before, src.Layout())
		sourcetest.SameRows(t, expected("partitioned"), sourcetest.ReadAll(t, src))
		_, err := iceberg.Open(t.Context(), filepath.Join(moved, "imported"), iceberg.Options{})
		assert.ErrorContains(t, err, "is outside its folder")
	})
}
