"""What the benchmarks share: where things are, how a command is measured, and how a row is printed."""

import importlib.util
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
HOME = Path(os.environ.get("YARDSTICK", Path.home() / ".cache/millrace-yardstick"))
DATA = HOME / "data"
PEERS = Path(os.environ.get("YARDSTICK_SCRIPTS", ROOT.parent / "shared/yardstick"))
PIPEBENCH = os.environ.get("PIPEBENCH", str(ROOT / "bin/pipebench"))

# Linux counts a parent's peak memory towards the child that it spawns, so a small interpreter does the spawning.
SPAWN = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


# Each yardstick workload's rows in a batch, a chunk and a window.
JOBS = {
    "embed": (128, 4096, 32768),
    "embed-onegroup": (128, 32768, 32768),
    "tabular": (4096, 65536, 524288),
    "tokens": (128, 4096, 32768),
    "cells": (128, 1024, 16384),
}


def sizes(batch: int, chunk: int, window: int) -> list[object]:
    return ["--batch-size", batch, "--chunk-size", chunk, "--window-size", window]


@dataclass
class Run:
    """One epoch of one process."""

    name: str
    rows: int
    seconds: float
    peak_bytes: int = 0
    report: dict[str, Any] = field(default_factory=dict)

    @property
    def rate(self) -> float:
        return self.rows / self.seconds


def measure(*command: object) -> tuple[dict[str, Any], int]:
    """Run a command that prints JSON; return that and the process's peak memory."""
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "AWS_EC2_METADATA_DISABLED": "true"}
    words = [sys.executable, "-S", "-c", SPAWN, *map(str, command)]
    report, _, peak = subprocess.check_output(words, env=env, text=True).rstrip().rpartition("\n")
    return json.loads(report), int(peak)


def ours(source: object, *flags: object, epochs: int = 3, under: tuple[str, ...] = ()) -> Run:
    """Time `pipebench run`. The last epoch is read ahead and reads none ahead itself, so one more runs untimed."""
    count = epochs + (epochs > 1)
    report, peak = measure(*under, PIPEBENCH, "run", source, "--json", "--epochs", count, *flags)
    best = min(report["epochs"][:epochs], key=lambda epoch: epoch["seconds"])
    return Run("millrace", best["rows"], best["seconds"], peak, report)


def peer(script: Path, *args: object, env: str = "main") -> Run:
    """Time a script that reports as the yardstick's peers do, in one of the yardstick's Pythons."""
    report, peak = measure(HOME / env / "bin/python", script, *args)
    return Run(report["peer"], report["rows"], report["rows"] / report["rows_per_second"], peak, report)


def pyarrow(folder: Path, batch: int, window: int, *flags: object) -> Run:
    """Time the yardstick's pyarrow loader, which is the fastest peer at shuffling."""
    return peer(PEERS / "peers.py", "pyarrow", folder, "--batch", batch, "--window", window, *flags)


def workload(name: str, seed: int, scale: float) -> Path:
    """Another draw of a yardstick workload, written once."""
    folder = HOME / f"seed-{seed}-scale-{scale}"
    if not (folder / name / "part-7.parquet").exists():
        flags = ["--seed", str(seed), "--scale", str(scale), "--only", name]
        subprocess.check_output([HOME / "main/bin/python", "-B", PEERS / "make_data.py", folder, *flags])
    return folder / name


@contextmanager
def package() -> Iterator[None]:
    """Make the Python package importable, from the newest wheel unless it is installed."""
    with tempfile.TemporaryDirectory() as site:
        if importlib.util.find_spec("millrace") is None:
            wheel = max((ROOT / "dist").glob("millrace-*.whl"))
            subprocess.check_call([sys.executable, "-m", "zipfile", "--extract", wheel, site])
            sys.path.insert(0, site)
        yield


def in_new_process(function: Callable[..., Any], *args: object) -> Any:
    """Call a function in a process that has already imported PyTorch and pyarrow."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["torch", "pyarrow"])
    with processes.Pool(1) as process:
        return process.apply(function, args)


Side = Callable[[], Iterable[int]]
"""Opens a loader and runs it, and yields how much each step delivers."""


def rates_of(side: Side) -> tuple[float, float]:
    """Return a side's rate from its opening to its end, and over the second half of its steps."""
    marks = [(0, time.perf_counter())]
    marks += ((count, time.perf_counter()) for count in accumulate(side()))
    (_, start), (half, middle), (count, end) = marks[0], marks[len(marks) // 2], marks[-1]
    return count / (end - start), (count - half) / (end - middle)


def in_turn(title: str, sides: dict[str, Side], rounds: int) -> None:
    """Print each side's rates, and how many times as fast the first side is."""
    turns = [[in_new_process(rates_of, side) for side in sides.values()] for _ in range(rounds)]
    for which, heading in enumerate(["from opening", "in the second half"]):
        print(f"{title}, {heading}")
        for i, name in enumerate(sides):
            rates = spread([turn[i][which] / 1e6 for turn in turns], "M")
            ratios = spread([turn[0][which] / turn[i][which] for turn in turns], "x") if i else ""
            print(f"  {name:46} {rates:34} {ratios}", flush=True)


def spread(values: list[float], unit: str) -> str:
    """Write the median of some figures, and their range."""
    digits = 2 if min(values) >= 0.995 else 3
    return f"{statistics.median(values):.{digits}f}{unit} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def show(case: str, mine: Run, theirs: Run) -> None:
    """Print one row. Both sides must have delivered the same number of rows."""
    if mine.rows != theirs.rows:
        raise SystemExit(f"{case}: {mine.rows} rows delivered, but {theirs.name} gave {theirs.rows}")
    row = f"{case:38} {mine.rate:13,.0f} rows/s  {theirs.name:>9} {theirs.rate:13,.0f}  {mine.rate / theirs.rate:6.2f}x"
    if mine.peak_bytes and theirs.peak_bytes:
        row += f"  memory {mine.peak_bytes >> 20:5} MiB {mine.peak_bytes / theirs.peak_bytes:.2f}x"
    print(row, flush=True)
