"""Shuffled batches from Arrow IPC files: pipebench against pyarrow on mapped files.

    ~/.cache/millrace-yardstick/main/bin/python bench/ipc.py [CASE...]

Each case rewrites part of a yardstick workload in a temporary folder. pyarrow does the yardstick's job: it visits
record batches in random order and permutes each window with one take, on one thread a core.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


class Case(NamedTuple):
    workload: str
    files: int
    stream: bool
    compression: str | None
    stored: int  # rows in a record batch, and in a chunk
    batch: int
    window: int


CASES = {
    "embed-huggingface": Case("embed", 8, True, None, 1000, 128, 32768),
    "tokens-huggingface": Case("tokens", 8, True, None, 1000, 128, 32768),
    "tabular-feather": Case("tabular", 4, False, None, 65536, 4096, 524288),
    "tabular-feather-lz4": Case("tabular", 2, False, "lz4", 65536, 4096, 524288),
    "tokens-feather-zstd": Case("tokens", 4, False, "zstd", 4096, 128, 32768),
}


def write(case: Case, folder: Path) -> None:
    new = pa.ipc.new_stream if case.stream else pa.ipc.new_file
    options = pa.ipc.IpcWriteOptions(compression=case.compression)
    for path in sorted((harness.DATA / case.workload).glob("*.parquet"))[: case.files]:
        table = pq.read_table(path).combine_chunks()
        with new(folder / f"{path.stem}.arrow", table.schema, options=options) as out:
            out.write_table(table, case.stored)


def run_pyarrow(case: Case, folder: Path) -> None:
    sys.path.insert(0, str(harness.PEERS))
    from peers import ahead, slices
    from timing import report

    options = pa.ipc.IpcReadOptions(use_threads=False)

    def epoch() -> Iterator[pa.Array]:
        maps = [pa.memory_map(str(path)).read_buffer() for path in sorted(folder.iterdir())]
        if case.stream:  # a stream has no index, but listing its batches copies nothing
            chunks = [batch for mapped in maps for batch in pa.ipc.open_stream(mapped)]
        else:
            chunks = [(mapped, i) for mapped in maps for i in range(pa.ipc.open_file(mapped).num_record_batches)]

        def load(window: np.ndarray) -> pa.Table:
            parts = [chunks[i] for i in window]
            if not case.stream:
                parts = [pa.ipc.open_file(mapped, options=options).get_batch(i) for mapped, i in parts]
            table = pa.Table.from_batches(parts)
            return table.take(np.random.default_rng(0).permutation(len(table)))

        order, step = np.random.default_rng(0).permutation(len(chunks)), -(-case.window // case.stored)
        return slices(ahead(load, (order[i : i + step] for i in range(0, len(order), step))), case.batch)

    report("pyarrow", epoch, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--peer", type=Path, help="only time pyarrow, on a folder that is already written")
    args = parser.parse_args()
    for name in args.cases:
        case = CASES[name]
        if args.peer:
            run_pyarrow(case, args.peer)
            continue
        with tempfile.TemporaryDirectory() as folder:
            write(case, Path(folder))
            theirs = harness.peer(Path(__file__), name, "--peer", folder)
            sizes = harness.sizes(case.batch, case.stored, case.window)
            harness.show(f"ipc {name}", harness.ours(folder, *sizes), theirs)


if __name__ == "__main__":
    main()
