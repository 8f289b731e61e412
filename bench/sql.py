"""`--sql` beside DuckDB's Python package, over two files of the tabular workload.

Shuffled, the peer is the yardstick's pyarrow loader with a DuckDB query on each 8,192 rows, as a loader would do it.
In stored order, DuckDB reads the files itself and streams one query's result.
"""

import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import harness
from harness import DATA, PEERS, ROOT, ours, peer, show

BATCH, TRANSFORM_BATCH, WINDOW = 4096, 8192, 262_144
FILES = DATA / "tabular/part-[01].parquet"

# Each query, and the columns that both sides read for it.
CASES = {
    "mask": ("select * replace (md5(s2) as s2) from batch", None),
    "derive": ("select *, ln(1 + f0) as x, f1 / (1 + f2) as y, c0 % 7 = 0 as z from batch", None),
    "where": ("select id, f0 + f1 as x, upper(s1) as s1 from batch where f0 < 9", ["id", "f0", "f1", "s1"]),
}


def with_duckdb(case: str, shuffle: bool) -> None:
    import duckdb
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    sys.path.insert(0, str(PEERS))
    from peers import ahead, slices, windows
    from timing import report

    query, columns = CASES[case]
    files = sorted(map(str, FILES.parent.glob(FILES.name)))

    def load(window: list[tuple[str, int, int, int]]) -> pa.Table:
        parts = [pq.ParquetFile(p, memory_map=True).read_row_group(i, columns, False) for p, i, _, _ in window]
        table = pa.concat_tables(parts)
        batches = table.take(np.random.default_rng(0).permutation(len(table))).to_batches(TRANSFORM_BATCH)
        with duckdb.connect(config={"threads": 1}) as db:
            return pa.concat_tables(db.register("batch", batch).execute(query).to_arrow_table() for batch in batches)

    def shuffled() -> Iterator[pa.Array]:
        return slices(ahead(load, windows(files, Namespace(shuffle=True, window=WINDOW))), BATCH)

    def in_order() -> Iterator[pa.Array]:
        with duckdb.connect() as db:
            db.read_parquet(files).create_view("batch")
            yield from slices(map(pa.table, db.execute(query).to_arrow_reader(TRANSFORM_BATCH)), BATCH)

    report("duckdb", shuffled if shuffle else in_order, 2)


def main() -> None:
    harness.PIPEBENCH = str(ROOT / "bin/pipebench-sql")
    subprocess.check_call(["go", "build", "-tags=duckdb_arrow", "-o", harness.PIPEBENCH, "./cmd/pipebench"], cwd=ROOT)
    for case, (query, columns) in CASES.items():
        job = ["--sql", query, "--batch-size", BATCH, *(["--columns", ",".join(columns)] if columns else [])]
        for order, flags in {"shuffled": ["--window-size", WINDOW], "in order": ["--no-shuffle"]}.items():
            show(f"sql: {case}, {order}", ours(FILES, *job, *flags, epochs=2), peer(Path(__file__), case, order))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        with_duckdb(sys.argv[1], sys.argv[2] == "shuffled")
    else:
        main()
