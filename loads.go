package millrace

import (
	"errors"
	"fmt"

	"github.com/millrace-io/millrace/internal/intmath"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
)

// A Load is one rank's work in an epoch, before any transform changes the row count.
type Load struct {
	Rows    int64 `json:"rows"`
	Padding int64 `json:"padding"`
	Steps   int64 `json:"steps"`
	Windows int64 `json:"windows"`
	Chunks  int64 `json:"chunks"`
	// Reads counts runs of adjacent rows. Fetched estimates the bytes that they take from storage, and Stored is what
	// the rank's rows take up there.
	Reads   int64 `json:"reads"`
	Fetched int64 `json:"fetched"`
	Stored  int64 `json:"stored"`
}

// Amplification returns the bytes that would be fetched for each that is needed.
func (l Load) Amplification() float64 {
	return Stats{Fetched: l.Fetched, Needed: l.Stored}.Amplification()
}

// An Origin is where a row is stored.
type Origin struct {
	File string `json:"file"`
	// Row is its number in the file, and SourceRow its number in the source.
	Row       int64 `json:"row"`
	SourceRow int64 `json:"source_row"`
}

// Loads returns every rank's work in an epoch, without reading data.
func (l *Loader) Loads(epoch int) []Load {
	at := l.startOf(epoch)
	return at.order.loads(at)
}

// loadOfWindow estimates the reads of some ascending chunks.
func loadOfWindow(index source.Index, chunks []partition.Range) Load {
	load := Load{Chunks: int64(len(chunks))}
	for _, req := range index.Requests(chunks) {
		cost := index.Cost(req)
		load.Reads += int64(len(req.Ranges))
		load.Fetched += cost.Fetched
		load.Stored += cost.Stored
	}
	return load
}

// addWindow adds a window that a rank reads whole, and delivers a part of.
func (l *Load) addWindow(window Load, part float64) {
	l.Windows++
	l.Chunks += window.Chunks
	l.Reads += window.Reads
	l.Fetched += window.Fetched
	l.Stored += int64(part * float64(window.Stored))
}

// StepRows returns the rows of one of this rank's steps, in order, without reading data. Steps count from 0 at the
// start of the epoch, through any changes of world size that a resumed state has seen. Under a global batch size, a
// step is the rank's whole part of a global batch.
func (l *Loader) StepRows(epoch int, step int64) ([]Origin, error) {
	if l.bound.ChangesRows {
		return nil, errors.New("a transform changes the row count, so the rows of a step are not known without running it")
	}
	at := *l.origin.Load()
	if at.epoch != epoch {
		at = l.freshAt(at, epoch)
	}
	perStep := l.opts.batchesInStep()
	first := at.earlierSteps() / perStep
	if end := first + intmath.CeilDiv(at.share.Steps, perStep); step < first || step >= end {
		return nil, fmt.Errorf("step is %d; give one from %d to %d", step, first, end-1)
	}
	batch := (step - first) * perStep
	rows, err := at.order.sourceRows(at, partition.Range{Lo: at.share.Before(batch), Hi: at.share.Before(batch + perStep)})
	if err != nil {
		return nil, err
	}
	var origins []Origin
	index := source.NewIndex(l.src)
	for _, row := range rows {
		file, fileRow := index.Origin(index.Locate(row))
		origins = append(origins, Origin{file, fileRow, row})
	}
	return origins, nil
}
