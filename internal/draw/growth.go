package draw

import (
	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/partition"
)

// A growth is a stream after files were added. The lap in progress takes in the new files' rows, and later laps cover
// all files.
type growth struct {
	older stream
	left  partition.Range // the positions in older of the rest of its lap
	added *laps           // over the new files; only its first lap is used
	later *laps
	// after puts the new rows after the old ones, as values in order need. Otherwise they are spread among them.
	after bool
}

func (p *Plan) newGrowth(older stream, source int, change checkpoint.Change, oldFiles, files fileSet) *growth {
	table := p.job.Tables[p.stored.Sources[source].Number]
	newFiles := oldFiles.others()
	for i := range newFiles {
		newFiles[i] = newFiles[i] && files[i]
	}
	added := *change.Newer
	added.LapRows = added.Start - change.End
	added.Start = change.End
	return &growth{
		older: older,
		left:  partition.Range{Lo: change.From, Hi: change.End},
		added: p.newLaps(source, table, newFiles, added),
		later: p.newLaps(source, table, files, *change.Newer),
		after: p.stored.OrderBy != "" || p.job.NoShuffle,
	}
}

// growthBlock is the number of positions in which old rows are followed by their share of new ones.
const growthBlock = 1 << 10

// oldRowsBefore returns how many old rows come before a position of the lap in progress, counted from its start, and the
// position up to which rows of the same kind follow.
func (g *growth) oldRowsBefore(position int64) (old int64, isOld bool, until int64) {
	all := g.later.start - g.left.Lo
	block := partition.Range{Hi: all}
	if !g.after {
		block.Lo = position - position%growthBlock
		block.Hi = min(block.Lo+growthBlock, all)
	}
	oldBefore := intmath.Scale(block.Lo, g.left.Len(), all)
	oldInBlock := intmath.Scale(block.Hi, g.left.Len(), all) - oldBefore
	if position < block.Lo+oldInBlock {
		return oldBefore + position - block.Lo, true, block.Lo + oldInBlock
	}
	return oldBefore + oldInBlock, false, block.Hi
}

// locate returns the stream that gives a position before the later laps, and its positions from there on that follow in
// one run.
func (g *growth) locate(position int64) (stream, partition.Range) {
	position -= g.left.Lo
	old, isOld, until := g.oldRowsBefore(position)
	run := partition.Range{Hi: until - position}
	if isOld {
		return g.older, run.Shift(g.left.Lo + old)
	}
	return g.added, run.Shift(g.added.start + position - old)
}

func (g *growth) walk(w *walk, positions partition.Range) {
	for positions.Len() > 0 && positions.Lo < g.later.start {
		from, run := g.locate(positions.Lo)
		run.Hi = min(run.Hi, run.Lo+positions.Len())
		from.walk(w, run)
		positions.Lo += run.Len()
	}
	g.later.walk(w, positions)
}

func (g *growth) segmentEnd(position, lanes int64) int64 {
	switch {
	case position >= g.later.start:
		return g.later.segmentEnd(position, lanes)
	case !g.after:
		return g.later.start
	}
	from, run := g.locate(position)
	return position + min(from.segmentEnd(run.Lo, lanes), run.Hi) - run.Lo
}

func (g *growth) lapEnd(position int64) int64 { return g.later.lapEnd(position) }
