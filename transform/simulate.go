package transform

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

// Spin returns a transform that changes nothing, and keeps a core busy for call on each batch and row on each row.
func Spin(call, row time.Duration) Transform {
	return simulated("spin", call, row, func(ctx context.Context, cost time.Duration) error {
		// A longer gap between two looks at the clock was spent off the core, so it does not count as work.
		const longestGap = 50 * time.Microsecond
		for last := time.Now(); cost > 0 && ctx.Err() == nil; {
			gap := time.Since(last)
			last, cost = last.Add(gap), cost-min(gap, longestGap)
		}
		return ctx.Err()
	})
}

// Sleep returns a transform that changes nothing, and waits for call on each batch and row on each row.
func Sleep(call, row time.Duration) Transform {
	return simulated("sleep", call, row, func(ctx context.Context, cost time.Duration) error {
		select {
		case <-time.After(cost):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func simulated(name string, call, row time.Duration, spend func(context.Context, time.Duration) error) Transform {
	return simulation{fmt.Sprintf("%s(call=%v, row=%v)", name, call, row), call, row, spend}
}

type simulation struct {
	name      string
	call, row time.Duration
	spend     func(context.Context, time.Duration) error
}

func (t simulation) Bind(_ context.Context, in Input) (Bound, error) {
	if t.call < 0 || t.row < 0 {
		return Bound{}, fmt.Errorf("%s: a duration is negative; give one such as 2ms", t.name)
	}
	return Bound{Name: t.name, Schema: in.Schema, Apply: func(ctx context.Context, _ Call, record arrow.RecordBatch) (arrow.RecordBatch, error) {
		if err := t.spend(ctx, t.call+t.row*time.Duration(record.NumRows())); err != nil {
			return nil, err
		}
		return retained(record), nil
	}}, nil
}
