package job

import (
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/open"
	"github.com/millrace-io/millrace/source/pack"
	"github.com/millrace-io/millrace/source/remote"
	"github.com/millrace-io/millrace/transform"
	"github.com/millrace-io/millrace/transform/sql"
)

// A UsageError holds every option that is wrong, one on each line.
type UsageError struct{ error }

// Unwrap returns the joined problems.
func (e UsageError) Unwrap() error { return e.error }

// Usage joins problems into a [UsageError], or returns nil if there are none.
func Usage(problems ...error) error {
	if err := errors.Join(problems...); err != nil {
		return UsageError{err}
	}
	return nil
}

// maxScanMemory limits the part of the budget that the scan for the selected rows takes.
const maxScanMemory = 256 << 20

// Check reports every option that is wrong whatever the source, as a [UsageError]. [Open] does too.
func (s Spec) Check() error {
	_, _, err := s.parse()
	return err
}

// parse returns the options of each source and those of the loader.
func (s Spec) parse() ([]Input, millrace.Options, error) {
	inputs, inputsErr := s.inputs()
	loading, loadingErr := s.loaderOptions(len(inputs))
	transforms, transformsErr := s.transforms()
	loading.Transforms = transforms
	problems := []error{loadingErr, inputsErr}
	reported := map[string]bool{} // the sources share most options
	for _, in := range inputs {
		if _, err := in.openOptions(s.Speed); err != nil && !reported[err.Error()] {
			reported[err.Error()] = true
			problems = append(problems, err)
		}
	}
	return inputs, loading, Usage(append(problems, transformsErr, s.checkPairs())...)
}

func (s Spec) loaderOptions(sources int) (millrace.Options, error) {
	opts := millrace.Options{
		BatchSize: s.BatchSize, ReadBatchSize: s.ReadBatchSize, TransformBatchSize: s.TransformBatchSize,
		GlobalBatchSize: s.GlobalBatchSize, Lanes: s.Lanes,
		NoShuffle: s.NoShuffle, Seed: s.Seed, ChunkSize: s.ChunkSize, WindowSize: s.WindowSize,
		Rank: s.Rank, WorldSize: s.WorldSize, Tail: s.Tail, Steps: s.Steps, Resume: s.State,
		Workers: s.Workers, Prefetch: s.Prefetch, Memory: int64(s.Memory),
	}
	var launcherErr error
	if s.FromLauncher {
		opts.Rank, opts.WorldSize, launcherErr = millrace.FromLauncher()
	}
	drawingErr := s.addTo(&opts, sources)
	return opts, errors.Join(about("from_launcher", launcherErr), drawingErr, opts.Validate())
}

func (s Input) openOptions(speed Speed) (open.Options, error) {
	rowFilter, filterErr := parseFilter(s.Filter)
	varFilter, varFilterErr := parseFilter(s.VarFilter)
	split, splitErr := source.ParseSplit(s.Split)
	if splitErr == nil {
		split.Key = s.SplitKey
		split.Seed = s.SplitSeed
	}
	opts := open.Options{
		Columns: s.Columns, Filter: rowFilter, Split: split, Subset: s.Subset, RowIDs: s.RowIDs,
		Workers: speed.Workers, Memory: min(int64(speed.Memory), maxScanMemory),
		Snapshot: s.Snapshot, Branch: s.Branch,
		Measurement: s.Measurement, Layer: s.Layer, VarFilter: varFilter, Timestamp: s.Timestamp, TileDBConfig: s.TileDBConfig,
		Pack: pack.Options{
			Column: s.Pack, Length: s.PackLength, Mode: s.PackMode, EOS: s.PackEOS, Overflow: s.PackOverflow, Fill: s.PackFill, Index: s.PackIndex,
		},
		Storage: s.storage(), Token: s.Token, InMemory: s.Table,
	}
	// After a syntax error it would seem that nothing selects rows.
	if filterErr == nil && splitErr == nil {
		opts.Selection = s.Selection
	}
	return opts, errors.Join(
		about("filter", filterErr),
		about("var_filter", varFilterErr),
		about("split", withoutPrefix(splitErr, "split: ")),
		opts.Validate(),
	)
}

func parseFilter(text string) (filter.Expr, error) {
	if text == "" {
		return filter.Expr{}, nil
	}
	expr, err := filter.Parse(text)
	return expr, withoutPrefix(err, "filter: ")
}

// withoutPrefix removes a package's name from the start of its error, where [about] puts the option's name.
func withoutPrefix(err error, prefix string) error {
	if err == nil {
		return nil
	}
	return errors.New(strings.TrimPrefix(err.Error(), prefix))
}

func (s Input) storage() remote.Options {
	storage := remote.Options{Endpoint: s.S3Endpoint, Region: s.S3Region, VirtualHosted: s.S3VirtualHosted, RequesterPays: s.S3RequesterPays}
	if s.S3Keys != nil {
		storage.Credentials = credentials.StaticCredentialsProvider{Value: *s.S3Keys}
	}
	return storage
}

func (s Spec) transforms() ([]transform.Transform, error) {
	var transforms []transform.Transform
	var problems []error
	for _, text := range s.Transform {
		parsed, err := transform.Parse(text)
		transforms = append(transforms, parsed)
		problems = append(problems, about("transform", err))
	}
	if s.SQL != "" {
		query, err := sql.New(s.SQL)
		transforms = append(transforms, query)
		problems = append(problems, about("sql", err))
	}
	return transforms, errors.Join(problems...)
}

// checkPairs finds options that need, or rule out, another.
func (s Spec) checkPairs() error {
	var problems []error
	if len(s.Sources) == 0 && s.Table == nil && s.Blend == nil {
		problems = append(problems, errors.New("no source is given; name a file, a folder, a glob or a URL"))
	}
	if s.FromLauncher && (s.Rank != 0 || s.WorldSize != 0) {
		problems = append(problems, option.Errorf("%s sets the rank and the world size; leave out %s and %s",
			option.Name("from_launcher"), option.Name("rank"), option.Name("world_size")))
	}
	if s.CacheSize != 0 && s.Cache == "" {
		problems = append(problems, option.Errorf("%s is given, but no folder for it; add %s", option.Name("cache_size"), option.Name("cache")))
	}
	if s.Resume != "" && s.State != nil {
		problems = append(problems, errors.New("both a state and a file to resume from are given; give only one"))
	}
	return errors.Join(problems...)
}

// about starts an error with the name of its option. It returns nil if err is nil.
func about(name string, err error) error {
	if err == nil {
		return nil
	}
	return option.Errorf("%s: %w", option.Label(name), err)
}
