// Package sizing works out a loader's defaults: the sizes that decide the order, and how the memory budget is spent.
package sizing

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/source"
)

// DefaultBatchSize is the number of rows in a step, unless the options give it.
const DefaultBatchSize = 128

// The sizes decide the order, so they come from the layout and the options alone.
const (
	defaultTransformRows = 8192
	maxTransformBytes    = 256 << 20

	// Large rows, such as images, are costly to transform. Their batches are kept small, so that every worker has one.
	minBlobBytes                              = 4 << 10
	largeRowBatchBytes, maxLargeRowBatchBytes = 8 << 20, 32 << 20
)

// A Job is what there is to size. Its numbers are the loader's options, of which 0 means the default.
type Job struct {
	Layout source.Layout
	// In is the schema of the source, and Out that of the delivered batches.
	In, Out *arrow.Schema

	BatchSize, ReadBatchSize, TransformBatchSize int64
	ChunkSize, WindowSize                        int64
	NoShuffle, HasTransforms                     bool
	WorldSize                                    int

	Workers, Prefetch int
	Memory            int64
	// HeldAfterMix and HeldAfterBatch are how many batches the user's stages hold at once.
	HeldAfterMix, HeldAfterBatch int
}

// Sizes are the numbers that decide the order.
type Sizes struct {
	Rows int64
	// RowBytes and OutputRowBytes estimate a row before and after the transforms.
	RowBytes, OutputRowBytes int64
	// WindowRowBytes is what a row takes in a window.
	WindowRowBytes int64

	Batch, TransformBatch, Chunk, Window int64
	// RankWindow is the most rows of a window that one rank holds. It is less than Window only under a global batch.
	RankWindow int64
	// ChunkReason and WindowReason say why those sizes were chosen.
	ChunkReason, WindowReason string
}

// Choose returns the sizes of a job.
func Choose(job Job) Sizes {
	s := newSizes(job, job.Layout.Rows(), RowBytes(job.Layout, job.In))
	choose := s.chooseShuffle
	if job.NoShuffle {
		choose = s.chooseInOrder
	}
	chosen := choose(job)
	s.Chunk, s.ChunkReason = chosen.chunk, chosen.chunkReason
	s.Window, s.WindowReason = chosen.window, chosen.windowReason
	s.RankWindow = s.Window
	return s
}

// newSizes returns all sizes but those of the shuffle.
func newSizes(job Job, rows, rowBytes int64) Sizes {
	s := Sizes{Rows: rows, RowBytes: rowBytes, Batch: job.BatchSize}
	s.WindowRowBytes = rowBytes
	if !job.NoShuffle {
		s.WindowRowBytes = max(rowBytes-job.Layout.Derived, 1)
	}
	// What strings and lists point at is taken to pass through the transforms.
	s.OutputRowBytes = max(s.RowBytes-fixedBytes(job.In)+fixedBytes(job.Out), 1)
	s.TransformBatch = s.chooseTransformBatch(job)
	return s
}

// RowBytes estimates a row of a source.
func RowBytes(layout source.Layout, schema *arrow.Schema) int64 {
	mean := layout.Bytes()/max(layout.Rows(), 1) + layout.Derived
	return max(mean, fixedBytes(schema), 1)
}

// fixedBytes returns what a row takes whatever its values.
func fixedBytes(schema *arrow.Schema) int64 {
	var bytes int64
	for _, field := range schema.Fields() {
		bytes += gather.FixedSize(field.Type)
	}
	return bytes
}

func (s Sizes) rowsInHalfARead() int64 { return costs.ReadBytes / 2 / s.RowBytes }

// maxTransformRows returns how many rows fit in a transform batch, going in and coming out.
func (s Sizes) maxTransformRows() int64 { return maxTransformBytes / max(s.RowBytes, s.OutputRowBytes) }

// LargerTransformBatch returns a transform batch size that is worth trying in place of a present one.
func (s Sizes) LargerTransformBatch(present int64) int64 {
	return min(max(defaultTransformRows, 4*present), s.maxTransformRows())
}

func (s Sizes) chooseTransformBatch(job Job) int64 {
	if job.TransformBatchSize > 0 {
		return job.TransformBatchSize
	}
	blobs := s.RowBytes >= minBlobBytes && hasBinary(job.In.Fields())
	if s.maxTransformRows() >= defaultTransformRows && !blobs {
		return max(defaultTransformRows, job.ReadBatchSize, job.BatchSize)
	}
	rowBytes := max(s.RowBytes, s.OutputRowBytes)
	steps := max(largeRowBatchBytes/rowBytes/s.Batch, 1)
	return max(min(steps*s.Batch, maxLargeRowBatchBytes/rowBytes), 1)
}

func hasBinary(fields []arrow.Field) bool {
	return slices.ContainsFunc(fields, func(field arrow.Field) bool {
		if nested, ok := field.Type.(arrow.NestedType); ok {
			return hasBinary(nested.Fields())
		}
		binary, ok := field.Type.(arrow.BinaryDataType)
		return ok && !binary.IsUtf8()
	})
}

// chooseInOrder makes each window one read.
func (s Sizes) chooseInOrder(job Job) shuffle {
	g := groupsOf(job.Layout)
	chosen := s.usualWindow(job)
	if job.ChunkSize > 0 {
		chosen.chunk, chosen.chunkReason = g.given(job.ChunkSize, chosen.window)
	} else {
		chosen.chunk, chosen.chunkReason = g.inOrder(s.rowsInHalfARead(), chosen.window)
	}
	if job.WindowSize == 0 {
		chosen.window = max(chosen.chunk, s.rowsInHalfARead())
		chosen.windowReason = "rows are not shuffled, so one read"
	}
	return chosen
}
