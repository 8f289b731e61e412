package source_test

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowparquet "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/source/files"
	"github.com/millrace-io/millrace/source/parquet"
	"github.com/millrace-io/millrace/source/sourcetest"
)

// A meteredFile counts the bytes that are read from it.
type meteredFile struct {
	files.File
	bytes *atomic.Int64
}

type meteredReader struct {
	files.Reader
	bytes *atomic.Int64
}

func (f meteredFile) Open(ctx context.Context) (files.Reader, error) {
	r, err := f.File.Open(ctx)
	return meteredReader{r, f.bytes}, err
}

func (r meteredReader) ReadAt(ctx context.Context, p []byte, offset int64) error {
	r.bytes.Add(int64(len(p)))
	return r.Reader.ReadAt(ctx, p, offset)
}

func TestOnePercentOfASortedColumnReadsUnderFivePercent(t *testing.T) {
	const rows = 500_000
	ids, noise := array.NewInt64Builder(memory.DefaultAllocator), array.NewInt64Builder(memory.DefaultAllocator)
	random := rand.New(rand.NewPCG(1, 2))
	for id := range int64(rows) {
		ids.Append(id)
		noise.Append(random.Int64())
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: ids.Type()}, {Name: "noise", Type: noise.Type()}}, nil)
	table := array.NewTableFromSlice(schema, [][]arrow.Array{{ids.NewArray()}, {noise.NewArray()}})

	for name, groupRows := range map[string]int64{"by row groups": rows / 200, "by the page index of one group": rows} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "sorted.parquet")
			out, err := os.Create(path)
			require.NoError(t, err)
			require.NoError(t, pqarrow.WriteTable(table, out, groupRows, arrowparquet.NewWriterProperties(
				arrowparquet.WithDictionaryDefault(false), arrowparquet.WithDataPageSize(16<<10),
				arrowparquet.WithPageIndexEnabled(groupRows == rows)), pqarrow.DefaultWriterProps()))

			list, err := files.Local.List(t.Context(), path)
			require.NoError(t, err)
			file := meteredFile{list[0], new(atomic.Int64)}
			src, err := parquet.OpenFiles(t.Context(), []files.File{file}, parquet.Options{})
			require.NoError(t, err)
			selected := mustSelect(t, src, where(t, "id >= 123456 and id < 128456"))
			defer selected.Close()
			got := idColumn(sourcetest.ReadAll(t, selected))
			require.Len(t, got, rows/100)
			assert.EqualValues(t, 123456, got[0])

			share := float64(file.bytes.Load()) / float64(file.Size()) // the footer, the scan and the rows
			t.Logf("read %.1f%% of the file; the scan fetched %d bytes", 100*share, selected.Scanned())
			assert.Less(t, share, 0.05)
		})
	}
}
