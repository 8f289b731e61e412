package export

import (
	"bytes"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/millrace-io/millrace/internal/gather"
)

const (
	// A page is the least that can be read, so it bounds how finely the rows can be shuffled for free.
	pageBytes = 16 << 10
	// The writer looks at the size of a page after this many values.
	pageCheck = 128
	// Every read fetches its columns' dictionaries, so a column whose dictionary grows beyond this gives it up.
	dictionaryBytes = 64 << 10
	// Layouts are tried on this share of a row group, but on no fewer rows than sampleRows.
	sampleShare, sampleRows = 32, 16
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

// encode writes records, of which there must be at least one, to out.
func (e *encoder) encode(out *bytes.Buffer, records []arrow.RecordBatch) error {
	joined, err := gather.Concat(e.mem, records)
	if err != nil {
		return err
	}
	defer joined.Release()
	record, err := cast(e.mem, joined, e.schema)
	if err != nil {
		return err
	}
	defer record.Release()
	chosen, err := e.choose(out, record)
	if err != nil {
		return err
	}
	return e.write(out, record, chosen)
}

// choose writes a sample in every layout, and returns the cheapest for each column.
func (e *encoder) choose(scratch *bytes.Buffer, record arrow.RecordBatch) ([]layout, error) {
	sample := record.NewSlice(0, min(record.NumRows(), max(sampleRows, record.NumRows()/sampleShare)))
	defer sample.Release()
	chosen, least := make([]layout, len(e.leaves)), slices.Repeat([]float64{math.Inf(1)}, len(e.leaves))
	for _, l := range layouts {
		if err := e.write(scratch, sample, slices.Repeat([]layout{l}, len(e.leaves))); err != nil {
			return nil, err
		}
		footer, err := footerOf(scratch.Bytes())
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

func (e *encoder) write(out *bytes.Buffer, record arrow.RecordBatch, chosen []layout) error {
	properties := []parquet.WriterProperty{
		parquet.WithDataPageSize(pageBytes),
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
	out.Reset()
	writer, err := pqarrow.NewFileWriter(e.schema, out, parquet.NewWriterProperties(properties...), pqarrow.DefaultWriterProps())
	if err != nil {
		return err
	}
	if err := writer.Write(record); err != nil {
		return err
	}
	return writer.Close()
}
