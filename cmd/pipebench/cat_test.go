package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/testenv"
)

func TestCatWritesEveryTypeAsPyarrowSeesIt(t *testing.T) {
	const compare = `
import base64, datetime, decimal, json, sys, uuid
import pyarrow as pa

def plain(value):
    match value:
        case dict(): return {key: plain(item) for key, item in value.items()}
        case tuple(): return {"key": value[0], "value": value[1]}
        case list(): return [*map(plain, value)]
        case bytes(): return base64.b64encode(value).decode()
        case uuid.UUID(): return str(value)
        case datetime.datetime(): return value.isoformat(timespec="microseconds").removesuffix("+00:00").rstrip("0").rstrip(".") + "Z"
    return value

stored, streamed = (pa.ipc.open_stream(path).read_all() for path in sys.argv[1:3])
streamed.validate(full=True)
want = stored.to_pylist()
assert sorted(streamed.to_pylist(), key=lambda row: row["id"]) == want
lines = [json.loads(line, parse_float=decimal.Decimal) for line in open(sys.argv[3])]
assert len(lines) == len(want)
for got in lines:
    assert got == plain(want[got["id"]]), (got, want[got["id"]])
`
	var stream bytes.Buffer
	rows := testenv.EveryType(0, 90)
	writer := ipc.NewWriter(&stream, ipc.WithSchema(rows.Schema()))
	require.NoError(t, writer.Write(rows))
	require.NoError(t, writer.Close())
	stored := write(t, "every.arrows", stream.Bytes())
	testenv.Python(t, compare, stored,
		write(t, "cat.arrows", []byte(pipebench(t, "cat --batch-size 7", stored))),
		write(t, "cat.jsonl", []byte(pipebench(t, "cat --batch-size 7 --format jsonl", stored))))
}

func TestJSONLinesSpellOutWhatJSONLacks(t *testing.T) {
	stored := write(t, "odd.arrows", testenv.Python(t, `
import datetime, decimal, sys, pyarrow as pa
table = pa.table({
    "x": [float("nan"), -float("inf"), 1e-9],
    "text": ['"\\', "\x1b\u2028", "é\n"],
    "money": [decimal.Decimal("-0.05"), None, decimal.Decimal(10**22)],
    "day": [datetime.date(1969, 12, 31), None, None],
    "took": pa.array([-1500, 0, None], pa.duration("ms")),
})
with pa.ipc.new_stream(sys.stdout.buffer, table.schema) as out: out.write_table(table)
`))
	require.Equal(t, `{"x":"NaN","text":"\"\\","money":-0.05,"day":"1969-12-31","took":-1.500}
{"x":"-Infinity","text":"\u001b\u2028","money":null,"day":null,"took":0.000}
{"x":1e-09,"text":"é\n","money":10000000000000000000000.00,"day":null,"took":null}
`, pipebench(t, "cat --no-shuffle --format jsonl", stored))
}

// The files are large enough for their dictionaries to be shuffled as codes, and the first has an older schema.
func TestCatShufflesAnIcebergTable(t *testing.T) {
	const open = `
import sys, numpy as np, pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.types import LongType, StringType
catalog = SqlCatalog("test", uri=f"sqlite:///{sys.argv[1]}/catalog.db", warehouse=f"file://{sys.argv[1]}")
`
	dir := t.TempDir()
	location := strings.TrimSpace(string(testenv.Python(t, open+`
ids = np.arange(30_000)
rows = pa.table({"id": ids, "n": pa.array(ids % 9, pa.int32()), "word": pa.array(ids % 50, mask=ids % 7 == 0).cast(pa.string())})
catalog.create_namespace("db")
table = catalog.create_table("db.rows", rows.schema)
table.append(rows[:15_000])
table.update_schema().update_column("n", LongType()).rename_column("word", "name").add_column("added", StringType()).commit()
table.append(pa.table([rows["id"], rows["n"].cast(pa.int64()), rows["word"], rows["word"]], ["id", "n", "name", "added"])[15_000:])
print(table.metadata_location)
`, dir)))
	testenv.Python(t, open+`
want = [row for row in catalog.load_table("db.rows").scan().to_arrow().sort_by("id").to_pylist() if row["n"] != 3]
got = pa.ipc.open_stream(sys.argv[2]).read_all().to_pylist()
assert got != want and sorted(got, key=lambda row: row["id"]) == want
`, dir, write(t, "cat.arrows", []byte(pipebench(t, "cat --filter n!=3 --chunk-size 15000", location))))
}
