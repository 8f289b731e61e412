package remote_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/s3test"
	"github.com/millrace-io/millrace/source/remote"
)

const objectSize, pieceSize = 4<<20 + 77, 300_000

// A cached is a bucket with the objects "a" and "b", and a folder for a cache.
type cached struct {
	*testing.T
	s3test.Network
	dir, folder string
	contents    map[string][]byte
}

func newCached(t *testing.T) *cached {
	c := &cached{T: t, dir: t.TempDir(), folder: t.TempDir(), contents: map[string][]byte{}}
	c.put("a", 1)
	c.put("b", 2)
	s3test.Isolate(t, c.Serve(t, s3test.Folder(c.dir)))
	return c
}

func (c *cached) put(key string, seed byte) {
	c.contents[key] = noise(seed, objectSize)
	write(c.T, c.dir, key, c.contents[key])
	require.NoError(c, os.Chtimes(filepath.Join(c.dir, key), time.Time{}, time.Unix(int64(seed), 0)))
}

// open stands for a new process. It shares nothing but the folder with any other, not even its locks.
func (c *cached) open(size int64) *remote.Store {
	cache, err := remote.OpenCache(c.folder, size)
	require.NoError(c, err)
	return newStore(c.T, remote.Options{Cache: cache})
}

// epoch reads an object through each of the stores at once, in random pieces. It returns the share of it that the server sent.
func (c *cached) epoch(key string, stores ...*remote.Store) float64 {
	before := c.Sent.Load()
	var group errgroup.Group
	for i, store := range stores {
		file, err := store.Stat(c.Context(), "s3://data/"+key)
		require.NoError(c, err)
		order := rand.New(rand.NewPCG(uint64(before), uint64(i))).Perm(objectSize/pieceSize + 1)
		group.Go(func() error {
			for _, piece := range order {
				lo, hi := piece*pieceSize, min((piece+1)*pieceSize, objectSize)
				if got, err := read(c.Context(), file, lo, hi-lo); err != nil || !bytes.Equal(got, c.contents[key][lo:hi]) {
					return fmt.Errorf("bytes %d to %d differ: %w", lo, hi, err)
				}
			}
			return nil
		})
	}
	require.NoError(c, group.Wait())
	return float64(c.Sent.Load()-before) / objectSize
}

// files returns the cache's files and the room that they take. It checks that they are private.
func (c *cached) files() (paths []string, size int64) {
	require.NoError(c, filepath.Walk(c.folder, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path != c.folder {
			assert.Zero(c, info.Mode().Perm()&0o077, path)
		}
		if err == nil && !info.IsDir() {
			paths = append(paths, path)
			size += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	}))
	return paths, size
}

func TestRanksFetchABlockOnceBetweenThem(t *testing.T) {
	c := newCached(t)
	assert.InDelta(t, 1, c.epoch("a", c.open(0), c.open(0), c.open(0), c.open(0)), 1e-9)
	assert.Zero(t, c.epoch("a", c.open(0)))
	checkReads(t, c.open(0), "s3://data/b", c.contents["b"])
	paths, _ := c.files()
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.False(t, bytes.Contains(text, []byte(s3test.AccessKey)) || bytes.Contains(text, []byte("127.0.0.1")))
	}
}

func TestTheCacheNeverServesAnotherVersionOrAnotherServers(t *testing.T) {
	c := newCached(t)
	store := c.open(0)
	c.epoch("a", store)
	c.put("a", 3)
	assert.InDelta(t, 1, c.epoch("a", store), 1e-9)

	other := newCached(t)
	other.folder = c.folder
	other.put("a", 4)
	require.NoError(t, os.Chtimes(filepath.Join(other.dir, "a"), time.Time{}, time.Unix(3, 0))) // for the same ETag
	assert.InDelta(t, 1, other.epoch("a", other.open(0)), 1e-9)
}

func TestDamageCostsOnlyAFetch(t *testing.T) {
	for name, damage := range map[string]func(path string, text []byte) error{
		"removed": func(path string, _ []byte) error { return os.RemoveAll(filepath.Dir(path)) },
		"cut":     func(path string, text []byte) error { return os.Truncate(path, int64(len(text)/2)) },
		"noise":   func(path string, text []byte) error { return os.WriteFile(path, noise(9, len(text)), 0o600) },
		"one bit": func(path string, text []byte) error {
			text[len(text)/2] ^= 1
			return os.WriteFile(path, text, 0o600)
		},
		"a full disk": func(path string, _ []byte) error {
			_ = os.Remove(path)
			return os.Symlink("/dev/full", path)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCached(t)
			store := c.open(0)
			c.epoch("a", store)
			paths, _ := c.files()
			for _, path := range paths {
				text, _ := os.ReadFile(path)
				require.NoError(t, damage(path, text))
			}
			assert.Positive(t, c.epoch("a", store))
			c.epoch("a", c.open(0))
			assert.Equal(t, name != "a full disk", c.epoch("a", c.open(0)) == 0, "it is mended")
		})
	}
}

func TestAFullCacheKeepsWhatItsJobReadsAndDropsTheRest(t *testing.T) {
	c := newCached(t)
	const size = objectSize / 2
	for _, key := range []string{"a", "b"} {
		ranks := []*remote.Store{c.open(size), c.open(size)}
		c.epoch(key, ranks...)
		for _, store := range append(ranks, c.open(size)) {
			assert.InDelta(t, 0.55, c.epoch(key, store), 0.06)
		}
		_, used := c.files()
		assert.LessOrEqual(t, used, int64(size))
	}
	c.open(size / 4)
	_, used := c.files()
	assert.LessOrEqual(t, used, int64(size/4))
}

func TestACacheRefusesAFolderThatLeadsElsewhere(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.Symlink(t.TempDir(), filepath.Join(folder, fmt.Sprint("millrace-", os.Geteuid()))))
	_, err := remote.OpenCache(folder, 0)
	assert.ErrorContains(t, err, "not a folder of your own")
}
