"""Time each built-in transform beside NumPy, pyarrow, SciPy or pandas, on one core and by CPU time.

    python bench/transforms.py [PATTERN]

Both sides start from a batch in memory, in their own layout, and allocate their result. Where a case has several peers
the fastest is shown. The batches have the default transform batch size.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
from harness import ROOT, Run, show

ROWS = 8192
Peers = dict[str, Callable[[], object]]
Case = tuple[str, str, dict[str, object], Peers]


def matrix(x: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)


def columns(rng: np.random.Generator) -> Iterator[Case]:
    table = {f"c{i}": rng.standard_normal(ROWS, np.float32) for i in range(32)}
    names, batch = ", ".join(table), pa.record_batch(table)
    yield "select", "select(c3, c1)", table, {"pyarrow": lambda: batch.select(["c3", "c1"])}
    yield "drop", "drop(c3)", table, {"pyarrow": lambda: batch.drop_columns(["c3"])}
    yield "rename", "rename(c3, x)", table, {"pyarrow": lambda: batch.rename_columns({"c3": "x"})}
    yield (
        "stack 32 columns",
        f"stack({names})",
        table,
        {
            "numpy": lambda: np.stack(list(table.values()), axis=1),
            "pyarrow": lambda: batch.to_tensor(),
        },
    )
    yield (
        "standardize 32 columns",
        f"standardize({names}, mean=0.5, std=2)",
        table,
        {
            "numpy": lambda: [(x - 0.5) / 2 for x in table.values()],
        },
    )
    holes = {name: pa.array(x, mask=rng.random(ROWS) < 0.1) for name, x in table.items()}
    zero = pa.scalar(0, pa.float32())
    yield (
        "fill_null 32 columns",
        f"fill_null({names}, 0)",
        holes,
        {
            "pyarrow": lambda: [x.fill_null(zero) for x in holes.values()],
        },
    )
    yield "mask 32 columns", f"mask({names})", table, {"numpy": lambda: [np.zeros_like(x) for x in table.values()]}


def casts(rng: np.random.Generator) -> Iterator[Case]:
    """NumPy checks as we do: integers must keep their value, and floats must not overflow."""

    def astype(x: np.ndarray, to: str) -> np.ndarray:
        if x.dtype.kind == "i":
            return x.astype(to, casting="same_value")
        with np.errstate(over="raise"):
            return x.astype(to)

    for source, to in [("float64", "float32"), ("float32", "float16"), ("int64", "int32"), ("int32", "float32")]:
        for shape, label in [((ROWS, 1), "column"), ((ROWS, 256), "matrix")]:
            x = (rng.standard_normal(shape) * 100).astype(source)
            flat = pa.array(x.ravel())
            peers: Peers = {
                "numpy": lambda x=x, to=to: astype(x, to),
                "pyarrow": lambda flat=flat, to=to: flat.cast(to),
            }
            yield f"cast {source} {to} {label}", f"cast(x, {to})", {"x": matrix(x) if shape[1] > 1 else flat}, peers


def embeddings(rng: np.random.Generator) -> Iterator[Case]:
    x = rng.standard_normal((ROWS, 384), np.float32)
    mean, std = x.mean(0), x.std(0)

    def standardize() -> np.ndarray:
        out = x - mean
        out /= std
        return out

    yield "standardize matrix", "standardize(x)", {"x": matrix(x)}, {"numpy": standardize}
    yield "normalize_l2", "normalize_l2(x)", {"x": matrix(x)}, {"numpy": lambda: x / np.sqrt(np.vecdot(x, x))[:, None]}
    prices = rng.lognormal(3, 1, ROWS)
    yield "log1p float64 column", "log1p(x)", {"x": prices}, {"numpy": lambda: np.log1p(prices)}


def cells(rng: np.random.Generator) -> Iterator[Case]:
    rows, genes = 2048, 20_000
    lengths = rng.integers(500, 2500, rows)
    offsets = offsets_of(lengths)
    indices = np.concatenate([np.sort(rng.choice(genes, n, replace=False)) for n in lengths]).astype(np.int32)
    counts = rng.geometric(0.45, len(indices)).astype(np.float32)
    table = {"i": pa.ListArray.from_arrays(offsets, indices), "x": pa.ListArray.from_arrays(offsets, counts)}
    sparse = scipy.sparse.csr_array((counts, indices, offsets), shape=(rows, genes))
    yield "log1p sparse rows", "log1p(x)", table, {"numpy": lambda: np.log1p(counts)}
    yield (
        "normalize_total",
        "normalize_total(x)",
        table,
        {
            "numpy": lambda: counts * np.repeat(1e4 / np.add.reduceat(counts, offsets[:-1]), lengths),
        },
    )
    yield "densify", f"densify(i, x, width={genes})", table, {"scipy": sparse.toarray}


def tokens(rng: np.random.Generator) -> Iterator[Case]:
    lengths = rng.integers(1, 256, ROWS)
    values = rng.integers(0, 50_000, lengths.sum(), np.int32)
    lists = pa.ListArray.from_arrays(offsets_of(lengths), values)

    def pad() -> object:
        mask = np.arange(256) < lengths[:, None]
        out = np.zeros(mask.shape, np.int32)
        out[mask] = values
        return out, mask

    yield "pad", "pad(x, 256)", {"x": lists}, {"numpy": pad}


def labels(rng: np.random.Generator) -> Iterator[Case]:
    classes, codes = pa.array([f"cell type {i}" for i in range(100)]), rng.integers(0, 100, ROWS, np.int32)
    text, coded = classes.take(codes), pa.DictionaryArray.from_arrays(codes, classes)
    numbers, known = pa.array(codes * np.int64(1009)), pa.array(np.arange(100) * 1009)
    yield "encode_labels strings", "encode_labels(x)", {"x": text}, {"pyarrow": lambda: pc.index_in(text, classes)}
    yield "encode_labels integers", "encode_labels(x)", {"x": numbers}, {"pyarrow": lambda: pc.index_in(numbers, known)}
    yield (
        "encode_labels dictionary",
        "encode_labels(x)",
        {"x": coded},
        {
            "pyarrow": lambda: pc.index_in(coded.dictionary, classes).take(coded.indices),
        },
    )
    holes = classes.take(pa.array(codes, mask=rng.random(ROWS) < 0.1))
    yield "fill_null strings", "fill_null(x, '?')", {"x": holes}, {"pyarrow": lambda: holes.fill_null("?")}
    donors = pa.array([f"donor {i}" for i in rng.integers(0, 500, ROWS)])
    joined: Peers = {"pyarrow": lambda: pc.binary_join_element_wise(text, donors, "/")}
    yield "concat", "concat(x, y)", {"x": text, "y": donors}, joined
    ids = rng.integers(0, 10**9, ROWS)
    emails = np.array([f"user{i}@example.com" for i in ids], object)
    column = pa.array(emails)
    siphash: Peers = {"pandas": lambda: pd.util.hash_array(emails, categorize=False)}
    yield "hash strings", "hash(x)", {"x": column}, siphash
    yield "hash strings, salted", "hash(x, salt=pepper)", {"x": column}, siphash
    yield "hash integers", "hash(x)", {"x": ids}, {"pandas": lambda: pd.util.hash_array(ids)}
    yield (
        "mask strings",
        "mask(x, keep=4)",
        {"x": column},
        {
            "pyarrow": lambda: pc.utf8_replace_slice(column, 0, -4, "****"),
        },
    )


def cpu_seconds(work: Callable[[], object]) -> float:
    """The CPU time of one call, in the best of several rounds. The Go side measures in the same way."""
    best, calls, rounds = float("inf"), 1, 0
    while rounds < 8:
        start = time.process_time()
        for _ in range(calls):
            work()
        spent = time.process_time() - start
        if spent < 0.01:
            calls *= 2
        else:
            best, rounds = min(best, spent / calls), rounds + 1
    return best


def main() -> None:
    pattern = sys.argv[1] if len(sys.argv) > 1 else ""
    pa.set_cpu_count(1)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        program, file = Path(folder, "transform.test.exe"), Path(folder, "case.arrows")
        subprocess.run(["go", "test", "-c", "-o", program, "./transform"], cwd=ROOT, check=True)
        for group in (columns, casts, embeddings, cells, tokens, labels):
            for name, text, table, peers in group(rng):
                if not re.search(pattern, name):
                    continue
                batch = pa.record_batch(table, metadata={"transforms": json.dumps([text])})
                with pa.ipc.new_stream(file, batch.schema) as stream:
                    stream.write(batch)
                command = [program, "-test.run=^$", "-test.bench=Case", "-test.benchtime=1x"]
                output = subprocess.check_output(command, env=os.environ | {"MILLRACE_CASE": str(file)}, text=True)
                ours = float(re.findall(r"(\S+) cpu-ns/batch", output)[0]) / 1e9
                seconds, peer = min((cpu_seconds(work), peer) for peer, work in peers.items())
                show(name, Run("millrace", len(batch), ours), Run(peer, len(batch), seconds))


if __name__ == "__main__":
    main()
