package cache

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/internal/parallel"
	"github.com/millrace-io/millrace/partition"
)

const (
	// blockSize is small, so that reading a page's header fetches little more.
	blockSize = 8 << 10
	sumSize   = 4
	// maxFetches limits the requests of one read.
	maxFetches = 16
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	edges      = sync.Pool{New: func() any { return new([2][blockSize]byte) }}
)

// A read is one call of ReadAt, widened to whole blocks. Its ranges are of the object's bytes.
type read struct {
	cache  *Cache
	object Object
	file   *os.File
	seed   uint32
	wanted partition.Range
	whole  partition.Range
	edges  *[2][blockSize]byte // the bytes of whole that are not wanted
	parts  Parts               // of whole
	locked bool
}

func (c *Cache) startRead(o Object, p []byte, offset int64) (*read, error) {
	hash := sha256.Sum256([]byte(o.Key))
	path := filepath.Join(c.folder, hex.EncodeToString(hash[:16])+entrySuffix)
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // marks it as read; at worst it is dropped too early
	r := &read{cache: c, object: o, file: file, seed: binary.LittleEndian.Uint32(hash[16:]), edges: edges.Get().(*[2][blockSize]byte)}
	r.wanted = partition.Range{Lo: offset, Hi: offset + int64(len(p))}
	r.whole = partition.Range{Lo: offset / blockSize * blockSize, Hi: min(roundUp(r.wanted.Hi), o.Size)}
	r.parts = Parts{r.edges[0][:r.wanted.Lo-r.whole.Lo], p, r.edges[1][:r.whole.Hi-r.wanted.Hi]}
	return r, nil
}

func (r *read) close() {
	if r.locked {
		unlock(r.file, 0, 0)
	}
	r.file.Close()
	edges.Put(r.edges)
}

func roundUp(size int64) int64 { return intmath.CeilDiv(size, blockSize) * blockSize }

func (r *read) run(ctx context.Context) error {
	missing := r.load(r.whole)
	keep := len(missing) > 0 && !r.cache.isFull()
	if keep {
		// Whoever holds the lock is fetching some of the same blocks.
		span := partition.Range{Lo: missing[0].Lo, Hi: missing[len(missing)-1].Hi}
		r.locked = lock(ctx, r.file, unix.F_WRLCK, span.Lo, span.Len()) == nil
		missing = r.load(span)
	}
	var missed int64
	for _, run := range missing {
		missed += run.Intersect(r.wanted).Len()
	}
	r.cache.Missed.Add(missed)
	r.cache.Hit.Add(r.wanted.Len() - missed)
	if len(missing) == 0 {
		return nil
	}
	return parallel.For(ctx, maxFetches, len(missing), func(ctx context.Context, i int) error {
		run := missing[i]
		if !keep {
			run = run.Intersect(r.wanted)
		}
		err := r.object.Fetch(ctx, r.cut(run), run.Lo)
		if err == nil && keep {
			r.cache.store(ctx, run.Len(), func() error { return r.write(run) })
		}
		return err
	})
}

func (r *read) cut(run partition.Range) Parts {
	return r.parts.Cut(run.Lo-r.whole.Lo, run.Hi-r.whole.Lo)
}

// sumsAt and dataAt return the places in the file of a run's checksums and of its bytes.
func (r *read) sumsAt(run partition.Range) int64 { return run.Lo / blockSize * sumSize }
func (r *read) dataAt(run partition.Range) int64 {
	return roundUp(roundUp(r.object.Size)/blockSize*sumSize) + run.Lo
}

// sum returns a block's checksum, which is never 0.
func (r *read) sum(block partition.Range) uint32 {
	sum := r.seed + uint32(block.Lo/blockSize)
	for _, part := range r.cut(block) {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return max(sum, 1)
}

// load reads a run of blocks from the file, and returns the runs within it that are not there, or not right.
func (r *read) load(run partition.Range) (missing []partition.Range) {
	sums := make([]byte, roundUp(run.Len())/blockSize*sumSize)
	_, _ = r.file.ReadAt(sums, r.sumsAt(run)) // what cannot be read fails its checksum
	loaded := false
	for at := run.Lo; at < run.Hi; at += blockSize {
		block, want := partition.Range{Lo: at, Hi: min(at+blockSize, run.Hi)}, binary.LittleEndian.Uint32(sums)
		sums = sums[sumSize:]
		if want != 0 && !loaded {
			rest := partition.Range{Lo: at, Hi: run.Hi}
			_, _ = unix.Preadv(int(r.file.Fd()), r.cut(rest), r.dataAt(rest))
			loaded = true
		}
		switch last := len(missing) - 1; {
		case want != 0 && want == r.sum(block):
		case last >= 0 && missing[last].Hi == at:
			missing[last].Hi = block.Hi
		default:
			missing = append(missing, block)
		}
	}
	return missing
}

func (r *read) write(run partition.Range) error {
	at := r.dataAt(run)
	for _, part := range r.cut(run) {
		if _, err := r.file.WriteAt(part, at); err != nil {
			return err
		}
		at += int64(len(part))
	}
	var sums []byte
	for at := run.Lo; at < run.Hi; at += blockSize {
		sums = binary.LittleEndian.AppendUint32(sums, r.sum(partition.Range{Lo: at, Hi: min(at+blockSize, run.Hi)}))
	}
	_, err := r.file.WriteAt(sums, r.sumsAt(run))
	return err
}
