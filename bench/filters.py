"""Filtered, shuffled epochs beside pyarrow doing the same job.

Millrace selects its rows once, before the first epoch, and pyarrow filters in every epoch. So each case has two rows:
the whole of a one-epoch process, with opening and selecting counted, and the fastest epoch alone.
"""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from harness import DATA, PEERS, Run, ours, peer, show, sizes

BATCH, CHUNK, WINDOW = 4096, 65536, 262_144  # the yardstick's job; a window holds half as many selected rows

# Each filter keeps about half of the rows, scattered through every page.
CASES = {
    "tabular: f0 < 9": ("tabular", "f0 < 9"),
    "tabular: s1 < '8'": ("tabular", "s1 < '8'"),
}


def with_pyarrow(case: str, epochs: int) -> None:
    """The yardstick's pyarrow loader, with the filter folded into its one take."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    sys.path.insert(0, str(PEERS))
    from peers import ahead, slices, windows
    from timing import report

    workload, text = CASES[case]
    column, _, literal = text.split()
    bound = literal.strip("'") if literal.startswith("'") else float(literal)
    files = sorted(map(str, (DATA / workload).glob("*.parquet")))

    def load(window: list[tuple[str, int, int, int]]) -> pa.Table:
        parts = [pq.ParquetFile(p, memory_map=True).read_row_group(i, use_threads=False) for p, i, _, _ in window]
        table = pa.concat_tables(parts)
        rows = pc.indices_nonzero(pc.less(table[column], bound)).to_numpy()
        return table.take(np.random.default_rng(0).permutation(rows))

    def epoch() -> Iterator[pa.Array]:
        return slices(ahead(load, windows(files, Namespace(shuffle=True, window=2 * WINDOW))), BATCH)

    report("pyarrow", epoch, epochs)


def main() -> None:
    for case, (workload, text) in CASES.items():
        flags = ["--filter", text, *sizes(BATCH, CHUNK, WINDOW)]
        theirs = peer(Path(__file__), case, 2)
        show(case, ours(DATA / workload, *flags, epochs=2), theirs)
        start = time.perf_counter()
        once = ours(DATA / workload, *flags, epochs=1)
        show(f"{case}, with the scan", Run(once.name, once.rows, time.perf_counter() - start, once.peak_bytes), theirs)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        with_pyarrow(sys.argv[1], int(sys.argv[2]))
    else:
        main()
