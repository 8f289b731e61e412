package pack

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/internal/kept"
)

// Read returns the requested sequences. It reads the documents that they have pieces of.
func (s *Source) Read(ctx context.Context, req source.Request) (source.Result, error) {
	return s.read(ctx, req, false)
}

// ReadCoded is as [source.ReadCoded].
func (s *Source) ReadCoded(ctx context.Context, req source.Request) (source.Result, error) {
	return s.read(ctx, req, true)
}

func (s *Source) read(ctx context.Context, req source.Request, coded bool) (source.Result, error) {
	if err := s.check(req); err != nil || len(req.Ranges) == 0 {
		return source.Result{}, cmp.Or(ctx.Err(), err)
	}
	sequences, err := s.packer.sequences(ctx, req.Group, req.Ranges)
	if err != nil {
		return source.Result{}, err
	}
	b := &builder{Source: s, mem: req.Mem, sequences: sequences}
	defer func() { kept.Release(b.records) }()
	fetched, err := b.readDocuments(ctx, req)
	if err != nil {
		return source.Result{}, err
	}

	columns := make([]arrow.ArrayData, s.schema.NumFields())
	defer gather.Release(columns)
	for i, c := range s.columns {
		if c.item == nil {
			columns[i], err = b.valuesOfPieces(i)
		} else {
			columns[i], err = b.packLists(i)
		}
		if err != nil {
			return source.Result{}, err
		}
	}
	if err := b.addIDs(columns[len(s.columns):], coded); err != nil {
		return source.Result{}, err
	}
	return source.Result{Records: []arrow.RecordBatch{gather.Record(s.schema, columns, len(sequences))}, Fetched: fetched}, nil
}

func (s *Source) check(req source.Request) error {
	if req.Group < 0 || req.Group >= len(s.layout.Groups) {
		return fmt.Errorf("no group %d among %d", req.Group, len(s.layout.Groups))
	}
	return kept.CheckRanges(req.Ranges, s.layout.Groups[req.Group].Rows)
}

// maxGap is the longest run of documents that is read for the sake of those around it.
const maxGap = 32

// readDocuments reads the documents of all pieces, and finds each piece's among them.
func (b *builder) readDocuments(ctx context.Context, req source.Request) (fetched int64, _ error) {
	pieces := slices.Concat(b.sequences...)
	byPlace := func(x, y piece) int { return cmp.Or(cmp.Compare(x.group, y.group), cmp.Compare(x.row, y.row)) }
	runs := map[int32][]kept.Run{}
	for rest := slices.SortedFunc(slices.Values(pieces), byPlace); len(rest) > 0; {
		group := rest[0].group
		req.Group, req.Ranges = int(group), nil
		for ; len(rest) > 0 && rest[0].group == group; rest = rest[1:] {
			row := int64(rest[0].row)
			if last := len(req.Ranges) - 1; last >= 0 && row <= req.Ranges[last].Hi+maxGap {
				req.Ranges[last].Hi = row + 1
			} else {
				req.Ranges = append(req.Ranges, partition.Range{Lo: row, Hi: row + 1})
			}
		}
		result, err := b.documents.Read(ctx, req)
		if err != nil {
			return 0, err
		}
		fetched += result.Fetched
		runs[group] = kept.Runs(result.Records, req.Ranges)
		for i := range runs[group] {
			runs[group][i].Record += len(b.records)
		}
		b.records = append(b.records, result.Records...)
	}

	b.rows = make([]gather.Row, len(pieces))
	for i, p := range pieces {
		all, row := runs[p.group], int64(p.row)
		run := all[sort.Search(len(all), func(i int) bool { return all[i].Rows.Hi > row })]
		b.rows[i] = gather.Row{Part: uint32(run.Record), Index: uint32(run.Offset + row - run.Rows.Lo)}
	}
	return fetched, nil
}
