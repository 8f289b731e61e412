package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/s3test"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestLearnsTheClustersOfRealCells(t *testing.T) {
	testenv.Need(t, "MILLRACE_TILEDB", "the path of libtiledb, from conda-forge's tiledb")
	s3test.Isolate(t, "")
	dir := t.TempDir()
	require.NoError(t, exec.Command("tar", "xzf", testenv.Corpus(t, "soma", "pbmc-small.tar.gz"), "-C", dir).Run())

	var out strings.Builder
	accuracy, err := train(t.Context(), settings{
		experiment: filepath.Join(dir, "pbmc-small"), layer: "counts", label: "RNA_snn_res.1", epochs: 5, batchSize: 16, rate: 0.5,
	}, &out)
	require.NoError(t, err)
	assert.Contains(t, out.String(), "230 genes, 3 classes")
	assert.Greater(t, accuracy, 0.8, out.String()) // the largest cluster is 45% of the cells
}
