package transform

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

type chain []Transform

func (c chain) Bind(ctx context.Context, in Input) (Bound, error) {
	var steps boundChain
	for _, t := range c {
		step, err := t.Bind(ctx, in)
		if err != nil {
			return Bound{}, errors.Join(err, steps.close())
		}
		steps = append(steps, step)
		in = in.through(step)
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

// through returns the input of the transform that follows step.
func (in Input) through(step Bound) Input {
	return Input{Schema: step.Schema, Scan: func(ctx context.Context, columns ...string) iter.Seq2[arrow.RecordBatch, error] {
		return func(yield func(arrow.RecordBatch, error) bool) {
			call := Call{Mem: memory.DefaultAllocator, Rand: rand.New(rand.NewPCG(0, 0))}
			for record, err := range in.Scan(ctx) {
				if err == nil {
					record, err = step.checked(ctx, call, record)
				}
				if err != nil {
					yield(nil, err)
					return
				}
				more := yield(record, nil)
				record.Release()
				if !more {
					return
				}
			}
		}
	}}
}

type boundChain []Bound

func (c boundChain) apply(ctx context.Context, call Call, record arrow.RecordBatch) (arrow.RecordBatch, error) {
	if len(c) == 0 {
		record.Retain()
		return record, nil
	}
	next, err := c[0].checked(ctx, call, record)
	if err != nil {
		return nil, err
	}
	defer next.Release()
	return c[1:].apply(ctx, call, next)
}

func (c boundChain) close() error {
	var errs []error
	for _, step := range c {
		if step.Close != nil {
			errs = append(errs, step.Close())
		}
	}
	return errors.Join(errs...)
}

// checked applies b, and holds its output to the schema and row count that it promised.
func (b Bound) checked(ctx context.Context, call Call, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	out, err := b.Apply(ctx, call, in)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", b.Name, err)
	case out == nil:
		return nil, fmt.Errorf("%s returned no record and no error; return an empty record for no rows", b.Name)
	case !out.Schema().Equal(b.Schema):
		err = fmt.Errorf("%s returned the fields %v, but declared %v; declare what it returns", b.Name, out.Schema().Fields(), b.Schema.Fields())
	case !b.ChangesRows && out.NumRows() != in.NumRows():
		err = fmt.Errorf("%s returned %d rows for %d; a Map keeps the rows, so use Filter or FlatMap", b.Name, out.NumRows(), in.NumRows())
	default:
		return out, nil
	}
	out.Release()
	return nil, err
}
