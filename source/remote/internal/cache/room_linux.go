package cache

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// This file keeps the cache within its size. The ledger is a file with one number, which is never less than the room that the
// entries take. A writer adds to it first, and whoever finds it full counts the entries afresh.
//
// A full cache keeps what it has for as long as a job reads it. A shuffled epoch reads each block once, so dropping the least
// recently used would drop nearly every block before it is read again.

const (
	entrySuffix = ".blocks"
	ledgerName  = "ledger"
	// The ledger's bytes that are locked: one to change its number, and one that writers share and that counting excludes.
	numberLock, writersLock = 0, 1
	// overhead covers the pages of the table and of the file system that a write may add.
	overhead = 2 * blockSize
	// fullFor is how long a process stores nothing after it has found no room.
	fullFor = 10 * time.Second
)

var errFull = errors.New("the cache is full")

func (c *Cache) isFull() bool { return time.Now().UnixNano() < c.fullUntil.Load() }

// store calls write if there is room for size bytes.
func (c *Cache) store(ctx context.Context, size int64, write func() error) {
	size += size/blockSize*sumSize + overhead
	err := c.writeWithin(ctx, size, write)
	if errors.Is(err, errFull) && !c.isFull() && c.makeRoom(ctx, size, c.opened) == nil {
		err = c.writeWithin(ctx, size, write)
	}
	if err != nil && ctx.Err() == nil {
		c.fullUntil.Store(time.Now().Add(fullFor).UnixNano())
	}
}

func (c *Cache) writeWithin(ctx context.Context, size int64, write func() error) error {
	return c.withLedger(ctx, unix.F_RDLCK, func(ledger *os.File) error {
		if err := lock(ctx, ledger, unix.F_WRLCK, numberLock, 1); err != nil {
			return err
		}
		used, ok := readNumber(ledger)
		if !ok || used+size > c.size {
			return errFull
		}
		if err := writeNumber(ledger, used+size); err != nil {
			return err
		}
		unlock(ledger, numberLock, 1)
		return write()
	})
}

// makeRoom counts the entries, and drops those that were last read before a time until size bytes fit with some to spare.
func (c *Cache) makeRoom(ctx context.Context, size int64, before time.Time) error {
	return c.withLedger(ctx, unix.F_WRLCK, func(ledger *os.File) error {
		if used, ok := readNumber(ledger); ok && size > 0 && used+size <= c.size { // another has made room
			return nil
		}
		entries, used := c.entries()
		slices.SortFunc(entries, func(a, b entry) int { return a.read.Compare(b.read) })
		for _, e := range entries {
			if used+size > c.size-c.size/16 && e.read.Before(before) && os.Remove(e.path) == nil {
				used -= e.size
			}
		}
		return writeNumber(ledger, used)
	})
}

// withLedger calls use while it holds the writers' lock in the given way.
func (c *Cache) withLedger(ctx context.Context, kind int16, use func(*os.File) error) error {
	ledger, err := os.OpenFile(filepath.Join(c.folder, ledgerName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer ledger.Close()
	defer unlock(ledger, 0, 0)
	if err := lock(ctx, ledger, kind, writersLock, 1); err != nil {
		return err
	}
	return use(ledger)
}

// readNumber reports false for a ledger that is new or damaged. The number is stored along with its complement.
func readNumber(ledger *os.File) (int64, bool) {
	var b [16]byte
	_, err := ledger.ReadAt(b[:], 0)
	number := binary.LittleEndian.Uint64(b[:])
	return int64(number), err == nil && binary.LittleEndian.Uint64(b[8:]) == ^number
}

func writeNumber(ledger *os.File, number int64) error {
	b := binary.LittleEndian.AppendUint64(nil, uint64(number))
	_, err := ledger.WriteAt(binary.LittleEndian.AppendUint64(b, ^uint64(number)), 0)
	return err
}

// An entry is the file of one object.
type entry struct {
	path string
	size int64 // on the disk
	read time.Time
}

// entries returns all entries, and the room that they and the ledger take.
func (c *Cache) entries() (all []entry, used int64) {
	const statBlock = 512
	listed, _ := os.ReadDir(c.folder)
	for _, item := range listed {
		if info, err := item.Info(); err == nil && strings.HasSuffix(item.Name(), entrySuffix) {
			stat := info.Sys().(*syscall.Stat_t)
			all = append(all, entry{filepath.Join(c.folder, item.Name()), stat.Blocks * statBlock, info.ModTime()})
			used += stat.Blocks * statBlock
		}
	}
	return all, used + overhead
}
