//go:build unix

package ipc_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source/ipc"
)

func TestManyFilesUnderALowDescriptorLimit(t *testing.T) {
	const count = 10_000
	dir, first := t.TempDir(), save(t, encode(t, true, numbers(1, 1, 0)))
	for i := range count {
		require.NoError(t, os.Link(first, filepath.Join(dir, fmt.Sprint(i)))) // no extension, so each is also sniffed
	}
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 256, Max: limit.Max}))
	defer func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(16)) // which opens as many files at once as any machine does

	loader, err := millrace.New(open(t, dir, ipc.Options{}), millrace.Options{Epochs: 1})
	require.NoError(t, err)
	defer loader.Close()
	var rows int64
	for batch, err := range loader.Epoch(t.Context(), 0).All() {
		require.NoError(t, err)
		rows += batch.NumRows()
		batch.Release()
	}
	require.EqualValues(t, count, rows)
}
