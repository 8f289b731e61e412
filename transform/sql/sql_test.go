//go:build duckdb_arrow

package sql_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/transform"
	"github.com/millrace-io/millrace/transform/sql"
)

func bind(t testing.TB, schema *arrow.Schema, query string, functions ...sql.Function) (transform.Bound, error) {
	tr, err := sql.New(query, functions...)
	if err != nil {
		return transform.Bound{}, err
	}
	bound, err := transform.Chain(tr).Bind(t.Context(), transform.Input{Schema: schema})
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, bound.Close()) })
	}
	return bound, err
}

func apply(t *testing.T, bound transform.Bound, in arrow.RecordBatch, seed uint64) (arrow.RecordBatch, error) {
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	t.Cleanup(func() { mem.AssertSize(t, 0) })
	out, err := bound.Apply(t.Context(), transform.Call{Mem: mem, Rand: rand.New(rand.NewPCG(seed, 0))}, in)
	if err == nil {
		t.Cleanup(out.Release)
	}
	return out, err
}

func run(t *testing.T, in arrow.RecordBatch, query string, functions ...sql.Function) (arrow.RecordBatch, error) {
	bound, err := bind(t, in.Schema(), query, functions...)
	if err != nil {
		return nil, err
	}
	return apply(t, bound, in, 0)
}

func asJSON(t *testing.T, record arrow.RecordBatch) string {
	text, err := record.MarshalJSON()
	require.NoError(t, err)
	return string(text)
}

func people(t testing.TB) arrow.RecordBatch {
	return testenv.Record(t,
		testenv.Column{Name: "id", Type: arrow.PrimitiveTypes.Int64, JSON: `[0, 1, 2, 3]`},
		testenv.Column{Name: "Name", Type: arrow.BinaryTypes.String, JSON: `["skipped", "ann", null, "bo"]`},
		testenv.Column{Name: "l", Type: arrow.ListOf(arrow.PrimitiveTypes.Float32), JSON: `[[9], [1, 2], [], null]`},
	).NewSlice(1, 4)
}

func numbered(rows int) arrow.RecordBatch {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "email", Type: arrow.BinaryTypes.String},
	}, nil))
	for _, id := range rand.New(rand.NewPCG(1, 1)).Perm(rows) {
		builder.Field(0).(*array.Int64Builder).Append(int64(id))
		builder.Field(1).(*array.StringBuilder).Append(fmt.Sprintf("user%d@example.com", id))
	}
	return builder.NewRecordBatch()
}

func ids(record arrow.RecordBatch) []int64 { return record.Column(0).(*array.Int64).Int64Values() }

func TestQueries(t *testing.T) {
	for _, c := range []struct {
		query, want string
		changesRows bool
	}{
		{"SELECT name FROM batch; -- done", `[{"Name":"ann"},{"Name":null},{"Name":"bo"}]`, false},
		{"select * exclude (l) replace (upper(name) as name) from Batch", `[{"id":1,"name":"ANN"},{"id":2,"name":null},{"id":3,"name":"BO"}]`, false},
		{"SELECT name.upper() AS id, b.id AS name FROM batch b", `[{"id":"ANN","name":1},{"id":null,"name":2},{"id":"BO","name":3}]`, false},
		{"SELECT * EXCLUDE (l) RENAME (id AS name, name AS id) FROM batch", `[{"id":"ann","name":1},{"id":null,"name":2},{"id":"bo","name":3}]`, false},
		{"SELECT b['id'] AS x, 'sum(id) LIMIT 1' AS y FROM batch b WHERE id = 3", `[{"x":3,"y":"sum(id) LIMIT 1"}]`, true},
		{"SELECT id, b['id'] AS x FROM batch b", `[{"id":1,"x":1},{"id":2,"x":2},{"id":3,"x":3}]`, false},
		{"SELECT id, #1 + 1 AS x FROM batch", `[{"id":1,"x":2},{"id":2,"x":3},{"id":3,"x":4}]`, false},
		{"SELECT id FROM batch b(name, id)", `[{"id":"ann"},{"id":null},{"id":"bo"}]`, false},
		{"SELECT COLUMNS('^id') + 1 FROM batch", `[{"id":2},{"id":3},{"id":4}]`, false},
		{"SELECT 7 AS x FROM batch", `[{"x":7},{"x":7},{"x":7}]`, false},
		{"SELECT list_sum([x * id FOR x IN l]) AS x FROM batch", `[{"x":3},{"x":null},{"x":null}]`, false},
		{"WITH batch AS (SELECT -id AS id FROM batch) SELECT id FROM (FROM batch)", `[{"id":-1},{"id":-2},{"id":-3}]`, false},
		{"SELECT name FROM (FROM batch WHERE id > 2)", `[{"Name":"bo"}]`, true},
		{"SELECT 'é--' AS e, /* ( */ b.id AS n, n + 1 AS m FROM batch b WHERE n > 2", `[{"e":"é--","n":3,"m":4}]`, true},
		{"SELECT ( -- a,\n id), n: name FROM batch WHERE id > 2", `[{"id":3,"n":"bo"}]`, true},
		{"FROM batch SELECT name, * EXCLUDE (name, l) WHERE id > 2", `[{"Name":"bo","id":3}]`, true},
		{"SELECT * EXCLUDE (id, name), * EXCLUDE (l) FROM batch WHERE id > 2", `[{"l":null,"id":3,"Name":"bo"}]`, true},
		{"SELECT * FROM batch WHERE COLUMNS(*) IS NOT NULL", `[{"id":1,"Name":"ann","l":[1,2]}]`, true},
		{"SELECT * REPLACE (unnest(l) AS l) FROM batch", `[{"id":1,"Name":"ann","l":1},{"id":1,"Name":"ann","l":2}]`, true},
		{"SELECT age(DATE '2001-01-01', DATE '2000-01-01')::VARCHAR AS a, hour(TIMESTAMPTZ '2020-01-01 10:00:00+00' AT TIME ZONE 'Europe/Oslo') AS h FROM batch WHERE id = 1", `[{"a":"1 year","h":11}]`, true},
		{"SELECT id FROM batch WHERE id > 9", `[]`, true},
		{"SELECT id, unnest(l) AS x FROM batch", `[{"id":1,"x":1},{"id":1,"x":2}]`, true},
		{"SELECT generate_subscripts(l, 1) AS x FROM batch", `[{"x":1},{"x":2}]`, true},
	} {
		t.Run(c.query, func(t *testing.T) {
			t.Parallel()
			in := people(t)
			bound, err := bind(t, in.Schema(), c.query)
			require.NoError(t, err)
			assert.Equal(t, c.changesRows, bound.ChangesRows)
			out, err := apply(t, bound, in, 0)
			require.NoError(t, err)
			assert.JSONEq(t, c.want, asJSON(t, out))
		})
	}
}

