package millrace

import (
	"cmp"
	"context"
	"fmt"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/draw"
	"github.com/millrace-io/millrace/internal/human"
	"github.com/millrace-io/millrace/internal/machine"
	"github.com/millrace-io/millrace/internal/sizing"
	"github.com/millrace-io/millrace/internal/strata"
)

// drawing is what a loader with a [drawnOrder] knows of its sources.
type drawing struct {
	job draw.Job
	// wanted is the draw of a new run with the loader's options.
	wanted *checkpoint.Draw
}

// findTables finds the sources to draw from, and scans the columns that sort their rows.
func (e *engine) findTables(ctx context.Context) (err error) {
	opts, layout := e.opts, e.src.Layout()
	if !opts.isDrawn() || layout.Rows() == 0 {
		return nil
	}
	if sources := max(len(layout.Parts), 1); len(opts.Weights) > 0 && len(opts.Weights) != sources {
		return fmt.Errorf("there are %d weights for %s; give one for each source of a blend", len(opts.Weights), human.Count(sources, "source"))
	}
	e.draw = new(drawing)
	request := strata.Request{Balance: opts.Balance, OrderBy: opts.OrderBy, Workers: cmp.Or(opts.Workers, machine.Workers())}
	for _, s := range opts.Sample {
		request.Rules = append(request.Rules, s.Filter)
		e.draw.job.Rates = append(e.draw.job.Rates, s.Rate)
	}
	var sorted []strata.Group
	if opts.needsStrata() {
		if sorted, err = strata.Scan(ctx, e.src, request); err != nil {
			return err
		}
	}
	e.draw.job.Tables = draw.Tables(layout, len(opts.Weights) > 0, sorted)
	if opts.GroupByLength != "" {
		e.draw.job.Lengths, err = strata.Lengths(ctx, e.src, opts.GroupByLength, request.Workers)
	}
	return err
}

// planDraw chooses the sizes of a drawn order, and returns the order of a new run.
func (e *engine) planDraw(job sizing.Job) (ordering, error) {
	if err := e.checkDrawable(); err != nil {
		return nil, err
	}
	opts, d := e.opts, e.draw
	d.job.Seed, d.job.NoShuffle, d.job.Tail = opts.Seed, opts.NoShuffle, e.plannedTail()
	d.job.WorldSize, d.job.BatchSize = int64(opts.WorldSize), int64(opts.BatchSize)
	if len(opts.Weights) > 0 && !e.bound.ChangesRows {
		d.job.Steps = int64(opts.Steps)
	}
	var err error
	if d.wanted, err = draw.Describe(d.job, opts.storedDraw()); err != nil {
		return nil, err
	}
	e.sizes, d.job, d.wanted = e.sizeDraw(job)
	plan, err := draw.New(d.job, d.wanted)
	return drawnOrder{e, plan}, err
}

// sizeDraw returns the sizes for a sizing job, and the loader's job and draw with those sizes.
func (e *engine) sizeDraw(job sizing.Job) (sizing.Sizes, draw.Job, *checkpoint.Draw) {
	sizes, chunks := sizing.ChooseDrawn(job, draw.Outline(e.draw.job, e.draw.wanted))
	sized := e.draw.job
	sized.WindowSize = sizes.Window
	return sizes, sized, e.draw.wanted.WithChunkSizes(chunks)
}

func (e *engine) checkDrawable() error {
	const instead = "select the rows with a filter or a sample instead"
	switch {
	case !e.bound.ChangesRows:
		return nil
	case e.opts.GlobalBatchSize > 0:
		return fmt.Errorf("%s can change the row count, so a global batch would depend on the world size; %s", e.bound.Name, instead)
	case len(e.opts.Schedule) > 0:
		return fmt.Errorf("%s can change the row count, so the weights could not change at the given steps; %s", e.bound.Name, instead)
	}
	return nil
}

// storedDraw returns the options that a checkpoint's draw records.
func (o Options) storedDraw() checkpoint.Draw {
	d := checkpoint.Draw{
		GlobalBatchSize: int64(o.GlobalBatchSize), Lanes: int64(o.Lanes),
		Balance: checkpoint.Storable(o.Balance), OrderBy: checkpoint.Storable(o.OrderBy), GroupByLength: checkpoint.Storable(o.GroupByLength),
	}
	for _, s := range o.Sample {
		d.Sample = append(d.Sample, checkpoint.Storable(s.String()))
	}
	for _, r := range o.allWeights() {
		d.Weights = append(d.Weights, checkpoint.Weights{Step: r.Step, Shares: draw.Normalised(r.Weights)})
	}
	return d
}
