"""Write a table as Arrow and Parquet, and print seeded random predicates with the rows that DuckDB selects.

Usage: oracle.py DIR SEED COUNT
"""

import json
import random
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import inf, nan
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 600
folder, rng, count = Path(sys.argv[1]), random.Random(int(sys.argv[2])), int(sys.argv[3])

FLOATS = [-inf, -2.5, -0.0, 0.0, 0.1, 1.0, 2.5, 3.0, 1e10, inf, nan]
WORDS = ["", "100%", "A", "a", "a\nb", "a_b", "ab", "abc", "abc is too long to be inline", "b", "it's", "é", "日本"]
DAYS = [date(1500, 1, 1), date(1969, 12, 31), date(1970, 1, 1), date(2024, 2, 28), date(2024, 2, 29)]
INSTANTS = [datetime(1969, 12, 31, 23, 59, 59), datetime(2024, 2, 28, 12, 30), datetime(2024, 2, 29)]
INSTANTS.append(INSTANTS[-1] + timedelta(milliseconds=1))
CENTS = [Decimal(x) for x in ["-100.00", "-0.01", "0", "0.10", "2.50", "3", "999.99"]]

# The values of each column are ascending. Its family says what it is compared with.
COLUMNS: dict[str, tuple[str, pa.DataType, list[Any]]] = {
    "i8": ("exact", pa.int8(), [-128, -3, 0, 1, 2, 3, 127]),
    "i16": ("exact", pa.int16(), [-32768, -1, 0, 2, 3, 300]),
    "i32": ("exact", pa.int32(), list(range(-5, 20))),
    "i64": ("exact", pa.int64(), [-(2**63), -1, 0, 3, 2**53, 2**53 + 1, 2**63 - 1]),
    "u8": ("exact", pa.uint8(), [0, 1, 3, 128, 255]),
    "u32": ("exact", pa.uint32(), [0, 2, 2**31, 2**32 - 1]),
    "u64": ("exact", pa.uint64(), [0, 3, 2**63, 2**64 - 1]),
    "d64": ("exact", pa.decimal64(9, 2), CENTS),
    "d128": ("exact", pa.decimal128(30, 3), [Decimal("-1e22"), *CENTS, Decimal("1e22")]),
    "f32": ("float", pa.float32(), FLOATS),
    "f64": ("float", pa.float64(), FLOATS),
    "flag": ("bool", pa.bool_(), [False, True]),
    "word": ("text", pa.string(), WORDS),
    "large": ("text", pa.large_string(), WORDS),
    "viewed": ("text", pa.string_view(), WORDS),
    "coded": ("text", pa.dictionary(pa.int8(), pa.string()), WORDS),
    "day": ("instant", pa.date32(), DAYS),
    "ms": ("instant", pa.timestamp("ms"), INSTANTS),
    "utc": ("instant", pa.timestamp("us", "UTC"), INSTANTS),
    "clock": ("clock", pa.time64("us"), [time(0), time(9, 30), time(9, 30, 0, 5), time(23, 59, 59)]),
    "s.n": ("exact", pa.int32(), [-1, 0, 2, 3]),
    "s.inner.t": ("text", pa.string(), WORDS),
}
WHOLE = [*range(-6, 21), -129, -128, 127, 128, 255, 256, 300, 2**31, 2**32, 2**53 + 1, 2**63 - 1, 2**63, -(2**63)]
LITERALS = {
    "exact": [*map(str, WHOLE), str(2**64 - 1), str(2**64), "2.5", "-0.01", "0.1", "0.105", "3.0", "-2.5", "999.99"],
    "float": ["-2.5", "0", "-0.0", "0.1", "1", "2.5", "2.75", "3", "10000000000", "'nan'", "'inf'", "'-inf'"],
    "bool": ["true", "FALSE"],
    "text": ["'" + word.replace("'", "''") + "'" for word in [*WORDS, "aa", "B", "zz"]],
    "instant": [f"date '{day}'" for day in DAYS] + [f"timestamp '{instant}'" for instant in INSTANTS],
    "clock": ["'00:00:00'", "time '09:30:00'", "'09:30:00.000005'", "'12:00'"],
}
LITERALS["instant"] += ["'2024-02-29'", "timestamp '2024-02-29 00:00:00.0005'", "TIMESTAMP '2024-02-28T12:30:00'"]
SIZED = ["items", "word", "large", "viewed", "coded", "s.inner.t"]
PATTERNS = [
    "'a%'",
    "'ab%'",
    "'%b'",
    "'%b%'",
    "'a_b'",
    "'_'",
    "'%'",
    "''",
    "'a%c%'",
    "'日_'",
    "'a!_b' escape '!'",
    "'A%'",
]


