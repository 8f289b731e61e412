"""Shuffled, balanced training batches, streamed from Parquet, Iceberg and single-cell data.

`Loader` yields Arrow record batches. `millrace.torch.Dataset` yields tensors. `export` writes rows as Parquet.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from millrace._engine import Error, NotFoundError, UsageError
from millrace._export import ExistsError, Exported, export
from millrace._functions import Filter, FlatMap, Map
from millrace._loader import Loader, Stats
from millrace._options import ExportOptions, Options, Source, SourceOptions
from millrace._random import RowGenerator

__all__ = [
    "Error",
    "ExistsError",
    "ExportOptions",
    "Exported",
    "Filter",
    "FlatMap",
    "Loader",
    "Map",
    "NotFoundError",
    "Options",
    "RowGenerator",
    "Source",
    "SourceOptions",
    "Stats",
    "UsageError",
    "export",
]

if TYPE_CHECKING:
    from millrace import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        if name == "torch":
            return importlib.import_module("millrace.torch")
        raise AttributeError(f"module 'millrace' has no attribute {name!r}")
