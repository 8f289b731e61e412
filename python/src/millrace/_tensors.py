"""Arrow columns as tensors. A block's column becomes one tensor over the same memory, which is then split by step."""

import enum
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from millrace._cuts import Bounds, ToTensor, column_index, nulls_error
from millrace._dense import (
    Reader,
    declared_shape,
    dense_reader,
    is_bfloat16,
    is_list,
    open_lists,
    sized_reader,
    take_objects,
    validity,
    zero_nulls,
)
from millrace._engine import DAMAGE, UsageError, damaged
from millrace._packed import BOUNDARIES, cut_boundaries, segments_column
from millrace._sparse import Sparse, declared_sparse

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
"""PyTorch cannot assign to these types through a mask, so their bits are moved as signed numbers."""


class Ragged(NamedTuple):
    """A column of lists. Row i is `values[offsets[i]:offsets[i + 1]]`, and the first offset is 0."""

    values: Any
    offsets: torch.Tensor

    def padded(self, value: float = 0) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the rows padded to the longest, and a mask that is false for the padding.

        Lists of lists are padded in each dimension.
        """
        lengths = self.offsets.diff()
        longest = int(lengths.max()) if len(lengths) else 0
        mask = torch.arange(longest, device=lengths.device) < lengths[:, None]
        if not isinstance(self.values, Ragged):
            return _spread(self.values, mask, value), mask
        items, item_mask = self.values.padded(value)
        return _spread(items, mask, value), _spread(item_mask, mask, False)


def _spread(items: torch.Tensor, mask: torch.Tensor, value: float) -> torch.Tensor:
    """Return the items where the mask is true, and the value elsewhere."""
    rows = items.new_full((*mask.shape, *items.shape[1:]), value)
    dtype = _SIGNED.get(items.dtype)
    if dtype is None:
        rows[mask] = items
    else:
        rows.view(dtype)[mask] = items.view(dtype)
    return rows


class Masked(NamedTuple):
    """A column that may have nulls. Where `valid` is false, a value is zero and a list is empty."""

    values: Any
    valid: torch.Tensor


Cut: TypeAlias = Callable[[pa.Array, Bounds, ToTensor], Iterable[Any]]
"""Turns a block's column into a value for each step. It may leave work for later only to `map`, `zip` and the like,
which run no Python code: see `Iteration.cut`."""


class _Nulls(enum.Enum):
    """What becomes of a column's nulls."""

    MASKED = enum.auto()
    REFUSED = enum.auto()
    UNMASKABLE = enum.auto()
    """They are refused, and `masked=` would not help, since they are inside lists."""

    def check(self, name: str, valid: NDArray[np.bool_] | None) -> None:
        if valid is not None and self is not _Nulls.MASKED:
            raise nulls_error(name, can_mask=self is _Nulls.REFUSED)


def _pairs(kind: type[Ragged | Masked], firsts: Iterable[Any], seconds: Iterable[Any]) -> Iterable[Any]:
    """Return named tuples, without calling their constructor, which is Python code."""
    return map(tuple.__new__, repeat(kind), zip(firsts, seconds, strict=True))


def _dicts(names: list[str], columns: list[Iterable[Any]]) -> Iterable[dict[str, Any]]:
    """Return a dict for each step, given each column's values for all steps."""
    steps = zip(*columns, strict=True)
    return map(dict, map(zip, repeat(names), steps))


def _dense_cutter(read: Reader, name: str, nulls: _Nulls, *, bfloat16: bool) -> Cut:
    def cut(array: pa.Array, bounds: Bounds, to_tensor: ToTensor) -> Iterable[Any]:
        values, valid = read(array)
        nulls.check(name, valid)
        if valid is not None:
            values = zero_nulls(values, valid)
        tensor = to_tensor(values)
        if bfloat16:
            tensor = tensor.view(torch.bfloat16)
        steps = bounds.split(tensor)
        if nulls is not _Nulls.MASKED:
            return steps
        if valid is None:
            valid = np.ones(values.shape, bool)
        return _pairs(Masked, steps, bounds.split(to_tensor(valid)))

    return cut


def _list_cutter(cut_items: Cut, name: str, nulls: _Nulls) -> Cut:
    def cut(array: pa.Array, bounds: Bounds, to_tensor: ToTensor) -> Iterable[Any]:
        valid = validity(array)
        nulls.check(name, valid)
        items, offsets = open_lists(array)
        step_items = cut_items(items, bounds.of_items(offsets), to_tensor)
        steps = _pairs(Ragged, step_items, bounds.split_offsets(offsets, to_tensor))
        if nulls is not _Nulls.MASKED:
            return steps
        if valid is None:
            valid = np.ones(len(array), bool)
        return _pairs(Masked, steps, bounds.split(to_tensor(valid)))

    return cut


def _struct_cutter(kind: pa.StructType, name: str, nulls: _Nulls) -> Cut:
    names = [field.name for field in kind]
    cuts = [_cutter(field, f"{name}.{field.name}", nulls, in_struct=True) for field in kind]

    def cut(array: pa.Array, bounds: Bounds, to_tensor: ToTensor) -> Iterable[Any]:
        fields = zip(cuts, array.flatten(), strict=True)
        return _dicts(names, [cut_field(field, bounds, to_tensor) for cut_field, field in fields])

    return cut


