package draw

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
)

// A reference works out a weighted run one row at a time, with lists and sorts. It shares with the plan only the keys and
// the counts of each round.
type reference struct {
	job     Job
	chunks  []int64
	streams [][]card
}

// A card is a row in a stream. Cards of one segment have the same number.
type card struct{ row, segment int64 }

// spreadList deals things into two halves, and takes from those in turn.
func spreadList[T any](key random.Key, node uint64, things []T) (all []T) {
	if len(things) <= 1 {
		return things
	}
	n := len(things)
	evens, odds := things[:(n+1)/2], things[(n+1)/2:]
	if key.At(node)&1 == 1 {
		odds, evens = things[:n/2], things[n/2:]
	}
	evens, odds = spreadList(key, 2*node, evens), spreadList(key, 2*node+1, odds)
	for i := range n {
		all = append(all, [][]T{evens, odds}[i%2][i/2])
	}
	return all
}

// extend adds laps to a source's stream until it has n rows.
func (r *reference) extend(source int, n int64) {
	table := r.job.Tables[source]
	for int64(len(r.streams[source])) < n {
		lap := int64(len(r.streams[source])) / table.Layout.Rows()
		key := random.Key(random.NewKey(r.job.Seed, 0, random.ForLap, int64(source), 0).At(uint64(lap)))
		var fulls, shorts [][]card
		for _, group := range table.rows {
			var cards []card
			for row := group.Lo; row < group.Hi; row++ {
				cards = append(cards, card{row, lap})
			}
			for chunk := range slices.Chunk(cards, int(r.chunks[source])) {
				if int64(len(chunk)) == r.chunks[source] {
					fulls = append(fulls, chunk)
				} else {
					shorts = append(shorts, chunk)
				}
			}
		}
		order := spreadList(random.Key(key.At(0)), 1, fulls)
		for i, short := range slices.Backward(spreadList(random.Key(key.At(1)), 1, shorts)) {
			order = slices.Insert(slices.Clone(order), (i+1)*len(fulls)/(len(shorts)+1), short)
		}
		r.streams[source] = append(r.streams[source], slices.Concat(order...)...)
	}
}

// A held card is in a lane.
type held struct {
	card
	source int
	lane   int64
}

// deal returns the cards at a round's positions.
func (r *reference) deal(round placed) []held {
	lanes := round.Lanes
	var laneOf []int64 // for each place on the line
	var coarse int64
	for _, source := range round.Coarse {
		coarse += round.Counts[source]
	}
	for coarse >= lanes {
		block := min(round.Granule, coarse/lanes)
		for lane := range lanes {
			laneOf = append(laneOf, slices.Repeat([]int64{lane}, int(block))...)
		}
		coarse -= block * lanes
	}
	for position := round.First; int64(len(laneOf)) < sum(round.Counts); position++ {
		laneOf = append(laneOf, position%lanes)
	}

	hands := make([][][]held, lanes) // by lane and source
	for lane := range hands {
		hands[lane] = make([][]held, len(round.Counts))
	}
	line := slices.Clone(round.Coarse)
	for source := range round.Counts {
		if !slices.Contains(line, source) {
			line = append(line, source)
		}
	}
	for _, source := range line {
		position := round.starts[source]
		r.extend(source, position+round.Counts[source])
		run := r.streams[source][position:][:round.Counts[source]]
		for segment := range runsOf(run, func(a, b card) bool { return a.segment == b.segment }) {
			owners := slices.Sorted(slices.Values(laneOf[:len(segment)]))
			laneOf = laneOf[len(segment):]
			for piece := range runsOf(owners, func(a, b int64) bool { return a == b }) {
				cards := slices.Clone(segment[:len(piece)])
				permute(pieceKey{key: random.NewKey(r.job.Seed, 0, random.ForPiece, int64(source))}, position, cards)
				for _, c := range cards {
					hands[piece[0]][source] = append(hands[piece[0]][source], held{c, source, piece[0]})
				}
				segment = segment[len(piece):]
				position += int64(len(piece))
			}
		}
	}

	ordered := make([][]held, lanes)
	for lane, hand := range hands {
		ordered[lane] = merge(random.Key(random.Key(round.Key).At(uint64(lane))), hand)
	}
	var all []held
	for position := round.First; position < round.positions().Hi; position++ {
		lane := &ordered[position%lanes]
		all = append(all, (*lane)[0])
		*lane = (*lane)[1:]
	}
	return all
}

// merge sorts a lane's cards by the tick at which each is due.
func merge(key random.Key, hand [][]held) []held {
	hand = slices.DeleteFunc(hand, func(cards []held) bool { return len(cards) == 0 })
	var counts []int64
	for _, cards := range hand {
		counts = append(counts, int64(len(cards)))
	}
	times := newInterleaving(key, counts, rowByRow)
	type due struct{ tick, source int64 }
	var all []due
	for source, pace := range times.parts {
		for turn := range pace.rows {
			all = append(all, due{(pace.firstTime + turn*pace.interval) >> times.shift, int64(source)})
		}
	}
	slices.SortStableFunc(all, func(a, b due) int { return cmp.Compare(a.tick, b.tick) })
	first := key.Below(0, uint64(len(all)))
	var merged []held
	for _, next := range slices.Concat(all[first:], all[:first]) {
		merged = append(merged, hand[next.source][0])
		hand[next.source] = hand[next.source][1:]
	}
	return merged
}

