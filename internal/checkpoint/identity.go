package checkpoint

import (
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/source"
)

const maxListedFiles = 64

// DataOf identifies the rows of a source.
func DataOf(layout source.Layout) Data {
	digests := make([]uint64, len(layout.Files))
	for i, file := range layout.Files {
		digests[i] = file.Digest
	}
	data := Data{Rows: layout.Rows(), Files: len(digests), Digest: Digest(digests, layout.GroupRows())}
	selected := layout.Selected
	for _, part := range layout.Parts {
		selected = random.Mix(selected) ^ part.Selected
	}
	if selected != 0 {
		data.Selected = hexOf(selected)
	}
	if len(layout.Settings) > 0 {
		data.Settings = map[string]string{}
		for name, value := range layout.Settings {
			data.Settings[name] = Storable(value)
		}
	}
	if len(digests) > maxListedFiles {
		plain, weighted := sums(layout.Files)
		data.Sums = []string{hexOf(plain), hexOf(weighted)}
	} else {
		data.Each = byName(layout.Files)
	}
	return data
}

// sums returns the two numbers of [Data.Sums].
func sums(files []source.File) (plain, weighted uint64) {
	for _, file := range files {
		hash := xxh3.HashStringSeed(file.Name, file.Digest)
		plain += hash
		weighted += hash * xxh3.HashString(file.Name)
	}
	return plain, weighted
}

func byName(files []source.File) map[string]string {
	each := make(map[string]string, len(files))
	for _, file := range files {
		each[Storable(file.Name)] = hexOf(file.Digest)
	}
	return each
}

// SchemaDigest covers the names and types of a schema's columns.
func SchemaDigest(schema *arrow.Schema) string {
	var columns []string
	for _, field := range schema.Fields() {
		columns = append(columns, field.Name)
		columns = appendType(columns, field.Type)
	}
	return Digest(columns)
}

// appendType spells a type in words that do not depend on how Arrow prints it.
func appendType(words []string, t arrow.DataType) []string {
	words = append(words, t.Name())
	if list, ok := t.(*arrow.FixedSizeListType); ok {
		words = append(words, strconv.Itoa(int(list.Len())))
	}
	if nested, ok := t.(arrow.NestedType); ok {
		for _, field := range nested.Fields() {
			words = appendType(words, field.Type)
		}
	}
	return words
}

// Storable returns text as it comes back from JSON.
func Storable(text string) string { return strings.ToValidUTF8(text, "\ufffd") }

func hexOf(n uint64) string { return strconv.FormatUint(n, 16) }
