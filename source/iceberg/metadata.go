package iceberg

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/millrace-io/millrace/source/files"
)

const (
	newestFormat = 3
	// maxMetadata bounds a file that is read whole. Real ones reach tens of megabytes.
	maxMetadata = 1 << 30
)

// A metadata is one version of a table, and the way to its files.
type metadata struct {
	icetable.Metadata
	store stores
	// folder is where the table is now. It is empty if its files are where they were recorded.
	folder string
	// defaults are the fields' initial defaults, as JSON values. iceberg-go rounds its own copies to float64.
	defaults map[int]any
	names    nameMapping
	nanos    nanoFields
}

// load reads the newest metadata at a location. On success the caller closes its store.
func load(ctx context.Context, location string, opts Options) (*metadata, error) {
	m := &metadata{}
	var text []byte
	var err error
	if address, ok := strings.CutPrefix(location, catalogPrefix); ok {
		text, err = m.fromCatalog(ctx, address, opts)
	} else {
		m.store = oneStore(opts.Storage)
		text, err = m.fromPath(ctx, location)
	}
	if err == nil {
		err = m.parse(text)
	}
	if err != nil && m.store != nil {
		m.store.Close()
	}
	return m, err
}

// parse reads a metadata file, which may be compressed.
func (m *metadata) parse(text []byte) error {
	if unzipped, err := gzip.NewReader(bytes.NewReader(text)); err == nil {
		text, err = io.ReadAll(io.LimitReader(unzipped, maxMetadata))
		if err != nil {
			return fmt.Errorf("the metadata file is damaged: %w", err)
		}
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	var raw struct {
		Format          int `json:"format-version"`
		Schema, Schemas any
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&raw); err != nil {
		return fmt.Errorf("the table's metadata cannot be read: %w", err)
	}
	if raw.Format > newestFormat {
		return fmt.Errorf("format version %d is not supported; the newest Iceberg format that is, is %d", raw.Format, newestFormat)
	}
	parsed, err := icetable.ParseMetadataBytes(text)
	if err != nil {
		return fmt.Errorf("the table's metadata cannot be read: %w", err)
	}
	m.Metadata = parsed
	m.defaults = map[int]any{}
	m.findDefaults([]any{raw.Schema, raw.Schemas})
	m.names = nameMapping{}
	m.names.add(rootID, m.NameMapping())
	m.nanos = newNanoFields(m.Schemas(), m.names)
	return nil
}

// findDefaults walks schemas. A field's initial default is the same in all that have it.
func (m *metadata) findDefaults(node any) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			m.findDefaults(child)
		}
	case map[string]any:
		number, _ := node["id"].(json.Number)
		if id, err := number.Int64(); err == nil && node["initial-default"] != nil {
			m.defaults[int(id)] = node["initial-default"]
		}
		m.findDefaults([]any{node["fields"], node["type"], node["element"], node["key"], node["value"]})
	}
}

// schemas returns the table's schemas from the newest to the oldest.
func (m *metadata) schemas() []*ice.Schema {
	return slices.SortedFunc(slices.Values(m.Schemas()), func(a, b *ice.Schema) int { return b.ID - a.ID })
}

// stat finds the file that the metadata calls path.
func (m *metadata) stat(ctx context.Context, path string) (files.File, error) {
	location, err := m.locate(path)
	if err != nil {
		return nil, err
	}
	return m.store.Stat(ctx, location)
}

// readAll reads the whole file at a location.
func readAll(ctx context.Context, store stores, location string) ([]byte, error) {
	file, err := store.Stat(ctx, location)
	if err != nil {
		return nil, err
	}
	return readRange(ctx, file, 0, file.Size())
}

func readRange(ctx context.Context, file files.File, offset, length int64) ([]byte, error) {
	if length < 0 || length > min(file.Size(), maxMetadata) {
		return nil, fmt.Errorf("%s: %d bytes of metadata are too many; the table is damaged", file.Location(), length)
	}
	reader, err := file.Open(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Location(), err)
	}
	b := make([]byte, length)
	readErr := reader.ReadAt(ctx, b, offset)
	if err := cmp.Or(readErr, reader.Close()); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Location(), err)
	}
	return b, nil
}
