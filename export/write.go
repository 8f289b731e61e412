package export

import (
	"bytes"
	"context"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/stage"
)

const (
	groupBytes = 16 << 20  // of Arrow rows in a row group
	fileBytes  = 512 << 20 // after which a file takes no more row groups
	fileGroups = 256       // the same, for rows that encode to very little
)

// A rowGroup is the records of one row group, on their way to an encoder.
type rowGroup struct{ held }

func (g *rowGroup) Release() { g.release() }

// An encodedGroup is a row group on its way to a file.
type encodedGroup struct {
	bytes *bytes.Buffer
	rows  int64
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// writeFiles cuts rows into row groups, encodes those in parallel, and appends them to the folder's files in order.
func (x *exporter) writeFiles(ctx context.Context, rows func(context.Context) stream) error {
	pipeline := stage.New(ctx, nil)
	defer pipeline.Close()
	groups := stage.Generate(pipeline, stage.Config{Name: "export"}, func(ctx context.Context, emit func(*rowGroup) bool) error {
		return cutGroups(rows(ctx), x.batchRows, emit)
	})
	encoded := stage.Map(groups, stage.Config{Name: "encode", Workers: x.encoders},
		func(_ context.Context, g *rowGroup) (encodedGroup, error) {
			out := buffers.Get().(*bytes.Buffer)
			return encodedGroup{out, g.rows}, x.encoder.encode(out, g.records)
		})

	var out *file
	defer func() {
		if out != nil {
			_ = out.file.Close()
		}
	}()
	var finished int64 // bytes in earlier files
	for group, err := range encoded.All(ctx) {
		if err != nil {
			return err
		}
		if out != nil && (out.size >= x.fileBytes || len(out.footer.RowGroups) >= fileGroups) {
			if err := out.finish(); err != nil {
				return err
			}
			finished, out = finished+out.size, nil
		}
		if out == nil {
			f, err := x.folder.create()
			if err != nil {
				return err
			}
			out = newFile(f)
		}
		if err := out.add(group.bytes.Bytes()); err != nil {
			return err
		}
		buffers.Put(group.bytes)
		x.report(func(p *Progress) {
			p.Written, p.Files, p.Bytes = p.Written+group.rows, len(x.folder.files), finished+out.size
		})
	}
	if out == nil {
		return ErrNoRows
	}
	err := out.finish()
	x.report(func(p *Progress) { p.Bytes = finished + out.size })
	return err
}

// cutGroups ends a row group only at a multiple of step rows, so that the files do not depend on how the rows came.
func cutGroups(in stream, step int64, emit func(*rowGroup) bool) error {
	group := &rowGroup{}
	defer func() { group.Release() }()
	send := func() bool {
		full := group
		group = &rowGroup{}
		return emit(full)
	}
	for record, err := range in {
		if err != nil {
			return err
		}
		for lo, hi := int64(0), int64(0); lo < record.NumRows(); lo = hi {
			hi = min(record.NumRows(), lo+step-group.rows%step)
			addSlice(&group.held, record, lo, hi)
			if group.rows%step == 0 && group.bytes >= groupBytes && !send() {
				return nil
			}
		}
	}
	if group.rows > 0 {
		send()
	}
	return nil
}

func addSlice(h *held, record arrow.RecordBatch, lo, hi int64) {
	slice := record.NewSlice(lo, hi)
	defer slice.Release()
	h.add(slice)
}
