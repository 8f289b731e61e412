"""Write tables with PyIceberg into the folder argv[1], and PyIceberg's own reading of each as NAME.arrows."""

import datetime as dt
import decimal
import json
import sys
import uuid
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import transforms, types
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.schema import Schema
from pyiceberg.table import Table

out = Path(sys.argv[1])
catalog = SqlCatalog("lake", uri=f"sqlite:///{out}/catalog.db", warehouse=out.as_uri())
catalog.create_namespace("db")


def create(name: str, schema: pa.Schema | Schema) -> Table:
    return catalog.create_table(f"db.{name}", schema, properties={"write.parquet.row-group-limit": "40"})


def append(table: Table, rows: list[dict[str, Any]], branch: str = "main") -> None:
    table.append(pa.Table.from_pylist(rows, table.schema().as_arrow()), branch=branch)


def expect(name: str, table: Table, snapshot: int | None = None) -> None:
    rows = table.scan(snapshot_id=snapshot).to_arrow()
    with pa.ipc.new_stream(out / f"{name}.arrows", rows.schema) as writer:
        writer.write(rows)


def evolved() -> dict[str, int]:
    point = pa.struct([("x", pa.int32()), ("y", pa.string())])
    columns = {
        "id": pa.int32(),
        "a": pa.string(),
        "b": pa.string(),
        "gone": pa.int64(),
        "score": pa.float32(),
        "price": pa.decimal128(5, 2),
        "point": point,
        "path": pa.list_(point),
        "tags": pa.map_(pa.string(), point),
    }
    table = create("evolved", pa.schema(columns))

    def row(i: int, **point: object) -> dict[str, Any]:
        nested = {"point": point, "path": [point, None][: i % 3], "tags": [("k", point)]} if i % 5 else {}
        return {
            "id": i,
            "a": f"a{i}",
            "b": f"b{i}",
            "gone": i,
            "score": i / 4,
            "price": decimal.Decimal(i) / 4,
        } | nested

    append(table, [row(i, x=i, y=f"y{i}") for i in range(100)])
    first = table.current_snapshot().snapshot_id
    table.manage_snapshots().create_tag(first, "v1").create_branch(first, "audit").commit()
    expect("first", table)
    with table.update_schema() as update:
        update.rename_column("a", "swap")
        update.delete_column("gone")
        update.update_column("id", types.LongType())
        update.update_column("score", types.DoubleType())
        update.update_column("price", types.DecimalType(20, 2))
    with table.update_schema() as update:
        update.rename_column("b", "a")
        update.add_column("gone", types.LongType())
        for parent in ("point",), ("path", "element"), ("tags", "value"):
            update.update_column((*parent, "x"), types.LongType())
            update.add_column((*parent, "z"), types.BooleanType())
    with table.update_schema() as update:
        update.rename_column("swap", "b")
        update.rename_column("point.y", "label")
        update.move_first("point.z")
    append(table, [row(i, x=i << 33, y="y", label="l", z=i % 2 == 0) for i in range(100, 190)])
    table.delete("b = 'b150'")
    expect("evolved", table)
    append(table, [row(1000, x=0)], branch="audit")
    expect("audit", table, table.snapshot_by_name("audit").snapshot_id)
    return {"first": first}


def partitioned() -> None:
    columns = {
        "id": pa.int64(),
        "city": pa.string(),
        "day": pa.date32(),
        "flag": pa.bool_(),
        "at": pa.timestamp("us", "UTC"),
        "time": pa.time64("us"),
        "price": pa.decimal128(9, 2),
        "key": pa.uuid(),
        "score": pa.float64(),
        "emb": pa.list_(pa.float32()),
    }
    table = create("partitioned", pa.schema(columns))

    def row(i: int) -> dict[str, Any]:
        return {
            "id": i,
            "city": ["Oslo", "São Paulo/SP", None][i % 3],
            "day": dt.date(1969, 12, 30) + dt.timedelta(i // 100),
            "flag": i % 2 == 0,
            "at": dt.datetime(2024, 1, 1, tzinfo=dt.UTC) + dt.timedelta(hours=i),
            "time": dt.time(i // 30),
            "price": decimal.Decimal(i - 200) / 4,
            "key": uuid.UUID(int=i << 119).bytes,
            "score": float("nan") if i == 7 else i / 2,
            "emb": [i, i + 0.5],
        }

    append(table, [row(i) for i in range(100)])
    with table.update_spec() as update:
        update.add_identity("city").add_identity("day")
    append(table, [row(i) for i in range(100, 400)])
    expect("partitioned", table)


def imported() -> None:
    """Files with no field ids, outside the table's folder."""
    columns = {"id": pa.int16(), "at": pa.timestamp("ms"), "point": pa.struct([("x", pa.int32())])}
    table = create("imported", pa.schema(columns))
    with table.update_spec() as update:
        update.add_field("at", transforms.MonthTransform(), "month")
    for month in 1, 2, 3:
        rows = [{"id": 10 * month + i, "at": dt.datetime(2024, month, i), "point": {"x": i}} for i in range(1, 9)]
        pq.write_table(pa.Table.from_pylist(rows, pa.schema(columns)), out / f"month-{month}.parquet")
        table.add_files([str(out / f"month-{month}.parquet")])
    with table.update_schema() as update:
        update.rename_column("id", "number").rename_column("point.x", "y")
    expect("imported", table)


partitioned()
imported()
expect("empty", create("empty", pa.schema({"id": pa.int64()})))
print(json.dumps(evolved()))
