"""Arrow data on its way from and to the engine."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

ARRAY_BYTES, SCHEMA_BYTES = 80, 72
"""The sizes of the C data interface's structs."""


def import_columns(address: int, types: list[pa.DataType]) -> list[pa.Array]:
    return [pa.Array._import_from_c(address + i * ARRAY_BYTES, kind) for i, kind in enumerate(types)]


def to_batch(rows: Any, schema: pa.Schema | None) -> pa.RecordBatch:
    """Return what a function gave as one record batch, of the schema if that is known."""
    if isinstance(rows, Mapping):
        rows = pa.table({name: _to_column(values) for name, values in rows.items()})
    elif isinstance(rows, pa.RecordBatch) or hasattr(rows, "__arrow_c_stream__"):
        rows = pa.table(rows)
    else:
        raise TypeError(f"the function returned {type(rows).__name__}; return a RecordBatch, a table or a dict")
    if schema is None:
        schema = rows.schema
    elif not rows.schema.equals(schema):
        if sorted(rows.schema.names) != sorted(schema.names):
            raise ValueError(f"the function returned the columns {rows.schema.names}, not {schema.names}")
        try:
            rows = rows.select(schema.names).cast(schema) if rows.num_rows else schema.empty_table()
        except (pa.ArrowException, ValueError) as error:
            error.add_note("The function's output does not fit its schema; declare one that does with schema=.")
            raise
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in rows.columns]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _to_column(values: Any) -> Any:
    """Turn a NumPy array or a tensor into a column, with a fixed-size list for each dimension after the first."""
    if isinstance(values, pa.Array | pa.ChunkedArray) or not hasattr(values, "ndim"):
        return values
    if values.ndim == 1 and not hasattr(values, "detach"):
        return values
    array = np.asanyarray(values.detach() if hasattr(values, "detach") else values)
    column = pa.array(array.reshape(-1))
    for size in reversed(array.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column
