// Package transform changes batches on their way to the trainer, and regroups them into batches of another size.
package transform

import (
	"context"
	"iter"
	"math/rand/v2"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// A Transform describes work on batches. It is bound to its input once, before the first batch.
type Transform interface {
	// Bind checks the input and says what will come out.
	Bind(ctx context.Context, in Input) (Bound, error)
}

// Input is what a transform is bound to.
type Input struct {
	Schema *arrow.Schema
	// Scan reads the rows of every rank, for a transform that must see the data first.
	Scan Scanner
	// Subsets, if set, returns a scanner for each subset of the split that the rows are from, the largest first, or none
	// without a split. Parameters that are fitted to these are the same in every subset.
	Subsets func(ctx context.Context) ([]Scanner, error)
	// Fit, if set, records a parameter among the loader's fitted ones, under a name such as "standardize(x)". The value
	// is a pointer to something that JSON can hold. Fit fills it from the parameters that the loader was given, or else
	// calls fit to fill it. With a nil fit it only records the value.
	Fit func(name string, value any, fit func() error) error
}

// A Scanner yields the named columns of some rows, in stored order. Each record is valid until the next is yielded.
// With no names it yields all columns.
type Scanner = func(ctx context.Context, columns ...string) iter.Seq2[arrow.RecordBatch, error]

// Bound is a transform that is ready to run.
type Bound struct {
	// Name appears in errors. A checkpoint records it when the transform changes the row count.
	Name string
	// Schema is the schema of every output.
	Schema *arrow.Schema
	// ChangesRows is set if an output may have more or fewer rows than its input.
	ChangesRows bool
	// Apply is called once for each transform batch, from many goroutines at once.
	Apply Func
	// Close, if set, frees what Bind set up.
	Close func() error

	checkOrder bool // it is a user's transform that must keep the rows in order
}

// A Func turns one batch into another. It neither modifies nor releases in, and the caller releases the result: to
// return in itself, retain it first.
type Func func(ctx context.Context, call Call, in arrow.RecordBatch) (arrow.RecordBatch, error)

// A Call holds what a [Func] may use for one batch.
type Call struct {
	// Mem allocates the output. Its buffers are zeroed, and are reused once they are released.
	Mem memory.Allocator
	// Rand is keyed by the seed, the epoch and the batch's place in it: never by the worker. Drawing from it is an error
	// if ByRow is set.
	Rand  *rand.Rand
	Epoch int
	// ByRow is set under a global batch size. A row's batch then depends on the world size, so its random numbers must
	// come from [Call.RowRand].
	ByRow bool

	rowSeed func(row int) uint64
	step    uint64  // the transform's place in its chain
	output  *uint64 // receives the digest of the output of the last transform that changes the rows
}

// Chain returns the transform that applies the given ones in turn. Its Apply checks each output against that transform's Bound.
func Chain(transforms ...Transform) Transform { return chain(transforms) }
