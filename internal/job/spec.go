// Package job turns the options that pipebench and the Python package share into a source and loader options.
package job

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/dustin/go-humanize"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/pack"
)

// A Spec is a job's options. Each is a pipebench flag and a JSON key of the same words. Zero means the default.
type Spec struct {
	Input   `embed:""`
	Order   `embed:""`
	Drawing `embed:""`
	Speed   `embed:""`
	Resume  string `group:"Checkpoints" json:"resume,omitempty" placeholder:"FILE" help:"Go on from a saved state, in its epoch."`
	// State is a state to go on from, in place of Resume.
	State *millrace.State `kong:"-" json:"state,omitempty"`
}

// Input says which rows and columns to read, and what to do to them.
type Input struct {
	Sources []string `arg:"" name:"source" json:"sources" help:"A file, a folder, a glob or a URL: Parquet, Arrow, Iceberg or SOMA."`
	// Table opens some columns of a table in memory, in place of Sources.
	Table func(ctx context.Context, columns []string) (source.Source, error) `kong:"-" json:"-"`

	Columns   []string `group:"Selection" json:"columns,omitempty" placeholder:"NAME" help:"The columns to deliver: names, patterns such as 'f*', or fields such as user.age (default: all). Put a name with a comma in double quotes."`
	Filter    string   `group:"Selection" json:"filter,omitempty" placeholder:"EXPR" help:"Keep the rows for which this SQL condition is true."`
	Split     string   `group:"Selection" json:"split,omitempty" placeholder:"train=0.9,val=0.1" help:"Deal the rows into named subsets."`
	Subset    string   `group:"Selection" json:"subset,omitempty" placeholder:"NAME" help:"The split to read: one that the folder has, or one of --split."`
	SplitKey  string   `group:"Selection" json:"split_key,omitempty" placeholder:"COLUMN" help:"Keep rows with the same value here in one subset."`
	SplitSeed uint64   `group:"Selection" json:"split_seed,omitempty" placeholder:"N" help:"Another split of the same shares."`
	Selection string   `group:"Selection" json:"selection,omitempty" placeholder:"FILE" help:"Keep the selected row numbers here, and load them next time."`
	RowIDs    bool     `group:"Selection" json:"row_ids,omitempty" name:"row-ids" help:"Add the column _row: each row's number in the source, before any filter or split."`

	Pack         string             `group:"Packing" json:"pack,omitempty" placeholder:"COLUMN" help:"Pack this column's lists of tokens into sequences of one length."`
	PackLength   int                `group:"Packing" json:"pack_length,omitempty" placeholder:"N" help:"The tokens in a sequence."`
	PackMode     pack.Mode          `group:"Packing" json:"pack_mode,omitempty" placeholder:"concat|fit" help:"Join and cut the documents (the default), or keep them whole."`
	PackEOS      *int64             `group:"Packing" json:"pack_eos,omitempty" name:"pack-eos" placeholder:"ID" help:"Put this token after each document."`
	PackOverflow pack.Overflow      `group:"Packing" json:"pack_overflow,omitempty" placeholder:"split|truncate|drop" help:"What fit does with a document that is too long."`
	PackFill     map[string]float64 `group:"Packing" json:"pack_fill,omitempty" mapsep:"," placeholder:"COLUMN=VALUE" help:"A packed column's padding (default: the end token or 0; -100 for labels)."`
	PackIndex    string             `group:"Packing" json:"pack_index,omitempty" placeholder:"FILE" help:"Keep the counts from a scan of the lengths here, and load them next time."`

	Transform []string `group:"Transforms" json:"transform,omitempty" sep:"none" placeholder:"'NAME(ARG, KEY=VALUE)'" help:"Apply a transform; repeatable. 'pipebench transforms' lists them."`
	SQL       string   `group:"Transforms" json:"sql,omitempty" name:"sql" placeholder:"QUERY" help:"Then run this query on the table 'batch'."`
	Fitted    string   `group:"Transforms" json:"fitted,omitempty" placeholder:"FILE" help:"Keep fitted means and classes here, and use them next time."`
	// FittedValues are parameters to use, in place of Fitted's.
	FittedValues millrace.Fitted `kong:"-" json:"fitted_values,omitempty"`
	// IndependentFit is no flag, since pipebench feeds no model.
	IndependentFit bool `kong:"-" json:"independent_fit,omitempty"`

	Snapshot int64  `group:"Iceberg" json:"snapshot,omitempty" placeholder:"ID" help:"The snapshot to read (default: the current one)."`
	Branch   string `group:"Iceberg" json:"branch,omitempty" placeholder:"NAME" help:"The branch or tag to read."`

	Measurement  string            `group:"SOMA" json:"measurement,omitempty" placeholder:"NAME" help:"The measurement (default: the only one, or RNA)."`
	Layer        string            `group:"SOMA" json:"layer,omitempty" placeholder:"NAME" help:"The X layer (default: the only one, raw or data)."`
	VarFilter    string            `group:"SOMA" json:"var_filter,omitempty" placeholder:"EXPR" help:"Keep the genes for which this is true."`
	Timestamp    int64             `group:"SOMA" json:"timestamp,omitempty" placeholder:"MS" help:"Read the experiment as it was then, in ms since 1970."`
	TileDBConfig map[string]string `group:"SOMA" json:"tiledb_config,omitempty" name:"tiledb-config" mapsep:"none" placeholder:"KEY=VALUE" help:"A TileDB parameter; repeatable."`

	S3Endpoint      string `group:"Storage" json:"s3_endpoint,omitempty" name:"s3-endpoint" placeholder:"URL" help:"An S3-compatible service (default: AWS_ENDPOINT_URL, or AWS)."`
	S3Region        string `group:"Storage" json:"s3_region,omitempty" name:"s3-region" placeholder:"NAME" help:"Where to look for a bucket first (default: AWS_REGION)."`
	S3RequesterPays bool   `group:"Storage" json:"s3_requester_pays,omitempty" name:"s3-requester-pays" help:"Agree to pay for the requests to a bucket that asks for it."`
	// S3Keys and S3VirtualHosted come from a PyIceberg table.
	S3Keys          *aws.Credentials `kong:"-" json:"s3_keys,omitempty"`
	S3VirtualHosted bool             `kong:"-" json:"s3_virtual_hosted,omitempty"`
	// Token is the bearer token of an HTTP server or a REST catalog. It is no flag, since other users can read those:
	// the defaults are MILLRACE_HTTP_TOKEN and MILLRACE_ICEBERG_TOKEN.
	Token string `kong:"-" json:"token,omitempty"`
}

