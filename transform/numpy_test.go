package transform_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/transform"
)

// The cases are in testdata/numpy_cases.py. Each is run whole in soiled memory, and on slices that start mid-byte.
func TestBuiltinsAgreeWithNumPy(t *testing.T) {
	script, err := os.ReadFile("testdata/numpy_cases.py")
	require.NoError(t, err)
	folder := t.TempDir()
	testenv.Python(t, string(script), folder)
	inputs, err := filepath.Glob(filepath.Join(folder, "*.in"))
	require.NoError(t, err)
	require.Greater(t, len(inputs), 200)
	read := func(path string) arrow.RecordBatch {
		stream, err := os.ReadFile(path)
		require.NoError(t, err)
		return testenv.ReadStream(t, stream)[0]
	}
	mem := usedPool()
	for _, path := range inputs {
		in := read(path)
		about := in.Schema().Metadata().ToMap()
		t.Run(about["transforms"]+in.Column(0).DataType().String(), func(t *testing.T) {
			if about["refused"] != "" {
				for row := range in.NumRows() {
					one := in.NewSlice(row, row+1)
					_, err := transformed(t, one, transformsOf(t, in)...)
					require.Error(t, err, "%v", one.Column(0))
				}
				return
			}
			want := read(path + ".out")
			share, err := strconv.ParseFloat(about["tolerance"], 64)
			require.NoError(t, err)
			bound, err := bind(t, in, transformsOf(t, in)...)
			require.NoError(t, err)
			got, err := bound.Apply(t.Context(), transform.Call{Mem: mem}, in)
			require.NoError(t, err)
			defer got.Release()
			requireClose(t, want, got, share)
			n := in.NumRows()
			for _, cut := range [][2]int64{{min(3, n), min(n, 140)}, {n - 1, n}, {n, n}} {
				got, err := applyTo(t, bound, in.NewSlice(cut[0], cut[1]))
				require.NoError(t, err)
				requireClose(t, want.NewSlice(cut[0], cut[1]), got, share)
			}
		})
	}
}
