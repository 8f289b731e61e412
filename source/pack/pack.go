// Package pack turns a source of tokenised documents into a source of sequences of one length.
//
//	src, err := pack.New(ctx, documents, pack.Options{Column: "input_ids", Length: 2048})
//
// A sequence is a row like any other, so a loader keeps all its promises. A piece is the part of a document that is in
// one sequence. Null and empty documents have none.
//
// The sequences are a stored format: a checkpoint resumes the same ones in every release.
package pack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/human"
	"github.com/millrace-io/millrace/internal/machine"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/partition"
	"github.com/millrace-io/millrace/source"
)

// The columns that a pack adds. Both are lists of int32.
const (
	// PositionColumn counts from 0 in each piece, and is 0 in the padding.
	PositionColumn = "position_ids"
	// SegmentColumn numbers a sequence's pieces from 1, and is 0 in the padding.
	SegmentColumn = "segment_ids"
)

// SegmentsKey marks the metadata of the [SegmentColumn], so that the Python package knows it under any name.
const SegmentsKey = "millrace.segments"

// Counts say what packing does with a source.
type Counts struct {
	// Documents counts those that are not empty, and Tokens their tokens, with any end tokens.
	Documents int64 `json:"documents"`
	Tokens    int64 `json:"tokens"`
	Sequences int64 `json:"sequences"`
	// Padding is the places in the sequences that hold no token.
	Padding int64 `json:"padding_tokens"`
	// TooLong counts the documents that [Fit] cannot keep whole. Truncating them loses OverLength tokens, and dropping them
	// InTooLong. Lost is what the chosen Overflow loses.
	TooLong    int64 `json:"too_long_documents"`
	OverLength int64 `json:"tokens_over_length"`
	InTooLong  int64 `json:"tokens_in_too_long"`
	Lost       int64 `json:"lost_tokens"`
}

// A Source is packed sequences.
type Source struct {
	opts      Options
	src       source.Source // as it was given
	documents source.Source // the columns that are read
	tokens    source.Source // only Options.Column, to measure
	columns   []column
	schema    *arrow.Schema
	layout    source.Layout
	packer    packer
	counts    Counts
}

// A packer says what is in each sequence.
type packer interface {
	// groups returns the runs of stored groups that the source's groups are made from, in order.
	groups() []partition.Range
	// count measures one of those runs.
	count(ctx context.Context, group int) (Counts, error)
	// settle completes the counts of all runs with their sequences.
	settle(counts []Counts)
	// sequences returns the pieces of some of a group's sequences.
	sequences(ctx context.Context, group int, ranges []partition.Range) ([][]piece, error)
}

// A piece is a run of one document's tokens. Its end token, if any, follows the stored ones.
type piece struct {
	group       int32
	row, length uint32 // of the document, without an end token
	from, n     uint32
}

// New returns the packed sequences of src. Every column of lists of numbers is packed alongside the tokens, and must have
// their lengths.
//
// With [Concat], it reads nothing if the metadata counts the tokens, as that of most Parquet files does. Otherwise it
// scans the documents' lengths.
//
// Closing the result closes src. If there is an error, src stays open.
func New(ctx context.Context, src source.Source, opts Options) (_ *Source, err error) {
	if opts.Column == "" {
		return nil, errors.New("pack: no column of tokens is named; set Column")
	}
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	opts.Workers = max(cmp.Or(opts.Workers, machine.Workers()), src.Layout().Readers)
	s := &Source{opts: opts, src: src}
	if s.columns, err = chooseColumns(src.Schema(), opts); err != nil {
		return nil, err
	}
	s.schema = schemaOf(s.columns, opts.Length)
	defer func() {
		if err != nil {
			err = errors.Join(err, s.closeProjections())
		}
	}()
	if s.documents, err = source.Project(ctx, src, namesOf(s.columns)); err != nil {
		return nil, err
	}
	if s.tokens, err = source.Project(ctx, src, []string{opts.Column}); err != nil {
		return nil, err
	}
	s.packer = newConcat(s.tokens, opts)
	if opts.Mode == Fit {
		s.packer = newFit(s.tokens, opts)
	}
	counts, err := s.loadOrScan(ctx)
	if err != nil {
		return nil, err
	}
	s.packer.settle(counts)
	s.makeLayout(counts)
	if err := s.sum(counts); err != nil {
		return nil, err
	}
	return s, nil
}