// Order holds the options that decide which rows a rank gets at each step.
type Order struct {
	BatchSize          int  `group:"Order" json:"batch_size,omitempty" positive:"" placeholder:"N" help:"Rows delivered at a step (default: 128, or a rank's part of the global batch)."`
	GlobalBatchSize    int  `group:"Order" json:"global_batch_size,omitempty" positive:"" placeholder:"N" help:"Rows in one optimizer step over all ranks, the same on any world size. Flags that count steps then count these."`
	Lanes              int  `group:"Order" json:"lanes,omitempty" positive:"" placeholder:"N" help:"The fixed number of streams that fill a global batch (default: up to 64)."`
	ReadBatchSize      int  `group:"Order" json:"read_batch_size,omitempty" positive:"" placeholder:"N" help:"Rows read at a time."`
	TransformBatchSize int  `group:"Order" json:"transform_batch_size,omitempty" positive:"" placeholder:"N" help:"Rows transformed at a time (default: 8192)."`
	NoShuffle          bool `group:"Order" json:"no_shuffle,omitempty" help:"Deliver the rows in stored order."`

	Seed       int64 `group:"Order" json:"seed,omitempty" placeholder:"N" help:"Decides the order of every epoch (default: 0)."`
	ChunkSize  int   `group:"Order" json:"chunk_size,omitempty" positive:"" placeholder:"N" help:"Adjacent rows that move together, at most."`
	WindowSize int   `group:"Order" json:"window_size,omitempty" positive:"" placeholder:"N" help:"Rows that are permuted together."`

	Rank         int           `group:"Ranks" json:"rank,omitempty" placeholder:"N" help:"This process's number, from 0."`
	WorldSize    int           `group:"Ranks" json:"world_size,omitempty" positive:"" placeholder:"N" help:"The number of ranks (default: 1)."`
	FromLauncher bool          `group:"Ranks" json:"from_launcher,omitempty" help:"Take both from torchrun, Slurm, Open MPI or an indexed Job."`
	Tail         millrace.Tail `group:"Ranks" json:"tail,omitempty" placeholder:"even|drop|pad|uneven" help:"What to do with rows that fill no batch (default: even)."`
	Steps        int           `group:"Ranks" json:"steps,omitempty" positive:"" placeholder:"N" help:"End every epoch after N steps. A blend may have more than its rows fill."`
}

// Speed holds the options that never change the output.
type Speed struct {
	Workers   int      `group:"Speed" json:"workers,omitempty" positive:"" placeholder:"N" help:"The size of each pool (default: this rank's share of the cores)."`
	Prefetch  int      `group:"Speed" json:"prefetch,omitempty" positive:"" placeholder:"N" help:"Batches kept ready."`
	Memory    Bytes    `group:"Speed" json:"memory,omitempty" positive:"" placeholder:"1GiB" help:"The budget (default: what full speed needs, up to 2 GiB)."`
	Cache     string   `group:"Storage" json:"cache,omitempty" placeholder:"DIR" help:"Keep what is fetched in this local folder, for all ranks and later runs."`
	CacheSize Bytes    `group:"Storage" json:"cache_size,omitempty" positive:"" placeholder:"50GiB" help:"The most that the cache holds (default: half of the room on its disk)."`
	ReadDelay Duration `group:"Simulation" json:"read_delay,omitempty" placeholder:"20ms" help:"Add this latency to every read."`
}

// Bytes is a size: a number of bytes, or text such as "1GiB" or "500 MB".
type Bytes int64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (b *Bytes) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt64 {
		return fmt.Errorf("%q is not a size; give one such as 512MiB or 2GB", text)
	}
	*b = Bytes(n)
	return nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (b *Bytes) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*int64)(b)) == nil {
		return nil
	}
	return b.UnmarshalText(unquoted(data))
}

// unquoted returns the text of a JSON string, or any other JSON as it is.
func unquoted(data []byte) []byte {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return data
	}
	return []byte(text)
}

// A Duration is text such as "20ms". In JSON it may also be a number of seconds.
type Duration time.Duration

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a length of time; give one with a unit, such as 20ms", text)
	}
	*d = Duration(parsed)
	return nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (d *Duration) UnmarshalJSON(data []byte) error {
	var seconds float64
	if json.Unmarshal(data, &seconds) == nil {
		return d.UnmarshalText(fmt.Appendf(nil, "%.9fs", seconds))
	}
	return d.UnmarshalText(unquoted(data))
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }
