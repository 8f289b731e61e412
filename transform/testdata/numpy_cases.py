"""Write inputs for the built-in transforms, and what NumPy, pyarrow, SciPy and pandas make of them, to a folder."""

import hashlib
import itertools
import json
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
import xxhash

ROWS = 600
NUMBERS = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
]
rng, count = np.random.default_rng(0), itertools.count()
np.seterr(all="ignore")


def case(text: str | list[str], given: dict, want: dict | None, tolerance: float = 0) -> None:
    """Without a wanted result, each row alone must be refused."""
    texts = [text] if isinstance(text, str) else text
    about = {"transforms": json.dumps(texts), "tolerance": str(tolerance), "refused": "" if want else "yes"}
    path = Path(sys.argv[1], f"{next(count):04}.in")
    for name, columns in [(path, given), (f"{path}.out", want)]:
        if columns:
            batch = pa.record_batch(columns, metadata=about)
            with pa.ipc.new_stream(name, batch.schema) as stream:
                stream.write(batch)


def holes(n: int = ROWS) -> np.ndarray:
    return rng.random(n) < 0.15


def matrix(x: np.ndarray, rows: np.ndarray | None = None, items: np.ndarray | None = None) -> pa.Array:
    """A fixed-size list with null rows and null items, beneath which the values of x stay."""
    values = pa.array(x.ravel(), mask=None if items is None else items.ravel())
    return pa.FixedSizeListArray.from_arrays(values, x.shape[1], mask=None if rows is None else pa.array(rows))


def ragged(rows: list[np.ndarray], null: np.ndarray, large: bool = False) -> pa.Array:
    """A list whose null rows keep their values."""
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int64 if large else np.int32)
    kind = pa.LargeListArray if large else pa.ListArray
    return kind.from_arrays(offsets, np.concatenate(rows), mask=pa.array(null))


def casts() -> None:
    """Every pair of types, on the values around every limit. Python compares its numbers exactly."""
    powers = [2**p + d for p in (0, 1, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64) for d in (-1, 0, 1)]
    edges = [0, 65504, 65519, 65520, *powers, *(-p for p in powers)]
    for source, to in itertools.permutations(NUMBERS, 2):
        if "float" in source:
            x = np.array([*map(float, edges), 0.5, 1.5, 2.5, -0.5, 1e-7, 1e39, -1e300, np.inf, np.nan]).astype(source)
        else:
            lo, hi = (0, 1) if source == "bool" else (np.iinfo(source).min, np.iinfo(source).max)
            x = np.array([v for v in edges if lo <= v <= hi], source)
        for rounding in (False, True) if ("float" in source) != ("float" in to) else (False,):
            whole = np.rint(x) if rounding and "float" in source else x
            y = whole.astype(to)
            if "float" in to and (rounding or "float" in source):
                fits = np.isfinite(y) == np.isfinite(x)
            else:
                fits = np.array([a == b for a, b in zip(whole.tolist(), y.tolist(), strict=True)])
            text = f"cast(x, {to}, round={rounding})"
            case(text, {"x": pa.array(x, mask=~fits)}, {"x": pa.array(y, mask=~fits)})
            if not fits.all():
                case(text, {"x": x[~fits]}, None)

    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    case("cast(x, float32)", {"x": halves}, {"x": halves.astype(np.float32)})
    finite = np.sort(halves[np.isfinite(halves)]).astype(np.float64)[::7]
    ties = (finite + np.nextafter(finite.astype(np.float16), np.float16(0))) / 2
    for source in ("float32", "float64"):
        x = ties.astype(source)
        x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])
        case("cast(x, float16)", {"x": x}, {"x": x.astype(np.float16)})

    x, rows, items = rng.integers(-99, 99, (ROWS, 5)), holes(), holes(ROWS * 5).reshape(-1, 5)
    hidden = np.where(rows[:, None] | items, 1 << 40, x)
    case("cast(x, int8)", {"x": matrix(hidden, rows, items)}, {"x": matrix(x.astype(np.int8), rows, items)})
    case(
        "cast(x, int8)",
        {"x": ragged(list(hidden * ~items), rows)},
        {"x": ragged(list((x * ~items).astype("i1")), rows)},
    )
    numbers, flags = pa.array(x[:, 0], mask=rows), pa.array(x[:, 0] > 0, mask=rows)
    times = numbers.cast(pa.timestamp("ms"))
    money = pa.array([None if v % 7 == 0 else Decimal(int(v)) / 100 for v in x[:, 0]], pa.decimal128(20, 2))
    huge = pa.array([Decimal(10**30 * int(v)) / 100 for v in x[:, 0]], pa.decimal256(50, 2))
    for given, to in [
        *((numbers.cast(t), "int32") for t in (pa.string(), pa.large_string())),
        *((column, "string") for column in (numbers, flags, money, huge, money.cast(pa.decimal32(9, 2)))),
        *((column, "float64") for column in (money, huge, money.cast(pa.string()), pa.nulls(ROWS))),
        (numbers.cast(pa.decimal128(38, 0)), "int16"),
        (numbers.dictionary_encode(), "float32"),
        (flags.cast(pa.string()), "bool"),
        (times, "int64"),
    ]:
        case(f"cast(x, {to})", {"x": given}, {"x": given.cast(to)}, 3e-16)


