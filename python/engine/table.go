package main

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/cdata"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/python/engine/chunked"
	"github.com/millrace-io/millrace/source"
)

// A lentTable is a table in Python's memory. Each of its callbacks exports an Arrow stream.
type lentTable struct {
	Rows    callback `json:"rows"`
	Indices callback `json:"indices"` // 0 if every row is used, in order
}

// open returns some of the table's columns as a source. It copies none.
func (t lentTable) open(ctx context.Context, answer C.answerer, columns []string) (chunked.Source, error) {
	var table chunked.Table
	table.Release = func() {
		records := slices.Concat(table.Chunks, table.Indices)
		go giveBack(records)
	}
	var err error
	table.Schema, table.Chunks, err = importStream(answer, t.Rows)
	if err == nil && t.Indices != 0 {
		_, table.Indices, err = importStream(answer, t.Indices)
	}
	if err != nil {
		table.Release()
		return nil, fmt.Errorf("the table cannot be read: %w", err)
	}
	return chunked.Open(ctx, table, columns)
}

// opener returns the function that opens the lent table, for [job.Input.Table], or nil if there is none.
func (l lent) opener(answer C.answerer) func(context.Context, []string) (source.Source, error) {
	if l.Lent == nil {
		return nil
	}
	return func(ctx context.Context, columns []string) (source.Source, error) {
		table, err := l.Lent.open(ctx, answer, columns)
		if err != nil {
			return nil, err
		}
		return splitTable{Source: table, subsets: l.Subsets, answer: answer, columns: columns}, nil
	}
}

// A lentSubset is one part of a DatasetDict.
type lentSubset struct {
	Name  string    `json:"name"`
	Table lentTable `json:"table"`
}

// A splitTable is a table that may be one subset of several. It is a [source.Subsetter].
type splitTable struct {
	chunked.Source
	subsets []lentSubset
	answer  C.answerer
	columns []string
}

func (t splitTable) Subsets(context.Context) ([]string, error) {
	var names []string
	for _, subset := range t.subsets {
		names = append(names, subset.Name)
	}
	return names, nil
}

func (t splitTable) OpenSubset(ctx context.Context, name string) (source.Source, error) {
	for _, subset := range t.subsets {
		if subset.Name == name {
			return subset.Table.open(ctx, t.answer, t.columns)
		}
	}
	return nil, fmt.Errorf("the table has no subset %q", name)
}

// importStream has Python export a stream, and reads all of it. The caller must release the records, even on an error.
func importStream(answer C.answerer, export callback) (schema *arrow.Schema, records []arrow.RecordBatch, err error) {
	stream := C.calloc(1, C.size_t(unsafe.Sizeof(cdata.CArrowArrayStream{})))
	defer C.free(stream)
	if !export.call(answer, stream) {
		return nil, nil, errors.New("it was not exported")
	}
	imported, err := cdata.ImportCRecordReader((*cdata.CArrowArrayStream)(stream), nil)
	if err != nil {
		return nil, nil, err
	}
	reader := imported.(array.RecordReader)
	defer reader.Release()
	for reader.Next() {
		record := reader.RecordBatch()
		record.Retain()
		records = append(records, record)
	}
	return reader.Schema(), records, reader.Err()
}

// giveBack releases records that are Python's. Once the interpreter exits it waits for ever: see [reclaiming].
func giveBack(records []arrow.RecordBatch) {
	reclaiming.Lock()
	defer reclaiming.Unlock()
	gather.Release(records)
}
