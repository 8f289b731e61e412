package pack

import (
	"maps"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/arrow/scalar"

	"github.com/millrace-io/millrace/internal/option"
)

// labelsColumn holds the tokens that a model is to predict, or ignoredLabel, as in PyTorch and Hugging Face.
const (
	labelsColumn = "labels"
	ignoredLabel = -100
)

// A column is one of the documents' that is delivered.
type column struct {
	arrow.Field
	// item is the type of a packed column's items, and nil for a column that has a value for each piece.
	item arrow.DataType
	// fill is a whole sequence of padding. end is the end token, in the tokens and the labels; other lists repeat their last
	// item there. Both are on the Go heap.
	fill, end arrow.ArrayData
	// fillValue is what the labels have where they are ignored.
	fillValue int64
}

// itemOf returns the type of the items of a list of numbers or booleans, or nil for any other type.
func itemOf(t arrow.DataType) arrow.DataType {
	if id := t.ID(); id != arrow.LIST && id != arrow.LARGE_LIST && id != arrow.FIXED_SIZE_LIST {
		return nil
	}
	item := t.(arrow.ListLikeType).Elem()
	if id := item.ID(); arrow.IsInteger(id) || arrow.IsFloating(id) || id == arrow.BOOL {
		return item
	}
	return nil
}

// chooseColumns returns the columns to deliver, in the schema's order.
func chooseColumns(schema *arrow.Schema, opts Options) (columns []column, _ error) {
	found, _ := schema.FieldsByName(opts.Column)
	if len(found) != 1 {
		return nil, option.Errorf("%s is %q, but the columns are %q; name one of them", option.Name("pack"), opts.Column, fieldNames(schema))
	}
	tokens := found[0].Type
	if item := itemOf(tokens); item == nil || !arrow.IsInteger(item.ID()) {
		return nil, option.Errorf("%s is %q, which is %s; name a column of lists of integers, such as an export of the tokenised text has",
			option.Name("pack"), opts.Column, tokens)
	}
	for _, field := range schema.Fields() {
		c := column{Field: field, item: itemOf(field.Type)}
		if field.Type.ID() == arrow.FIXED_SIZE_LIST && tokens.ID() != arrow.FIXED_SIZE_LIST { // such as an embedding
			c.item = nil
		}
		if c.item == nil && !opts.KeepOthers {
			continue
		}
		if field.Name == PositionColumn || field.Name == SegmentColumn {
			return nil, option.Errorf("packing adds the column %q, but there is one already; leave it out with %s", field.Name, option.Name("columns"))
		}
		if c.item != nil {
			if err := c.setConstants(opts); err != nil {
				return nil, err
			}
		}
		columns = append(columns, c)
	}
	for _, name := range slices.Sorted(maps.Keys(opts.Fill)) {
		if !slices.ContainsFunc(columns, func(c column) bool { return c.Name == name && c.item != nil }) {
			return nil, option.Errorf("%s names %q, which is no packed column; leave it out", option.Name("pack_fill"), name)
		}
	}
	return columns, nil
}

func (c *column) setConstants(opts Options) (err error) {
	isTokens := c.Name == opts.Column
	isLabels := !isTokens && c.Name == labelsColumn && arrow.IsInteger(c.item.ID())
	fill, given := opts.Fill[c.Name]
	switch {
	case given:
	case isLabels:
		fill = ignoredLabel
		if arrow.IsUnsignedInteger(c.item.ID()) {
			c.item = arrow.PrimitiveTypes.Int64
		}
	case isTokens && opts.EOS != nil:
		fill = float64(*opts.EOS)
	}
	if opts.EOS != nil && (isTokens || isLabels) {
		if c.end, err = constant(c.item, strconv.FormatInt(*opts.EOS, 10), 1); err != nil {
			return option.Errorf("%s is %d, which the %s of %q cannot hold; give another token, or store wider ones",
				option.Name("pack_eos"), *opts.EOS, c.item, c.Name)
		}
	}
	c.fillValue = int64(fill)
	if c.fill, err = constant(c.item, strconv.FormatFloat(fill, 'f', -1, 64), opts.Length); err != nil {
		return option.Errorf("%s is %v for %q, which its %s cannot hold; give another", option.Name("pack_fill"), fill, c.Name, c.item)
	}
	return nil
}

func constant(t arrow.DataType, text string, n int) (arrow.ArrayData, error) {
	value, err := scalar.ParseScalar(t, text)
	if err != nil {
		return nil, err
	}
	repeated, err := scalar.MakeArrayFromScalar(value, n, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	return repeated.Data(), nil
}

// schemaOf has none of the documents' metadata, which describes other types.
func schemaOf(columns []column, length int) *arrow.Schema {
	sequenceOf := func(item arrow.DataType) arrow.DataType { return arrow.FixedSizeListOfNonNullable(int32(length), item) }
	var fields []arrow.Field
	for _, c := range columns {
		field := arrow.Field{Name: c.Name, Type: arrow.ListOfField(c.Field)}
		if c.item != nil {
			field.Type = sequenceOf(c.item)
		}
		fields = append(fields, field)
	}
	ids := sequenceOf(arrow.PrimitiveTypes.Int32)
	marked := arrow.NewMetadata([]string{SegmentsKey}, []string{"1"})
	return arrow.NewSchema(append(fields, arrow.Field{Name: PositionColumn, Type: ids}, arrow.Field{Name: SegmentColumn, Type: ids, Metadata: marked}), nil)
}

func namesOf(columns []column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

func fieldNames(schema *arrow.Schema) (names []string) {
	for _, field := range schema.Fields() {
		names = append(names, field.Name)
	}
	return names
}