func TestRefusals(t *testing.T) {
	file := filepath.Join(t.TempDir(), "table.csv")
	require.NoError(t, os.WriteFile(file, []byte("id\n1\n"), 0o600))
	for query, want := range map[string]string{
		"SELECT sum(id) FROM batch":                                         "the aggregate sum() would give results that depend on where batches are cut",
		"SELECT count(*) FROM batch":                                        "aggregate",
		"SELECT id.MAX() FROM batch":                                        "aggregate max()",
		"SELECT wavg(id, id) FROM batch":                                    "aggregate wavg()",
		"SELECT * REPLACE (id - avg(id) OVER () AS id) FROM batch":          "window",
		"SELECT * FROM (FROM batch LIMIT 2)":                                "LIMIT",
		"FROM batch OFFSET 1":                                               "LIMIT",
		"WITH t AS (SELECT DISTINCT id FROM batch) FROM t":                  "DISTINCT",
		"FROM batch ORDER BY id":                                            "ORDER BY",
		"SELECT id FROM batch GROUP BY id":                                  "GROUP BY",
		"SELECT id FROM batch GROUP BY ALL":                                 "GROUP BY",
		"FROM batch USING SAMPLE 2":                                         "SAMPLE",
		"FROM batch TABLESAMPLE 10%":                                        "SAMPLE",
		"FROM batch UNION ALL FROM batch":                                   "UNION",
		"FROM batch a JOIN batch b USING (id)":                              "join",
		"FROM batch WHERE id IN (SELECT id + 1 FROM batch)":                 "subquery",
		"UNPIVOT batch ON id":                                               "PIVOT",
		"SELECT rowid FROM batch":                                           "rowid",
		"SELECT now() FROM batch":                                           "now() would differ from run to run",
		"SELECT current_date FROM batch":                                    "current_date would differ",
		"SELECT age(DATE '2000-01-01') FROM batch":                          "age()",
		"SELECT main.age(DATE '2000-01-01') FROM batch":                     "age()",
		"SELECT [d.age() FOR d IN [DATE '2000-01-01']] FROM batch":          "age()",
		"SELECT current_localtimestamp() FROM batch":                        "current_localtimestamp() would differ",
		"SELECT current_localtime() FROM batch":                             "current_localtime() would differ",
		"SELECT LocalTimestamp FROM batch":                                  "localtimestamp would differ",
		"SELECT ago(INTERVAL 1 DAY) FROM batch":                             "ago() would differ",
		"SELECT version() FROM batch":                                       "version() would differ",
		"SELECT TIMETZ '10:00:00+00' AT TIME ZONE 'Europe/Oslo' FROM batch": "daylight saving time",
		"SELECT uuid() FROM batch":                                          "uuid()",
		"SELECT 1":                                                          "one SELECT from the table batch",
		"FROM batch; FROM batch":                                            "one SELECT",
		"DROP VIEW batch":                                                   "one SELECT",
		"WITH t AS (DELETE FROM staged RETURNING *) FROM batch":             "one SELECT",
		"FROM read_csv('" + file + "')":                                     "one SELECT",
		"FROM '" + file + "'":                                               "there is no table",
		"FROM staged":                                                       `there is no table "staged"; select from the table batch`,
		"SELECT $1 FROM batch":                                              "parameter",
		"SELECT *, 1 AS id FROM batch":                                      `two columns named "id"`,
		"SELECT nam FROM batch":                                             `"Name"`,
		"SELECT name + 1 FROM batch":                                        "No function matches",
		"SELECT 'é', FROM batch WHERE )":                                    "character 30 of the query: syntax error",
		" ":                                                                 "empty",
		strings.Repeat(" ", sql.MaxQuery) + "FROM batch":                    "the limit is",
		"SELECT " + strings.Repeat("-(", 5000) + "1" + strings.Repeat(")", 5000) + " FROM batch": "sql: ",
		"SELECT " + strings.Repeat("id + ", 20000) + "1 FROM batch":                              "sql: ",
	} {
		t.Run(fmt.Sprintf("%.50s", query), func(t *testing.T) {
			t.Parallel()
			_, err := bind(t, people(t).Schema(), query)
			require.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), "\n")
		})
	}
}

