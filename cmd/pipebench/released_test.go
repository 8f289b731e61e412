package main

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/millrace-io/millrace/internal/testenv"
)

// This folder holds small tables, and a folder for each release or format with what it stored and delivered on them.
// Files may be added, but never changed.
const releasedFolder = "testdata/released"

var (
	release       = flag.String("release", "", "add a folder of this name to "+releasedFolder)
	releaseBinary = flag.String("release-binary", "", "the pipebench of that release")
	releaseJobs   = flag.String("release-jobs", "", "record only the jobs whose names start with this")
)

const (
	byFraction = "--split train=0.7,val=0.2,test=0.1 --subset "
	byKey      = "--split train=0.6,val=0.4 --split-seed 5 --subset val --split-key "
	packed     = "--row-ids --pack tokens --pack-length 16 "
)

// storedJobs are run for two steps on three ranks, and then resumed on two. Each starts with its table's name.
var storedJobs = map[string]string{
	"parquet":          "parquet",
	"parquet-windows":  "parquet --seed 9 --chunk-size 7 --window-size 30 --tail pad",
	"parquet-filter":   "parquet --filter score>3",
	"parquet-fraction": "parquet " + byFraction + "train",
	"parquet-key":      "parquet " + byKey + "user",
	"parquet-text-key": "parquet " + byKey + "text",
	"parquet-fitted":   "parquet --transform encode_labels(label) --transform standardize(score) " + byFraction + "val",
	"hive-key":         "hive " + byKey + "shop",
	"arrow":            "arrow",
	"arrow-fraction":   "arrow --filter user<30 " + byFraction + "val",
	"iceberg":          "iceberg",
	"iceberg-fraction": "iceberg --filter user<30 " + byFraction + "train",
	"iceberg-key":      "iceberg " + byKey + "user",
	"soma":             "soma",
	"soma-fraction":    "soma --filter user<30 " + byFraction + "train",
	"soma-key":         "soma " + byKey + "user",

	"drawn-global":  "parquet --global-batch-size 18 --tail pad",
	"drawn-blend":   "parquet arrow iceberg --columns id,label --weights 5,2,1 --weights 50:1,0,3 --steps 40 --global-batch-size 18",
	"drawn-sample":  "parquet --sample 0.3:user<20 --sample 2.5:user=33",
	"drawn-balance": "arrow --balance label --global-batch-size 18",
	"drawn-order":   "hive --order-by shop",
	"drawn-lengths": "corpus --group-by-length tokens",
	"drawn-concat":  "corpus " + packed + "--pack-eos 1",
	"drawn-fit":     "corpus " + packed + "--pack-mode fit --pack-overflow split --global-batch-size 18",
}

// delivered is what a release's pipebench gave for a job.
type delivered struct {
	// Members are the selected rows in stored order, unless rows are drawn.
	Members string `json:"members,omitempty"`
	// Rest are the steps after the state, to the end of the next epoch, and Values is a hash of all their columns.
	Rest   string `json:"rest"`
	Values string `json:"values"`
}

// A storedJob is a command line, without its command.
type storedJob struct {
	flags string
	run   func(t *testing.T, text string, more ...string) string
}

// savedScan returns the flag that keeps the job's scan in a file, without its dashes, or "" if the job has no scan.
func (j storedJob) savedScan() string {
	filters := strings.Contains(j.flags, "--filter") && !strings.Contains(j.flags, "iceberg")
	switch {
	case filters || strings.Contains(j.flags, "--split"):
		return "selection"
	case strings.Contains(j.flags, "--pack-mode fit"):
		return "pack-index"
	}
	return ""
}

func (j storedJob) deliver(t *testing.T, state string, more ...string) delivered {
	resume := append([]string{"--resume", state, "--epochs", "2", "--world-size", "2", "--rank", "1"}, more...)
	d := delivered{
		Rest:   stepsOf(t, j.run(t, "cat "+j.flags, resume...)),
		Values: fmt.Sprintf("%x", sha256.Sum256([]byte(j.run(t, "cat --format jsonl "+j.flags, resume...)))),
	}
	if !strings.HasPrefix(filepath.Base(state), "drawn") {
		d.Members = stepsOf(t, j.run(t, "cat "+j.flags+" --no-shuffle --tail even --batch-size 1000", more...))
	}
	return d
}

