package millrace

import (
	"errors"
	"fmt"
	"os"
	"strconv"
)

// ErrNoLauncher is returned by [FromLauncher] in a process that no launcher started.
var ErrNoLauncher = errors.New("no launcher has set a rank; start with torchrun, mpirun, srun or an indexed Job, or give the rank and the world size")

// launchers are in order of precedence: one that is started by another comes before it. A Slurm batch script has a
// rank without being one of the tasks, so only a job step counts.
var launchers = []struct{ marker, rank, worldSize string }{
	{"RANK", "RANK", "WORLD_SIZE"},
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
	{"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
	{"JOB_COMPLETION_INDEX", "JOB_COMPLETION_INDEX", "WORLD_SIZE"},
}

// FromLauncher returns the rank and the world size that torchrun, Open MPI, Slurm's srun or a Kubernetes indexed Job
// put in the environment. Kubernetes gives no world size, so such a Job must set WORLD_SIZE to its completions.
func FromLauncher() (rank, worldSize int, err error) {
	for _, launcher := range launchers {
		if os.Getenv(launcher.marker) == "" {
			continue
		}
		rankText, sizeText := os.Getenv(launcher.rank), os.Getenv(launcher.worldSize)
		rank, rankErr := strconv.Atoi(rankText)
		worldSize, sizeErr := strconv.Atoi(sizeText)
		if rankErr != nil || sizeErr != nil || rank < 0 || rank >= worldSize {
			return 0, 0, fmt.Errorf("%s is %q and %s is %q; set the second to the number of ranks, and the first to a number below it",
				launcher.rank, rankText, launcher.worldSize, sizeText)
		}
		return rank, worldSize, nil
	}
	return 0, 0, ErrNoLauncher
}
