"""The loader, and all of it that the PyTorch dataset shares."""

import abc
import itertools
import operator
import re
import sys
import warnings
from collections.abc import Mapping
from typing import Any, Generic, Self, Unpack

import pyarrow as pa

from millrace._engine import NO_WORKERS, Error, Session, UsageError, with_keywords
from millrace._iterator import Pass, Step, Steps
from millrace._options import Location, Options, Sources, to_spec, to_state


class Stats(dict[str, Any]):
    """A loader's totals: the trainer's waits, each stage's clocks and the verdict. It prints as the verdict."""

    def __str__(self) -> str:
        return with_keywords(self["summary"])


class BaseLoader(abc.ABC, Generic[Step]):
    def __init__(self, source: Sources, **options: Unpack[Options]) -> None:
        self._spec, self._functions = to_spec(source, options)
        self._placed = bool(self._spec.keys() & {"rank", "world_size", "from_launcher"})
        if self._spec.get("world_size", 1) != 1 and "rank" not in self._spec:
            raise UsageError("world_size is given, but no rank; give both, or neither to take them from the launcher")
        self._epoch = _epoch_number(self._spec.pop("epoch", 0))
        """The epoch that the next iteration gives."""
        self._epochs = self._spec.pop("epochs", 0)
        self._resume = {key: self._spec.pop(key) for key in ("resume", "state") if key in self._spec}
        self._closed = False
        self._forget_session()
        self._open(self._resume, self._epoch)

    @abc.abstractmethod
    def _new_pass(self, session: Session, number: int) -> Pass[Step]: ...

    def _forget_session(self) -> None:
        self._session: Session | None = None
        self._pass: Pass[Step] | None = None
        self._sought = False
        """set_epoch was called after the pass began."""

    def _open(self, resume: dict[str, Any], epoch: int) -> Session:
        """Replace the session. If that fails, nothing changes."""
        if self._closed:
            raise Error("the loader is closed")
        place = self._distributed_place()
        request = {"spec": self._spec | place | resume, "placed": self._placed or bool(place)}
        session = Session(request | {"epoch": epoch, "epochs": self._epochs}, self._functions)
        if self._session is not None:
            self._stop("the loader was reopened, to load a state or to take its rank; iterate it again")
            self._session.call("close")
        self._forget_session()
        self._session, self._resume, self._epoch = session, resume, max(epoch, session.facts["epoch"])
        if session.facts["warning"]:
            warnings.warn(with_keywords(session.facts["warning"]), RuntimeWarning, stacklevel=3)
        return session

    def _distributed_place(self) -> dict[str, int]:
        distributed = sys.modules.get("torch.distributed")
        if self._placed or not (distributed and distributed.is_available() and distributed.is_initialized()):
            return {}
        return {"rank": distributed.get_rank(), "world_size": distributed.get_world_size()}

    def _current(self) -> Session:
        """Return the session, for the rank that this process has now: Lightning gives it one late."""
        session = self._session
        if session is None or any(session.facts[key] != value for key, value in self._distributed_place().items()):
            return self._open(self._resume, self._epoch)
        return session

    def _stop(self, why: str) -> None:
        if self._pass is not None:
            self._pass.stop(why)

    def _begin(self) -> Pass[Step]:
        data = sys.modules.get("torch.utils.data")
        if data and data.get_worker_info() is not None:
            raise UsageError(NO_WORKERS)
        if self._closed:
            raise Error("the loader is closed")
        session = self._current()
        self._stop("the loader has begun another epoch; to iterate two at once, make two loaders")
        begun = self._new_pass(session, self._pass.number + 1 if self._pass else 1)
        session.call("begin", number=begun.number, epoch=self._epoch)
        if self._epoch >= session.facts["epoch"]:
            self._resume = {}
        self._pass, self._epoch, self._sought = begun, self._epoch + 1, False
        return begun

    def __iter__(self) -> Steps[Step]:
        """Iterate this rank's share of the next epoch. After a state is loaded, that is the rest of its epoch."""
        return Steps(self._begin)

    def __len__(self) -> int:
        """Return the number of steps in a whole epoch."""
        steps: int = self._current().facts["steps"]
        if steps < 0:
            raise TypeError("the loader has no length, since a transform changes the row count; set steps=")
        return steps

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next iteration gives. One that a loaded state has finished is empty."""
        number = _epoch_number(epoch)
        self._current()
        self._epoch, self._sought = number, True

    def state_dict(self) -> dict[str, Any]:
        """Return the place after the last step received. It is the same on every rank, and resumes any world size."""
        session, current = self._session or self._current(), self._pass
        state: dict[str, Any]
        if current is None or (self._sought and current.over):
            state = session.call("state", epoch=self._epoch)
        else:
            state = session.call("state", number=current.number, received=current.received)
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next iteration go on from a state. One from other data or another order is refused."""
        self._open({"state": to_state(state_dict)}, 0)

    def save_state(self, path: Location) -> None:
        """Write the state to a file, atomically, for `resume=` or `pipebench --resume`."""
        state = to_state(self.state_dict())
        (self._session or self._current()).call("save", state=state, path=path)

    def stats(self) -> Stats:
        """Return the totals since the loader was opened: how long the trainer waited, and what for."""
        return Stats((self._session or self._current()).call("stats"))

    @property
    def epoch(self) -> int:
        """The epoch that the next iteration gives."""
        return self._epoch

    @property
    def rank(self) -> int:
        return int(self._current().facts["rank"])

    @property
    def world_size(self) -> int:
        return int(self._current().facts["world_size"])

    @property
    def schema(self) -> pa.Schema:
        """The Arrow schema of the batches, after the transforms."""
        return self._current().schema

    @property
    def plan(self) -> dict[str, Any]:
        """The settings with every default worked out. Ranks that agree have the same "fingerprint"."""
        plan = self._current().facts["plan"]
        return {re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower(): value for name, value in plan.items()}

    def close(self) -> None:
        """Stop the engine and free its memory, as dropping the loader does. Batches, state and stats stay valid."""
        self._closed = True
        self._stop("the loader is closed")
        if self._session is not None:
            self._session.call("close")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the options and the state. It opens the source when it is first used."""
        fields = dict(self.__dict__)
        if self._pass is not None:
            state = self.state_dict()
            fields.update(_resume={"state": to_state(state)}, _epoch=state["epoch"])
        return fields | {"_session": None, "_pass": None, "_sought": False, "_closed": False}


def _epoch_number(epoch: int) -> int:
    if (number := operator.index(epoch)) < 0:
        raise UsageError(f"epoch is {number}; epochs count from 0")
    return number


class Loader(BaseLoader[pa.RecordBatch]):
    """Streams one rank's share of a table as `pyarrow.RecordBatch`es, an epoch for each iteration.

    The source is a file, a folder, a glob or a URL, or a list of them. The keywords are in `Options`. The rank and
    the world size come from `torch.distributed` or the launcher unless they are given.
    """

    def _new_pass(self, session: Session, number: int) -> Pass[pa.RecordBatch]:
        return _BatchPass(session, number)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Export the next epoch, for Polars, DuckDB and all else that reads the Arrow PyCapsule interface."""
        return pa.RecordBatchReader.from_batches(self.schema, iter(self)).__arrow_c_stream__(requested_schema)


class _BatchPass(Pass[pa.RecordBatch]):
    def cut(self, columns: list[pa.Array], bounds: list[int]) -> list[pa.RecordBatch]:
        block = pa.RecordBatch.from_arrays(columns, schema=self.session.schema)
        return [block.slice(lo, hi - lo) for lo, hi in itertools.pairwise(bounds)]
