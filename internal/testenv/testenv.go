// Package testenv finds what tests need beyond Go, and skips them when it is not there.
package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// Need returns an environment variable, or skips the test, saying what it should be set to.
func Need(t testing.TB, variable, what string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Skipf("set %s to %s", variable, what)
	}
	return value
}

// Corpus returns a path within the folder of real files.
func Corpus(t testing.TB, elements ...string) string {
	t.Helper()
	return filepath.Join(Need(t, "MILLRACE_CORPUS", "the folder of real files"), filepath.Join(elements...))
}

// Python runs a script, with args as sys.argv[1:], and returns its standard output.
func Python(t testing.TB, script string, args ...string) []byte {
	t.Helper()
	python := Need(t, "MILLRACE_PYTHON", "a Python with pyarrow, NumPy, DuckDB, Polars and PyIceberg")
	cmd := exec.CommandContext(t.Context(), python, append([]string{"-B", "-c", script}, args...)...)
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "HF_HUB_OFFLINE=1")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("python: %v\n%s", err, &stderr)
	}
	return out
}

// ReadStream returns the records of an Arrow IPC stream, as Arrow's own reader gives them. They need no release.
func ReadStream(t testing.TB, stream []byte) []arrow.RecordBatch {
	t.Helper()
	reader, err := ipc.NewReader(bytes.NewReader(stream))
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Release()
	var records []arrow.RecordBatch
	for reader.Next() {
		reader.RecordBatch().Retain()
		records = append(records, reader.RecordBatch())
	}
	if err := reader.Err(); err != nil {
		t.Fatal(err)
	}
	return records
}
