package ipc_test

import (
	"errors"
	"os"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source/files"
	"github.com/millrace-io/millrace/source/ipc"
)

// Windows are mapped when the file changes. Every batch, kept until afterwards, must still hold the old rows.
func TestAFileThatChangesDuringAnEpoch(t *testing.T) {
	old, other := encode(t, true, numbers(16, 2000, 0)), encode(t, true, numbers(16, 2000, 0.5))
	for name, change := range map[string]func(*os.File) error{
		"truncated": func(f *os.File) error { return f.Truncate(100) },
		"rewritten": func(f *os.File) error { _, err := f.Write(other); return err },
	} {
		for _, ordered := range []bool{false, true} {
			path := save(t, old)
			loader, err := millrace.New(open(t, path, ipc.Options{}), millrace.Options{
				ChunkSize: 2000, WindowSize: 4000, TransformBatchSize: 128, Workers: 1, Prefetch: 1, Memory: 4 << 20, NoShuffle: ordered,
			})
			require.NoError(t, err)
			epoch := loader.Epoch(t.Context(), 0)
			batch, err := epoch.Next()
			require.NoError(t, err)

			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			require.NoError(t, err)
			if err := errors.Join(change(file), file.Close()); err != nil {
				t.Skipf("this system protects a mapped file: %v", err)
			}
			var kept []arrow.RecordBatch
			for ; err == nil; batch, err = epoch.Next() {
				kept = append(kept, batch)
			}
			require.ErrorIs(t, err, files.ErrChanged, name)
			require.NoError(t, loader.Close())
			for _, batch := range kept {
				lists := batch.Column(1).(*array.List)
				for i, id := range batch.Column(0).(*array.Int64).Values() {
					if first, _ := lists.ValueOffsets(i); lists.ListValues().(*array.Float32).Value(int(first)) != float32(id) {
						t.Fatalf("%s: row %d has other values", name, id)
					}
				}
			}
		}
	}
}
