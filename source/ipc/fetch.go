package ipc

import (
	"cmp"
	"context"
	"runtime/debug"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/files"
)

const (
	localGap      = 2 << 10   // reading this much between two extents costs less than another read
	remoteGap     = 64 << 10  // likewise, for a request
	remoteRequest = 8 << 20   // longer extents are fetched in parts
	requests      = 16        // in flight for one read
	smallestMap   = 256 << 10 // less is faster to copy
)

// A fetcher takes bytes from a file for one read.
type fetcher struct {
	ctx     context.Context
	file    *file
	reader  files.Reader
	mem     memory.Allocator
	borrow  func(source.Lender)
	held    []held // ascending
	fetched atomic.Int64
}

// A held extent is in memory.
type held struct {
	extent
	buffer *memory.Buffer
	mapped bool
}

func (h *held) view(e extent) []byte { return h.buffer.Bytes()[e.Lo-h.Lo : e.Hi-h.Lo : e.Hi-h.Lo] }

func byStart(a, b extent) int { return cmp.Compare(a.Lo, b.Lo) }

// fetch calls use with a fetcher, and returns how many bytes it fetched. A file that changed meanwhile explains any
// other error.
func (f *file) fetch(ctx context.Context, req source.Request, use func(*fetcher) error) (fetched int64, err error) {
	reader, err := f.stored.Open(ctx)
	if err != nil {
		return 0, err
	}
	in := &fetcher{ctx: ctx, file: f, reader: reader, mem: req.Mem, borrow: req.Borrow}
	defer func() {
		in.release()
		fetched, err = in.fetched.Load(), cmp.Or(reader.Close(), err)
	}()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer recoverDamage(&err)
	return 0, use(in)
}

func (in *fetcher) release() {
	for _, h := range in.held {
		h.buffer.Release()
	}
	in.held = in.held[:0]
}

func (in *fetcher) read(p []byte, offset int64) error {
	in.fetched.Add(int64(len(p)))
	return in.reader.ReadAt(in.ctx, p, offset)
}

// prefetch brings extents into memory, joining those that are near as long as the gaps take no more than spare bytes.
// Nothing may be held yet. It reorders them.
func (in *fetcher) prefetch(extents []extent, spare int64) error {
	slices.SortFunc(extents, byStart)
	gap := int64(localGap)
	if in.file.stored.Remote() {
		gap = remoteGap
	}
	spare = max(spare, gap)
	joined := extents[:0]
	for _, e := range extents {
		if last := len(joined) - 1; last >= 0 && e.Lo-joined[last].Hi <= max(min(gap, spare), 64) {
			spare -= max(0, e.Lo-joined[last].Hi)
			joined[last].Hi = max(joined[last].Hi, e.Hi)
		} else {
			joined = append(joined, extent{Lo: e.Lo &^ 7, Hi: e.Hi}) // so that buffers keep their alignment
		}
	}
	type request struct {
		into   []byte
		offset int64
	}
	var reads []request
	for _, e := range joined {
		if buffer := in.mapping(e); buffer != nil {
			in.held = append(in.held, held{e, buffer, true})
			continue
		}
		buffer := pool.Buffer(in.mem, int(e.Len()))
		in.held = append(in.held, held{e, buffer, false})
		for at := int64(0); at < e.Len(); at += remoteRequest {
			reads = append(reads, request{buffer.Bytes()[at:min(at+remoteRequest, e.Len())], e.Lo + at})
		}
	}
	return in.spread(len(reads), true, func(i int) error { return in.read(reads[i].into, reads[i].offset) })
}

// spread calls f for each number below n: many at once if it fetches from a remote file, and otherwise in turn.
func (in *fetcher) spread(n int, fetches bool, f func(i int) error) error {
	if !fetches || !in.file.stored.Remote() || n == 1 {
		for i := range n {
			if err := f(i); err != nil {
				return err
			}
		}
		return nil
	}
	var group errgroup.Group
	var failed atomic.Bool
	group.SetLimit(requests)
	for i := 0; i < n && !failed.Load(); i++ {
		group.Go(func() (err error) {
			defer func() { failed.CompareAndSwap(false, err != nil) }()
			defer recoverDamage(&err)
			return f(i)
		})
	}
	return group.Wait()
}

// mapping returns a buffer that lasts as long as any record needs it, or nil if the extent is to be read instead.
func (in *fetcher) mapping(e extent) *memory.Buffer {
	mapper, ok := in.reader.(files.Mapper)
	if !ok || in.borrow == nil || e.Len() < smallestMap {
		return nil
	}
	mapping, err := mapper.Map(e.Lo, int(e.Len()))
	if err != nil { // as on some network disks
		return nil
	}
	in.borrow(mapping.File)
	in.fetched.Add(e.Len())
	return memory.NewBufferWithAllocator(mapping.Bytes, unmapper{unmap: mapping.Unmap})
}

// An unmapper is the allocator of a mapping.
type unmapper struct {
	memory.Allocator
	unmap func()
}

func (u unmapper) Free([]byte) { u.unmap() }

// holding returns what holds an extent, or nil.
func (in *fetcher) holding(e extent) *held {
	i := sort.Search(len(in.held), func(i int) bool { return in.held[i].Hi >= e.Hi })
	if i == len(in.held) || in.held[i].Lo > e.Lo {
		return nil
	}
	return &in.held[i]
}

// A sharing says what a buffer may point into.
type sharing int

const (
	own    sharing = iota // nothing: it will be changed
	shared                // what else was fetched
	lent                  // that, or a mapping
)

// take returns an extent as a buffer.
func (in *fetcher) take(e extent, how sharing) (*memory.Buffer, error) {
	h := in.holding(e)
	if h != nil && (how == lent || how == shared && !h.mapped) && e.Lo%8 == 0 {
		return memory.SliceBuffer(h.buffer, int(e.Lo-h.Lo), int(e.Len())), nil
	}
	if h == nil && how == lent && e.Lo%8 == 0 {
		if buffer := in.mapping(e); buffer != nil {
			return buffer, nil
		}
	}
	return in.fill(e.Len(), func(b []byte) error {
		if h == nil {
			return in.read(b, e.Lo)
		}
		copy(b, h.view(e))
		return nil
	})
}

// fill returns a new buffer that f has written, and frees it if f fails or panics.
func (in *fetcher) fill(size int64, f func([]byte) error) (*memory.Buffer, error) {
	buffer := pool.Buffer(in.mem, int(size))
	defer buffer.Release()
	if err := f(buffer.Bytes()); err != nil {
		return nil, err
	}
	buffer.Retain()
	return buffer, nil
}