func stepsOf(t *testing.T, stream string) (text string) {
	for _, step := range testenv.ReadStream(t, []byte(stream)) {
		numbers := slices.Concat(step.Schema().FieldIndices("id"), step.Schema().FieldIndices("_row"))
		text += fmt.Sprint(step.Column(numbers[0]).(*array.Int64).Int64Values())
	}
	return text
}

// inTables moves the test into a copy of the tables, and returns the path of releasedFolder.
func inTables(t *testing.T) string {
	folder := must(filepath.Abs(releasedFolder))
	t.Chdir(t.TempDir())
	for _, path := range must(filepath.Glob(filepath.Join(folder, "*.zip"))) {
		archive := must(zip.OpenReader(path))
		if err := errors.Join(os.CopyFS(".", archive), archive.Close()); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

// program runs a pipebench in a process of its own.
func program(path string) func(t *testing.T, text string, more ...string) string {
	return func(t *testing.T, text string, more ...string) string {
		command := exec.CommandContext(t.Context(), path, line(text, more...)...)
		command.Stderr = os.Stderr
		return string(must(command.Output()))
	}
}

// besideTileDB reports whether this process has the C++ library that came with libtiledb, as the manual advises. If
// not, it runs the test in one that has. A build with SQL would otherwise load the system's library first.
func besideTileDB(t *testing.T) bool {
	library := testenv.Need(t, "MILLRACE_TILEDB", "the path of libtiledb")
	preload := strings.Join(must(filepath.Glob(filepath.Join(filepath.Dir(library), "libstdc++.so.6"))), " ")
	if os.Getenv("LD_PRELOAD") == preload {
		return true
	}
	only := "^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
	command := exec.CommandContext(t.Context(), must(os.Executable()), "-test.v", "-test.run", only)
	command.Dir = packageFolder
	command.Env = append(os.Environ(), "LD_PRELOAD="+preload)
	output, err := command.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" ") {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

var packageFolder = must(os.Getwd())

func TestWhatReleasesStoredResumesAlike(t *testing.T) {
	records := must(filepath.Glob(filepath.Join(inTables(t), "*", "*.delivered.json")))
	if len(records) < len(storedJobs) {
		t.Fatalf("found %d records of %d jobs", len(records), len(storedJobs))
	}
	for _, record := range records {
		stem := strings.TrimSuffix(record, ".delivered.json")
		name := filepath.Base(stem)
		t.Run(filepath.Base(filepath.Dir(stem))+"/"+name, func(t *testing.T) {
			job := storedJob{storedJobs[name] + " --batch-size 3", pipebench}
			if strings.HasPrefix(name, "soma") && !besideTileDB(t) {
				return
			}
			want := decode[delivered](t, string(must(os.ReadFile(record))))
			if got := job.deliver(t, stem+".state.json"); got != want {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
			scan := job.savedScan()
			if scan == "" {
				return
			}
			saved := write(t, scan, must(os.ReadFile(stem+"."+scan)))
			if got := job.deliver(t, stem+".state.json", "--"+scan, saved); got != want {
				t.Errorf("with its saved %s, got  %+v\nwant %+v", scan, got, want)
			}
		})
	}
}

func TestAddRelease(t *testing.T) {
	if *release == "" {
		t.Skip("give -release and -release-binary to record a release")
	}
	folder := filepath.Join(inTables(t), *release)
	if err := os.Mkdir(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	released := program(*releaseBinary)
	for name, flags := range storedJobs {
		if !strings.HasPrefix(name, *releaseJobs) {
			continue
		}
		job, stem := storedJob{flags + " --batch-size 3", released}, filepath.Join(folder, name)
		stop := []string{"--world-size", "3", "--epoch", "1", "--max-steps", "2", "--save-state", stem + ".state.json"}
		if scan := job.savedScan(); scan != "" {
			stop = append(stop, "--"+scan, stem+"."+scan)
		}
		released(t, "cat "+job.flags, stop...)
		text := must(json.MarshalIndent(job.deliver(t, stem+".state.json"), "", "  "))
		if err := os.WriteFile(stem+".delivered.json", append(text, '\n'), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
