package partition

import (
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/internal/option"
)

// A Tail says what to do when the rows do not fill every rank's last batch.
type Tail string

// The tail policies. The empty one means Even.
const (
	// Even gives all ranks the same steps with no row lost or repeated: a short rank evens out its last two batches.
	Even Tail = "even"
	// Drop delivers full batches only, and leaves out the rows that remain.
	Drop Tail = "drop"
	// Pad delivers full batches only, and fills the last with repeated rows.
	Pad Tail = "pad"
	// Uneven lets ranks differ by a step.
	Uneven Tail = "uneven"
)

// Valid reports whether t is a tail policy.
func (t Tail) Valid() bool { return slices.Contains([]Tail{"", Even, Drop, Pad, Uneven}, t) }

// A Leg is a stretch of an epoch on one world size.
type Leg struct {
	WorldSize int   `json:"world_size"`
	Tail      Tail  `json:"tail"`
	Steps     int64 `json:"steps"` // taken so far
}

// A Share is what one rank delivers of an epoch.
type Share struct {
	// Rows is the number of rows that it delivers for the first time, and Padding the number that it repeats.
	Rows, Padding int64
	// Steps is its number of batches, and MostSteps that of the rank with the most.
	Steps, MostSteps int64
	// Positions are the places of its rows in the epoch's order, ascending.
	Positions []Range

	batchSize   int64
	rank        int
	total       int64 // rows in the epoch
	firstWorld  int   // the world size that the epoch began on, which fixed its windows
	earlierLegs int
	unread      int64 // rows at its end that Upto left out
}

// NewShare returns a rank's share of an epoch's rows. The last of legs is the present one, whose Steps is ignored. Any
// before it are the epoch's history: what they delivered is taken out, and the rest is shared again.
func NewShare(rows, batchSize int64, rank int, legs ...Leg) (Share, error) {
	earlier, now := legs[:len(legs)-1], legs[len(legs)-1]
	if rows < 0 || batchSize < 1 || rank < 0 || rank >= now.WorldSize {
		return Share{}, fmt.Errorf("no share for rank %d of %d with %d rows in batches of %d", rank, now.WorldSize, rows, batchSize)
	}
	remaining := Append(nil, Range{0, rows})
	for _, leg := range earlier {
		left, err := undelivered(Rows(remaining), batchSize, leg)
		if err != nil {
			return Share{}, err
		}
		remaining = Cut(remaining, left...)
	}

	n := Rows(remaining)
	share, err := schedule(n, batchSize, rank, now)
	first := partOf(n, rank, now.WorldSize).Lo
	share.Positions = Cut(remaining, Range{first, first + share.Rows})
	share.total = rows
	share.firstWorld = legs[0].WorldSize
	share.earlierLegs = len(earlier)
	return share, err
}

// undelivered returns which of n rows are left when every rank has taken a leg's steps.
func undelivered(n, batchSize int64, leg Leg) ([]Range, error) {
	var left []Range
	for rank := range leg.WorldSize {
		share, err := schedule(n, batchSize, rank, leg)
		if err != nil {
			return nil, err
		}
		part := partOf(n, rank, leg.WorldSize)
		part.Lo += min(share.Before(leg.Steps), share.Rows)
		left = Append(left, part)
	}
	return left, nil
}

// FirstWorldSize returns the world size that the epoch began on.
func (s Share) FirstWorldSize() int { return s.firstWorld }

// Upto returns a share whose pieces stop after the first n rows, padding included. Those rows are in the same order.
func (s Share) Upto(n int64) Share {
	s.unread = max(s.Rows+s.Padding-n, 0)
	return s
}

// end returns the number of rows in the share's pieces.
func (s Share) end() int64 { return s.Rows + s.Padding - s.unread }

// partOf returns a rank's part of n rows. The parts differ by at most one row, and the longer ones are first.
func partOf(n int64, rank, world int) Range {
	length, longer := n/int64(world), n%int64(world)
	start := func(rank int64) int64 { return rank*length + min(rank, longer) }
	return Range{start(int64(rank)), start(int64(rank) + 1)}
}

// schedule applies the tail policy to a rank's part of n rows.
func schedule(n, batchSize int64, rank int, leg Leg) (Share, error) {
	world := int64(leg.WorldSize)
	shortest, longest := n/world, intmath.CeilDiv(n, world) // of the ranks' parts
	steps := intmath.CeilDiv(longest, batchSize)
	s := Share{Rows: partOf(n, rank, leg.WorldSize).Len(), Steps: steps, MostSteps: steps, batchSize: batchSize, rank: rank}
	switch leg.Tail {
	case Drop:
		s.Steps = shortest / batchSize
		s.MostSteps = s.Steps
		s.Rows = s.Steps * batchSize
	case Pad:
		s.Padding = s.Steps*batchSize - s.Rows
	case Uneven:
		s.Steps = intmath.CeilDiv(s.Rows, batchSize)
	case Even, "":
		if shortest < s.Steps {
			return s, option.Errorf("%d rows cannot give %d ranks equal steps in batches of %d with none lost or repeated; "+
				"set %s to pad, drop or uneven", n, world, batchSize, option.Name("tail"))
		}
	default:
		return s, option.Errorf("%s is %q; use even, drop, pad or uneven", option.Name("tail"), leg.Tail)
	}
	return s, nil
}

// Before returns the number of rows, padding included, that come before a step.
func (s Share) Before(step int64) int64 {
	all := s.Rows + s.Padding
	switch {
	case step >= s.Steps:
		return all
	case step*s.batchSize == all: // the last step would be empty, so it takes half of the one before
		return all - s.batchSize/2
	}
	return step * s.batchSize
}

// BatchAt returns the number of rows in the step that starts at the given row of the share.
func (s Share) BatchAt(row int64) int64 {
	step := intmath.CeilDiv(row, s.batchSize)
	return s.Before(step+1) - row
}
