package filter

import (
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/cell"
)

// Prune judges a group of rows by its statistics alone. The predicate is true for no row outside may, and for every
// row in must. It calls zones at most once for each column path.
func (p *Predicate) Prune(rows int64, zones func(path []string) ([]Zone, error)) (may, must []Range, err error) {
	pr := pruner{all: extend(nil, Range{Hi: rows}), fetch: zones, zones: map[string][]Zone{}}
	may, must = pr.prune(p.plan)
	if pr.err != nil {
		return nil, nil, pr.err
	}
	return may, must, nil
}

type pruner struct {
	all   []Range
	fetch func(path []string) ([]Zone, error)
	zones map[string][]Zone
	err   error
}

func (pr *pruner) prune(p *plan) (may, must []Range) {
	switch p.Op {
	case OpAnd:
		may, must = pr.all, pr.all
		for _, part := range p.parts {
			if len(may) == 0 {
				break
			}
			partMay, partMust := pr.prune(part)
			may = intersect(may, partMay)
			must = intersect(must, partMust)
		}
		return may, must
	case OpOr:
		for _, part := range p.parts {
			partMay, partMust := pr.prune(part)
			may = pr.union(may, partMay)
			must = pr.union(must, partMust)
		}
		return may, must
	case OpLess, OpEqual:
		return pr.all, nil
	}
	if p.Length { // statistics are of the values
		return pr.all, nil
	}
	var none []Range
	for _, zone := range pr.zonesOf(p) {
		some, all := p.judge(zone)
		if !some {
			none = extend(none, zone.Rows)
		} else if all {
			must = extend(must, zone.Rows)
		}
	}
	return subtract(pr.all, none), intersect(pr.all, must)
}

// zonesOf returns the zones of a leaf's column, with their bounds in its domain.
func (pr *pruner) zonesOf(p *plan) []Zone {
	key := strings.Join(p.Path, "\x00")
	zones, ok := pr.zones[key]
	if !ok && pr.err == nil {
		zones, pr.err = pr.fetch(p.Path)
		zones = each(zones, p.domain.adopt)
		pr.zones[key] = zones
	}
	return zones
}

// adopt returns the zone with its bounds as values of d. A bound that cannot be made one becomes unknown.
func (d domain) adopt(z *Zone) Zone {
	from := d
	if z.Type != nil && !arrow.TypeEqual(z.Type, d.DataType) {
		from = domainOf(z.Type)
	}
	zone := *z
	zone.Min, _ = d.convert(z.Min, from)
	_, zone.Max = d.convert(z.Max, from)
	zone.NoNaN = z.NoNaN || d.kind != cell.Float
	return zone
}

// convert is [domain.around] for a value of another domain.
func (d domain) convert(value any, from domain) (floor, ceiling any) {
	if from.family() != d.family() {
		return nil, nil
	}
	switch v := value.(type) {
	case string:
		if d.kind == cell.Text {
			return v, v
		}
	case float64:
		isExact := d.kind == cell.Float && from.kind == cell.Float && cell.Bits(from.DataType) <= cell.Bits(d.DataType)
		if isExact && !math.IsNaN(v) {
			return v, v
		}
	default:
		n := integer(value)
		// A local time moves when it is given a zone, so its bounds say nothing of the result.
		if n != nil && from.unit != nil && hasTimeZone(from.DataType) == hasTimeZone(d.DataType) {
			exact := new(big.Rat).SetInt(n)
			exact.Mul(exact, from.unit)
			return d.round(quantity{exact: exact})
		}
	}
	return nil, nil
}

func hasTimeZone(t arrow.DataType) bool {
	stamp, ok := t.(*arrow.TimestampType)
	return ok && stamp.TimeZone != ""
}

// judge reports whether a leaf may be true for some rows of a zone, and whether it must be for all.
func (p *plan) judge(z Zone) (some, all bool) {
	allNull := z.Nulls == z.Rows.Hi-z.Rows.Lo
	var canPass, canFail bool
	switch {
	case p.Op == OpIsNull:
		canPass = z.Nulls != 0
		canFail = !allNull
	case allNull:
		return false, false
	default:
		canPass, canFail = p.judgeValues(z.Min, z.Max)
		if !z.NoNaN {
			nanPasses := p.holds(math.NaN())
			canPass = canPass || nanPasses
			canFail = canFail || !nanPasses
		}
	}
	if p.Not {
		canPass, canFail = canFail, canPass
	}
	nullsFail := p.Op != OpIsNull && z.Nulls != 0
	return canPass, !canFail && !nullsFail
}

// judgeValues reports whether some value from low to high passes a leaf's test before negation, and whether some fails
// it. A bound that is nil is unknown.
func (p *plan) judgeValues(low, high any) (canPass, canFail bool) {
	switch p.Op {
	case OpIn:
		first := 0 // the first of the values that is at least low
		if low != nil {
			first, _ = slices.BinarySearchFunc(p.Values, low, compare)
		}
		canPass = first < len(p.Values) && !less(high, p.Values[first]) && !isNaNValue(p.Values[first])
		isConstant := low != nil && high != nil && !less(low, high)
		return canPass, !canPass || !isConstant
	case OpBetween:
		from, to := p.Values[0], p.Values[1]
		overlaps := !less(high, from) && !less(to, low)
		mayBeBelow := from != nil && (low == nil || less(low, from))
		mayBeAbove := to != nil && (high == nil || less(to, high))
		return overlaps, mayBeBelow || mayBeAbove
	case OpPrefix:
		prefix := p.Values[0].(string)
		hasPrefix := func(bound any) bool { return bound != nil && strings.HasPrefix(bound.(string), prefix) }
		allBelow := less(high, p.Values[0])
		allAbove := less(p.Values[0], low) && !hasPrefix(low)
		return !allBelow && !allAbove, !hasPrefix(low) || !hasPrefix(high)
	}
	return true, true
}

// less reports whether two values are both known, and a is below b.
func less(a, b any) bool { return a != nil && b != nil && compare(a, b) < 0 }

func (pr *pruner) union(a, b []Range) []Range {
	inNeither := subtract(subtract(pr.all, a), b)
	return subtract(pr.all, inNeither)
}
