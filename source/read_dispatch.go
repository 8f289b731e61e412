package source

import (
	"context"
	"errors"
	"io"
	"iter"
	"math"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/stage"
)

// A dispatcher cuts pieces into passes that are expected to fit in memory, and emits their tasks.
//
// It works in rounds. A round lasts until a pass turns out to be too large. All later passes are then dropped, which
// frees their memory, and the next round plans again from that pass with what has been measured.
type dispatcher struct {
	*reader
	in   *stage.Stream[partition.Piece]
	emit func(*readTask) bool

	pieces []partition.Piece // that may have to be read again
	first  int64             // the number of pieces[0]

	round *round
	last  *pass // the latest of this round, or nil
}

// A round is the passes that were planned since the last restart.
type round struct {
	ctx     context.Context
	cancel  context.CancelFunc
	restart atomic.Pointer[restart]
}

// A restart says where the next round begins.
type restart struct {
	piece, row int64
	scale      float64 // for that piece, or 0 for the usual one
}

func (r *round) isOver() bool { return r.ctx.Err() != nil }

func (r *round) end(next *restart) {
	r.restart.Store(next)
	r.cancel()
}

// A pass is one reading of a piece's window, for some or all of the piece's rows. It fills one [Window].
type pass struct {
	round  *round
	piece  int64   // its number
	thin   bool    // it keeps only the rows that it delivers
	scale  float64 // the real bytes that are expected for each stated one
	stated float64 // the bytes of the rows that it keeps, by the layout

	kept      measure // so far; the dispatcher may read it once assembled is closed
	assembled chan struct{}
}

// largerScale returns the scale to plan with after a pass has not fitted. It follows what was measured, but only so far
// as to leave from about a half to a tenth of the rows, since the first reads may not be typical.
func (p *pass) largerScale(capacity int64) float64 {
	filling := float64(capacity) / p.stated
	return min(max(p.kept.scale(), 1.4*filling), 8*filling)
}

// run is the stage. It takes pieces from the stream itself, so that the end of a round can interrupt the wait.
func (d *dispatcher) run(ctx context.Context, _ iter.Seq2[partition.Piece, error], emit func(*readTask) bool) error {
	d.emit = emit
	var scale float64
	for {
		d.last = nil
		d.round = new(round)
		d.round.ctx, d.round.cancel = context.WithCancel(ctx)
		err := d.dispatchRound(scale)
		d.round.cancel()

		next := d.round.restart.Load()
		if next == nil {
			return err
		}
		d.forget(next.piece)
		d.pieces[0] = d.pieces[0].Slice(partition.Range{Lo: next.row, Hi: math.MaxInt64})
		scale = next.scale
	}
}

// dispatchRound returns when the round is over, or when the input has ended and all of it is assembled. The first
// piece is planned with the given scale, unless that is 0.
func (d *dispatcher) dispatchRound(scale float64) error {
	for number := d.first; !d.round.isOver(); number++ {
		d.forget(d.assembled.Load())
		if number == d.first+int64(len(d.pieces)) {
			piece, err := d.in.Next(d.round.ctx)
			if err != nil {
				d.awaitLast()
				if errors.Is(err, io.EOF) {
					return nil
				}
				return err
			}
			d.pieces = append(d.pieces, piece)
		}
		if piece := d.pieces[number-d.first]; piece.Window.InOrder {
			d.dispatchInOrder(piece, number)
		} else {
			d.dispatchShuffled(piece, number, scale)
		}
		scale = 0
	}
	return stage.Cause(d.round.ctx)
}

// forget drops the pieces before a number.
func (d *dispatcher) forget(number int64) {
	if number > d.first {
		d.pieces = d.pieces[number-d.first:]
		d.first = number
	}
}

// awaitLast waits until the latest pass is assembled, and reports whether the round goes on.
func (d *dispatcher) awaitLast() bool {
	if d.last != nil {
		select {
		case <-d.last.assembled:
		case <-d.round.ctx.Done():
		}
	}
	return !d.round.isOver()
}

