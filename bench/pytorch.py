"""Rows a second into PyTorch tensors, beside pyarrow's shuffled rate and beside our own rate in Go.

    make wheel build && python bench/pytorch.py [WORKLOAD...]

Every column of every step becomes its tensors or its strings. pyarrow's side makes no tensors.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

from harness import DATA, JOBS, ROOT, ours, peer, pyarrow, show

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
    "tabular, batches of 4096": ("tabular", 4096, [], MASKED),
    "tabular, stacked": ("tabular", 128, STACKED, {}),
    "tokens": ("tokens", 128, [], {}),
    "cells": ("cells", 128, [], {}),
    "cells, as CSR": ("cells", 128, [], {"sparse": {"X": ("genes", "counts", 20_000)}}),
}


def into_tensors(case: str, epochs: int) -> None:
    """Report the fastest epoch as a peer does."""
    from millrace.torch import Dataset

    workload, batch_size, transforms, options = CASES[case]
    dataset = Dataset(DATA / workload, batch_size=batch_size, transform=transforms, **options)
    rates = []
    for _ in range(epochs):
        start = time.perf_counter()
        rows = sum(batch["id"].shape[0] for batch in dataset)
        rates.append(rows / (time.perf_counter() - start))
    print(json.dumps({"peer": "torch", "rows": rows, "rows_per_second": max(rates)}))


def compare(case: str) -> None:
    workload, batch_size, transforms, _ = CASES[case]
    epochs = 2 if workload == "tabular" else 3
    mine = peer(ROOT / "bench/pytorch.py", "--time", case, epochs)
    arrow = pyarrow(DATA / workload, batch_size, JOBS[workload][2], "--epochs", epochs)
    go = ours(DATA / workload, "--batch-size", batch_size, *(f"--transform={t}" for t in transforms), epochs=epochs)
    go.name = "Go"
    show(case, mine, arrow)
    show("", mine, go)


def main() -> None:
    if sys.argv[1:2] == ["--time"]:
        return into_tensors(sys.argv[2], int(sys.argv[3]))
    with tempfile.TemporaryDirectory() as site:
        wheel = max((ROOT / "dist").glob("millrace-*.whl"))
        subprocess.check_call([sys.executable, "-m", "zipfile", "--extract", wheel, site])
        os.environ["PYTHONPATH"] = site
        for case, (workload, *_) in CASES.items():
            if workload in sys.argv[1:] or not sys.argv[1:]:
                compare(case)


if __name__ == "__main__":
    main()
