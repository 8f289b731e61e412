// Package blend joins sources of any kinds into one, from which a loader draws by weight.
//
//	src, err := blend.New(ctx, blend.Part{Name: "web", Source: web}, blend.Part{Name: "code", Source: code})
//	loader, err := millrace.New(src, millrace.Options{Weights: []float64{0.7, 0.3}})
//
// The sources get one schema as a folder's files do: types are widened, and a column that a source lacks is null there.
package blend

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/costs"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/internal/parts"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/files"
	"github.com/millrace-io/millrace/source/table"
)

// SourceColumn is the int32 column that holds the number of each row's source.
const SourceColumn = "_source"

// A Part is one of the sources to blend.
type Part struct {
	// Name is for reports and errors. It should hold no credentials.
	Name   string
	Source source.Source
}

// A blend is its parts' rows, one after another.
type blend struct {
	parts       []Part
	joined      source.Source // a table whose files are the parts
	layout      source.Layout
	firstGroups []int // of each part
}

// New returns the source of all rows of the parts, with the [SourceColumn] at its end. It is also a [source.Projector]
// and a [source.Subsetter].
//
// Closing the result closes the parts' sources. If there is an error, they stay open.
func New(ctx context.Context, parts ...Part) (source.Source, error) {
	if len(parts) == 0 || len(parts) > costs.MaxSources {
		return nil, fmt.Errorf("a blend has %d sources; give from 1 to %d", len(parts), costs.MaxSources)
	}
	for _, part := range parts {
		if err := check(part, parts[0]); err != nil {
			return nil, err
		}
	}
	b, err := join(ctx, slices.Clone(parts), nil)
	if err != nil {
		return nil, err
	}
	return b, nil
}

func check(part, first Part) error {
	schema := part.Source.Schema()
	isShared := func(f arrow.Field) bool { return f.Name != source.RowColumn && first.Source.Schema().HasField(f.Name) }
	switch {
	case part.Source.Layout().Rows() == 0:
		return fmt.Errorf("%s has no rows; leave it out of the blend", part.Name)
	case schema.HasField(SourceColumn):
		return option.Errorf("%s has a column %q, which a blend adds; leave it out with %s", part.Name, SourceColumn, option.Name("columns"))
	case !slices.ContainsFunc(schema.Fields(), isShared):
		return fmt.Errorf("%s shares no column with %s, so each would be null in the other's rows; give their columns the same names",
			part.Name, first.Name)
	}
	return nil
}

// join returns a blend of the given columns, or of all if there are none. Closing it closes the members.
func join(ctx context.Context, members []Part, columns []string) (*blend, error) {
	list := make([]files.File, len(members))
	for i, member := range members {
		list[i] = newFile(member, i)
	}
	if len(columns) == 0 {
		columns = append(namesIn(members), SourceColumn)
	}
	open := func(_ context.Context, f files.File) (table.Part, error) { return f.(file).part, nil }
	joined, err := table.Open(ctx, list, open, table.Options{Columns: columns, NoHive: true})
	if err != nil {
		return nil, fmt.Errorf("the sources cannot be blended: %w", err)
	}
	b := &blend{parts: members, joined: joined}
	b.joinLayouts()
	return b, nil
}

// A file stands for a source in the joined table.
type file struct {
	parts.NoFile
	part table.Part
}

func newFile(member Part, number int) file {
	return file{parts.NoFile(member.Name), newNumbered(member.Source, number)}
}

// namesIn lists the members' columns, each once, as they are first met. Row ids come last.
func namesIn(members []Part) (names []string) {
	seen := map[string]bool{}
	for _, member := range members {
		for _, field := range member.Source.Schema().Fields() {
			if !seen[field.Name] && field.Name != source.RowColumn {
				names = append(names, field.Name)
			}
			seen[field.Name] = true
		}
	}
	if seen[source.RowColumn] {
		names = append(names, source.RowColumn)
	}
	return names
}

// joinLayouts lists the parts' own files, and takes the sizes of their groups from the joined table.
func (b *blend) joinLayouts() {
	b.layout.Groups = slices.Clone(b.joined.Layout().Groups)
	files := 0
	for _, part := range b.parts {
		files += len(part.Source.Layout().Files)
	}
	b.layout.Files = make([]source.File, 0, files)
	b.layout.Derived = math.MaxInt64
	next := 0
	for _, part := range b.parts {
		own := part.Source.Layout()
		b.firstGroups = append(b.firstGroups, next)
		for _, group := range own.Groups {
			b.layout.Groups[next].File = len(b.layout.Files) + group.File
			b.layout.Groups[next].First = group.First
			next++
		}
		for _, file := range own.Files {
			file.Name = part.Name + ": " + file.Name
			b.layout.Files = append(b.layout.Files, file)
		}
		b.layout.Derived = min(b.layout.Derived, own.Derived)
		b.layout.Readers = max(b.layout.Readers, own.Readers)
		b.layout.Parts = append(b.layout.Parts, source.Part{
			Name: part.Name, Files: len(own.Files), Groups: len(own.Groups), Settings: own.Settings, Selected: own.Selected,
		})
	}
}

func closeAll(members []Part) error {
	var problems []error
	for _, member := range members {
		problems = append(problems, member.Source.Close())
	}
	return errors.Join(problems...)
}

func (b *blend) Schema() *arrow.Schema { return b.joined.Schema() }
func (b *blend) Layout() source.Layout { return b.layout }
func (b *blend) Close() error          { return errors.Join(b.joined.Close(), closeAll(b.parts)) }

func (b *blend) Read(ctx context.Context, req source.Request) (source.Result, error) {
	return b.joined.Read(ctx, req)
}

// ReadCoded is as [source.ReadCoded].
func (b *blend) ReadCoded(ctx context.Context, req source.Request) (source.Result, error) {
	return source.ReadCoded(ctx, b.joined, req)
}

func (b *blend) Items(group int) (source.ItemCount, bool) {
	return b.joined.(source.Measurer).Items(group)
}

func (b *blend) Lengths(ctx context.Context, group int) ([]uint32, error) {
	return b.joined.(source.Measurer).Lengths(ctx, group)
}

// FileRow implements [source.Sparse].
func (b *blend) FileRow(group int, row int64) int64 {
	part := b.joined.Layout().Groups[group].File
	if sparse, ok := b.parts[part].Source.(source.Sparse); ok {
		return sparse.FileRow(group-b.firstGroups[part], row)
	}
	return b.layout.Groups[group].First + row
}
