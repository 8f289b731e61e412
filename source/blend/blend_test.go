package blend_test

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/blend"
	"github.com/millrace-io/millrace/source/memory"
	"github.com/millrace-io/millrace/source/sourcetest"
)

func column(name string, typ arrow.DataType, values string) testenv.Column {
	return testenv.Column{Name: name, Type: typ, JSON: values}
}

var (
	int8s  = arrow.PrimitiveTypes.Int8
	int32s = arrow.PrimitiveTypes.Int32
	int64s = arrow.PrimitiveTypes.Int64
	text   = arrow.BinaryTypes.String
	kinds  = &arrow.DictionaryType{IndexType: int8s, ValueType: text}
)

func part(t *testing.T, name string, columns ...testenv.Column) blend.Part {
	src, err := memory.New(testenv.Record(t, columns...))
	require.NoError(t, err)
	return blend.Part{Name: name, Source: src}
}

func open(t *testing.T) source.Source {
	web := part(t, "web", column("id", int8s, "[1, 2, 3]"), column("kind", kinds, `["a", "b", "a"]`))
	code := part(t, "code", column("kind", kinds, `["c", "a", null]`), column("stars", int32s, "[5, 6, 7]"), column("id", int64s, "[4, 5, 600]"))
	var err error
	code.Source, err = source.Select(t.Context(), code.Source, source.Selection{Filter: filter.Col("stars").Gt(5)})
	require.NoError(t, err)
	src, err := blend.New(t.Context(), web, code)
	require.NoError(t, err)
	return src
}

func TestKeepsTheContract(t *testing.T) { sourcetest.Run(t, open) }

func TestHasOneSchemaAndNumbersEachSourcesRows(t *testing.T) {
	src, err := source.WithRowIDs(open(t))
	require.NoError(t, err)
	defer src.Close()
	want := testenv.Record(t,
		column("id", int64s, "[1, 2, 3, 5, 600]"), column("kind", text, `["a", "b", "a", "a", null]`), column("stars", int32s, "[null, null, null, 6, 7]"),
		column("_row", int64s, "[0, 1, 2, 1, 2]"), column("_source", int32s, "[0, 0, 0, 1, 1]"))
	sourcetest.Equal(t, []arrow.RecordBatch{want}, sourcetest.ReadAll(t, src))

	some, err := source.Project(t.Context(), src, []string{"_source", "stars"})
	require.NoError(t, err)
	defer some.Close()
	want = testenv.Record(t, column("_source", int32s, "[0, 0, 0, 1, 1]"), column("stars", int32s, "[null, null, null, 6, 7]"))
	sourcetest.Equal(t, []arrow.RecordBatch{want}, sourcetest.ReadAll(t, some))
	_, err = source.Project(t.Context(), src, []string{"absent"})
	assert.ErrorIs(t, err, source.ErrNoColumn)
}

func TestRefusesSourcesThatDoNotFit(t *testing.T) {
	for want, other := range map[string]testenv.Column{
		`code: column "id" is string, but int64 in web`: column("id", text, `["x"]`),
		"code has no rows":               column("id", int64s, "[]"),
		"code shares no column with web": column("key", int64s, "[1]"),
		`code has a column "_source"`:    column("_source", int64s, "[1]"),
	} {
		_, err := blend.New(t.Context(), part(t, "web", column("id", int64s, "[1]")), part(t, "code", other))
		assert.ErrorContains(t, err, want)
	}
}