// dispatchShuffled emits a piece in as many passes as the budget requires. Each is sized by what the one before kept.
func (d *dispatcher) dispatchShuffled(piece partition.Piece, number int64, scale float64) {
	windowRows := piece.Window.Len()
	picked := pickedShare(piece.Window)
	requests := d.index.Requests(piece.Window.Chunks)
	var stated float64
	for _, req := range requests {
		stated += picked * d.statedBytes(req)
	}
	if scale == 0 {
		scale = d.expectedScale(stated, windowRows)
	}
	end := piece.Row + piece.Positions.Len()
	for row := piece.Row; ; {
		windowPasses := costs.Passes(int64(stated*scale)+windowRows*costs.IndexBytes, d.Memory)
		d.Traffic.Passes.Store(max(d.Traffic.Passes.Load(), windowPasses))

		// What is left of a window needs only its part of the passes.
		passes := intmath.CeilDiv(min(windowPasses, windowRows)*(end-row), windowRows)
		rows := partition.Range{Lo: row, Hi: row + intmath.CeilDiv(end-row, passes)}
		p := &pass{piece: number, thin: windowPasses > 1 || picked < 1, scale: scale, stated: stated}
		if p.thin {
			p.stated *= float64(rows.Len()) / float64(windowRows)
		}
		w := d.newWindow(piece.Slice(rows), p)
		d.emitTasks(w, d.shuffledTasks(w, requests))

		row = rows.Hi
		if row == end || !d.awaitLast() {
			return
		}
		scale = max(p.kept.scale(), scale/maxScaleFall)
	}
}

// pickedShare returns the share of its chunks' rows that a window holds. A few that it does not pick are held all the
// same, since dropping them costs a copy of the rest.
func pickedShare(w partition.Window) float64 {
	const nearlyAll = 0.8
	share := float64(w.Len()) / float64(partition.Rows(w.Chunks))
	if share >= nearlyAll {
		return 1
	}
	return share
}

// expectedScale returns the scale for a window of some stated bytes. The layout states plain values, and codes may take
// far less. So until something is measured, such a window is taken to fit, which at worst wastes one budget of reading.
func (d *dispatcher) expectedScale(stated float64, rows int64) float64 {
	scale := d.overall.scale()
	room := float64(d.Memory - rows*costs.IndexBytes)
	mayBeCoded := d.Coded && slices.ContainsFunc(d.src.Schema().Fields(), func(f arrow.Field) bool { return gather.Codable(f.Type) })
	if mayBeCoded && d.overall.isEmpty() && room >= float64(2*rows) {
		return min(scale, room/stated)
	}
	return scale
}

// dispatchInOrder emits a piece as a window for each read. Batches are slices of such a window and keep it alive, so it
// must be small.
func (d *dispatcher) dispatchInOrder(piece partition.Piece, number int64) {
	row := piece.Row
	for _, whole := range d.index.Requests(partition.Cut(piece.Window.Chunks, piece.Positions)) {
		for _, req := range d.split(whole, d.cutsInOrder(whole)) {
			rows := partition.Rows(req.Ranges)
			for done := int64(0); done < rows && !d.round.isOver(); {
				scale := d.inOrder.scale()
				n := min(d.rowsInOrder(req, scale), rows-done)
				w := d.newWindow(piece.Slice(partition.Range{Lo: row, Hi: row + n}), &pass{piece: number, scale: scale})
				d.emitTasks(w, []*readTask{d.inOrderTask(req.rowsAt(done, done+n), scale)})
				done += n
				row += n
			}
		}
	}
}

func (d *dispatcher) newWindow(piece partition.Piece, p *pass) *Window {
	p.round = d.round
	p.assembled = make(chan struct{})
	d.last = p
	return &Window{Piece: piece, mem: d.Allocator, pass: p, account: d.ledger.Open(), ahead: d.aheadBudget.Lease()}
}

// emitTasks emits the tasks that fill a window, unless the round ends first.
func (d *dispatcher) emitTasks(w *Window, tasks []*readTask) {
	w.Retain()
	defer w.Release()
	for i, task := range tasks {
		w.Retain()
		task.window = w
		task.fetchLease = d.fetchBudget.Lease()
		task.last = i == len(tasks)-1
		if !d.emit(task) || d.round.isOver() {
			return
		}
	}
}
