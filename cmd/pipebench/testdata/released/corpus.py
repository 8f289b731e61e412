"""Write the table of corpus.zip into the folder argv[1].

The stored states depend on the exact bytes of these files, so the archive is never written again.
"""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

folder = Path(sys.argv[1]) / "corpus"
folder.mkdir(parents=True)
for first in 0, 150:
    ids = range(first, first + 150)
    documents = [None if i % 31 == 0 else [i * 100 + place for place in range(i * i % 23)] for i in ids]
    table = pa.table({"id": ids, "tokens": pa.array(documents, pa.list_(pa.int32()))})
    pq.write_table(table, folder / f"{first:03}.parquet", row_group_size=60)
