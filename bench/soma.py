"""Shuffled epochs of the yardstick's cells.soma beside peers_cells.py, before and after export.

It needs `setup.sh soma`. Both sides deliver sparse batches of 128 cells with one obs column, in the same chunks and
windows, and read through the same libtiledb.
"""

import os
import tempfile
from pathlib import Path

from harness import DATA, HOME, PEERS, PIPEBENCH, measure, ours, peer, show

EXPERIMENT, CHUNK, WINDOW = DATA / "cells.soma", 2048, 16384


def main() -> None:
    os.environ["MILLRACE_TILEDB"] = str(HOME / "soma/lib/libtiledb.so")
    sizes = ["--chunk-size", CHUNK, "--window-size", WINDOW]
    theirs = peer(PEERS / "peers_cells.py", EXPERIMENT, "--chunk", CHUNK, "--window", WINDOW, env="soma")
    show("soma: cells.soma", ours(EXPERIMENT, "--columns", "id", *sizes, epochs=2), theirs)
    with tempfile.TemporaryDirectory(dir=HOME) as scratch:
        exported = Path(scratch, "cells")
        measure(PIPEBENCH, "export", EXPERIMENT, "--columns", "id", "--out", exported, "--json")
        show("soma: after export", ours(exported, *sizes), theirs)


if __name__ == "__main__":
    main()
