package pack

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/millrace-io/millrace/internal/option"
)

// A Mode is a way to pack.
type Mode string

// The modes. The empty one means Concat.
const (
	// Concat joins the documents and cuts them every Length tokens. Only the last sequence is padded.
	Concat Mode = "concat"
	// Fit keeps each document whole, and puts it where it fits best among its neighbours.
	Fit Mode = "fit"
)

// An Overflow says what [Fit] does with a document that is longer than a sequence. The empty one refuses it.
type Overflow string

// The choices.
const (
	// Split cuts it into pieces of a whole sequence, and a rest.
	Split Overflow = "split"
	// Truncate keeps its first tokens, with no end token.
	Truncate Overflow = "truncate"
	// Drop leaves it out.
	Drop Overflow = "drop"
)

// Options say how to pack.
type Options struct {
	// Column holds each document's tokens, as a list of integers. Length is the number in a sequence.
	Column string
	Length int
	Mode   Mode
	// EOS, if set, is a token to put after each document that is not empty.
	EOS      *int64
	Overflow Overflow
	// Fill gives a packed column's value for padding. The defaults are EOS or 0 for Column, -100 for "labels", and 0.
	Fill map[string]float64
	// KeepOthers keeps the columns that are no lists of numbers, each as a list with a value for every piece of the
	// sequence. Otherwise they are left out.
	KeepOthers bool

	// Index, if set, is a local path at which the counts of a scan are kept. If the file exists it is loaded in place of a
	// scan, and refused if it is damaged or was made from other data or with other options.
	Index string
	// Workers is the number of goroutines that scan. Zero means one for each core.
	Workers int
}

// maxLength is far above any model's context.
const maxLength = 1 << 26

// Validate reports every option that is wrong whatever the source. Without a Column, no other may be set.
func (o Options) Validate() error {
	var problems []error
	report := func(format string, args ...any) { problems = append(problems, option.Errorf(format, args...)) }
	if o.Column == "" {
		if o.Length != 0 || o.Mode != "" || o.EOS != nil || o.Overflow != "" || len(o.Fill) > 0 || o.Index != "" {
			report("there are options for packing, but no column of tokens; name it with %s", option.Name("pack"))
		}
		return errors.Join(problems...)
	}
	if o.Length < 1 || o.Length > maxLength {
		report("%s is %d; give the tokens in a sequence, from 1 to %d", option.Name("pack_length"), o.Length, maxLength)
	}
	if !slices.Contains([]Mode{"", Concat, Fit}, o.Mode) {
		report("%s is %q; use concat or fit", option.Name("pack_mode"), o.Mode)
	}
	if !slices.Contains([]Overflow{"", Split, Truncate, Drop}, o.Overflow) {
		report("%s is %q; use split, truncate or drop", option.Name("pack_overflow"), o.Overflow)
	} else if o.Overflow != "" && o.Mode != Fit {
		report("%s is for %s, since concat cuts documents anyway; leave it out", option.Name("pack_overflow"), option.Set("pack_mode", "fit"))
	}
	return errors.Join(problems...)
}

// settings returns the options that decide the sequences, under the names of pipebench's flags.
func (o Options) settings() map[string]string {
	settings := map[string]string{"pack": o.Column, "pack-length": strconv.Itoa(o.Length)}
	if o.Mode == Fit {
		settings["pack-mode"] = string(Fit)
	}
	if o.EOS != nil {
		settings["pack-eos"] = fmt.Sprint(*o.EOS)
	}
	if o.Overflow != "" {
		settings["pack-overflow"] = string(o.Overflow)
	}
	return settings
}

// withEnd returns the tokens that a document of some length takes.
func (o Options) withEnd(length uint32) int64 {
	if length > 0 && o.EOS != nil {
		return int64(length) + 1
	}
	return int64(length)
}
