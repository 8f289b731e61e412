package source

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/machine"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source/internal/ledger"
	"github.com/millrace-io/millrace/stage"
)

// ReadOptions configure [Read]. None of them changes the rows or their order.
type ReadOptions struct {
	// Workers is the number of reads in flight. The default is one for each core.
	Workers int
	// Memory is the budget for windows and for decoding them, in bytes; the default is 1 GiB. It counts what the reads
	// really allocate. A window that is larger is read in several passes, each of which keeps only the rows that are next.
	Memory int64
	// Ahead is how far to read ahead, in bytes as the layout estimates them. The default is two thirds of Memory, which
	// leaves [Mix] room to decode narrow columns.
	Ahead int64
	// Fetching is the budget for the bytes that have been fetched from a remote source and are not yet decoded; the
	// default is 256 MiB. A read that is larger runs alone.
	Fetching int64
	// Allocator holds the windows. The default reuses buffers on the Go heap.
	Allocator memory.Allocator
	// Coded lets a shuffled window keep a dictionary-encoded column as codes, which [Mix] moves faster than values. Such
	// a column is a dictionary array in the window's Records, so leave it off if a stage of your own looks at those.
	Coded bool
	// Traffic, if set, counts the bytes that the stage reads.
	Traffic *Traffic
}

// Traffic counts stored bytes. Fetched over Needed is the read amplification.
type Traffic struct {
	// Fetched is what the reads took from storage. Needed is the stored size of the rows that they delivered.
	Fetched, Needed atomic.Int64
	// Passes is the most passes that a window has been found to need.
	Passes atomic.Int64
	// Parts, if it has an entry for each of a blend's sources, counts their reads apart.
	Parts []PartTraffic
}

// PartTraffic counts the reads of one of a blend's sources.
type PartTraffic struct {
	// Fetched is in bytes, and Busy in nanoseconds.
	Rows, Fetched, Busy atomic.Int64
}

// Read adds the stage that reads each piece's window from src, on a pool of workers. It is the one place where a
// pipeline waits for the budget.
func Read(in *stage.Stream[partition.Piece], src Source, opts ReadOptions) *stage.Stream[*Window] {
	opts.Workers = cmp.Or(opts.Workers, machine.Workers())
	opts.Memory = cmp.Or(opts.Memory, 1<<30)
	opts.Ahead = cmp.Or(opts.Ahead, max(opts.Memory/3*2, 1))
	opts.Fetching = cmp.Or(opts.Fetching, 256<<20)
	opts.Allocator = pool.Or(opts.Allocator)
	opts.Traffic = cmp.Or(opts.Traffic, new(Traffic))
	capacity := max(opts.Memory, costs.MinWindowMemory)
	r := &reader{
		ReadOptions: opts,
		src:         src,
		index:       NewIndex(src),
		capacity:    capacity,
		ledger:      ledger.New(capacity),
		aheadBudget: stage.NewBudget(opts.Ahead),
		fetchBudget: stage.NewBudget(opts.Fetching),
	}

	d := &dispatcher{reader: r, in: in}
	tasks := stage.Loop(in, stage.Config{}, d.run)
	parts := stage.Map(tasks, stage.Config{Name: readStage, Workers: opts.Workers, Depth: 4 * opts.Workers}, r.read)
	return stage.Each(parts, stage.Config{}, r.assemble)
}

const readStage = "read"

type reader struct {
	ReadOptions
	src   Source
	index Index

	capacity    int64 // of the ledger
	ledger      *ledger.Ledger
	aheadBudget *stage.Budget
	fetchBudget *stage.Budget

	overall   tally // of every read, for shuffled windows, which draw from the whole source
	inOrder   trend
	assembled atomic.Int64 // the pieces before this number will not be read again
}

// A windowPart is the result of a readTask.
type windowPart struct {
	window       *Window
	records      []arrow.RecordBatch
	kept, latest measure // of all its records, and of its last attempt
	last         bool
	// err is not the stage's error yet, since the part may belong to a round that is over.
	err error
}

func (p windowPart) Release() {
	Result{Records: p.records}.Release()
	p.window.Release()
}

func (p windowPart) Size() (rows, bytes int64) {
	for _, record := range p.records {
		rows += record.NumRows()
		bytes += gather.RecordSize(record)
	}
	return rows, bytes
}

// assemble adds a part's records to its window, and emits the window after its last part. If the window turns out not
// to fit, it ends the round.
func (r *reader) assemble(part windowPart, emit func(*Window) bool) error {
	w := part.window
	pass := w.pass
	if pass.round.isOver() {
		return nil
	}
	pass.kept.add(part.kept)
	if errors.Is(part.err, errOverfull) {
		pass.round.end(&restart{piece: pass.piece, row: w.Piece.Row, scale: pass.largerScale(r.capacity)})
		return nil
	}
	if part.err != nil {
		return &stage.Error{Stage: readStage, Err: part.err}
	}
	for _, record := range part.records {
		if record.NumRows() > 0 {
			record.Retain()
			w.Records = append(w.Records, record)
			w.rows += record.NumRows()
		}
	}
	if !part.last {
		return nil
	}

	r.inOrder.add(part.latest)
	if w.Piece.Window.InOrder && w.rows < w.Piece.Positions.Len() { // only its first rows fitted
		w.Piece = w.Piece.Slice(partition.Range{Lo: w.Piece.Row, Hi: w.Piece.Row + w.rows})
		pass.round.end(&restart{piece: pass.piece, row: w.Piece.Row + w.rows})
	}
	r.assembled.Store(pass.piece)
	close(pass.assembled)
	w.Retain()
	emit(w)
	return nil
}
