package open

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/pack"
	"github.com/millrace-io/millrace/source/remote"
)

// Options say what to read. They have the names of pipebench's flags. The zero value reads every row and column.
// An option of one format is an error for the others.
type Options struct {
	// Columns are the columns to deliver, in order: names, patterns such as "f*", or fields such as "user.age".
	Columns []string
	// Filter is true for the rows to deliver. Its columns need not be delivered.
	Filter filter.Expr
	// Split deals the rows into subsets.
	Split source.Split
	// Subset is the subset of Split to read. Without a Split, it is one of a folder's splits, such as "train".
	Subset string
	// Selection is a local file that keeps the rows that Filter and Split select, as in [source.Selection].
	Selection string
	// Pack, if it names a column, packs the selected rows into sequences. If Columns are given, they are all kept.
	Pack pack.Options
	// RowIDs adds the column [source.RowColumn]. It numbers the sequences of a pack.
	RowIDs bool
	// Workers and Memory limit the scan for the selected rows, as in [source.Selection].
	Workers int
	Memory  int64

	// Resume is the state that the loader will resume. An Iceberg table is opened at the state's snapshot, and a SOMA
	// experiment at its timestamp, whatever has been written since.
	Resume *millrace.State

	// Snapshot or Branch chooses a version of an Iceberg table, as in iceberg.Options.
	Snapshot int64
	Branch   string

	// These choose a part of a SOMA experiment, and configure TileDB, as in soma.Options.
	Measurement  string
	Layer        string
	VarFilter    filter.Expr
	Timestamp    int64
	TileDBConfig map[string]string

	// Storage says how to reach S3 and HTTP servers, and where to keep what is fetched.
	Storage remote.Options
	// Token is the bearer token of an HTTP server or an Iceberg REST catalog. The defaults are MILLRACE_HTTP_TOKEN and
	// MILLRACE_ICEBERG_TOKEN.
	Token string

	// InMemory opens the given columns of a table that has no location. If it is set, the locations are not used.
	InMemory func(ctx context.Context, columns []string) (source.Source, error)
}

// Validate reports every option that is wrong whatever the locations, as [ErrOptions]. [Table] calls it.
func (o Options) Validate() error {
	var problems []error
	report := func(format string, args ...any) { problems = append(problems, option.Errorf(format, args...)) }

	if _, known := o.Split.Fractions[o.Subset]; o.splits() && !known {
		report("%s: the subset is %q; choose one of %s with %s",
			option.Name("split"), o.Subset, source.Split{Fractions: o.Split.Fractions}, option.Name("subset"))
	}
	if !o.splits() && (o.Split.Key != "" || o.Split.Seed != 0) {
		report("a split's key or seed is given, but no split; add one, such as %s", exampleSplit)
	}
	if o.Selection != "" && !o.selects() {
		report("%s is %q, but nothing selects rows; add %s or %s",
			option.Name("selection"), o.Selection, option.Name("filter"), option.Name("split"))
	}
	if o.Snapshot != 0 && o.Branch != "" {
		report("%s is %d and %s is %q; give only one", option.Name("snapshot"), o.Snapshot, option.Name("branch"), o.Branch)
	}
	if o.Timestamp < 0 {
		report("%s is %d; give milliseconds since 1970", option.Name("timestamp"), o.Timestamp)
	}
	return wrongOptions(append(problems, o.Pack.Validate())...)
}

var exampleSplit = option.Set("split", "train=0.9,val=0.1")

func (o Options) splits() bool { return len(o.Split.Fractions) > 0 }

func (o Options) selects() bool { return o.splits() || !o.Filter.IsZero() }

func (o Options) selection() source.Selection {
	selection := source.Selection{Filter: o.Filter, Split: o.Split, File: o.Selection, Workers: o.Workers, Memory: o.Memory}
	if o.splits() {
		selection.Subset = o.Subset
	}
	return selection
}

// folderSubset returns the split of a folder that is asked for, or "".
func (o Options) folderSubset() string {
	if o.splits() {
		return ""
	}
	return o.Subset
}

// savedSettings returns the source's settings in the state to resume, if there is one.
func (o Options) savedSettings() map[string]string {
	if o.Resume == nil {
		return nil
	}
	return o.Resume.Settings()
}

// storage returns the options of the store that lists the locations.
func (o Options) storage() remote.Options {
	storage := o.Storage
	storage.Token = cmp.Or(storage.Token, o.Token, os.Getenv("MILLRACE_HTTP_TOKEN"))
	return storage
}

// ErrOptions matches, with [errors.Is], an error about options that do not fit each other or the locations.
var ErrOptions = errors.New("wrong options")

// An optionsError is [ErrOptions] in its own words.
type optionsError struct{ error }

func (e optionsError) Unwrap() error      { return e.error }
func (optionsError) Is(target error) bool { return target == ErrOptions }

// wrongOptions joins problems into an [ErrOptions], or returns nil if there are none.
func wrongOptions(problems ...error) error {
	if err := errors.Join(problems...); err != nil {
		return optionsError{err}
	}
	return nil
}
