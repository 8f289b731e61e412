package millrace_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-io/millrace"
)

func TestFromLauncher(t *testing.T) {
	const names = "RANK WORLD_SIZE OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE SLURM_PROCID SLURM_NTASKS SLURM_STEP_NUM_TASKS JOB_COMPLETION_INDEX"
	for environment, want := range map[string]string{
		"RANK=2 WORLD_SIZE=8": "2 8 <nil>",
		"RANK=5 WORLD_SIZE=8 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2":    "5 8 <nil>",
		"OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3 SLURM_PROCID=0": "1 3 <nil>",
		"SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4":                        "3 4 <nil>",
		"JOB_COMPLETION_INDEX=0 WORLD_SIZE=2":                          "0 2 <nil>",
		"SLURM_PROCID=0 SLURM_NTASKS=4":                                "no launcher",
		"JOB_COMPLETION_INDEX=1":                                       `WORLD_SIZE is ""`,
		"RANK=8 WORLD_SIZE=8":                                          `RANK is "8"`,
	} {
		for name := range strings.FieldsSeq(names) {
			t.Setenv(name, "")
		}
		for setting := range strings.FieldsSeq(environment) {
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
		}
		if got := fmt.Sprint(millrace.FromLauncher()); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", environment, got, want)
		}
	}
}
