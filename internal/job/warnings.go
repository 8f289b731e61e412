package job

import (
	"fmt"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/human"
	"github.com/millrace-io/millrace/internal/option"
)

// Warnings returns what a user should be told about a loader before it runs. They spell options in the given style.
func Warnings(loader *millrace.Loader, style option.Style) []string {
	warnings := []string{}
	name := func(name string) string { return option.Name(name).In(style) }
	plan := loader.Plan()
	if given, byDefault, bad := loader.MixesBadly(); bad {
		warnings = append(warnings, fmt.Sprintf(
			"chunks of %s in windows of %s mix sorted data badly: a rank's batch has %.0f%% of a true shuffle's entropy and the "+
				"global batch %.0f%%, where the defaults give %.0f%% and %.0f%%; start without %s and %s, or a state that holds them",
			human.Count(plan.ChunkSize, "row"), human.Number(plan.WindowSize), 100*given.Rank, 100*given.Global,
			100*byDefault.Rank, 100*byDefault.Global, name("chunk_size"), name("window_size")))
	}
	const maxRereading = 1.5
	if plan.Rereading > maxRereading {
		warnings = append(warnings, fmt.Sprintf(
			"the ranks share %s, so one may read %.1f times its share; start the run with %s that the world size divides",
			human.Count(plan.Lanes, "lane"), plan.Rereading, name("lanes")))
	}
	if plan.Memory < plan.LeastMemory {
		cost := "it may be exceeded"
		if plan.Passes > 1 {
			cost = fmt.Sprintf("each window may be read in %d passes", plan.Passes)
		}
		warnings = append(warnings, fmt.Sprintf(
			"the memory budget of %s is below the %s that one window and its batches need, so %s; raise %s, or lower %s, which may mix less",
			human.Size(plan.Memory), human.Size(plan.LeastMemory), cost, name("memory"), name("window_size")))
	}
	return warnings
}
