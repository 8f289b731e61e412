"""The loader, and all of it that the PyTorch dataset shares."""

import base64
import copy
import re
from typing import Any, Self

import pyarrow as pa

from millrace._engine import Session, UsageError
from millrace._iterator import Iteration, Step
from millrace._resumable import Place, Resumable, not_negative
from millrace._steps import BatchIteration

_ORIGIN = pa.schema({"file": pa.string(), "row": pa.int64(), "source_row": pa.int64()})


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


class Stats(dict[str, Any]):
    """A loader's totals: the trainer's waits, each stage's clocks and the verdict. It prints as the verdict."""

    def __str__(self) -> str:
        return str(self["summary"])


class BaseLoader(Resumable[Step]):
    """Adds what a loader tells of itself and of its source."""

    def stats(self) -> Stats:
        """Return the totals since the loader was opened: how long the trainer waited, and what for."""
        return Stats(self._any_session().stats())

    @property
    def schema(self) -> pa.Schema:
        """The Arrow schema of the batches, after the transforms."""
        return self._current().schema

    @property
    def plan(self) -> dict[str, Any]:
        """The settings with every default worked out. Ranks that agree have the same "fingerprint"."""
        plan = self._current().call("plan")
        return {_snake_case(name): value for name, value in plan.items()}

    @property
    def sources(self) -> list[dict[str, Any]]:
        """What the next epoch draws from each source of a blend: its "name", "rows", "drawn", "share" and "repeats"."""
        return self._current().call("sources", epoch=self.epoch) or []

    @property
    def packing(self) -> list[dict[str, Any]]:
        """What `pack=` does with each source: its "documents", "tokens", "sequences", "lost_tokens" and more."""
        return copy.deepcopy(self._any_session().facts["packs"] or [])

    @property
    def fitted(self) -> dict[str, Any]:
        """The classes and means of the transforms, as plain JSON. Give them to other loaders as `fitted=`."""
        return copy.deepcopy(self._fitted.values)

    def classes(self, column: str) -> list[Any]:
        """Return the labels of `encode_labels(column)`, in the order of their codes."""
        name = f"encode_labels({column})"
        if name not in self._fitted.values:
            known = ", ".join(self._fitted.values) or "none"
            raise UsageError(f"the loader has no transform {name}; those with parameters are: {known}")
        return list(self._fitted.values[name])

    @property
    def settings(self) -> dict[str, str]:
        """What decides the rows besides the files, such as the filter, the split and the snapshot."""
        return self._any_session().call("settings") or {}

    @property
    def snapshot(self) -> int | None:
        """The version that is read: an Iceberg table's `snapshot=`, or a SOMA experiment's `timestamp=`."""
        return next(iter(self._version().values()), None)

    def _version(self) -> dict[str, int]:
        """Return the option that opens the source again as it is now, if it has one."""
        return {name: int(value) for name, value in self.settings.items() if name in ("snapshot", "timestamp")}

    @property
    def var(self) -> pa.Table:
        """A SOMA experiment's genes, after `var_filter`. Row i describes column i of X."""
        stream = self._current().call("genes")
        if stream is None:
            raise AttributeError("only a SOMA experiment has var")
        return pa.ipc.open_stream(base64.b64decode(stream)).read_all()

    def step_rows(self, epoch: int, step: int) -> pa.Table:
        """Return where the rows of one of this rank's steps are stored, in the step's order, without reading them.

        The columns are "file", "row", which counts from the file's start, and "source_row".
        """
        epoch = not_negative("epoch", epoch)
        step = not_negative("step", step)
        rows = self._current().call("step_rows", epoch=epoch, steps=step)
        return pa.Table.from_pylist(rows or [], _ORIGIN)

    def _in_stored_order(self, batch_size: int) -> Self:
        """Return a loader of the same rows that does not shuffle, and reads no epoch ahead."""
        ordered = copy.copy(self)
        ordered._spec = self._spec | self._version() | {"no_shuffle": True, "batch_size": batch_size}
        for name in "branch", "global_batch_size", "lanes", "group_by_length":
            ordered._spec.pop(name, None)
        ordered._epochs = 1
        ordered._open(Place(0))
        return ordered

    def _set_batch_size(self, batch_size: int) -> None:
        if self.plan["batch_size"] != batch_size:
            self._spec = self._spec | {"batch_size": batch_size}
            self._open(self._next_place())


class Loader(BaseLoader[pa.RecordBatch]):
    """Streams one rank's share of a table as `pyarrow.RecordBatch`es, an epoch for each iteration.

    The source is a file, a folder, a glob or a URL, or a list of them; a dict of those with their weights is a blend.
    The keywords are in `Options`. The rank and the world size come from `torch.distributed` or the launcher unless
    they are given.
    """

    def _new_iteration(self, session: Session, number: int) -> Iteration[pa.RecordBatch]:
        return BatchIteration(session, number)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Export the next epoch, for Polars, DuckDB and all else that reads the Arrow PyCapsule interface."""
        return pa.RecordBatchReader.from_batches(self.schema, iter(self)).__arrow_c_stream__(requested_schema)
