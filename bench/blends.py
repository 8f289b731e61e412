"""Rows a second from a blend and from lanes, beside one source and Hugging Face's `interleave_datasets`.

    make wheel && python bench/blends.py [WORKLOAD...] [--rounds 5] [--seed N --scale X]

A workload's eight files are three sources, of four, two and two. Each side delivers Arrow batches in a new process: we
for two epochs with default sizes, and Hugging Face's streams for three seconds.
"""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import DATA, JOBS, Side, in_turn, package, workload

WEIGHTS = [0.6, 0.3, 0.1]


def millrace_side(source: object, batch_size: int, **options: object) -> Iterator[int]:
    from millrace import Loader

    with Loader(source, batch_size=batch_size, **options) as loader:
        for _ in range(2):
            yield from map(len, loader)


def datasets_side(sources: list[list[Path]], batch_size: int) -> Iterator[int]:
    import datasets

    streams = [datasets.IterableDataset.from_parquet(list(map(str, files))) for files in sources]
    blend = datasets.interleave_datasets(streams, WEIGHTS, seed=0, stopping_strategy="all_exhausted")
    end = time.perf_counter() + 3
    for batch in blend.with_format("arrow").iter(batch_size):
        yield len(batch)
        if time.perf_counter() > end:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["embed", "tabular", "tokens", "cells"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, help="time another draw of the workloads")
    parser.add_argument("--scale", type=float, default=1.0, help="its size")
    args = parser.parse_args()
    with package():
        for name in args.workloads:
            folder = DATA / name if args.seed is None else workload(name, args.seed, args.scale)
            files, batch_size = sorted(folder.iterdir()), JOBS[name][0]
            sources = [files[:4], files[4:6], files[6:]]
            sides: dict[str, Side] = {
                "a blend of three": partial(millrace_side, sources, batch_size, weights=WEIGHTS),
                "one source": partial(millrace_side, folder, batch_size),
                "interleave_datasets, with no shuffle": partial(datasets_side, sources, batch_size),
            }
            in_turn(name, sides, args.rounds)
            lanes = partial(millrace_side, folder, batch_size, global_batch_size=8 * batch_size)
            in_turn(name, {"64 lanes on one rank": lanes, "one source": sides["one source"]}, args.rounds)


if __name__ == "__main__":
    main()
