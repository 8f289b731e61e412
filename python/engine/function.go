package main

// #include "bridge.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/cdata"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/transform"
)

// maxSampleRows limits the rows that a function is shown to learn the schema of its output.
const maxSampleRows = 256

// answered is Python's answer when a function has returned. Any other answer is an [exception].
const answered = 1

// A function is a transform that is written in Python.
type function struct {
	ID          int64  `json:"id"`
	Position    int    `json:"position"` // among all transforms
	Name        string `json:"name"`
	ChangesRows bool   `json:"changes_rows"`
	NeedsSample bool   `json:"needs_sample"`
	// Random is set if it takes random numbers, and ByRow if those are keyed by row.
	Random bool `json:"random"`
	ByRow  bool `json:"by_row"`

	answer C.answerer
}

// An exception is the number under which Python keeps what a function raised.
type exception int64

func (exception) Error() string { return "the function raised this" }

func (f function) Bind(ctx context.Context, in transform.Input) (transform.Bound, error) {
	sample, err := f.sample(ctx, in)
	if err != nil {
		return transform.Bound{}, err
	}
	defer sample.Release()
	empty, err := f.ask(sample, transform.Call{}, C.struct_request{sample: 1})
	if err != nil {
		return transform.Bound{}, err
	}
	defer empty.Release()
	return transform.Bound{Name: f.Name, Schema: empty.Schema(), ChangesRows: f.ChangesRows, Apply: f.apply}, nil
}

// sample returns the first rows of the input if they are needed, and otherwise a record with no rows.
func (f function) sample(ctx context.Context, in transform.Input) (arrow.RecordBatch, error) {
	if !f.NeedsSample {
		return emptyRecord(in.Schema), nil
	}
	for record, err := range in.Scan(ctx) {
		if err != nil {
			return nil, err
		}
		if record.NumRows() > 0 {
			return record.NewSlice(0, min(record.NumRows(), maxSampleRows)), nil
		}
	}
	return emptyRecord(in.Schema), nil
}

func emptyRecord(schema *arrow.Schema) arrow.RecordBatch {
	columns := make([]arrow.Array, schema.NumFields())
	for i, field := range schema.Fields() {
		columns[i] = array.MakeArrayOfNull(memory.DefaultAllocator, field.Type, 0)
	}
	return array.NewRecordBatch(schema, columns, 0)
}

func (f function) apply(_ context.Context, call transform.Call, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	var request C.struct_request
	if !call.ByRow { // also for a function that takes none, so that those after it keep their numbers
		request.seed = C.uint64_t(call.Rand.Uint64())
	}
	return f.ask(in, call, request)
}

// ask has Python answer a request about some rows. Python releases what is exported to it.
func (f function) ask(in arrow.RecordBatch, call transform.Call, request C.struct_request) (arrow.RecordBatch, error) {
	if f.Random && f.ByRow {
		seeds := allocate[C.uint64_t](int(in.NumRows()) + 1)
		defer C.free(unsafe.Pointer(&seeds[0]))
		for row := range int(in.NumRows()) {
			seeds[row] = C.uint64_t(call.RowSeed(row))
		}
		request.row_seeds = &seeds[0]
	}

	schemas := allocate[cdata.CArrowSchema](2)
	defer C.free(unsafe.Pointer(&schemas[0]))
	inSchema := &schemas[0]
	outSchema := &schemas[1]

	// There is an array for each column of the input, and one for the whole output.
	arrays := allocate[C.struct_ArrowArray](int(in.NumCols()) + 1)
	defer C.free(unsafe.Pointer(&arrays[0]))
	inColumns := &arrays[0]
	outBatch := unsafe.Pointer(&arrays[in.NumCols()])

	cdata.ExportArrowSchema(in.Schema(), inSchema)
	exportColumns(columnsOf(in), inColumns)
	request.function = C.int64_t(f.ID)
	request.in_schema = unsafe.Pointer(inSchema)
	request.in_columns = inColumns
	request.out_schema = unsafe.Pointer(outSchema)
	request.out_batch = outBatch
	if answer := C.ask(f.answer, &request); answer != answered {
		return nil, exception(answer)
	}
	return cdata.ImportCRecordBatch((*cdata.CArrowArray)(outBatch), outSchema)
}

// allocate returns n zeroed values in C's memory. The caller must free the address of the first.
func allocate[T any](n int) []T {
	var zero T
	first := C.calloc(C.size_t(n), C.size_t(unsafe.Sizeof(zero)))
	return unsafe.Slice((*T)(first), n)
}

// A callback is the number of one of the package's own Python functions, which takes an address.
type callback int64

// call reports whether the function ran to its end.
func (c callback) call(answer C.answerer, address unsafe.Pointer) bool {
	request := C.struct_request{function: C.int64_t(c), out_batch: address}
	return C.ask(answer, &request) == answered
}
