"""Time `embed` as an Iceberg table, written by PyIceberg with its defaults, against PyIceberg's batch reader.

python bench/iceberg.py
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import harness
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable, Table

BATCH, WINDOW, EPOCHS = 128, 32768, 3


def write(folder: str) -> Table:
    catalog = SqlCatalog("bench", uri=f"sqlite:///{folder}/catalog.db", warehouse=Path(folder).as_uri())
    catalog.create_namespace("db")
    parts = sorted((harness.DATA / "embed").glob("*.parquet"))
    table = catalog.create_table("db.embed", pq.read_schema(parts[0]))
    for part in parts:
        table.append(pq.read_table(part))
    return table


def windows(table: Table) -> Iterator[pa.Table]:
    batches, rows = [], 0
    for batch in table.scan().to_arrow_batch_reader():
        batches.append(batch)
        if (rows := rows + len(batch)) >= WINDOW:
            yield pa.Table.from_batches(batches)
            batches, rows = [], 0
    if batches:
        yield pa.Table.from_batches(batches)


def peer(metadata: str) -> None:
    """The yardstick's job for pyarrow, with PyIceberg's reader in front of the same shuffle."""
    sys.path.append(str(harness.PEERS))
    from peers import ahead, slices
    from timing import report

    def shuffle(window: pa.Table) -> pa.Table:
        return window.take(np.random.default_rng(0).permutation(len(window)))

    table = StaticTable.from_metadata(metadata)
    report("pyiceberg", lambda: slices(ahead(shuffle, windows(table)), BATCH), EPOCHS)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        metadata = write(folder).metadata_location
        mine = harness.ours(metadata, "--batch-size", BATCH, "--window-size", WINDOW, epochs=EPOCHS)
        harness.show("embed as Iceberg, shuffled", mine, harness.peer(Path(__file__), metadata))


if __name__ == "__main__":
    peer(sys.argv[1]) if len(sys.argv) > 1 else main()