// putBack moves the cards that a round did not deliver behind those that it did, in the segments that it had begun.
func (r *reference) putBack(round placed, delivered, left []held) {
	for source, start := range round.starts {
		run := r.streams[source][start:][:round.Counts[source]]
		place := func(c held) int { return slices.IndexFunc(run, func(in card) bool { return in.segment == c.segment }) }
		ofSource := func(cards []held) []held {
			return slices.DeleteFunc(slices.Clone(cards), func(c held) bool { return c.source != source })
		}
		used, lastBegun := ofSource(delivered), -1
		for _, c := range used {
			lastBegun = max(lastBegun, place(c))
		}
		rest := slices.DeleteFunc(ofSource(left), func(c held) bool { return place(c) > lastBegun })
		slices.SortFunc(rest, func(a, b held) int {
			return cmp.Or(cmp.Compare(place(a), place(b)), cmp.Compare(a.lane, b.lane), cmp.Compare(a.row, b.row))
		})
		var places []int
		for _, c := range rest {
			places = append(places, place(c))
		}
		for i, c := range rest { // what is left of a segment is one of its own
			run[len(used)+i] = card{c.row, -1 - start<<20 - int64(places[i])}
		}
	}
}

// plannedRows returns the rows at an epoch's positions, from the pieces of every rank.
func plannedRows(t *testing.T, plan *Plan, epoch *Epoch) []int64 {
	rows := make([]int64, epoch.steps.end())
	for rank := range int(plan.job.WorldSize) {
		share, err := plan.Share(epoch.number, rank)
		require.NoError(t, err)
		for piece := range epoch.Pieces(share, rank, partition.Range{Hi: share.Rows}) {
			for i, row := range piece.SourceRows() {
				rows[share.position(piece.Row+int64(i))] = row
			}
		}
	}
	return rows
}

func randomLayout(rng *rand.Rand, sources int) (layout source.Layout) {
	for number := range sources {
		groups := 1 + rng.IntN(4)
		for range groups {
			layout.Groups = append(layout.Groups, source.Group{File: number, Rows: 12 + rng.Int64N(1<<rng.IntN(9))})
		}
		layout.Files = append(layout.Files, source.File{Digest: uint64(number)})
		layout.Parts = append(layout.Parts, source.Part{Name: fmt.Sprint(number), Files: 1, Groups: groups})
	}
	return layout
}

func randomSchedule(rng *rand.Rand, sources int) (schedule []checkpoint.Weights) {
	for step := int64(0); step < 100; step += 1 + rng.Int64N(60) {
		weights := make([]float64, sources)
		for i := range weights {
			weights[i] = math.Pow(rng.Float64(), 4)
		}
		schedule = append(schedule, checkpoint.Weights{Step: step, Shares: Normalised(weights)})
	}
	return schedule
}

func TestThePlanIsThatOfASequentialReference(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 3))
		sources := 1 + rng.IntN(20)
		job := Job{Tables: Tables(randomLayout(rng, sources), true, nil), Seed: rng.Int64(), WindowSize: 20 + rng.Int64N(1500), BatchSize: 4, Steps: 25}
		ref := reference{job: job, streams: make([][]card, sources)}
		for range sources {
			ref.chunks = append(ref.chunks, 1+rng.Int64N(30))
		}
		options := checkpoint.Draw{}
		if seed%2 == 0 {
			options.GlobalBatchSize, options.Lanes = 48, []int64{1, 4, 6, 12}[rng.IntN(4)]
		}

		var saved checkpoint.Checkpoint
		for leg := range 6 {
			job.WorldSize = []int64{1, 2, 3, 4, 6, 12}[rng.IntN(6)]
			options.Weights = randomSchedule(rng, sources)
			stored, err := Describe(job, options)
			require.NoError(t, err)
			stored = stored.WithChunkSizes(ref.chunks)
			if saved.Draw != nil {
				stored, err = Resume(job, stored, saved, Allowed{Weights: true})
				require.NoError(t, err)
			}
			if stored.Origin == nil && saved.Draw != nil { // one source, whose weight cannot change
				break
			}
			plan, err := New(job, stored)
			require.NoError(t, err)
			epoch, err := plan.Epoch(saved.Epoch)
			require.NoError(t, err)

			steps := 1 + rng.Int64N(job.Steps-saved.Step)
			var want []int64
			for round := range epoch.rounds(0) {
				cards := ref.deal(round)
				taken := min(steps*plan.stepRows-round.First, int64(len(cards)))
				for _, c := range cards[:taken] {
					want = append(want, c.row)
				}
				if taken < int64(len(cards)) {
					ref.putBack(round, cards[:taken], cards[taken:])
					break
				}
			}
			require.True(t, slices.Equal(want, plannedRows(t, plan, epoch)[:len(want)]), "seed %d, leg %d", seed, leg)

			saved.Draw, saved.WorldSize, saved.Step = stored, int(job.WorldSize), saved.Step+steps
			saved.Order = checkpoint.Order{BatchSize: job.BatchSize, Steps: int(job.Steps)}
			if options.Lanes > 0 {
				saved.WorldSize = 1
			}
			if saved.Step == job.Steps {
				saved.Epoch, saved.Step = saved.Epoch+1, 0
			}
		}
	}
}
