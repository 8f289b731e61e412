package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/redact"
	"github.com/millrace-io/millrace/internal/scheme"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/open"
	"github.com/millrace-io/millrace/source/pack"
	"github.com/millrace-io/millrace/source/remote"
)

// A Job is an open source, and the options to load it with.
type Job struct {
	// Format is the name of the source's format.
	Format string
	// Name is the source's location without credentials, for people to read.
	Name string
	// Source holds the selected rows.
	Source source.Source
	// Table is the source that its format's package opened, such as a *soma.Source, or the first of a blend.
	// Closing the job closes it.
	Table source.Source
	// Packs says what packing does with each source that is packed.
	Packs []Pack
	// Options are ready for [millrace.New]. The caller may append transforms, and set Epochs.
	Options millrace.Options

	fittedFile string        // where to save the fitted parameters, or ""
	cache      *remote.Cache // or nil
	remote     bool          // some source was given as a URL
}

// A Pack is the counts of one source.
type Pack struct {
	Source string `json:"source"`
	pack.Counts
}

// Open checks a spec and opens its source. Wrong options give a [UsageError].
func Open(ctx context.Context, spec Spec) (*Job, error) {
	inputs, loading, err := spec.parse()
	if err != nil {
		return nil, err
	}
	if spec.Resume != "" {
		loading.Resume, err = millrace.LoadState(spec.Resume)
		if err != nil {
			return nil, about("resume", redact.Error(err))
		}
	}
	j := &Job{Options: loading}
	if err := j.loadFitted(spec); err != nil {
		return nil, err
	}
	if err := j.openCache(spec.Speed); err != nil {
		return nil, err
	}
	j.remote = slices.ContainsFunc(inputs, func(in Input) bool { return slices.ContainsFunc(in.Sources, scheme.IsURL) })
	if len(spec.Weights) > 0 {
		err = j.openBlend(ctx, spec, inputs)
	} else {
		err = j.openInput(ctx, spec, inputs[0], loading.Resume)
	}
	if err != nil {
		return nil, err
	}
	return j, nil
}

// openInput opens one source as a state had it, unless the spec asks for newer data.
func (j *Job) openInput(ctx context.Context, spec Spec, in Input, resume *millrace.State) error {
	opts, _ := in.openOptions(spec.Speed) // parse has checked them
	opts.Storage.Cache = j.cache
	if !spec.NewData {
		opts.Resume = resume
	}
	src, err := open.Table(ctx, opts, in.Sources...)
	if errors.Is(err, open.ErrOptions) {
		return Usage(err)
	}
	if err != nil {
		return err
	}
	j.Format = src.Format()
	j.Name = nameOf(in.Sources, src.Format())
	j.Table = src.Native()
	j.Source = src
	if counts := src.Packed(); counts != nil {
		j.Packs = []Pack{{j.Name, *counts}}
	}
	if spec.ReadDelay > 0 {
		j.Source = delayed{src, time.Duration(spec.ReadDelay)}
	}
	return nil
}

func nameOf(sources []string, format string) string {
	switch len(sources) {
	case 0:
		return format
	case 1:
		return remote.Redact(sources[0])
	}
	return fmt.Sprintf("%s and %d more", remote.Redact(sources[0]), len(sources)-1)
}

// Close closes the source. Close its loaders first.
func (j *Job) Close() error { return j.Source.Close() }
