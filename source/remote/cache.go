package remote

import "github.com/millrace-io/millrace/source/remote/internal/cache"

// A Cache keeps what stores fetch in a local folder, under each object's version. All of a user's processes on a machine may
// share the folder, and fetch each block once between them. It needs Linux, and has nothing to close.
type Cache struct{ blocks *cache.Cache }

// OpenCache returns the cache in a folder, which it makes if need be. It takes at most size bytes of the disk; zero means half
// of the room that there is.
//
// A full cache drops only objects that nobody has read since it was opened. So open it once for all the sources of a job.
func OpenCache(folder string, size int64) (*Cache, error) {
	blocks, err := cache.Open(folder, size)
	if err != nil {
		return nil, err
	}
	return &Cache{blocks}, nil
}

// CacheStats count the bytes that were read through one [Cache].
type CacheStats struct {
	Hit    int64 `json:"hit_bytes"`
	Missed int64 `json:"missed_bytes"`
}

// Stats returns the counts so far.
func (c *Cache) Stats() CacheStats {
	return CacheStats{Hit: c.blocks.Hit.Load(), Missed: c.blocks.Missed.Load()}
}
