package ipc_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/ipc"
	"github.com/millrace-io/millrace/source/sourcetest"
)

// Each case is written to cases/NAME, and what pyarrow reads from it to want/NAME.
const writeCases = `
import os, sys
import numpy as np, polars as pl, pyarrow as pa, pyarrow.feather as feather
os.chdir(sys.argv[1]); os.mkdir("cases"); os.mkdir("want")
n = 700
rng = np.random.default_rng(0)
words = [None if i % 7 == 0 else "wörd " * (i % 5) + str(i % 90) for i in range(n)]
table = pa.table({
    "id": np.arange(n), "flag": pa.array(rng.random(n) < 0.5, mask=rng.random(n) < 0.2), "text": words,
    "view": pa.array(words, pa.string_view()), "category": pa.array(words).dictionary_encode(),
    "tokens": [None if i % 11 == 0 else list(range(i % 9)) for i in range(n)],
    "emb": pa.FixedSizeListArray.from_arrays(rng.integers(0, 9, n * 40).astype("f"), 40),
    "image": [{"bytes": bytes(i % 4), "path": words[i]} for i in range(n)], "nothing": pa.nulls(n),
})
def want(name, table):
    with pa.ipc.new_stream("want/" + name, table.schema) as out:
        out.write_table(table)
def case(name, batches, new=pa.ipc.new_stream, read=pa.ipc.open_stream, **options):
    with new("cases/" + name, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as out:
        for batch in batches:
            out.write_batch(batch)
    want(name, read("cases/" + name).read_all())

for codec in "uncompressed", "lz4", "zstd":
    feather.write_feather(table, f"cases/{codec}.FEATHER", compression=codec, chunksize=600)
    want(f"{codec}.FEATHER", table)
    pl.from_arrow(table).write_ipc(f"cases/polars-{codec}.ipc", compression=codec)
    want(f"polars-{codec}.ipc", feather.read_table(f"cases/polars-{codec}.ipc"))
pl.from_arrow(table).write_ipc_stream("cases/polars-stream")
want("polars-stream", pa.ipc.open_stream("cases/polars-stream").read_all())
case("stream", table.to_batches(99))
case("legacy.arrow", table.drop_columns("view").to_batches(99), use_legacy_format=True, metadata_version=pa.ipc.MetadataVersion.V4)
case("no-rows", [pa.RecordBatch.from_pylist([], table.schema)])

def coded(values):
    return pa.record_batch({"c": pa.DictionaryArray.from_arrays(pa.array([len(values) - 1, None, 0], pa.int8()), values)})
growing = [coded(list("abcdef")[:i]) for i in range(1, 7)]
case("deltas", growing, emit_dictionary_deltas=True)
case("deltas-file", growing, pa.ipc.new_file, pa.ipc.open_file, emit_dictionary_deltas=True, compression="zstd")
case("replaced", growing + [coded([f"{i}-{j}" for j in range(100)]) for i in range(3)] + growing, emit_dictionary_deltas=True)
`

func TestFilesOfPyarrowAndPolars(t *testing.T) {
	dir := t.TempDir()
	testenv.Python(t, writeCases, dir)
	cases, err := os.ReadDir(filepath.Join(dir, "cases"))
	require.NoError(t, err)
	require.Len(t, cases, 13)
	for _, c := range cases {
		t.Run(c.Name(), func(t *testing.T) {
			path := filepath.Join(dir, "cases", c.Name())
			want, err := os.ReadFile(filepath.Join(dir, "want", c.Name()))
			require.NoError(t, err)
			sourcetest.Equal(t, testenv.ReadStream(t, want), sourcetest.ReadAll(t, open(t, path, ipc.Options{})))
			if c.Name() == "replaced" || c.Name() == "polars-lz4.ipc" {
				sourcetest.Run(t, func(t *testing.T) source.Source { return open(t, path, ipc.Options{}) })
			}
		})
	}
}
