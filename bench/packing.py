"""Tokens a second, packed and shuffled into tensors, beside other ways to get them.

    make wheel && python bench/packing.py [--rounds 5] [--seed N --scale X]

Each side runs four epochs of `tokens` in a new process. Hugging Face's side runs its `map`
and one epoch on an eighth of the files. The last line is the real share of padded batches with `group_by_length`.
"""

import argparse
import tempfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from harness import DATA, Side, in_turn, package, workload

LENGTH, BATCH, EPOCHS, EOS = 2048, 16, 4, 0
GROUPS_IN_WINDOW = 8


def millrace_side(folder: Path, **options: object) -> Iterator[int]:
    from millrace.torch import Dataset

    with Dataset(folder, pack="input_ids", pack_length=LENGTH, pack_eos=EOS, batch_size=BATCH, **options) as dataset:
        for _ in range(EPOCHS):
            yield from (batch["input_ids"].numel() for batch in dataset)


def pack(documents: pa.ChunkedArray, with_ids: bool) -> list[np.ndarray]:
    """Join some documents and cut them into sequences. What does not fill the last one is lost."""
    lists = documents.combine_chunks()
    ends = lists.offsets.to_numpy()[1:] - lists.offsets[0].as_py()
    tokens = np.insert(lists.flatten().to_numpy(), ends, EOS)
    count = len(tokens) // LENGTH * LENGTH
    columns = [tokens[:count]]
    if with_ids:
        starts = np.union1d(ends + np.arange(1, len(ends) + 1), np.arange(0, count + 1, LENGTH)).astype(np.int32)
        starts = starts[starts <= count]
        sizes, starts = np.diff(starts), starts[:-1]
        numbers = np.arange(len(starts), dtype=np.int32) - starts.searchsorted(starts // LENGTH * LENGTH) + 1
        positions = np.arange(count, dtype=np.int32)
        positions -= np.repeat(starts, sizes)
        columns += [positions, np.repeat(numbers.astype(np.int32), sizes)]
    return [column.reshape(-1, LENGTH) for column in columns]


def pyarrow_side(folder: Path, with_ids: bool = True) -> Iterator[int]:
    """Read and pack shuffled row groups on threads, a window ahead, and shuffle the sequences of each window."""
    groups = [(path, g) for path in sorted(folder.iterdir()) for g in range(pq.read_metadata(path).num_row_groups)]
    rng = np.random.default_rng(0)

    def read(number: int) -> list[np.ndarray]:
        path, group = groups[number]
        table = pq.ParquetFile(path, memory_map=True).read_row_group(group, ["input_ids"], use_threads=False)
        return pack(table["input_ids"], with_ids)

    order = deque(np.concatenate([rng.permutation(len(groups)) for _ in range(EPOCHS)]))
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        window: list[list[np.ndarray]] = []
        while order or window:
            ahead = [threads.submit(read, order.popleft()) for _ in range(min(GROUPS_IN_WINDOW, len(order)))]
            columns = [np.concatenate(parts) for parts in zip(*window, strict=True)]
            rows = rng.permutation(sum(len(parts[0]) for parts in window))
            for at in range(0, len(rows), BATCH):
                batch = [torch.from_numpy(column[rows[at : at + BATCH]]) for column in columns]
                yield batch[0].numel()
            window = [future.result() for future in ahead]


def memmap_side(path: Path) -> Iterator[int]:
    sequences, rng = np.memmap(path, np.int32, "r").reshape(-1, LENGTH).view(np.ndarray), np.random.default_rng(0)
    for _ in range(EPOCHS):
        rows = rng.permutation(len(sequences))
        for at in range(0, len(rows), BATCH):
            yield torch.from_numpy(sequences[rows[at : at + BATCH]]).numel()


def datasets_side(path: Path) -> Iterator[int]:
    import datasets

    def to_sequences(table: pa.Table) -> pa.Table:
        columns = (pa.FixedSizeListArray.from_arrays(c.ravel(), LENGTH) for c in pack(table["input_ids"], True))
        return pa.table(list(columns), ["input_ids", "position_ids", "segment_ids"])

    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as cache:
        documents = datasets.Dataset.from_parquet(str(path), cache_dir=cache, columns=["input_ids"])
        sequences = documents.with_format("arrow").map(to_sequences, batched=True, batch_size=4096)
        for batch in sequences.shuffle(seed=0).with_format("torch").iter(BATCH):
            yield batch["input_ids"].numel()


def show_padding(folder: Path) -> None:
    from millrace import Loader

    [counts] = Loader(folder, pack="input_ids", pack_length=4096, pack_mode="fit").packing
    print(f"padding of fit in 4,096 tokens: {counts['padding_tokens'] / counts['sequences'] / 4096:.2%}")
    for options in {}, {"rank": 0, "world_size": 8}, {"rank": 0, "world_size": 8, "global_batch_size": 1024}:
        shares = []
        for column in None, "input_ids":
            with Loader(folder, columns="input_ids", group_by_length=column, **options) as loader:
                lengths = [np.diff(batch["input_ids"].offsets) for batch in loader]
            shares.append(sum(map(np.sum, lengths)) / sum(step.max() * len(step) for step in lengths))
        print(f"real share of padded batches with {options}: {shares[0]:.1%}; grouped by length: {shares[1]:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, help="time another draw of the workload")
    parser.add_argument("--scale", type=float, default=1.0, help="its size")
    args = parser.parse_args()
    folder = DATA / "tokens" if args.seed is None else workload("tokens", args.seed, args.scale)
    with package(), tempfile.NamedTemporaryFile() as packed:
        for path in sorted(folder.iterdir()):
            pack(pq.read_table(path)["input_ids"], False)[0].tofile(packed)
        packed.flush()
        sides: dict[str, Side] = {
            "millrace": partial(millrace_side, folder),
            "millrace, fit": partial(millrace_side, folder, pack_mode="fit", pack_overflow="split"),
            "pyarrow and NumPy": partial(pyarrow_side, folder),
            "the same, without position and segment ids": partial(pyarrow_side, folder, False),
            "a pre-packed memmap, without those ids": partial(memmap_side, Path(packed.name)),
            "Hugging Face's map": partial(datasets_side, min(folder.iterdir())),
        }
        in_turn("tokens a second", sides, args.rounds)
        show_padding(folder)


if __name__ == "__main__":
    main()
