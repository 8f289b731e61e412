package transform_test

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/source/memory"
	"github.com/millrace-io/millrace/transform"
)

// The data is sorted, so no rank alone would see all the labels or the true mean.
func TestEveryRankFitsTheSameParameters(t *testing.T) {
	src, err := memory.New(testenv.Record(t,
		col("other", arrow.ListOf(i8), `[[], [], [], [], [], []]`),
		col("label", str, `["c", "c", "b", "b", "a", "a"]`),
		col("x", f32, `[1, 1, 1, 5, 5, 5]`)))
	require.NoError(t, err)
	var codes []int64
	var xs []float32
	for rank := range 3 {
		loader, err := millrace.New(src, millrace.Options{
			NoShuffle: true, Rank: rank, WorldSize: 3, Transforms: parseAll(t, "encode_labels(label)", "standardize(x)"),
		})
		require.NoError(t, err)
		for batch, err := range loader.Epoch(t.Context(), 0).All() {
			require.NoError(t, err)
			codes = append(codes, batch.Column(1).(*array.Int64).Int64Values()...)
			x, err := transform.MatrixOf[float32](batch, "x")
			require.NoError(t, err)
			xs = append(xs, x.Values...)
			batch.Release()
		}
		require.NoError(t, loader.Close())
	}
	assert.Equal(t, []int64{2, 2, 1, 1, 0, 0}, codes)
	assert.Equal(t, []float32{-1, -1, -1, 1, 1, 1}, xs)
}
