"""Python functions as transforms."""

import ctypes
import dataclasses
import itertools
import traceback
import weakref
from collections.abc import Callable
from ctypes import c_int64, c_uint64, c_void_p
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from millrace._arrow import import_columns
from millrace._random import RowGenerator
from millrace._results import inherit_metadata, is_tensor, to_batch
from millrace._states import States


@dataclasses.dataclass(frozen=True)
class Map:
    """A transform that returns one row for each row that it is given, in order. A bare function is a `Map`.

    The function is called once for each transform batch, from several threads at once. It takes a
    `pyarrow.RecordBatch`, and returns one, a table, or a dict of columns: arrays, tensors or lists.
    """

    function: Callable[..., Any]
    _: dataclasses.KW_ONLY
    schema: pa.Schema | None = None
    """The schema of the output. Without it, the function is first called once more, on up to 256 rows."""
    random: bool | Literal["rows"] = False
    """Also pass a `numpy.random.Generator`, keyed by the seed, the epoch and the batch's place in it. With "rows", and
    always under a global batch size, it is a `RowGenerator`."""
    init: Callable[[], Any] | None = None
    """Makes a state, such as a tokenizer, once on each thread. The function gets it after the batch."""

    _changes_rows: ClassVar[bool] = False

    def _known_schema(self, given: pa.Schema) -> pa.Schema | None:
        """Return the schema of the output for that of the input, if no call is needed to find it."""
        return self.schema

    def _rows(self, batch: pa.RecordBatch, result: Any) -> Any:
        """Return the output's rows, given what the function returned for a batch."""
        return result


class FlatMap(Map):
    """A transform that returns any number of rows. A checkpoint records the function's name."""

    _changes_rows = True


class Filter(FlatMap):
    """A transform whose function returns a boolean for each row. It keeps the rows that are true."""

    def _known_schema(self, given: pa.Schema) -> pa.Schema:
        return given

    def _rows(self, batch: pa.RecordBatch, result: Any) -> pa.RecordBatch:
        return batch.filter(np.asarray(result) if is_tensor(result) else result)


class _Request(ctypes.Structure):
    """struct request, in engine/bridge.h."""

    _fields_ = [
        ("function", c_int64),
        ("sample", c_int64),
        ("seed", c_uint64),
        ("row_seeds", ctypes.POINTER(c_uint64)),
        ("in_schema", c_void_p),
        ("in_columns", c_void_p),
        ("out_schema", c_void_p),
        ("out_batch", c_void_p),
    ]


_FAILED = 0
_ANSWERED = 1
_numbers = itertools.count(_ANSWERED + 1)
"""The numbers by which the engine refers to functions and to their exceptions."""
# Weak, since a function may refer to its own loader.
_bound: "weakref.WeakValueDictionary[int, Bound | Callback]" = weakref.WeakValueDictionary()


class Callback:
    """A function of the package's own, which the engine calls with an address for as long as this object lives."""

    def __init__(self, function: Callable[[int], None]) -> None:
        self.function = function
        self.id = next(_numbers)
        _bound[self.id] = self


class Bound:
    """A function in one loader, at a position among its transforms."""

    def __init__(self, transform: Map, position: int, exceptions: dict[int, BaseException]) -> None:
        self.transform = transform
        self.position = position
        self.exceptions = exceptions
        self.schema: pa.Schema | None = None
        self.states = None if transform.init is None else States(transform.init)
        self.id = next(_numbers)
        _bound[self.id] = self

    def describe(self) -> dict[str, Any]:
        function = self.transform.function
        return {
            "id": self.id,
            "position": self.position,
            "name": getattr(function, "__name__", type(function).__name__),
            "changes_rows": self.transform._changes_rows,
            "random": bool(self.transform.random),
            "by_row": self.transform.random == "rows",
            "needs_sample": self.transform._known_schema(pa.schema([])) is None,
        }

    def learn_schema(self, sample: pa.RecordBatch, request: _Request) -> pa.RecordBatch:
        """Find the schema of the output, and return an empty batch of it."""
        self.schema = self.transform._known_schema(sample.schema)
        if self.schema is None:
            self.schema = inherit_metadata(self.apply(sample, request), sample)
        return pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in self.schema.types], schema=self.schema)

    def apply(self, batch: pa.RecordBatch, request: _Request) -> pa.RecordBatch:
        rng = [_generator(request, len(batch))] if self.transform.random else []
        function = self.transform.function
        try:
            if self.states is None:
                result = function(batch, *rng)
            else:
                result = self.states.call(lambda state: function(batch, state, *rng))
        except StopIteration as error:  # it would look like the end of the epoch
            raise RuntimeError("the function raised StopIteration") from error
        return to_batch(self.transform._rows(batch, result), self.schema)


def _generator(request: _Request, rows: int) -> RowGenerator | np.random.Generator:
    if not request.row_seeds:
        return np.random.default_rng(request.seed)
    return RowGenerator(np.ctypeslib.as_array(request.row_seeds, (rows + 1,))[:rows].copy())


def _answer(address: int) -> int:
    """Serve a request from the engine. Return _ANSWERED, _FAILED, or the number of the function's exception."""
    request = _Request.from_address(address)
    bound = _bound.get(request.function)
    if request.in_schema is None:
        return _call_back(bound, request.out_batch)
    schema = pa.Schema._import_from_c(request.in_schema)
    columns = import_columns(request.in_columns, schema.types)
    batch = pa.RecordBatch.from_arrays(columns, schema=schema)
    if not isinstance(bound, Bound):  # its loader was dropped; the rows were still imported, so that they are freed
        return _FAILED
    try:
        output = bound.learn_schema(batch, request) if request.sample else bound.apply(batch, request)
        output._export_to_c(request.out_batch, request.out_schema)
    except BaseException as error:  # noqa: BLE001 - it is raised again in the training loop
        number = next(_numbers)
        bound.exceptions[number] = error
        return number
    return _ANSWERED


def _call_back(callback: Bound | Callback | None, address: int) -> int:
    if not isinstance(callback, Callback):  # its owner was dropped
        return _FAILED
    try:
        callback.function(address)
    except Exception:  # noqa: BLE001 - ctypes would leave the answer undefined
        traceback.print_exc()
        return _FAILED
    return _ANSWERED


ANSWERER = ctypes.CFUNCTYPE(c_int64, c_void_p)(_answer)
