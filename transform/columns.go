package transform

import (
	"context"
	"fmt"
)

// A binder is a transform that is only its Bind method.
type binder func(ctx context.Context, in Input) (Bound, error)

func (b binder) Bind(ctx context.Context, in Input) (Bound, error) { return b(ctx, in) }

// named puts a name on what bind returns, be it a Bound or an error.
func named(name string, bind binder) Transform {
	return binder(func(ctx context.Context, in Input) (Bound, error) {
		bound, err := bind(ctx, in)
		if err != nil {
			return Bound{}, fmt.Errorf("%s: %w", name, err)
		}
		bound.Name = name
		return bound, nil
	})
}
