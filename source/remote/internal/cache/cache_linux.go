package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

const (
	// maxOpen limits the reads that have a file open.
	maxOpen = 128
	// lockPatience is how long another process may hold a lock before it is taken to be stopped.
	lockPatience = 30 * time.Second
	lockPoll     = time.Millisecond
)

// A Cache is one process's use of a folder.
type Cache struct {
	// Hit and Missed count the bytes that were asked for.
	Hit, Missed atomic.Int64

	folder    string
	size      int64
	opened    time.Time
	slots     *semaphore.Weighted
	fullUntil atomic.Int64 // the time, in nanoseconds, up to which nothing is stored
}

// Open returns the cache in a private folder below parent. A size of zero means half of the room that there is.
func Open(parent string, size int64) (*Cache, error) {
	if size < 0 {
		return nil, fmt.Errorf("the cache's size is %d; give a positive one", size)
	}
	folder, err := filepath.Abs(filepath.Join(parent, fmt.Sprint("millrace-", os.Geteuid())))
	if err == nil {
		err = makePrivate(folder)
	}
	var disk unix.Statfs_t
	if err == nil {
		err = unix.Statfs(folder, &disk)
	}
	if err != nil {
		return nil, fmt.Errorf("the cache cannot be used: %w; give another folder", err)
	}
	c := &Cache{folder: folder, opened: time.Now(), slots: semaphore.NewWeighted(maxOpen)}
	_, used := c.entries()
	c.size = cmp.Or(size, (int64(disk.Bavail)*int64(disk.Bsize)+used)/2) //nolint:unconvert // its type differs by machine
	if used > c.size {                                                   // an earlier job had a larger one
		_ = c.makeRoom(context.Background(), 0, time.Now())
	}
	return c, nil
}

func makePrivate(folder string) error {
	if err := os.MkdirAll(filepath.Dir(folder), 0o777); err != nil {
		return err
	}
	if err := os.Mkdir(folder, 0o700); !errors.Is(err, os.ErrExist) {
		return err
	}
	info, err := os.Lstat(folder)
	if err != nil {
		return err
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a folder of your own", folder)
	}
	return os.Chmod(folder, 0o700)
}

// ReadAt fills p from an offset of an object, and fetches what the cache lacks. It fails only if a fetch does.
func (c *Cache) ReadAt(ctx context.Context, o Object, p []byte, offset int64) error {
	if len(p) == 0 {
		return nil
	}
	if err := c.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.slots.Release(1)
	r, err := c.startRead(o, p, offset)
	if err != nil {
		c.Missed.Add(int64(len(p)))
		return o.Fetch(ctx, Parts{p}, offset)
	}
	defer r.close()
	return r.run(ctx)
}

// lock takes a lock on some bytes of a file, until the file is closed or its process ends.
func lock(ctx context.Context, file *os.File, kind int16, start, length int64) error {
	for began := time.Now(); ; time.Sleep(lockPoll) {
		err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: start, Len: length})
		if !errors.Is(err, unix.EAGAIN) || ctx.Err() != nil || time.Since(began) > lockPatience {
			return err
		}
	}
}

// unlock gives up a file's locks. Closing alone leaves them to any child that is being started.
func unlock(file *os.File, start, length int64) {
	_ = lock(context.Background(), file, unix.F_UNLCK, start, length)
}
