package strata

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
)

// readRows is the length of one read.
const readRows = 1 << 20

type scanner struct {
	src             source.Source
	index           source.Index
	mem             *pool.Pool
	rules           []*filter.Predicate // nil for one that passes every row
	values, classes *key
}

func newScanner(src source.Source, req Request) (_ *scanner, err error) {
	s := &scanner{src: src, index: source.NewIndex(src), rules: make([]*filter.Predicate, len(req.Rules))}
	for i, rule := range req.Rules {
		if rule.IsZero() {
			continue
		}
		if s.rules[i], err = rule.Bind(src.Schema()); err != nil {
			return nil, option.Errorf("%s: %w", option.Label("sample"), err)
		}
	}
	if s.values, err = newKey(src.Schema(), "order_by", req.OrderBy); err != nil {
		return nil, err
	}
	if s.classes, err = newKey(src.Schema(), "balance", req.Balance); err != nil {
		return nil, err
	}
	s.mem = pool.Mapped(0)
	return s, nil
}

func (s *scanner) scanGroup(ctx context.Context, group int) (Group, error) {
	rows := s.src.Layout().Groups[group].Rows
	sorter := &sorter{scanner: s, values: s.values.reader(), classes: s.classes.reader(), places: map[uint64]int{}}
	for lo := int64(0); lo < rows; lo += readRows {
		read := partition.Range{Lo: lo, Hi: min(lo+readRows, rows)}
		if err := sorter.read(ctx, group, read); err != nil {
			file, first := s.index.Origin(group, lo)
			return Group{}, fmt.Errorf("%s, from row %d: %w", file, first, err)
		}
	}
	for _, stratum := range sorter.Strata {
		stratum.Rows.RunOptimize()
	}
	return sorter.Group, nil
}

// A sorter sorts one group's rows. Its strata have the keys' numbers until the scan ends.
type sorter struct {
	*scanner
	Group
	values, classes keyReader
	places          map[uint64]int // in Strata, by a stratum's three numbers
	pending         [][]uint32     // for each stratum, the rows that are not in its bitmap yet
	next            int64          // the number of the next row
}

func (s *sorter) read(ctx context.Context, group int, rows partition.Range) error {
	if rows.Hi > math.MaxUint32 {
		return fmt.Errorf("a group may have at most %d rows; rewrite the file with shorter ones", uint32(math.MaxUint32))
	}
	result, err := s.src.Read(ctx, source.Request{Group: group, Ranges: []partition.Range{rows}, Mem: s.mem})
	if err != nil {
		return err
	}
	defer result.Release()
	for _, record := range result.Records {
		if err := s.add(record); err != nil {
			return err
		}
	}
	if s.next != rows.Hi {
		return fmt.Errorf("the source returned %d rows in place of %d", s.next-rows.Lo, rows.Len())
	}
	for i, pending := range s.pending {
		s.Strata[i].Rows.AddMany(pending)
		s.pending[i] = pending[:0]
	}
	return nil
}

func (s *sorter) add(record arrow.RecordBatch) error {
	n := record.NumRows()
	values, classes := make([]int32, n), make([]int32, n)
	if err := s.values.read(record, values); err != nil {
		return err
	}
	if err := s.classes.read(record, classes); err != nil {
		return err
	}
	rules, err := s.rulesOf(record)
	if err != nil {
		return err
	}
	for row := range n {
		place := s.placeOf(values[row], classes[row], rules[row])
		s.pending[place] = append(s.pending[place], uint32(s.next+row))
		s.Digest = s.Digest*random.Gamma + uint64(place) + 1
	}
	s.next += n
	return nil
}

// rulesOf returns the number of each row's rule.
func (s *sorter) rulesOf(record arrow.RecordBatch) ([]int32, error) {
	rules := slices.Repeat([]int32{int32(len(s.rules))}, int(record.NumRows()))
	for number, rule := range slices.Backward(s.rules) {
		if rule == nil {
			rules = slices.Repeat([]int32{int32(number)}, len(rules))
			continue
		}
		mask, err := rule.Eval(record)
		if err != nil {
			return nil, err
		}
		for row := range mask.Rows() {
			rules[row] = int32(number)
		}
	}
	return rules, nil
}

// placeOf returns the place of a stratum among the group's, and adds it if it is new.
func (s *sorter) placeOf(value, class, rule int32) int {
	id := (uint64(rule)*maxValues+uint64(class))*maxValues + uint64(value)
	place, known := s.places[id]
	if !known {
		place = len(s.Strata)
		s.places[id] = place
		s.Strata = append(s.Strata, Stratum{Value: value, Class: class, Rule: rule, Rows: roaring.New()})
		s.pending = append(s.pending, nil)
	}
	return place
}
