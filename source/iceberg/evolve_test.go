package iceberg_test

import (
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	ice "github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"

	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/source/iceberg"
)

func structOf(children ...string) string {
	return `{"type": "struct", "fields": [` + fields(children...) + `]}`
}

func listOf(id int, element string) string {
	return fmt.Sprintf(`{"type": "list", "element-id": %d, "element-required": false, "element": %s}`, id, element)
}

func TestDefaults(t *testing.T) {
	before := fields(idField, field(2, "items", listOf(3, structOf(field(4, "x", "int")))))
	l := newLake(t, before)
	l.commit(l.file(ice.EntryContentData, before, nil, `[{"id": 1, "items": [{"x": 1}, null, {"x": 2}]}, {"id": 2}]`))
	after := fields(idField,
		field(2, "items", listOf(3, structOf(field(5, "unit", `"string", "initial-default": "kg"`), field(4, "x", "long")))),
		field(6, "big", `"long", "initial-default": 9007199254740993`),
		field(7, "point", structOf(field(8, "y", `"double", "initial-default": 0.1`))+`, "initial-default": {}`),
		field(9, "list", listOf(10, `"date"`)+`, "initial-default": ["1969-12-31", null]`),
		field(11, "map", `{"type": "map", "key-id": 12, "key": "string", "value-id": 13, "value-required": false, "value": "boolean"},
			"initial-default": {"keys": ["k"], "values": [false]}`),
		field(14, "unknown", "unknown"),
		field(15, "written", `"int", "write-default": 3`))
	l.alter(after)
	l.commit(l.file(ice.EntryContentData, fields(idField, field(6, "big", "long")), nil, `[{"id": 3, "big": null}]`))
	const same = `"point": {"y": 0.1}, "list": ["1969-12-31", null], "map": [{"key": "k", "value": false}]`
	requireRows(t, open(t, l.dir, iceberg.Options{}), `[
		{"id": 1, "items": [{"x": 1, "unit": "kg"}, null, {"x": 2, "unit": "kg"}], "big": 9007199254740993, `+same+`},
		{"id": 2, "big": 9007199254740993, `+same+`}, {"id": 3, `+same+`}]`)
	assert.Equal(t, []int{1, 2}, idsOf(t, open(t, l.dir, iceberg.Options{Filter: where(t, "big = 9007199254740993 and point.y = 0.1")})))
	conform(t, l.dir, iceberg.Options{})
}

// A table that was migrated from Hive has files with no ids, older types, and no partition columns.
func TestMigratedTable(t *testing.T) {
	identity := func(id int, name string) ice.PartitionField {
		return ice.PartitionField{SourceIDs: []int{id}, FieldID: 1000 + id, Name: name, Transform: ice.IdentityTransform{}}
	}
	l := newLake(t, fields(idField, field(2, "at", "timestamptz"), field(3, "since", "timestamp"), field(4, "name", "string"),
		field(5, "emb", listOf(6, `"float"`)), field(7, "kind", "string"),
		field(8, "city", `"string", "initial-default": "Oslo"`), field(9, "day", "date")),
		identity(8, "city"), identity(9, "day"))
	record := testenv.Record(t,
		testenv.Column{Name: "old_id", Type: arrow.PrimitiveTypes.Int16, JSON: `[1, 2]`},
		testenv.Column{Name: "at", Type: &arrow.TimestampType{Unit: arrow.Nanosecond}, JSON: `[-1, 1999]`},
		testenv.Column{Name: "since", Type: arrow.FixedWidthTypes.Date32, JSON: `["2024-02-29", null]`},
		testenv.Column{Name: "name", Type: arrow.BinaryTypes.Binary, JSON: `["YQ==", null]`},
		testenv.Column{Name: "emb", Type: arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32), JSON: `[[1, 2], [3, 4]]`},
		testenv.Column{Name: "kind", Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: arrow.BinaryTypes.String}, JSON: `["x", "y"]`},
		testenv.Column{Name: "unmapped", Type: arrow.PrimitiveTypes.Int64, JSON: `[0, 0]`})
	l.commit(
		l.record(ice.EntryContentData, record, map[int]any{1008: "Rome", 1009: ice.Date(1)}, pqarrow.WithStoreSchema()),
		l.record(ice.EntryContentData, record.NewSlice(1, 2), map[int]any{1008: nil, 1009: ice.Date(-1)}))
	_, err := iceberg.Open(t.Context(), l.dir, iceberg.Options{})
	assert.ErrorContains(t, err, "no field ids; set the table property schema.name-mapping.default")

	l.extra["properties"] = object{"schema.name-mapping.default": `[{"field-id": 1, "names": ["id", "old_id"]},
		{"field-id": 2, "names": ["at"]}, {"field-id": 3, "names": ["since"]}, {"field-id": 4, "names": ["name"]},
		{"field-id": 5, "names": ["emb"]}, {"field-id": 7, "names": ["kind"]}, {"names": ["unmapped"]}]`}
	l.save()
	requireRows(t, open(t, l.dir, iceberg.Options{}), `[
		{"id": 1, "at": -1, "since": "2024-02-29", "name": "a", "emb": [1, 2], "kind": "x", "city": "Rome", "day": "1970-01-02"},
		{"id": 2, "at": 1, "emb": [3, 4], "kind": "y", "city": "Rome", "day": "1970-01-02"},
		{"id": 2, "at": 1, "emb": [3, 4], "kind": "y", "day": "1969-12-31"}]`)
	for filter, want := range map[string][]int{
		"city = 'Rome'": {1, 2}, "city is null": {2}, "name = 'a'": {1}, "since > '2024-01-01'": {1}, "kind = 'y' and id = 2": {2, 2},
		`"at" = '1970-01-01 00:00:00.000001+00:00'`: {2, 2},
	} {
		assert.Equal(t, want, idsOf(t, open(t, l.dir, iceberg.Options{Filter: where(t, filter)})), filter)
	}
	conform(t, l.dir, iceberg.Options{})
}

func TestPrunesByBucket(t *testing.T) {
	l := newLake(t, idField, ice.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "b", Transform: ice.BucketTransform{NumBuckets: 16}})
	// The specification hashes 34 to 2017239379, which is in bucket 3.
	l.commit(l.file(ice.EntryContentData, idField, map[int]any{1000: int32(3)}, `[{"id": 34}]`),
		l.entry(ice.EntryContentData, ice.ParquetFile, []byte("never opened"), map[int]any{1000: int32(4)}, 1))
	assert.Equal(t, []int{34}, idsOf(t, open(t, l.dir, iceberg.Options{Filter: where(t, "id = 34")})))
}

func TestBoundsFromAForgottenSchema(t *testing.T) {
	l, bounds := newLake(t, idField), map[int][]byte{1: {7, 0, 0, 0}}
	l.commit(l.file(ice.EntryContentData, field(1, "id", "int"), nil, `[{"id": 7}]`).LowerBoundValues(bounds).UpperBoundValues(bounds))
	assert.Equal(t, []int{7}, idsOf(t, open(t, l.dir, iceberg.Options{Filter: where(t, "id > 3")})))
}
