package job

import (
	"context"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/prefetch"
	"github.com/millrace-io/millrace/source/remote"
)

func (j *Job) openCache(speed Speed) (err error) {
	if speed.Cache != "" {
		j.cache, err = remote.OpenCache(speed.Cache, int64(speed.CacheSize))
	}
	return about("cache", err)
}

// CacheStats returns what was read through the cache, or nil if there is none.
func (j *Job) CacheStats() *remote.CacheStats {
	if j.cache == nil {
		return nil
	}
	return new(j.cache.Stats())
}

// Diagnose is [millrace.Loader.Diagnose], and also advises a cache if remote storage holds the trainer up.
func (j *Job) Diagnose(ctx context.Context, loader *millrace.Loader, stats millrace.Stats) prefetch.Verdict {
	verdict := loader.Diagnose(ctx, stats)
	if verdict.Bottleneck == "read" && j.remote && j.cache == nil {
		verdict.Advice = "Give the cache a local folder, so that later epochs and this machine's other ranks need not fetch again. " + verdict.Advice
	}
	return verdict
}
