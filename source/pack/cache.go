package pack

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxCached limits the documents that a packer remembers the places of. Each takes from 8 to 24 bytes.
const maxCached = 4 << 20

// A cache keeps what was worked out for the groups that were read last, and always the latest one.
type cache[T any] struct {
	mu      sync.Mutex
	entries *simplelru.LRU[int, *entry[T]]
	rows    int64
}

type entry[T any] struct {
	rows int64

	mu    sync.Mutex // held while the value is made, so that reads of one group wait for each other
	value T
	made  bool
}

func newCache[T any]() *cache[T] {
	c := new(cache[T])
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ int, e *entry[T]) { c.rows -= e.rows }) // only a size below 1 fails
	return c
}

// get returns the value of a group of some documents, which compute makes if it is not there.
func (c *cache[T]) get(group int, rows int64, compute func() (T, error)) (_ T, err error) {
	e := c.entry(group, rows)
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.made {
		e.value, err = compute()
		e.made = err == nil
	}
	return e.value, err
}

func (c *cache[T]) entry(group int, rows int64) *entry[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.entries.Get(group); ok {
		return e
	}
	for c.rows > 0 && c.rows+rows > maxCached {
		c.entries.RemoveOldest()
	}
	e := &entry[T]{rows: rows}
	c.entries.Add(group, e)
	c.rows += rows
	return e
}
