package export

import (
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/pool"
	"github.com/millrace-io/millrace/stage"
)

const (
	// A page is the least that can be read, so it bounds how finely the rows can be shuffled for free.
	leastPageBytes, mostPageBytes, pageRows = 4 << 10, 16 << 10, 256
	// The writer looks at the size of a page after this many values.
	pageCheck = 128
	// Every read fetches its columns' dictionaries, so a column whose dictionary grows beyond this gives it up.
	dictionaryBytes = 64 << 10
	// Layouts are tried on this share of a row group, but on no fewer rows than sampleRows.
	sampleShare, sampleRows = 32, 16
	// A column is written so much at a time.
	pieceBytes, pieceRows = 32 << 10, 8192
)

// A layout is a way to store a column.
type layout struct {
	encoding parquet.Encoding
	codec    compress.Compression
	// cost stands for the time that decoding takes: the layout is chosen over plain only if it is that many times smaller.
	cost float64
}

var layouts = []layout{
	{parquet.Encodings.Plain, compress.Codecs.Uncompressed, 1},
	{parquet.Encodings.RLEDict, compress.Codecs.Uncompressed, 1.2},
	{parquet.Encodings.DeltaBinaryPacked, compress.Codecs.Uncompressed, 1.4},
	{parquet.Encodings.Plain, compress.Codecs.Snappy, 1.6},
}

// An encoder turns a record into a Parquet file of one row group. It is safe for concurrent use.
type encoder struct {
	mem    memory.Allocator
	schema *arrow.Schema
	leaves []leaf
}

// A leaf is a Parquet column.
type leaf struct {
	path        string
	delta       bool // it may be stored as differences
	categorical bool
}

func newEncoder(mem memory.Allocator, original *arrow.Schema) (*encoder, error) {
	schema, err := storedSchema(original)
	if err != nil {
		return nil, err
	}
	columns, err := pqarrow.ToParquet(schema, nil, pqarrow.DefaultWriterProps())
	if err != nil {
		return nil, err
	}
	e := &encoder{mem: mem, schema: schema}
	// Settings go by dotted path, which a column named "a.b" shares with the field b of a.
	sharing := map[string]int{}
	for _, column := range columns.Columns() {
		sharing[column.Path()]++
	}
	for i, column := range columns.Columns() {
		integer := column.PhysicalType() == parquet.Types.Int32 || column.PhysicalType() == parquet.Types.Int64
		e.leaves = append(e.leaves, leaf{
			path:        column.Path(),
			delta:       integer && sharing[column.Path()] == 1,
			categorical: isCategorical(schema.Field(columns.Root().FieldIndexByField(columns.ColumnRoot(i))).Type),
		})
	}
	return e, nil
}

// A sink holds an encoded file in the export's memory.
type sink struct {
	mem  memory.Allocator
	room []byte
	size int
}

func (s *sink) Write(p []byte) (int, error) {
	if need := s.size + len(p); need > len(s.room) {
		s.room = s.mem.Reallocate(need+need/2, s.room)
	}
	s.size += copy(s.room[s.size:], p)
	return len(p), nil
}

func (s *sink) bytes() []byte { return s.room[:s.size] }

func (s *sink) Release() { s.mem.Free(s.room) }

// encode returns a file, which the caller releases.
func (e *encoder) encode(rows arrow.RecordBatch) (*sink, error) {
	record, err := cast(e.mem, rows, e.schema)
	if err != nil {
		return nil, err
	}
	defer record.Release()
	size := gather.RecordSize(record)
	// Narrow columns get shorter pages, since a read fetches one of each.
	page := min(max(pageRows*size/record.NumRows()/int64(len(e.leaves)), leastPageBytes), mostPageBytes)
	out := &sink{mem: e.mem, room: pool.Dirty(e.mem, int(size+size/8))}
	err = stage.Catch(func() error {
		chosen, err := e.choose(out, record, page)
		if err != nil {
			return err
		}
		return e.write(out, record, chosen, page)
	})
	if err != nil {
		out.Release()
		return nil, err
	}
	return out, nil
}

// choose writes a sample in every layout, and returns the cheapest for each column.
func (e *encoder) choose(scratch *sink, record arrow.RecordBatch, page int64) ([]layout, error) {
	sample := record.NewSlice(0, min(record.NumRows(), max(sampleRows, record.NumRows()/sampleShare)))
	defer sample.Release()
	chosen, least := make([]layout, len(e.leaves)), slices.Repeat([]float64{math.Inf(1)}, len(e.leaves))
	for _, l := range layouts {
		if err := e.write(scratch, sample, slices.Repeat([]layout{l}, len(e.leaves)), page); err != nil {
			return nil, err
		}
		footer, err := footerOf(scratch.bytes())
		if err != nil {
			return nil, err
		}
		for i, chunk := range footer.RowGroups[0].Columns {
			if cost := l.cost * float64(chunk.MetaData.TotalCompressedSize); cost < least[i] {
				chosen[i], least[i] = l, cost
			}
		}
	}
	return chosen, nil
}

func (e *encoder) write(out *sink, record arrow.RecordBatch, chosen []layout, page int64) error {
	properties := []parquet.WriterProperty{
		parquet.WithDataPageSize(page),
		parquet.WithBatchSize(pageCheck),
		parquet.WithDictionaryPageSizeLimit(dictionaryBytes),
		parquet.WithPageIndexEnabled(true),
		parquet.WithDictionaryDefault(false),
	}
	for i, leaf := range e.leaves {
		switch l := chosen[i]; {
		case leaf.categorical, l.encoding == parquet.Encodings.RLEDict:
			properties = append(properties,
				parquet.WithDictionaryFor(leaf.path, true), parquet.WithDictionaryCostFallbackFor(leaf.path, false))
		case leaf.delta, l.encoding == parquet.Encodings.Plain:
			properties = append(properties,
				parquet.WithEncodingFor(leaf.path, l.encoding), parquet.WithCompressionFor(leaf.path, l.codec))
		}
	}
	out.size = 0
	writer, err := pqarrow.NewFileWriter(e.schema, out, parquet.NewWriterProperties(properties...), pqarrow.DefaultWriterProps())
	if err != nil {
		return err
	}
	if err := writer.NewRowGroupChecked(); err != nil {
		return err
	}
	for i, column := range record.Columns() {
		if err := writeColumn(writer, column); err != nil {
			return fmt.Errorf("column %q: %w", record.ColumnName(i), err)
		}
	}
	return writer.Close()
}

// writeColumn hands a column over in small pieces. The writer pools a buffer as large as a piece's levels, and clears
// the whole of a pooled buffer several times for each page.
func writeColumn(writer *pqarrow.FileWriter, column arrow.Array) error {
	rows := int64(column.Len())
	step := min(max(pieceBytes*rows/max(gather.Size(column.Data()), 1), 1), pieceRows)
	var pieces []arrow.Array
	for lo := int64(0); lo < rows; lo += step {
		piece := array.NewSlice(column, lo, min(lo+step, rows))
		defer piece.Release()
		pieces = append(pieces, piece)
	}
	chunked := arrow.NewChunked(column.DataType(), pieces)
	defer chunked.Release()
	return writer.WriteColumnChunked(chunked, 0, rows)
}
