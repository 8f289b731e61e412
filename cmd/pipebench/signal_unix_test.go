//go:build unix

package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

func TestASignalSavesTheStateAfterWhatWasWritten(t *testing.T) {
	whole := ids(t, pipebench(t, "cat TABLE --columns id"))
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		state := filepath.Join(t.TempDir(), "state.json")
		cmd := exec.CommandContext(t.Context(), os.Args[0], line("cat TABLE --columns id --step-time 20ms --save-state", state)...)
		cmd.Env = append(os.Environ(), "PIPEBENCH_AS_MAIN=1")
		out := must(cmd.StdoutPipe())
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		start := must(io.ReadAll(io.LimitReader(out, 5000)))
		if err := cmd.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		head := ids(t, string(start)+string(must(io.ReadAll(out))))
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != signalled+int(signal) {
			t.Errorf("%v: ended with %v", signal, err)
		}
		rest := ids(t, pipebench(t, "cat TABLE --columns id --resume", state))
		if len(head) == 0 || len(rest) == 0 || !slices.Equal(append(head, rest...), whole) {
			t.Errorf("%v: %d rows and then %d are not the epoch", signal, len(head), len(rest))
		}
	}
}
