package job

import (
	"context"
	"time"

	"github.com/millrace-io/millrace/source"
)

// A slowable source has the optional interfaces that a delayed one keeps. Coded reads are not among them, since they
// would avoid the delay.
type slowable interface {
	source.Source
	source.Projector
	source.Sparse
	source.Subsetter
	source.Measurer
}

// delayed is a source on slow storage.
type delayed struct {
	slowable
	delay time.Duration
}

func (d delayed) Read(ctx context.Context, req source.Request) (source.Result, error) {
	select {
	case <-time.After(d.delay):
		return d.slowable.Read(ctx, req)
	case <-ctx.Done():
		return source.Result{}, context.Cause(ctx)
	}
}

func (d delayed) Project(ctx context.Context, columns []string) (source.Source, error) {
	projected, err := d.slowable.Project(ctx, columns)
	if err != nil {
		return nil, err
	}
	return delayed{projected.(slowable), d.delay}, nil // a projection of a source.Selected is one too
}
