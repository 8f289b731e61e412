package source

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Split deals rows into named subsets, such as train and val. Which subset a row is in is a stored format. It never
// depends on the epoch, the shuffle, the world size, the filter or the chosen columns.
type Split struct {
	// Fractions gives each subset's share of the rows, or with a Key, of its distinct values. They add up to 1.
	Fractions map[string]float64
	// Key, if set, is a column or struct field. Rows with the same value in it are in the same subset, in every file
	// and table. Without one, a row's subset comes from its file's digest and its place in that file.
	Key string
	// Seed gives another split of the same shares.
	Seed uint64
}

// ParseSplit reads the fractions of a split from text such as "train=0.9,val=0.1" or "train=90%,val=10%".
// Blank text gives the zero Split.
func ParseSplit(text string) (Split, error) {
	if strings.TrimSpace(text) == "" {
		return Split{}, nil
	}
	split := Split{Fractions: map[string]float64{}}
	for part := range strings.SplitSeq(strings.TrimRight(text, ", "), ",") {
		name, value, _ := strings.Cut(part, "=")
		name = strings.TrimSpace(name)
		value, percent := strings.CutSuffix(strings.TrimSpace(value), "%")
		fraction, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
		if err != nil {
			return Split{}, fmt.Errorf("split: %.60q is not a name and a fraction; write train=0.9,val=0.1", part)
		}
		if _, twice := split.Fractions[name]; twice {
			return Split{}, fmt.Errorf("split: %.60q is given twice", name)
		}
		if percent {
			fraction /= 100
		}
		split.Fractions[name] = fraction
	}
	if err := split.check(); err != nil {
		return Split{}, err
	}
	return split, nil
}

// splitParts is the resolution of a fraction. Whole parts add up alike on every machine.
const splitParts = 1_000_000_000

func partsOf(fraction float64) uint64 { return uint64(math.Round(fraction * splitParts)) }

func formatParts(parts uint64) string {
	return strconv.FormatFloat(float64(parts)/splitParts, 'f', -1, 64)
}

// String gives the fractions, ordered by name, as [ParseSplit] reads them.
func (s Split) String() string {
	names := s.names()
	for i, name := range names {
		names[i] += "=" + formatParts(partsOf(s.Fractions[name]))
	}
	return strings.Join(names, ",")
}

func (s Split) names() []string { return slices.Sorted(maps.Keys(s.Fractions)) }

func (s Split) check() error {
	var total uint64
	for _, name := range s.names() {
		fraction := s.Fractions[name]
		if name == "" || name != strings.TrimSpace(name) || strings.ContainsAny(name, ",=") {
			return fmt.Errorf("split: %.60q cannot name a subset; write train=0.9,val=0.1", name)
		}
		if !(fraction >= 0 && fraction <= 1) {
			return fmt.Errorf("split: the fraction of %.60q is %v; give one from 0 to 1, or a percentage with %%", name, fraction)
		}
		total += partsOf(fraction)
	}
	const slack = splitParts / 100 // so that three times 0.33 will do
	switch {
	case total < splitParts-slack:
		return fmt.Errorf("split: the fractions add up to %s, not 1; to leave rows out, add unused=%s", formatParts(total), formatParts(splitParts-total))
	case total > splitParts+slack:
		return fmt.Errorf("split: the fractions add up to %s, not 1; lower them", formatParts(total))
	}
	return nil
}

// subset returns the named subset, or nil if there is no split.
func (s Split) subset(name string) (*subset, error) {
	if len(s.Fractions) == 0 {
		if name != "" || s.Key != "" || s.Seed != 0 {
			return nil, errors.New("a subset, split key or split seed needs a split, such as train=0.9,val=0.1")
		}
		return nil, nil
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	if _, ok := s.Fractions[name]; name == "" {
		return nil, fmt.Errorf("split: choose a subset: %s", strings.Join(s.names(), ", "))
	} else if !ok {
		return nil, fmt.Errorf("split: no subset %.60q; the subsets are %s", name, strings.Join(s.names(), ", "))
	}
	var before, total uint64
	for other, fraction := range s.Fractions {
		if total += partsOf(fraction); other < name {
			before += partsOf(fraction)
		}
	}
	through := before + partsOf(s.Fractions[name])
	return &subset{lo: before << pointBits / total, hi: through << pointBits / total, seed: s.Seed}, nil
}
