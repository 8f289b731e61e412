package source

import (
	"context"
	"fmt"

	"github.com/millrace-io/millrace/internal/alias"
	"github.com/millrace-io/millrace/partition"
)

// A readFunc is [Source.Read].
type readFunc func(context.Context, Request) (Result, error)

// readExactly calls read, and checks that it returns as many rows as were asked for.
func readExactly(ctx context.Context, read readFunc, req Request) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	result, err := read(ctx, req)
	if err != nil {
		return Result{}, err
	}
	got := result.rows()
	asked := partition.Rows(req.Ranges)
	if got != asked {
		result.Release()
		return Result{}, fmt.Errorf("the source returned %d rows in place of %d", got, asked)
	}
	return result, nil
}

// ReadCoded is src.Read for the sources in this module that wrap another. Its records may have columns that only [Mix]
// can read.
func ReadCoded(ctx context.Context, src Source, req Request) (Result, error) {
	return codedRead(src)(ctx, req)
}

// codedRead returns a read of src whose records may have coded columns, as in gather.NewCoded. Only Millrace's own
// sources make them, and no source that wraps one ever sees them.
func codedRead(src Source) readFunc {
	switch src := alias.Resolve(src).(type) {
	case *Selected:
		inner := codedRead(src.inner)
		return func(ctx context.Context, req Request) (Result, error) { return src.read(ctx, inner, req) }
	case *numbered:
		inner := codedRead(src.Source)
		return func(ctx context.Context, req Request) (Result, error) { return src.read(ctx, inner, req) }
	case interface {
		ReadCoded(context.Context, Request) (Result, error)
	}:
		return src.ReadCoded
	}
	return src.Read
}