func TestOrderIsKeptUnderConcurrentCalls(t *testing.T) {
	in := numbered(140_000) // more than one of DuckDB's row groups
	bound, err := bind(t, in.Schema(), "SELECT id FROM batch WHERE id % 17 IN (1, 2, 3, 5, 7, 11, 13, 16) AND email LIKE 'user%'")
	require.NoError(t, err)
	var group sync.WaitGroup
	for i := range int64(4) {
		group.Go(func() {
			for _, rows := range []int64{130_000, 0, 1, 2049} {
				part := in.NewSlice(i*1001, i*1001+rows)
				want := slices.DeleteFunc(slices.Clone(ids(part)), func(id int64) bool {
					return !slices.Contains([]int64{1, 2, 3, 5, 7, 11, 13, 16}, id%17)
				})
				if out, err := apply(t, bound, part, 0); assert.NoError(t, err) {
					assert.True(t, slices.Equal(want, ids(out)))
				}
			}
		})
	}
	group.Wait()
}

func TestColumnsThatAreHandedOnAreUntouched(t *testing.T) {
	in := testenv.EveryType(0, 50).NewSlice(3, 40)
	out, err := run(t, in, "SELECT *, id + 1 AS next FROM batch")
	require.NoError(t, err)
	for i, column := range in.Columns() {
		assert.True(t, in.Schema().Field(i).Equal(out.Schema().Field(i)))
		assert.Same(t, column.Data(), out.Column(i).Data(), in.ColumnName(i))
	}
}

func TestSlicesOfEveryTypeGoThroughDuckDB(t *testing.T) {
	whole := testenv.EveryType(0, 2500)
	for i, field := range whole.Schema().Fields() {
		t.Run(field.Name, func(t *testing.T) {
			t.Parallel()
			in := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{field}, nil), whole.Columns()[i:i+1], whole.NumRows())
			bound, err := bind(t, in.Schema(), "FROM (FROM batch)")
			if _, isUnion := field.Type.(arrow.UnionType); isUnion {
				require.ErrorContains(t, err, fmt.Sprintf("DuckDB cannot read the column %q", field.Name))
				return
			}
			require.NoError(t, err)
			all, err := apply(t, bound, in, 0)
			require.NoError(t, err)
			out, err := apply(t, bound, in.NewSlice(13, 2400), 0)
			require.NoError(t, err)
			require.True(t, asJSON(t, in) == asJSON(t, all), "%.300s\n%.300s", asJSON(t, in), asJSON(t, all))
			require.True(t, asJSON(t, in.NewSlice(13, 2400)) == asJSON(t, out))
		})
	}
}

func TestFunctions(t *testing.T) {
	out, err := run(t, people(t), `SELECT shout(name) AS a, times(name, id) AS b, halves(l) AS c, year_of(DATE '2020-03-01') AS d, raw(name)::VARCHAR AS e FROM batch`,
		sql.Func("shout", strings.ToUpper),
		sql.Func("times", strings.Repeat),
		sql.Func("halves", func(l []float32) (halves []float64, _ error) {
			for _, v := range l {
				halves = append(halves, float64(v)/2)
			}
			return halves, nil
		}),
		sql.Func("year_of", time.Time.Year),
		sql.Func("raw", func(s string) []byte { return []byte(s) }))
	require.NoError(t, err)
	assert.JSONEq(t, `[{"a":"ANN","b":"ann","c":[0.5,1],"d":2020,"e":"ann"}, {"a":null,"b":null,"c":[],"d":2020,"e":null},
		{"a":"BO","b":"bobobo","c":null,"d":2020,"e":"bo"}]`, asJSON(t, out))
}

