package source

import (
	"context"
	"sync"

	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source/internal/ledger"
	"github.com/millrace-io/millrace/stage"
)

const (
	// minSplitBytes is the smallest read that is cut to stay within the budget.
	minSplitBytes = 256 << 10

	// Skipping rows is cheaper than decoding them if they take minGapBytes, and gapBytesForEachColumn.
	minGapBytes, gapBytesForEachColumn = 2 << 10, 512
)

// A readTask is one request of a window. The task with no ranges computes the window's order instead.
type readTask struct {
	window *Window
	req    Request
	last   bool // of its window

	cost     Cost  // by the layout, of the rows that the window delivers
	expected int64 // the bytes that it is likely to allocate for rows

	// In a thin pass, wanted says which of the window's rows are kept. Otherwise it is nil.
	wanted func() []bool
	first  int64 // the number in the window of req's first row
	skips  bool  // it asks the source for only the wanted rows

	fetchLease *stage.Lease // for cost.Fetched
	read       *ledger.Read // nil until it is admitted
}

// Admit waits for the budgets. If the round ends first, the task goes on without them, and does nothing.
func (t *readTask) Admit(ctx context.Context) error {
	_ = t.reserve(t.window.pass.round.ctx)
	return stage.Cause(ctx)
}

func (t *readTask) reserve(ctx context.Context) error {
	if err := t.window.ahead.Grow(ctx, t.cost.Bytes); err != nil {
		return err
	}
	if err := t.fetchLease.Grow(ctx, t.cost.Fetched); err != nil {
		return err
	}
	t.read = t.window.account.Queue()
	return t.read.Reserve(ctx, t.expected)
}

func (t *readTask) Release() {
	if t.read != nil {
		t.read.Finish()
	}
	t.fetchLease.Release()
	t.window.Release()
}

// rowsAt returns the request for the rows from lo up to hi, counted through the ranges.
func (req Request) rowsAt(lo, hi int64) Request {
	req.Ranges = partition.Cut(req.Ranges, partition.Range{Lo: lo, Hi: hi})
	return req
}

// statedBytes returns the size of a request's rows by the layout, but at least a byte for each.
func (r *reader) statedBytes(req Request) float64 {
	return float64(max(r.index.Cost(req).Bytes, partition.Rows(req.Ranges)))
}

// shuffledTasks lists the tasks of a window with the given requests: one for its order, and then its reads.
func (r *reader) shuffledTasks(w *Window, requests []Request) []*readTask {
	windowRows := partition.Rows(w.Piece.Window.Chunks)
	indexBytes := w.Piece.Positions.Len() * costs.IndexBytes
	order := &readTask{cost: Cost{Bytes: indexBytes}, expected: indexBytes}
	if w.pass.thin {
		order.wanted = sync.OnceValue(w.thin)
		order.expected += windowRows * thinBytes
	}
	tasks := []*readTask{order}

	delivered := min(float64(w.Piece.Positions.Len())/float64(windowRows), 1)
	borrow := r.countFiles(requests) <= maxLenders
	var first int64
	for _, whole := range requests {
		skips := w.pass.thin && r.worthSkipping(whole, w.pass.scale, delivered)
		allocated := w.pass.scale // for each stated byte
		cuts := r.countCuts(whole, r.Memory/4)
		if w.pass.thin {
			allocated *= delivered
			if !skips {
				allocated += w.pass.scale
			}
			cuts = r.cutsInThinPass(whole, allocated)
		}
		for _, req := range r.split(whole, cuts) {
			if borrow {
				req.Borrow = w.borrow
			}
			tasks = append(tasks, &readTask{
				req:      req,
				cost:     r.charge(req, delivered, w.pass.thin),
				expected: int64(allocated * r.statedBytes(req)),
				wanted:   order.wanted,
				first:    first,
				skips:    skips,
			})
			first += partition.Rows(req.Ranges)
		}
	}
	return tasks
}

