"""Rows a second into PyTorch tensors, beside pyarrow's shuffled rate.

    make wheel && python bench/pytorch.py [WORKLOAD...] [--rounds 5] [--seed N --scale X]

Every column of every step becomes its tensors or its strings. pyarrow's side makes no tensors. A round runs pyarrow and
then us on each case, each in a new process. The figures are medians of the rounds, with their ranges. pyarrow's rate is
that of its fastest epoch. Ours is the mean of the epochs after the first, since reading ahead moves time between them.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from harness import DATA, JOBS, in_new_process, package, pyarrow, spread, workload

SECONDS = 280
"""No round is begun that would end later."""

FLOATS, IDS, WORDS = ([f"{letter}{i}" for i in range(count)] for letter, count in (("f", 13), ("c", 20), ("s", 6)))
MASKED = {"masked": FLOATS}
STACKED = [
    f"stack({', '.join(FLOATS)}, into=dense)",
    "fill_null(dense, value=0)",
    f"hash({', '.join(WORDS)}, buckets=1000000)",
    f"stack({', '.join(IDS + WORDS)}, into=ids)",
]

# name: (workload, batch size, transforms, the dataset's own options)
CASES: dict[str, tuple[str, int, list[str], dict[str, Any]]] = {
    "embed": ("embed", 128, [], {}),
    "embed-onegroup": ("embed-onegroup", 128, [], {}),
    "tabular": ("tabular", 128, [], MASKED),
    "tabular, stacked": ("tabular", 128, STACKED, {}),
    "tabular, batches of 4096": ("tabular", 4096, [], MASKED),
    "tokens": ("tokens", 128, [], {}),
    "cells": ("cells", 128, [], {}),
    "cells, as CSR": ("cells", 128, [], {"sparse": {"X": ("genes", "counts", 20_000)}}),
}


def into_tensors(case: str, folder: Path) -> tuple[int, float, float]:
    """Return an epoch's rows, the rate from opening to the end of the first epoch, and the rate after that."""
    from millrace.torch import Dataset

    _, batch_size, transforms, options = CASES[case]
    start = time.perf_counter()
    with Dataset(folder, batch_size=batch_size, transform=transforms, **options) as dataset:
        rows = sum(batch["id"].shape[0] for batch in dataset)
        warm, later_rows = time.perf_counter(), 0
        while time.perf_counter() - warm < 1.5:
            later_rows += sum(batch["id"].shape[0] for batch in dataset)
        return rows, rows / (warm - start), later_rows / (time.perf_counter() - warm)


def one_round(folders: dict[str, Path], rates: dict[str, list[tuple[float, float, float]]]) -> None:
    peers = {}
    for case, folder in folders.items():
        name, batch_size, *_ = CASES[case]
        if (name, batch_size) not in peers:
            epochs = 2 if name == "tabular" else 3
            peers[name, batch_size] = pyarrow(folder, batch_size, JOBS[name][2], "--epochs", epochs)
        theirs = peers[name, batch_size]
        rows, first, later = in_new_process(into_tensors, case, folder)
        if rows != theirs.rows:
            raise SystemExit(f"{case}: {rows} rows delivered, but pyarrow gave {theirs.rows}")
        rates[case].append((later, first, theirs.rate))


def compare(folders: dict[str, Path], rounds: int) -> None:
    rates: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
    start = time.perf_counter()
    for done in range(1, rounds + 1):
        one_round(folders, rates)
        if (time.perf_counter() - start) / done * (done + 1) > SECONDS:
            break
    row = "{:25} {:24} {:24} {:24} {}".format
    print(row(f"{done} rounds", "ours, rows/s", "pyarrow, rows/s", "ratio", "ratio in the first epoch"))
    for case, runs in rates.items():
        ours = spread([later / 1e6 for later, _, _ in runs], "M")
        theirs = spread([peer / 1e6 for _, _, peer in runs], "M")
        ratio = spread([later / peer for later, _, peer in runs], "x")
        print(row(case, ours, theirs, ratio, spread([first / peer for _, first, peer in runs], "x")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=JOBS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, help="time another draw of the workloads")
    parser.add_argument("--scale", type=float, default=1.0, help="its size")
    args = parser.parse_args()
    folders = {
        case: DATA / name if args.seed is None else workload(name, args.seed, args.scale)
        for case, (name, *_) in CASES.items()
        if name in args.workloads
    }
    with package():
        compare(folders, args.rounds)


if __name__ == "__main__":
    main()