func TestFailingFunctionsBecomeErrors(t *testing.T) {
	in, errBad := numbered(20_000), errors.New("bad id")
	last := ids(in)[19_999]
	bound, err := bind(t, in.Schema(), "SELECT id FROM batch WHERE vet(id)", sql.Func("vet", func(id int64) (bool, error) {
		switch id {
		case last:
			return false, errBad
		case ids(in)[0]:
			panic("boom")
		}
		return true, nil
	}))
	require.NoError(t, err)
	_, err = apply(t, bound, in, 0)
	require.ErrorContains(t, err, "function vet: panic: boom")
	_, err = apply(t, bound, in.NewSlice(1, 20_000), 0)
	require.ErrorIs(t, err, errBad, "an error in the last row must not look like the end of the result")
	out, err := apply(t, bound, in.NewSlice(1, 19_999), 0)
	require.NoError(t, err)
	assert.EqualValues(t, 19_998, out.NumRows())

	for want, f := range map[string]sql.Function{
		"not UTF-8":          sql.Func("f", func(string) string { return "\xff" }),
		"is not UTF-8":       sql.Func("f", func(string) []string { return []string{"\xff"} }),
		"must be a function": sql.Func("f", 3),
		"has no match":       sql.Func("f", func(chan int) int { return 0 }),
		"is taken":           sql.Func("upper", strings.ToUpper),
	} {
		_, err := run(t, people(t), "SELECT f(name) FROM batch", f)
		assert.ErrorContains(t, err, want)
	}
}

func TestRandomIsKeyedByTheBatch(t *testing.T) {
	in := people(t)
	bound, err := bind(t, in.Schema(), "SELECT random() AS r FROM batch")
	require.NoError(t, err)
	var draws []string
	for _, seed := range []uint64{1, 2, 1} {
		out, err := apply(t, bound, in, seed)
		require.NoError(t, err)
		draws = append(draws, asJSON(t, out))
	}
	assert.Equal(t, draws[0], draws[2])
	assert.NotEqual(t, draws[0], draws[1])
	_, err = bound.Apply(t.Context(), transform.Call{Mem: memory.DefaultAllocator, ByRow: true}, in)
	assert.ErrorContains(t, err, "would depend on the world size")
}

func TestTheNameIdentifiesTheQueryWithoutShowingIt(t *testing.T) {
	a, errA := bind(t, people(t).Schema(), "FROM batch WHERE name <> 'secret'")
	b, errB := bind(t, people(t).Schema(), "FROM batch WHERE name <> 'other'")
	require.NoError(t, errors.Join(errA, errB))
	assert.NotEqual(t, a.Name, b.Name)
	assert.NotContains(t, a.Name, "secret")
}

func TestOddColumnNamesStayNames(t *testing.T) {
	in := testenv.Record(t, testenv.Column{Name: `a"; DROP TABLE x; --`, Type: arrow.PrimitiveTypes.Int64, JSON: `[1]`})
	out, err := run(t, in, "FROM batch WHERE true")
	require.NoError(t, err)
	assert.JSONEq(t, asJSON(t, in), asJSON(t, out))
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	in := numbered(100_000)
	bound, err := bind(t, in.Schema(), "SELECT stop(id) FROM batch", sql.Func("stop", func(id int64) int64 { cancel(); return id }))
	require.NoError(t, err)
	_, err = bound.Apply(ctx, transform.Call{Mem: memory.DefaultAllocator}, in)
	require.ErrorIs(t, err, context.Canceled)
	_, err = apply(t, bound, in, 0)
	require.NoError(t, err)
}

func BenchmarkQuery(b *testing.B) {
	in := numbered(8192)
	for name, query := range map[string]string{
		"arithmetic": "SELECT *, id * 2 AS twice FROM batch",
		"mask":       "SELECT * REPLACE (redact(email) AS email) FROM batch",
		"function":   "SELECT *, twice(id) AS twice FROM batch",
		"filter":     "FROM batch WHERE id % 2 = 0",
	} {
		b.Run(name, func(b *testing.B) {
			bound, err := bind(b, in.Schema(), query,
				sql.Func("redact", func(s string) string { return s[strings.IndexByte(s, '@'):] }),
				sql.Func("twice", func(id int64) int64 { return 2 * id }))
			require.NoError(b, err)
			for b.Loop() {
				out, err := bound.Apply(b.Context(), transform.Call{Mem: memory.DefaultAllocator}, in)
				require.NoError(b, err)
				out.Release()
			}
		})
	}
}