// makeLayout gives each group the sequences that start in its stored groups.
func (s *Source) makeLayout(counts []Counts) {
	s.layout = s.documents.Layout()
	stored := s.layout.Groups
	settings := s.opts.settings()
	maps.Copy(settings, s.layout.Settings)
	// One more document anywhere can move the others, so a run cannot take in newer data as if they had stayed.
	settings["pack-rows"] = fmt.Sprint(s.layout.Rows())
	s.layout.Settings, s.layout.Groups, s.layout.Parts = settings, nil, nil

	s.layout.Derived = 2 * gather.FixedSize(s.schema.Field(len(s.columns)).Type)
	rowBytes := -s.layout.Derived
	for _, field := range s.schema.Fields() {
		rowBytes += gather.FixedSize(field.Type)
	}
	for i, run := range s.packer.groups() {
		group := source.Group{File: stored[run.Lo].File, Rows: counts[i].Sequences, Bytes: counts[i].Sequences * rowBytes}
		if last := i - 1; last >= 0 && s.layout.Groups[last].File == group.File {
			group.First = s.layout.Groups[last].First + s.layout.Groups[last].Rows
		}
		for _, g := range stored[run.Lo:run.Hi] {
			group.Stored += g.Stored
			group.Overhead = max(group.Overhead, g.Overhead)
		}
		s.layout.Groups = append(s.layout.Groups, group)
	}
}

// sum adds up the counts, and refuses a source that cannot be packed as asked.
func (s *Source) sum(counts []Counts) error {
	all := &s.counts
	for _, c := range counts {
		all.Documents += c.Documents
		all.Tokens += c.Tokens
		all.Sequences += c.Sequences
		all.TooLong += c.TooLong
		all.OverLength += c.OverLength
		all.InTooLong += c.InTooLong
	}
	all.Lost = map[Overflow]int64{Truncate: all.OverLength, Drop: all.InTooLong}[s.opts.Overflow]
	all.Padding = all.Sequences*int64(s.opts.Length) - (all.Tokens - all.Lost)
	switch {
	case all.TooLong > 0 && s.opts.Overflow == "":
		return option.Errorf("%s of %s cannot fit in %d tokens; set %s to split, which loses nothing, to truncate, which loses %s, "+
			"or to drop, which loses %s", human.Number(all.TooLong), human.Count(all.Documents, "document"), s.opts.Length,
			option.Name("pack_overflow"), human.Count(all.OverLength, "token"), human.Number(all.InTooLong))
	case all.Sequences == 0:
		return fmt.Errorf("there is nothing to pack: every document in %q is empty, null or dropped", s.opts.Column)
	}
	return nil
}

// Counts returns what packing does with the whole source.
func (s *Source) Counts() Counts { return s.counts }

// Schema has the packed columns as lists of one length, and then the [PositionColumn] and the [SegmentColumn].
func (s *Source) Schema() *arrow.Schema { return s.schema }

// Layout counts sequences. Each belongs to the file that it starts in.
func (s *Source) Layout() source.Layout { return s.layout }

// Close closes the source of the documents.
func (s *Source) Close() error { return errors.Join(s.closeProjections(), s.src.Close()) }

func (s *Source) closeProjections() (err error) {
	for _, projection := range []source.Source{s.documents, s.tokens} {
		if projection != nil {
			err = errors.Join(err, projection.Close())
		}
	}
	return err
}