class _StringCutter:
    """Makes one Python string for each distinct value of a dictionary array.

    Args:
        find_repeats: Make dictionary arrays of plain ones, until a block has too many distinct values.
    """

    def __init__(self, *, find_repeats: bool) -> None:
        self._find_repeats = find_repeats

    def __call__(self, array: pa.Array, bounds: Bounds, to_tensor: ToTensor) -> Iterable[Any]:
        if self._find_repeats and not isinstance(array, pa.DictionaryArray):
            array = array.dictionary_encode()
            self._find_repeats = len(array.dictionary) <= max(len(array) // 2, 1024)
        if not isinstance(array, pa.DictionaryArray):
            strings = array.to_numpy(zero_copy_only=False)
        elif len(array.dictionary) > len(array):
            strings = array.dictionary_decode().to_numpy(zero_copy_only=False)
        else:
            strings = _shared_strings(array)
        steps = map(strings.__getitem__, bounds.slices)
        return map(np.ndarray.tolist, steps)


def _shared_strings(array: pa.DictionaryArray) -> Any:
    try:
        entries = array.dictionary.to_numpy(zero_copy_only=False)
    except DAMAGE:  # only the steps that have the bad entry may fail
        return array.dictionary_decode().to_numpy(zero_copy_only=False)
    codes = array.indices
    if codes.null_count:
        codes = codes.cast(pa.int64()).fill_null(len(entries))
        entries = np.append(entries, [None])
    return take_objects(entries, codes.to_numpy())


def _cut_objects(array: pa.Array, bounds: Bounds, to_tensor: ToTensor) -> Iterable[Any]:
    return map(array.to_pylist().__getitem__, bounds.slices)


def _numbers_cutter(field: pa.Field, name: str, nulls: _Nulls) -> Cut | None:
    """Choose how to cut numbers or lists of them. Return None for any other field."""
    if read := dense_reader(field):
        return _dense_cutter(read, name, nulls, bfloat16=is_bfloat16(field))
    shape = declared_shape(field)
    kind = getattr(field.type, "storage_type", field.type) if shape else field.type
    if not is_list(kind):
        return None
    cut_items: Cut | None
    if shape and (read := sized_reader(kind.value_type, shape[1:])):
        cut_items = _dense_cutter(read, name, _Nulls.UNMASKABLE, bfloat16=False)
    else:
        cut_items = _numbers_cutter(kind.value_field, name, _Nulls.UNMASKABLE)
    return cut_items and _list_cutter(cut_items, name, nulls)


def _cutter(field: pa.Field, name: str, nulls: _Nulls, *, in_struct: bool = False) -> Cut:
    if cut := _numbers_cutter(field, name, nulls):
        return cut
    kind = field.type
    if pa.types.is_struct(kind) and kind.num_fields:
        return _struct_cutter(kind, name, nulls)
    value_type = kind.value_type if pa.types.is_dictionary(kind) else kind
    if value_type in (pa.string(), pa.large_string()):
        return _StringCutter(find_repeats=in_struct)  # the engine finds the repeats in whole columns
    return _cut_objects


def _is_nullable(field: pa.Field) -> bool:
    if field.nullable:
        return True
    return bool(pa.types.is_struct(field.type)) and any(map(_is_nullable, field.type))


def _masked_columns(schema: pa.Schema, masked: bool | Collection[str]) -> set[int]:
    if isinstance(masked, bool):
        masked = [field.name for field in schema if masked and _is_nullable(field)]
    elif isinstance(masked, str):
        masked = [masked]
    return {column_index(schema, name, "masked") for name in masked}


class Converter:
    """Turns blocks of one schema into a dict of tensors for each step."""

    def __init__(
        self, schema: pa.Schema, masked: bool | Collection[str], sparse: Mapping[str, tuple[str, str, int]] | None
    ) -> None:
        masked_columns = _masked_columns(schema, masked)
        if sparse is None:
            sparse = declared_sparse(schema)
        self._matrices = [Sparse(schema, *description) for description in sparse.values()]
        sparse_columns = {column for matrix in self._matrices for column in matrix.columns}

        self._cuts: dict[int, Cut] = {}
        self._names: list[str] = []
        for column, field in enumerate(schema):
            if column not in sparse_columns:
                nulls = _Nulls.MASKED if column in masked_columns else _Nulls.REFUSED
                self._cuts[column] = _cutter(field, field.name, nulls)
                self._names.append(field.name)
        self._names += sparse
        self._segments = segments_column(schema)
        if self._segments is not None:
            self._names += BOUNDARIES
        if len(set(self._names)) < len(self._names):
            raise UsageError(f"a batch would have two values under one name, among {self._names}; rename one")

    def __call__(self, columns: list[pa.Array], edges: list[int], to_tensor: ToTensor) -> Iterable[dict[str, Any]]:
        bounds = Bounds(edges)
        values: list[Iterable[Any]] = []
        try:
            for column, cut in self._cuts.items():
                values.append(cut(columns[column], bounds, to_tensor))
            for matrix in self._matrices:
                values.append(matrix.cut(columns, bounds, to_tensor))
            if self._segments is not None:
                values += cut_boundaries(columns[self._segments], bounds, to_tensor)
        except DAMAGE as error:
            failed_name = self._names[len(values)]
            raise damaged(f"column {failed_name!r}", error) from error
        return _dicts(self._names, values)