def fills() -> None:
    x, rows = rng.integers(0, 99, ROWS), holes()
    numbers = pa.array(x, mask=rows)
    for name in NUMBERS:
        given = pa.array(x.astype(name), mask=rows)
        case("fill_null(x, 1)", {"x": given}, {"x": np.where(rows, 1, x).astype(name)})
    text = numbers.cast(pa.string())
    for t in (pa.string(), pa.large_string(), pa.string_view()):
        case("fill_null(x, '(null)')", {"x": text.cast(t)}, {"x": text.fill_null("(null)").cast(t)})
    case("fill_null(x, value=none)", {"x": text.dictionary_encode()}, {"x": text.fill_null("none")})
    days = x.astype("datetime64[D]")
    filled = np.where(rows, np.datetime64("2024-01-31"), days)
    case("fill_null(x, 2024-01-31)", {"x": pa.array(days, mask=rows)}, {"x": filled})
    x, items = rng.random((ROWS, 3)), holes(ROWS * 3).reshape(-1, 3)
    case("fill_null(x, nan)", {"x": matrix(x, rows, items)}, {"x": matrix(np.where(rows[:, None] | items, np.nan, x))})
    emptied = [row[: 0 if null else 3] for row, null in zip(x, rows, strict=True)]
    case("fill_null(x, 0)", {"x": ragged(list(x), rows)}, {"x": ragged(emptied, rows & False)})


def arithmetic() -> None:
    rows = holes()
    for name in NUMBERS:
        x, working = rng.integers(0, 100, ROWS).astype(name), np.result_type(name, np.float32)
        want = pa.array(np.log1p(x.astype(working)), mask=rows)
        case("log1p(x)", {"x": pa.array(x, mask=rows)}, {"x": want}, 3 * np.finfo(working).eps)
    for t in (np.float32, np.float64):
        eps, top = np.finfo(t).eps, np.log10(np.finfo(t).max)
        wide, small = 10 ** rng.uniform(-top - 5, top, 3000), 10 ** rng.uniform(-9, 1, 3000)
        odd = [0, -1, -2, np.inf, -np.inf, np.nan, np.finfo(t).max, -1 + eps]
        x = np.concatenate([wide, -wide, small, -small, small - 1, odd]).astype(t)
        case("log1p(x)", {"x": x}, {"x": np.log1p(x.astype(np.longdouble)).astype(t)}, 3 * eps)

        lists = [rng.random(n).astype(t) for n in rng.integers(0, 40, ROWS)]
        lists[4:8] = [lists[4] * 0, *(np.full(9, v, t) for v in (np.finfo(t).tiny, np.finfo(t).max / 100, 1e-20))]
        for text, measure in [
            ("normalize_l2(x)", lambda row: np.hypot.reduce(row, initial=0)),
            ("normalize_total(x, total=50)", lambda row: row.sum() / 50),
        ]:
            want = [(row / (measure(row.astype(np.longdouble)) or 1)).astype(t) for row in lists]
            for large in (False, True):
                case(text, {"x": ragged(lists, rows, large)}, {"x": ragged(want, rows, large)}, 8 * eps)
        x, items = rng.standard_normal((ROWS, 19)).astype(t), holes(ROWS * 19).reshape(-1, 19)
        want = x / np.linalg.norm(x * ~items, axis=1, keepdims=True)
        case("normalize_l2(x)", {"x": matrix(x, rows, items)}, {"x": matrix(want, rows, items)}, 8 * eps)

        # The values keep away from their mean, where no relative tolerance holds.
        x = (rng.choice([-1, 1], x.shape) * rng.uniform(1, 2, x.shape) * np.arange(19) + 3).astype(t)
        x[5, 5] = np.nan
        for hidden, layout in [
            (items, lambda v, items=items: matrix(v, rows, items)),
            (False, lambda v: ragged(list(v), rows)),
        ]:
            seen = np.where(rows[:, None] | hidden, np.nan, x).astype(np.float64)
            std = np.nanstd(seen, 0)
            want = ((x - np.nanmean(seen, 0)) / np.where(std == 0, 1, std)).astype(t)
            case("standardize(x)", {"x": layout(x)}, {"x": layout(want)}, 64 * eps)
        case("standardize(x, mean=[1, 2], std=4)", {"x": matrix(x[:, :2])}, {"x": matrix((x[:, :2] - t([1, 2])) / 4)})
        case(
            "standardize(x, mean=1, std=2)",
            {"x": ragged(lists, rows)},
            {"x": ragged([(v - 1) / 2 for v in lists], rows)},
        )
    x, y = 1_700_000_000 + rng.choice([0, 1, 9], ROWS), rng.choice([0.0, 50.0], ROWS)
    logs = np.log1p(y)
    want = {"x": (x - x.mean()) / x.std(), "y": (logs - logs.mean()) / logs.std()}
    case(["log1p(y)", "standardize(x, y)"], {"x": x, "y": y}, want, 1e-6)


