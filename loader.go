// Package millrace streams shuffled, balanced training batches, as Arrow records, from the tables that you have.
//
//	chunk → shuffle → partition → read → mix → rebatch → transform → rebatch → prefetch queue → trainer
//	└─── row ranges, no data ───┘ └ pool ┘└pool┘           └─ pool ─┘
//
// A [Loader] is the usual composition of those stages, all of which are public, and takes a [Stage] of your own
// among them. It promises that:
//
//   - over all ranks, an epoch delivers each row exactly once, unless the tail policy says otherwise;
//   - ranks differ by at most one row, and take the same number of steps;
//   - the output depends on the data, the seed, the epoch, the rank, the world size and the sizes, and never on
//     workers, memory, the machine or timing;
//   - a [State] resumes exactly, on any world size;
//   - an error arrives in its place in the stream, and never looks like the end of an epoch.
//
// [Options.GlobalBatchSize] makes the output the same on any world size. [Options.Weights] blends sources, and
// [Options.Sample] draws rows at other rates than once an epoch.
//
// A chunk is adjacent rows that move together. A window is chunks whose rows are permuted together. A step is one
// delivered batch.
package millrace

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/diagnosis"
	"github.com/millrace-io/millrace/internal/fitting"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/internal/shelf"
	"github.com/millrace-io/millrace/internal/sizing"
	"github.com/millrace-io/millrace/prefetch"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/stage"
	"github.com/millrace-io/millrace/transform"
)

// A Loader streams one rank's share of a source, an epoch at a time. Its methods may be called from any goroutine.
type Loader struct {
	*engine
	cleanup runtime.Cleanup
}

// An engine is all of a loader that its goroutines refer to, so that a loader that is dropped unclosed can be collected.
type engine struct {
	src    source.Source
	opts   Options
	schema *arrow.Schema

	bound                transform.Bound
	fitter               *fitting.Fitter
	closeFits            func()
	afterMix, afterBatch userStages

	sizes    sizing.Sizes
	budget   sizing.Budget
	draw     *drawing // nil with a plain order
	identity checkpoint.Identity
	// schemaDigest is that of the transforms' output.
	schemaDigest string
	// fresh is the start of an epoch that no state has begun.
	fresh position

	windowMem, batchMem memory.Allocator
	pools               []*pool.Pool
	shelf               *shelf.Shelf

	meters          stage.Meters
	transformClocks transform.Clocks
	clock           prefetch.Clock
	traffic         source.Traffic
	tally           tally
	probe           *diagnosis.Probe

	deliveredMu sync.Mutex
	delivered   position // after the last step that the trainer took

	// These change under mu, which is held while a batch is waited for. To get it in time, cancel run first.
	mu      sync.Mutex
	run     atomic.Pointer[run]
	open    atomic.Int64             // the id of the epoch that has batches left, or 0
	openMu  sync.Mutex               // also held to change open
	origin  atomic.Pointer[position] // where the loader was made to start, or last sought
	resumed atomic.Pointer[position] // the same, until an epoch is started
	started int64                    // how many epochs have been, which gives each its id
	closed  bool
}

// New returns a loader of src, which must stay open until the loader is closed. It reads no data, unless a transform
// must see it first.
func New(src source.Source, opts Options) (*Loader, error) {
	return NewContext(context.Background(), src, opts)
}

// NewContext is [New] with a context for binding the transforms.
func NewContext(ctx context.Context, src source.Source, opts Options) (*Loader, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	if opts.RowIDs {
		var err error
		if src, err = source.WithRowIDs(src); err != nil {
			return nil, err
		}
	}
	e := &engine{src: src, opts: opts.withDefaults()}
	if err := e.describeStages(ctx); err != nil {
		return nil, err
	}
	if err := e.findTables(ctx); err != nil {
		return nil, err
	}
	if err := e.bind(ctx); err != nil {
		return nil, err
	}
	if err := e.prepare(); err != nil {
		return nil, errors.Join(err, e.bound.Close())
	}
	e.makeAllocators()
	e.shelf = shelf.New(e.windowMem, e.budget.Shelf)

	l := &Loader{engine: e}
	closeDropped := func(e *engine) {
		go e.close() // there is no caller to return an error to
	}
	l.cleanup = runtime.AddCleanup(l, closeDropped, e)
	return l, nil
}

