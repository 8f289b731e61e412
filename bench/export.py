"""`pipebench export` beside pyarrow, in stored order, and beside DuckDB, shuffled globally.

Each side rewrites two files of a workload, and syncs its output. pyarrow writes the same layout: small pages, a page
index and checksums. DuckDB can write none of those. Millrace's time is that of its whole process.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import DATA, HOME, PEERS, PIPEBENCH, Run, measure, peer, show

WORKLOADS = ["embed", "tabular", "tokens", "cells"]


def with_pyarrow(files: list[str], out: Path) -> Iterator[range]:
    """One thread and one output file for each input file."""
    import pyarrow.parquet as pq
    from peers import ahead

    def rewrite(path: str) -> range:
        file = pq.ParquetFile(path, memory_map=True)
        layout = {"data_page_size": 16 << 10, "write_page_index": True, "write_page_checksum": True}
        with pq.ParquetWriter(out / Path(path).name, file.schema_arrow, compression="none", **layout) as writer:
            for group in range(file.num_row_groups):
                writer.write_table(file.read_row_group(group, use_threads=False))
        return range(file.metadata.num_rows)

    return ahead(rewrite, files)


def with_duckdb(files: list[str], out: Path) -> Iterator[range]:
    import duckdb

    query = "copy (from read_parquet($files) order by random()) to $out (format parquet, compression uncompressed)"
    (rows,) = duckdb.execute(query, {"files": files, "out": str(out / "all.parquet")}).fetchone()
    yield range(rows)


def run_peer(name: str, out: Path, files: list[str]) -> None:
    sys.path.insert(0, str(PEERS))
    import duckdb  # noqa: F401 - imports are not timed
    import peers  # noqa: F401
    from timing import report

    def job() -> Iterator[range]:
        yield from {"pyarrow": with_pyarrow, "duckdb": with_duckdb}[name](files, out)
        for path in out.iterdir():
            with path.open("rb+") as file:
                os.fsync(file)

    report(name, job, 1)


def main() -> None:
    for workload in WORKLOADS:
        files = sorted((DATA / workload).glob("*.parquet"))[:2]
        for case, name, flags in [("in order", "pyarrow", []), ("shuffled", "duckdb", ["--shuffle"])]:
            with tempfile.TemporaryDirectory(dir=HOME) as out:
                theirs = peer(Path(__file__), name, out, *files)
            with tempfile.TemporaryDirectory(dir=HOME) as out:
                start = time.perf_counter()
                report, peak = measure(PIPEBENCH, "export", *files, "--out", Path(out, "rows"), "--json", *flags)
                mine = Run("millrace", report["rows"], time.perf_counter() - start, peak)
            show(f"export: {workload}, {case}", mine, theirs)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run_peer(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
    else:
        main()
