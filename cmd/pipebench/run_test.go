package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

// A run holds the keys that outside scripts rely on.
type run struct {
	Epochs []struct {
		Rows, Batches int
		Seconds       float64
		First         float64 `json:"first_batch_seconds"`
	}
	Calls         int     `json:"transform_calls"`
	Amplification float64 `json:"read_amplification"`
	Stages        []struct{ Name string }
	Verdict       struct{ Bottleneck string }
	Shuffle       struct{ Ratio float64 }
}

func TestRunReportsAsJSON(t *testing.T) {
	r := decode[run](t, pipebench(t, "run TABLE --json --epochs 2 --read-batch-size 128 --transform spin(call=1us)"))
	if len(r.Epochs) != 2 || r.Calls != 2*tableRows/8192 || r.Amplification < 1 || len(r.Stages) == 0 || r.Verdict.Bottleneck == "" {
		t.Fatalf("%+v", r)
	}
	if e := r.Epochs[1]; e.Rows != tableRows || e.Batches != tableRows/128 || e.First <= 0 || e.Seconds < e.First {
		t.Errorf("%+v", e)
	}
}

func TestLabelScoresTheShuffle(t *testing.T) {
	score := func(order string) float64 {
		return decode[run](t, pipebench(t, "run TABLE --json --label label "+order)).Shuffle.Ratio
	}
	if mixed, sorted := score(""), score("--no-shuffle"); mixed < 0.98 || mixed > 1.02 || sorted != 0 {
		t.Errorf("shuffled scores %v, and sorted %v", mixed, sorted)
	}
}

func TestTheDemoFitsOneScreen(t *testing.T) {
	report := pipebench(t, "demo --epochs 1")
	contains(t, report, "The trainer waited", "read", "prefetch", "entropy")
	lines := strings.Split(report, "\n")
	for _, line := range lines {
		if utf8.RuneCountInString(line) > 80 || strings.Contains(line, "\x1b") {
			t.Errorf("not plain text of 80 columns: %q", line)
		}
	}
	if len(lines) > 32 {
		t.Errorf("%d lines", len(lines))
	}
}

func TestSweepRunsEachValue(t *testing.T) {
	const sweep = "sweep TABLE --columns id --transform spin(call=1us) --vary transform-batch-size=8192,1024"
	if runs := decode[struct{ Runs []run }](t, pipebench(t, sweep+" --json")).Runs; len(runs) != 2 || runs[0].Calls != 16 || runs[1].Calls != 128 {
		t.Errorf("%+v", runs)
	}
	page := filepath.Join(t.TempDir(), "sweep.html")
	contains(t, pipebench(t, sweep+" --html", page), "transform-batch-size calls", "1024 128")
	contains(t, string(must(os.ReadFile(page))), "--transform-batch-size=1024", "<rect")
}

func TestTunedFlagsChangeNoOutput(t *testing.T) {
	const job = "TABLE --columns id --memory 64MiB"
	tuning := decode[struct{ Flags, Go string }](t, pipebench(t, "tune --json --each 20ms "+job))
	contains(t, tuning.Flags+tuning.Go, "--memory 64MiB", "millrace.Options{Workers:")
	if pipebench(t, "cat "+job) != pipebench(t, "cat TABLE --columns id "+tuning.Flags) {
		t.Errorf("%s changes the output", tuning.Flags)
	}
}

func TestProfilesAreWrittenAndLabelledByStage(t *testing.T) {
	t.Chdir(t.TempDir())
	pipebench(t, "run TABLE --transform spin(call=20ms) --cpuprofile cpu --memprofile mem --blockprofile block --trace trace")
	unzip := func(name string) string {
		return string(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(name))))))))
	}
	contains(t, unzip("cpu"), "\x05stage") // a string of the profile's own, after its length
	contains(t, unzip("mem"), "alloc_space")
	contains(t, unzip("block"), "contentions")
	contains(t, string(must(os.ReadFile("trace"))[:16]), "trace")
}

func TestPprofIsOnLoopbackUnlessTold(t *testing.T) {
	for flag, want := range map[string]string{"6060": "127.0.0.1:6060", ":6060": "127.0.0.1:6060", "[::1]:1": "[::1]:1", "nonsense": ""} {
		if got, _ := (profiles{Serve: flag}).address(); got != want {
			t.Errorf("%q gives %q, want %q", flag, got, want)
		}
	}
}

func TestThePageInABrowser(t *testing.T) {
	browser, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("install chromium")
	}
	const name = "<img src=x onerror=document.body.remove()>"
	page := filepath.Join(t.TempDir(), "run.html")
	renamed := filepath.Join(t.TempDir(), "renamed")
	pipebench(t, "export TABLE --columns label --out", renamed, "--transform", "rename(label, to='"+name+"')")
	pipebench(t, "run --html", page, renamed, "--label", name)
	flags := line("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+t.TempDir(), "--dump-dom")
	if os.Geteuid() == 0 { // it cannot start its sandbox as root
		flags = append(flags, "--no-sandbox")
	}
	dom := string(must(exec.CommandContext(t.Context(), browser, append(flags, "file://"+page)...).Output()))
	contains(t, dom, `id="verdict"`, `id="stages"`, `id="queues"`, `id="steps"`, `<path class="busy" d="M0 100V`, "&lt;img src=x")
	if strings.Contains(dom, "<img") || strings.Contains(dom, "NaN") {
		t.Errorf("a name became markup, or a figure is missing:\n%s", dom)
	}
}