func (r *reader) inOrderTask(req Request, scale float64) *readTask {
	task := &readTask{req: req, cost: r.charge(req, 1, false), expected: int64(scale * r.statedBytes(req))}
	if scale > maxTrustedScale {
		// Such rows also make steps that are longer than planned, so reading ahead leaves most of the room to those.
		const roomShare = 4
		weight := max(roomShare*float64(r.Ahead)/float64(r.capacity), 1)
		task.cost.Bytes = int64(weight * float64(task.expected))
	}
	return task
}

// worthSkipping reports whether the rows between those that a pass delivers are too large to decode and drop.
func (r *reader) worthSkipping(req Request, scale, delivered float64) bool {
	rowBytes := max(scale, 1) * r.statedBytes(req) / float64(partition.Rows(req.Ranges))
	gapBytes := rowBytes * (1/delivered - 1)
	return gapBytes >= float64(max(minGapBytes, gapBytesForEachColumn*r.src.Schema().NumFields()))
}

// countFiles returns an upper bound on the number of files that ascending requests touch.
func (r *reader) countFiles(requests []Request) int {
	groups := r.index.layout.Groups
	firstFile := groups[requests[0].Group].File
	lastFile := groups[requests[len(requests)-1].Group].File
	return min(len(requests), lastFile-firstFile+1)
}

// charge returns what a request counts for by the layout, when a fraction of its rows is delivered.
func (r *reader) charge(req Request, delivered float64, thin bool) Cost {
	cost := r.index.Cost(req)
	cost.Stored = int64(delivered * float64(cost.Stored))
	if thin {
		cost.Bytes = int64(delivered * float64(cost.Bytes))
	}
	if r.index.layout.Readers == 0 { // a local file is fetched a page at a time
		cost.Fetched = 0
	}
	return cost
}

// split cuts a request into equal ones.
func (r *reader) split(req Request, cuts int64) []Request {
	rows := partition.Rows(req.Ranges)
	n := min(cuts+1, rows)
	parts := make([]Request, n)
	for i := range n {
		parts[i] = req.rowsAt(i*rows/n, (i+1)*rows/n)
	}
	return parts
}

// countCuts returns how often to cut a request, so that the workers can share it and, as far as its pages allow, each
// part has at most maxBytes.
func (r *reader) countCuts(req Request, maxBytes int64) int64 {
	cost := r.index.Cost(req)
	bytes := max(cost.Bytes, cost.Stored)
	forSpeed := bytes / costs.ReadBytes
	forMemory := bytes / max(maxBytes, minSplitBytes)
	if overhead := r.index.layout.Groups[req.Group].Overhead; overhead > 0 {
		// Cuts for speed may add a sixteenth to what is fetched. Cuts for memory may go down to about a page.
		forSpeed = min(forSpeed, cost.Stored/(16*overhead))
		forMemory = min(forMemory, cost.Stored/overhead-1)
	}
	return max(forSpeed, forMemory)
}

// cutsInThinPass is countCuts for a pass that allocates some bytes for each stated one. The reads share the quarter of
// the budget that the kept rows leave, with as much again for scratch memory.
func (r *reader) cutsInThinPass(req Request, allocated float64) int64 {
	room := r.capacity / 4
	toShare := r.countCuts(req, r.Memory/4/int64(2*r.Workers))
	return max(toShare, int64(allocated*r.statedBytes(req))/room)
}

// cutsInOrder is countCuts for rows that are not shuffled.
func (r *reader) cutsInOrder(req Request) int64 {
	return max(r.countCuts(req, r.Memory/4), int64(r.statedBytes(req))/(r.capacity/2))
}

// maxTrustedScale is how far rows may pass their stated size before a read in order is cut by the measured one.
const maxTrustedScale = 2

// rowsInOrder returns how many of a request's rows one read in order should take.
func (r *reader) rowsInOrder(req Request, scale float64) int64 {
	rows := partition.Rows(req.Ranges)
	if scale <= maxTrustedScale {
		return rows
	}
	return max(int64(float64(rows)*float64(r.correctedReadBytes())/(scale*r.statedBytes(req))), 1)
}

// correctedReadBytes returns the size to aim for where the layout has proved wrong. It grows with the pages, each of
// which is decoded again by every read that needs a row of it.
func (r *reader) correctedReadBytes() int64 {
	return min(max(r.ledger.Scratch(), costs.ReadBytes/2), r.capacity/6)
}