def labels() -> None:
    rows = holes()
    words = np.array(["", "T cell", "B cell", "é", "Zebra", "a label of more than sixteen bytes"])
    words = rng.choice(np.concatenate([words, np.arange(200).astype(str)]), ROWS)
    numbers = rng.integers(-120, 120, ROWS)
    for x in (words, numbers, numbers.astype(np.int8), numbers << 40, numbers > 0):
        given, want = pa.array(x, mask=rows), pa.array(np.searchsorted(np.unique(x[~rows]), x), mask=rows)
        others = [given.cast(pa.large_string()), given.cast(pa.string_view())] if x is words else []
        coded = pc.dictionary_encode(pa.array(x))  # with values that only nulls use
        unused = pa.DictionaryArray.from_arrays(pa.array(coded.indices.to_numpy(), mask=rows), coded.dictionary)
        for column in (given, unused, given.dictionary_encode(null_encoding="encode"), *others):
            case("encode_labels(x)", {"x": column}, {"x": want})
    x = numbers.reshape(-1, 3)
    case("encode_labels(x)", {"x": matrix(x)}, {"x": matrix(np.unique(x, return_inverse=True)[1])})
    want = pc.index_in(words, pa.array(["Zebra", "T cell"])).fill_null(-1).cast(pa.int64())
    case("encode_labels(x, classes=[Zebra, 'T cell'], allow_unknown=true)", {"x": words}, {"x": want})

    key = hashlib.sha256(b"pepper").digest()[:16].decode("latin-1")
    text, small = pa.array(words, mask=rows), pa.array(numbers.astype(np.int8), mask=rows)
    for encoded, columns in [
        ([w.encode() for w in words], [text, text.cast(pa.large_binary()), text.dictionary_encode()]),
        ([v.tobytes() for v in numbers], [small, small.cast(pa.int64()), small.cast(pa.int32()).cast(pa.date32())]),
    ]:
        plain = np.array([xxhash.xxh3_64_intdigest(b) for b in encoded], np.uint64)
        salted = pd._libs.hashing.hash_object_array(np.array(encoded, object), key, "latin-1")
        for column, (options, want) in itertools.product(
            columns, [("", plain), (", buckets=1000", plain % 1000), (", salt=pepper", salted)]
        ):
            case(f"hash(x{options})", {"x": column}, {"x": pa.array(want.view(np.int64), mask=rows)})
    for keep, column in itertools.product((0, 1, 5), (text, text.dictionary_encode())):
        want = np.array(["****" + (w[len(w) - keep :] if len(w) > keep else "") for w in words])
        case(f"mask(x, keep={keep})", {"x": column}, {"x": pa.array(want, mask=rows)})
    given = {"a": text.dictionary_encode(), "b": pa.array(numbers, mask=holes()), "c": pa.array(words[::-1])}
    for options, separator in [("", "/"), (", separator=' é '", " é ")]:
        joined = pc.binary_join_element_wise(*(column.cast(pa.string()) for column in given.values()), separator)
        case(f"concat(a, b, c{options})", given, given | {"key": joined})
    for x in (numbers, numbers > 0):
        case("mask(x)", {"x": pa.array(x, mask=rows)}, {"x": pa.array(np.zeros_like(x), mask=rows)})


