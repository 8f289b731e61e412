package transform

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/millrace-io/millrace/internal/arrays"
	"github.com/millrace-io/millrace/internal/digest"
	"github.com/millrace-io/millrace/transform/internal/vector"
)

type chain []Transform

func (c chain) Bind(ctx context.Context, in Input) (Bound, error) {
	var steps boundChain
	for _, t := range c.flat() {
		step, next, err := bindStep(ctx, t, in)
		if err != nil {
			return Bound{}, errors.Join(err, steps.close())
		}
		steps = append(steps, step)
		in = next
	}
	whole := Bound{Schema: in.Schema, Apply: steps.apply, Close: steps.close}
	names := make([]string, len(steps))
	for i, step := range steps {
		names[i] = step.Name
		whole.ChangesRows = whole.ChangesRows || step.ChangesRows
	}
	whole.Name = strings.Join(names, ", ")
	return whole, nil
}

// flat returns the chain with the steps of each inner chain in that chain's place.
func (c chain) flat() (flat chain) {
	for _, t := range c {
		if inner, ok := t.(chain); ok {
			flat = append(flat, inner.flat()...)
		} else {
			flat = append(flat, t)
		}
	}
	return flat
}

// bindStep binds t, and returns the input of the transform that follows it.
func bindStep(ctx context.Context, t Transform, in Input) (Bound, Input, error) {
	switch t := t.(type) {
	case nil:
		return Bound{}, Input{}, errors.New("a transform is nil; leave it out")
	case simulation: // it changes nothing, so a later transform's scan can skip it
		step, err := t.Bind(ctx, in)
		return step, in, err
	case editor:
		e, err := t.edit(ctx, in)
		if err != nil {
			return Bound{}, Input{}, err
		}
		return e.bound(), e.after(in), nil
	}
	step, err := t.Bind(ctx, in)
	if err != nil {
		return Bound{}, Input{}, err
	}
	if step.Schema == nil || step.Apply == nil {
		incomplete := fmt.Errorf("%T was bound with no Schema or no Apply; set both", t)
		return Bound{}, Input{}, errors.Join(incomplete, boundChain{step}.close())
	}
	step.checkOrder = !step.ChangesRows
	return step, step.after(in), nil
}

type boundChain []Bound

func (c boundChain) apply(ctx context.Context, call Call, record arrow.RecordBatch) (arrow.RecordBatch, error) {
	record.Retain()
	defer func() { record.Release() }()
	ctx, clocks := takeClocks(ctx)
	for i, step := range c {
		start := time.Now()
		call.step = uint64(i)
		next, err := step.checked(ctx, call, record)
		if err != nil {
			return nil, err
		}
		clocks.add(i, step.Name, time.Since(start))
		record.Release()
		record = next
		if step.ChangesRows && call.output != nil {
			*call.output = outputDigest(record)
		}
	}
	return retained(record), nil
}

func (c boundChain) close() error {
	var errs []error
	for _, step := range slices.Backward(c) {
		if step.Close != nil {
			errs = append(errs, step.Close())
		}
	}
	return errors.Join(errs...)
}

// checked applies b, and checks that its output has the schema and the rows that it declared.
func (b Bound) checked(ctx context.Context, call Call, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	out, err := b.Apply(ctx, call, in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.Name, err)
	}
	if out == nil {
		return nil, fmt.Errorf("%s returned no record and no error; return an empty record for no rows", b.Name)
	}
	defer out.Release()
	if !b.ChangesRows && out.NumRows() != in.NumRows() {
		return nil, fmt.Errorf("%s returned %d rows for %d; a Map keeps the rows, so use Filter or FlatMap", b.Name, out.NumRows(), in.NumRows())
	}
	if b.checkOrder {
		if column, found := digest.Reordered(in, out); found {
			return nil, fmt.Errorf("%s returned the rows of column %q in another order; a Map keeps each row in its place, "+
				"which padding and resuming on another world size rely on, so use FlatMap to sort or shuffle a batch", b.Name, column)
		}
	}
	declared, err := asDeclared(out, b.Schema)
	if err != nil {
		return nil, fmt.Errorf("%s %w; declare its output with Returns or Adds", b.Name, err)
	}
	return declared, nil
}

// asDeclared returns record with the declared schema. Its own may differ only in what changes no value: metadata, the
// names of list items, and whether nulls are allowed.
func asDeclared(record arrow.RecordBatch, declared *arrow.Schema) (arrow.RecordBatch, error) {
	if record.Schema() == declared {
		return retained(record), nil
	}
	if got, want := namesOf(record.Schema().Fields()), namesOf(declared.Fields()); !slices.Equal(got, want) {
		return nil, fmt.Errorf("returned the columns (%s), not (%s)", listed(got), listed(want))
	}
	var s vector.Scope
	defer s.Release()
	columns := make([]arrow.Array, record.NumCols())
	for i, column := range record.Columns() {
		field := declared.Field(i)
		data, ok := relabel(&s, column.Data(), field.Type)
		if !ok {
			return nil, fmt.Errorf("returned the column %q as %v, not %v", field.Name, column.DataType(), field.Type)
		}
		if !field.Nullable && vector.HasNulls(data) {
			return nil, fmt.Errorf("returned nulls in the column %q, which is not nullable", field.Name)
		}
		columns[i] = vector.Hold(&s, array.MakeFromData(data))
	}
	return array.NewRecordBatch(declared, columns, record.NumRows()), nil
}

// relabel returns data as type t, if that differs from its own only as [asDeclared] allows.
func relabel(s *vector.Scope, data arrow.ArrayData, t arrow.DataType) (arrow.ArrayData, bool) {
	own := data.DataType()
	ownSize, _ := vector.Size(own)
	size, _ := vector.Size(t)
	switch id := t.ID(); {
	case own == t:
		return data, true
	case id != arrow.STRUCT && !arrow.IsListLike(id):
		return data, arrow.TypeEqual(own, t)
	case own.ID() != id || ownSize != size:
		return nil, false
	}
	fields := t.(arrow.NestedType).Fields()
	if t.ID() == arrow.STRUCT && !slices.Equal(namesOf(own.(arrow.NestedType).Fields()), namesOf(fields)) {
		return nil, false
	}
	children := make([]arrow.ArrayData, len(fields))
	for i, field := range fields {
		child, ok := relabel(s, data.Children()[i], field.Type)
		if !ok {
			return nil, false
		}
		children[i] = child
	}
	return vector.Hold(s, arrays.Retype(data, t, children)), true
}
