package parquetread

import (
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/source"
)

func TestStatisticsAreUsedOnlyFromKnownWriters(t *testing.T) {
	many := func(pair string) string { return "[" + strings.Repeat(pair+", ", 99) + pair + "]" } // so that they get dictionaries
	data := write(t, testenv.Record(t,
		testenv.Column{Name: "int", Type: int32s, JSON: many(`1, null`)},
		testenv.Column{Name: "float", Type: float32s, JSON: many(`1, 2`)},
		testenv.Column{Name: "text", Type: texts, JSON: many(`"a", "b"`)},
		testenv.Column{Name: "decimal", Type: decimal20, JSON: many(`"1", "2"`)},
	))
	all := []string{"int", "float", "text", "decimal", "nulls"}
	for name, want := range map[string][]string{
		"parquet-mr version 1.13.1 (build db4183109d)":   all,
		"parquet-mr version 1.10.1.1-databricks3":        all,
		"parquet-cpp-arrow version 25.0.0":               all,
		"DuckDB version v1.5.1 (build 7dbb2e646f)":       all,
		"millrace version 1.0.0":                         all,
		"parquet-mr version 1.8.2":                       {"int", "nulls"},
		"parquet-cpp-arrow version 10.0.1":               {"int", "float", "decimal", "nulls"},
		"parquet-cpp version 1.5.1-SNAPSHOT":             {"int", "float"},
		"parquet-rs version 55.1.0":                      {"int", "float", "text", "nulls"},
		"Polars":                                         {"int", "text"},
		"fastparquet-python version 2025.12.0 (build 0)": nil,
		"parquet-go version latest":                      nil,
		"a new program":                                  nil,
		"":                                               nil,
	} {
		f := open(t, rewriteFooter(t, data, func(meta *footer) { meta.CreatedBy = name }))
		var used []string
		for i, field := range f.Schema().Fields() {
			if zonesOf(t, f, i, source.ZoneRequest{}).Zones[0].Max != nil {
				used = append(used, field.Name)
			}
		}
		if zonesOf(t, f, 0, source.ZoneRequest{}).Zones[0].Nulls != filter.UnknownNulls {
			used = append(used, "nulls")
		}
		require.Equal(t, want, used, name)
	}
}

// withSplitRows returns a file of one list column whose indexed pages start within rows.
func withSplitRows(t *testing.T, record arrow.RecordBatch, createdBy string) []byte {
	data := write(t, record, layout{}.options(200, plain)...) // with no index, the writer may cut anywhere
	f := open(t, &memFile{data: data})
	read(t, f, memory.DefaultAllocator, rowsFrom(1, 2))
	marks := *f.groups[0].kept.chunks[0].pageMap.Load()
	require.True(t, slices.ContainsFunc(marks, func(m mark) bool { return m.continues }))

	var index format.OffsetIndex
	for i, m := range marks[:len(marks)-1] {
		page := format.PageLocation{Offset: m.offset, CompressedPageSize: int32(marks[i+1].offset - m.offset), FirstRowIndex: m.row}
		index.PageLocations = append(index.PageLocations, page)
	}
	raw, err := thrift.Marshal(new(thrift.CompactProtocol), &index)
	require.NoError(t, err)
	return rewriteFooter(t, slices.Insert(data, int(f.footer.lo), raw...), func(meta *footer) {
		column := &meta.RowGroups[0].Columns[0]
		meta.CreatedBy, column.OffsetIndex, column.OffsetIndexLength = createdBy, f.footer.lo, int32(len(raw))
	}).data
}

func TestIndexedPagesThatStartWithinARow(t *testing.T) {
	rows := `[[1, 2, 3, 4, 5, 6, 7]` + strings.Repeat(`, [8, 9, 10], [11, 12, 13, 14, 15, 16, 17, 18]`, 100) + `]`
	record := testenv.Record(t, testenv.Column{Name: "tokens", Type: arrow.ListOf(int32s), JSON: rows})
	for _, name := range []string{"parquet-go version 18.5.0", "parquet-rs version 40.0.0", "hyparquet", ""} {
		data := withSplitRows(t, record, name)
		f := open(t, &memFile{data: data})
		for row := range record.NumRows() {
			ranges := rowsFrom(row, row+1)
			requireRows(t, record, ranges, read(t, f, memory.DefaultAllocator, ranges).Records)
		}
		requireRanges(t, data, []arrow.RecordBatch{record}, 20)
	}

	f := open(t, &memFile{data: withSplitRows(t, record, "parquet-mr version 1.13.1")})
	_, err := f.Read(t.Context(), []int{0}, source.Request{Ranges: rowsFrom(1, 200), Mem: checked(t)})
	require.ErrorContains(t, err, "the page starts within a row")
}
