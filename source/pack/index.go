package pack

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"

	"github.com/millrace-io/millrace/internal/checkpoint"
	"github.com/millrace-io/millrace/internal/parallel"
	"github.com/millrace-io/millrace/source"
)

// An index is the stored form of a scan's counts. Every later release must read it.
type index struct {
	Version int `json:"millrace_pack_index"`
	// Options and Data say what was counted. Versions covers when the files were written, and is empty if that is not known.
	Options  map[string]string `json:"options"`
	Data     string            `json:"data"`
	Versions string            `json:"versions"`
	// Counts has, for each group, the numbers that [fieldsOf] lists.
	Counts   [][6]int64 `json:"counts"`
	Checksum string     `json:"checksum"`
}

const indexVersion = 1

func fieldsOf(c *Counts) [6]*int64 {
	return [...]*int64{&c.Documents, &c.Tokens, &c.Sequences, &c.TooLong, &c.OverLength, &c.InTooLong}
}

// loadOrScan returns the counts of each group, from the index if it has them and no file has been written since.
func (s *Source) loadOrScan(ctx context.Context) ([]Counts, error) {
	path := s.opts.Index
	if path == "" {
		return s.scan(ctx)
	}
	now := s.newIndex()
	saved, err := loadIndex(path, now)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case saved.Versions == now.Versions && now.Versions != "":
		return saved.counts(), nil
	}
	counts, err := s.scan(ctx)
	if err != nil {
		return nil, err
	}
	// A run that is refused for its long documents will come back with other options.
	if s.opts.Overflow == "" && slices.ContainsFunc(counts, func(c Counts) bool { return c.TooLong > 0 }) {
		return counts, nil
	}
	if err := now.save(path, counts); err != nil && saved.Version == 0 { // a folder with an index may be read-only
		return nil, fmt.Errorf("cannot save the pack index: %w", err)
	}
	return counts, nil
}

func (s *Source) scan(ctx context.Context) ([]Counts, error) {
	counts := make([]Counts, len(s.packer.groups()))
	err := parallel.For(ctx, s.opts.Workers, len(counts), func(ctx context.Context, group int) (err error) {
		counts[group], err = s.packer.count(ctx, group)
		return err
	})
	return counts, err
}

func (s *Source) newIndex() index {
	layout := s.tokens.Layout()
	data := checkpoint.DataOf(layout)
	x := index{Version: indexVersion, Options: s.opts.settings(), Data: checkpoint.Digest(data.Digest, data.Selected)}
	var versions []string
	for _, file := range layout.Files {
		if file.Version == source.UnknownVersion {
			return x
		}
		versions = append(versions, file.Version)
	}
	x.Versions = checkpoint.Digest(versions)
	return x
}

func (x index) checksum() string {
	x.Checksum = ""
	return checkpoint.Digest(x)
}

func (x index) counts() []Counts {
	counts := make([]Counts, len(x.Counts))
	for group, numbers := range x.Counts {
		for i, field := range fieldsOf(&counts[group]) {
			*field = numbers[i]
		}
	}
	return counts
}

func (x index) save(path string, counts []Counts) error {
	x.Counts = make([][6]int64, len(counts))
	for group := range counts {
		for i, field := range fieldsOf(&counts[group]) {
			x.Counts[group][i] = *field
		}
	}
	x.Checksum = x.checksum()
	text, _ := json.Marshal(x) // numbers and strings always encode
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return maybe.WriteFile(path, append(text, '\n'), 0o644)
}

// loadIndex refuses a file that is damaged, or is not for the data and the options of want.
func loadIndex(path string, want index) (x index, _ error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return index{}, err
	}
	const wayOut = "delete it to scan again, or give another path"
	err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &x)
	switch {
	case x.Version > indexVersion:
		return index{}, fmt.Errorf("the pack index has format %d, and this release reads up to %d; %s", x.Version, indexVersion, wayOut)
	case err != nil || x.Version < 1 || x.Checksum != x.checksum():
		return index{}, errors.New("it is damaged, or is no pack index; " + wayOut)
	case !maps.Equal(x.Options, want.Options):
		return index{}, fmt.Errorf("the pack index was made with other options (%s); %s", strings.TrimPrefix(fmt.Sprint(x.Options), "map"), wayOut)
	case x.Data != want.Data:
		return index{}, errors.New("the pack index was made from other files or other selected rows; " + wayOut)
	}
	return x, nil
}