def shapes() -> None:
    rows, ids = holes(), np.arange(ROWS)
    table = {"a": ids, "b": ids * 2.0, "c": ids.astype(str)}
    batch = pa.record_batch(table)
    for text, want in [
        ("select(c, a)", batch.select(["c", "a"])),
        ("drop(b)", batch.drop_columns(["b"])),
        ("rename(b, 'b, 2')", batch.rename_columns({"b": "b, 2"})),
    ]:
        case(text, table, dict(zip(want.schema.names, want.columns, strict=True)))

    lists = [rng.integers(1, 99, n) for n in rng.integers(0, 20, ROWS)]
    for t, left, last in itertools.product((np.int16, np.float64, "U2"), (False, True), (False, True)):

        def fit(row: np.ndarray, value: int, left: bool = left, last: bool = last) -> np.ndarray:
            row = row[-11:] if last else row[:11]
            return np.pad(row, (11 - len(row), 0) if left else (0, 11 - len(row)), constant_values=value)

        padded = np.stack([fit(row, -1) for row in lists])
        want = {"x": matrix(padded.astype(t), rows), "x_mask": matrix((padded > 0) & ~rows[:, None])}
        given = {"x": ragged([row.astype(t) for row in lists], rows, large=left)}
        case(f"pad(x, 11, value=-1, left={left}, keep_last={last})", given, want)
    x, items = rng.random((ROWS, 3)), holes(ROWS * 3).reshape(-1, 3)
    wide, real = np.pad(x, [(0, 0), (0, 2)]), np.pad(~rows[:, None].repeat(3, 1), [(0, 0), (0, 2)])
    want = {"x": matrix(wide, rows, np.pad(items, [(0, 0), (0, 2)])), "m": matrix(real)}
    case("pad(x, 5, mask=m)", {"x": matrix(x, rows, items)}, want)

    values, offsets = [rng.integers(1, 9, len(row)) for row in lists], np.cumsum([0, *map(len, lists)])
    dense = scipy.sparse.csr_array((np.concatenate(values), np.concatenate(lists), offsets), (ROWS, 99)).toarray()
    for index, value in [(np.int32, np.float32), (np.int64, np.float64), (np.uint16, np.int32)]:
        other = holes()
        given = {
            "X_indices": ragged([row.astype(index) for row in lists], rows),
            "X_values": ragged([row.astype(value) for row in values], other, large=True),
            "id": ids,
        }
        case("densify(width=99)", given, {"id": ids, "X": matrix(dense.astype(value), rows | other)})

    for t in (np.int8, np.float16, np.float32, np.int64):
        x, items = rng.integers(0, 99, (ROWS, 11)).astype(t), holes(ROWS * 11).reshape(-1, 11)
        given = {name: pa.array(x[:, i], mask=items[:, i]) for i, name in enumerate("abcdefgh")}
        given["m"] = matrix(x[:, 8:], rows, items[:, 8:])
        items[:, 8:] |= rows[:, None]
        case(f"stack({', '.join(given)})", given, {"features": matrix(x, items=items)})
    given = {"a": ids, "b": rng.random(ROWS), "c": ids > 9, "id": ids}
    want = np.stack([given[name] for name in "cab"], 1)
    case("stack(c, a, b, into=a)", given, {"id": ids, "a": matrix(want.astype(np.float32))})
    case("stack(c, a, b, type=float64)", given, {"id": ids, "features": matrix(want)})


for group in (casts, fills, arithmetic, labels, shapes):
    group()
