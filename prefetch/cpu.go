package prefetch

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// CPU is a process's use of the processors. Its times are summed over the threads, the trainer's included.
type CPU struct {
	// Cores is how many it may use at once.
	Cores int
	// Used is time on a core, and Queued time spent ready to run while none was free. Only Linux counts the second.
	Used, Queued time.Duration
}

// Sub returns what happened since an earlier reading.
func (c CPU) Sub(earlier CPU) CPU {
	c.Used -= earlier.Used
	c.Queued = max(c.Queued-earlier.Queued, 0) // a thread that ends takes its count with it
	return c
}

// MarshalJSON implements [json.Marshaler]. Times are in seconds.
func (c CPU) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{"cores": c.Cores, "used_seconds": c.Used.Seconds(), "queued_seconds": c.Queued.Seconds()})
}

func readCPU() CPU {
	c := CPU{Cores: min(runtime.GOMAXPROCS(0), runtime.NumCPU()), Used: processTime()}
	const tasks = "/proc/self/task"
	threads, _ := os.ReadDir(tasks)
	for _, thread := range threads {
		var running, queued time.Duration
		text, _ := os.ReadFile(filepath.Join(tasks, thread.Name(), "schedstat"))
		if _, err := fmt.Sscan(string(text), &running, &queued); err == nil {
			c.Queued += queued
		}
	}
	return c
}
