package source

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source/internal/ledger"
	"github.com/millrace-io/millrace/stage"
)

// A Window is the data for one piece of the plan, on its way from [Read] to [Mix]. It holds its share of the memory
// budget until it is released.
type Window struct {
	Piece partition.Piece
	// Records hold at least the piece's rows, in stored order.
	Records []arrow.RecordBatch

	order []byte // a uint32 for each of the piece's rows: its number in Records; nil if they are in order
	rows  int64  // that were read
	mem   memory.Allocator
	refs  atomic.Int32

	pass    *pass
	account *ledger.Account // for the bytes that it really holds
	ahead   *stage.Lease    // for those that the layout estimates

	lenders sync.Map    // the Lenders that Records point into
	foreign atomic.Bool // some read allocated far less than its rows take
}

// maxLenders is the most files that a window may borrow from, since each is checked after every copy.
const maxLenders = 32

func (w *Window) borrow(lender Lender) { w.lenders.Store(lender, nil) }

// isBorrowed reports whether records point into a lender. A source may also borrow only to decompress.
func (w *Window) isBorrowed() bool {
	for range w.lenders.Range {
		return w.foreign.Load()
	}
	return false
}

// copying runs a copy out of the window. If borrowed storage has changed, that is the error, whatever the copy did.
func (w *Window) copying(run func() error) error {
	err := stage.Catch(run)
	for lender := range w.lenders.Range {
		if changed := lender.(Lender).Unchanged(); changed != nil {
			return changed
		}
	}
	return err
}

// Retain adds a reference.
func (w *Window) Retain() { w.refs.Add(1) }

// Release gives up a reference. The last one frees the records and the budget.
func (w *Window) Release() {
	if w.refs.Add(-1) == 0 {
		w.releaseRecords()
		if w.order != nil {
			w.mem.Free(w.order)
		}
		w.account.Close()
		w.ahead.Release()
	}
}

func (w *Window) releaseRecords() {
	Result{Records: w.Records}.Release()
	w.Records = nil
}

// numberBytes is the size of a row's number in a window.
const numberBytes = 4

// shuffle computes the order, for Records that hold the whole window.
func (w *Window) shuffle() {
	rows := w.Piece.Window.Len()
	whole := pool.Dirty(w.mem, numberBytes*int(rows))
	w.Piece.Window.Order(pool.Cast[uint32](whole))
	positions := w.Piece.Positions
	if positions.Len() == rows {
		w.order = whole
		return
	}
	defer w.mem.Free(whole)
	w.order = pool.Dirty(w.mem, numberBytes*int(positions.Len()))
	copy(w.order, whole[numberBytes*positions.Lo:])
}

// thinBytes is the scratch memory that [Window.thin] takes for each row of the window's chunks.
const thinBytes = 2

// thin computes the order for Records that hold only the piece's rows, and returns which rows of the window those are.
func (w *Window) thin() (kept []bool) {
	w.shuffle()
	order := pool.Cast[uint32](w.order)
	kept = make([]bool, partition.Rows(w.Piece.Window.Chunks))
	words := make([]uint64, len(kept)/64+1)
	for _, row := range order {
		kept[row] = true
		words[row/64] |= 1 << (row % 64)
	}
	keptBefore := make([]uint32, len(words))
	for i := 1; i < len(words); i++ {
		keptBefore[i] = keptBefore[i-1] + uint32(bits.OnesCount64(words[i-1]))
	}
	for i, row := range order {
		earlierInWord := words[row/64] & (1<<(row%64) - 1)
		order[i] = keptBefore[row/64] + uint32(bits.OnesCount64(earlierInWord))
	}
	return kept
}

// locate finds each row of order in records of the given lengths, and writes its place to rows.
func locate(rows []gather.Row, order []uint32, lengths []uint32) {
	const stride = 256
	starts := make([]uint32, len(lengths)+1)
	var hints []uint32 // the record that holds every stride'th row
	for part, n := range lengths {
		starts[part+1] = starts[part] + n
		for uint32(len(hints))*stride < starts[part+1] {
			hints = append(hints, uint32(part))
		}
	}
	for i, row := range order {
		part := hints[row/stride]
		for starts[part+1] <= row {
			part++
		}
		rows[i] = gather.Row{Part: part, Index: row - starts[part]}
	}
}