// bind binds the transforms, which fits them.
func (e *engine) bind(ctx context.Context) error {
	var resumed *checkpoint.Checkpoint
	if e.opts.Resume != nil {
		resumed = &e.opts.Resume.stored
	}
	e.fitter = fitting.New(e.opts.Fitted, resumed)
	return stage.Catch(func() (err error) {
		e.bound, err = transform.Chain(e.opts.Transforms...).Bind(ctx, e.fitter.Input(e.src, e.scan))
		return err
	})
}

// prepare makes the plan, and finds where to start.
func (e *engine) prepare() (err error) {
	if err := e.checkTail(); err != nil {
		return err
	}
	e.schema = e.bound.Schema
	if e.opts.Tail == Pad {
		e.schema = transform.WithPadding(e.schema)
	}
	order, err := e.plan()
	if err != nil {
		return err
	}
	e.identity = e.identify()
	e.schemaDigest = checkpoint.SchemaDigest(e.bound.Schema)
	if err := e.findStart(order); err != nil {
		return err
	}
	e.countSources()
	e.probe = e.newProbe()
	e.closeFits, err = e.fitter.Agree(e.src, e.identity.Data, e.opts.IndependentFit)
	return err
}

// checkTail refuses a tail policy that does not suit the transforms' output.
func (e *engine) checkTail() error {
	opts := e.opts
	if opts.Tail == Pad && e.bound.Schema.HasField(transform.PaddingColumn) {
		return fmt.Errorf("the tail is pad, but there is a column %q already; rename it or leave it out", transform.PaddingColumn)
	}
	needsEqualSteps := opts.WorldSize > 1 && opts.Tail != Uneven
	if e.bound.ChangesRows && needsEqualSteps && opts.Steps == 0 {
		return fmt.Errorf("%s can change the row count, so %d ranks could not keep equal steps; "+
			"select the rows with a filter instead, fix the number of steps, or set the tail to uneven", e.bound.Name, opts.WorldSize)
	}
	return nil
}

// makeAllocators keeps windows outside the Go heap, where they do not raise the collector's target. What the trainer can
// reach is on the heap, where forgetting to release it is safe. Without a shuffle, that includes the windows.
func (e *engine) makeAllocators() {
	if e.opts.Allocator != nil {
		e.windowMem, e.batchMem = e.opts.Allocator, e.opts.Allocator
		return
	}
	b := e.budget
	heap := pool.Heap().Within(b.Batches)
	mapped := pool.Mapped(min(b.Windows, b.Ahead) / 3 * 2).Within(max(b.Buffers-b.Batches, b.Windows))
	e.pools = []*pool.Pool{heap, mapped}
	e.windowMem, e.batchMem = mapped, heap
	if e.opts.NoShuffle {
		e.windowMem = heap.Within(b.Buffers)
	}
}

func (e *engine) findStart(order ordering) (err error) {
	if e.fresh, err = e.beginning(order); err != nil {
		return err
	}
	var at position
	if e.opts.Resume != nil {
		at, err = e.resumeAndSkip(e.opts.Resume.stored, e.opts.SkipSteps)
	} else {
		at, err = e.skip(e.fresh, e.opts.SkipSteps)
	}
	if err != nil {
		return err
	}
	e.startFrom(at)
	return nil
}

// Schema returns the schema of the batches.
func (l *Loader) Schema() *arrow.Schema { return l.schema }

// Close stops the pipeline, waits for it and frees its memory. Batches that were delivered stay valid. It does not
// close the source.
func (l *Loader) Close() error {
	l.cleanup.Stop()
	return l.close()
}

func (e *engine) close() error {
	e.interrupt()
	defer e.mu.Unlock()
	if e.closed {
		return nil
	}
	e.closed = true
	e.stop()
	e.shelf.Clear()
	for _, p := range e.pools {
		p.Close()
	}
	e.probe.Close()
	e.closeFits()
	return e.bound.Close()
}