def column(kind: pa.DataType, pool: list[Any]) -> pa.Array:
    """Runs of sorted, constant, null and scattered values, so that statistics settle some pages and not others."""
    values: list[Any] = []
    while len(values) < ROWS:
        some, nulls = rng.sample(pool, rng.choice([1, 2, len(pool)])), rng.choice([0, 0, 0, 0.3, 1])
        run = sorted(rng.choices(some, k=rng.randint(20, 120)), key=pool.index)
        values += [None if rng.random() < nulls else value for value in run]
    return pa.array(values[:ROWS], kind)


def leaf() -> str:
    name = rng.choice(list(COLUMNS))
    family = COLUMNS[name][0]
    other = rng.choice([n for n, c in COLUMNS.items() if c[0] == family and {n, name} != {"ms", "utc"}])
    op, no = rng.choice(["=", "==", "!=", "<>", "<", "<=", ">", ">="]), rng.choice(["", "not "])
    a, b, *more = ["null" if rng.random() < 0.03 else rng.choice(LITERALS[family]) for _ in range(rng.randint(2, 20))]
    name = rng.choice([name, name, name.upper(), ".".join(f'"{part}"' for part in name.split("."))])
    forms = [f"{name} {op} {a}"] * 4 + [
        f"{a} {op} {name.lower().replace(chr(34), '')}",
        f"{name} {op} {other}",
        f"{name} {no}between {a} and {b}",
        f"{name} {no}in ({a}, {b})",
        f"{name} {no}IN ({', '.join([a, *more])})",
        f"{rng.choice([name, name, 's', 's.inner', 'items'])} is {no}null",
        f"{name} is {no}distinct from {a}",
        f"{rng.choice(['len', 'LENGTH'])}({rng.choice(SIZED)}) {rng.choice([f'{op} 2', f'{no}in (0, 3)', 'is null'])}",
    ]
    if family == "text":
        forms += [f"{name} {no}{like} {rng.choice(PATTERNS)}" for like in ["like", "LIKE", "ilike"]]
        forms += [f"starts_with({name}, {a})"]
    if family == "float":
        forms += [f"isnan({name})"]
    if family == "bool":
        forms += [name, f"{name} is {no}true", f"{name} is {no}false"]
    return rng.choice(forms)


def predicate(depth: int) -> str:
    if depth == 0:
        return rng.choice(["", "", "not "]) + leaf()
    parts = [predicate(rng.randrange(depth)) for _ in range(rng.randint(2, 3))]
    text = parts[0] + "".join(rng.choice([" and ", " or ", " OR "]) + part for part in parts[1:])
    return rng.choice(["{}", "({})", "not ({})"]).format(text)


def holes() -> pa.Array:
    return pa.array([rng.random() < 0.2 and row // 100 % 2 == 0 for row in range(ROWS)])


arrays = {name: column(kind, pool) for name, (_, kind, pool) in COLUMNS.items()}
inner = pa.StructArray.from_arrays([arrays.pop("s.inner.t")], ["t"], mask=holes())
arrays["s"] = pa.StructArray.from_arrays([arrays.pop("s.n"), inner], ["n", "inner"], mask=holes())
arrays["items"] = pa.array([rng.choice([None, [], [None], [1, 2]]) for _ in range(ROWS)], pa.list_(pa.int32()))
table = pa.table({"id": range(ROWS), **arrays})
with pa.ipc.new_stream(str(folder / "table.arrows"), table.schema) as writer:
    writer.write_table(table)
pages = {"row_group_size": 200, "data_page_size": 1, "write_batch_size": 25, "write_page_index": True}
pq.write_table(table, folder / "table.parquet", **pages)

db = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
db.register("written", table)
db.execute("set TimeZone = 'UTC'; create table t as from written")
cases = []
for text in (predicate(rng.choice([0, 0, 1, 2])) for _ in range(count)):
    rows = db.execute(f"select id, {text} from t").fetchall()
    cases.append({"text": text, "ids": [row for row, selected in rows if selected]})
print(json.dumps(cases))
