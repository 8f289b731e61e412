"""Arrow columns as tensors. A block's column becomes one tensor over the same memory, which is then split by step."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain, repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from millrace._engine import Error, UsageError
from millrace._iterator import RUN


class Ragged(NamedTuple):
    """A column of lists. Row i is `values[offsets[i]:offsets[i + 1]]`, and the first offset is 0."""

    values: Any
    offsets: torch.Tensor

    def padded(self, value: float = 0) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the rows padded to the longest, and a mask that is false for the padding."""
        lengths = self.offsets.diff()
        mask = torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]
        rows = self.values.new_full((*mask.shape, *self.values.shape[1:]), value)
        rows[mask] = self.values
        return rows, mask


class Masked(NamedTuple):
    """A column that may have nulls. Where `valid` is false, a value is zero and a list is empty."""

    values: Any
    valid: torch.Tensor


Place: TypeAlias = Callable[[NDArray[Any]], torch.Tensor]
"""Puts an array where the trainer wants it."""
Cut: TypeAlias = Callable[[pa.Array, "Bounds", Place], Iterable[Any]]
"""Turns a block's column into a value for each step."""
Dense: TypeAlias = Callable[[pa.Array], tuple[NDArray[Any], NDArray[np.bool_] | None]]
"""Returns a column's values, and which are valid if not all are."""

WIDTH_KEY = b"millrace.width"


class Bounds:
    """Where a block's steps start and end, in rows or in the items of lists."""

    def __init__(self, edges: list[int]) -> None:
        self.edges = edges
        self.spans = list(map(slice, edges, edges[1:]))
        self.sizes = [span.stop - span.start for span in self.spans]
        self.runs = [self.sizes[i : i + RUN] for i in range(0, len(self.sizes), RUN)]
        self.run_sizes = list(map(sum, self.runs))

    def split(self, tensor: torch.Tensor) -> Iterable[torch.Tensor]:
        # Unlike split's, these views have a version counter each: changing one in place must not fail the backward
        # pass through another.
        split = torch.Tensor.unsafe_split_with_sizes
        if len(self.runs) > 1:
            return chain.from_iterable(map(split, split(tensor, self.run_sizes), self.runs))
        return split(tensor, self.sizes) if len(self.sizes) > 1 else [tensor]

    def split_offsets(self, offsets: NDArray[Any], place: Place) -> Iterable[torch.Tensor]:
        """Return each step's offsets, counted from its first item."""
        sizes = np.add(self.sizes, 1)
        rows = np.arange(sizes.sum()) - np.arange(len(sizes)).repeat(sizes)
        return place(offsets[rows] - offsets[self.edges[:-1]].repeat(sizes)).unsafe_split_with_sizes(sizes.tolist())

    def of_items(self, offsets: NDArray[Any]) -> "Bounds":
        return Bounds(offsets[self.edges].tolist())


class _Memory:
    """Shows NumPy part of an Arrow buffer as writable, which PyTorch needs. No other batch uses those bytes."""

    def __init__(self, buffer: pa.Buffer, dtype: np.dtype[Any], offset: int, count: int) -> None:
        self.buffer = buffer
        address = buffer.address + offset * dtype.itemsize
        self.__array_interface__ = {"version": 3, "shape": (count,), "typestr": dtype.str, "data": (address, False)}


def _bits(buffer: pa.Buffer, array: pa.Array) -> NDArray[np.bool_]:
    first, skip = divmod(array.offset, 8)
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8)[first:], count=skip + len(array), bitorder="little")
    return bits[skip:].view(np.bool_)


def _valid(array: pa.Array) -> NDArray[np.bool_] | None:
    return _bits(array.buffers()[0], array) if array.null_count else None


def _dense(kind: pa.DataType) -> Dense | None:
    """Return the reader of a type that is a tensor, or None."""
    if pa.types.is_boolean(kind):
        return lambda array: (_bits(array.buffers()[1], array), _valid(array))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or _is_clock(kind):
        letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
        dtype = np.dtype(f"{letter}{kind.byte_width}")
        return lambda array: (np.asarray(_Memory(array.buffers()[1], dtype, array.offset, len(array))), _valid(array))
    if pa.types.is_dictionary(kind) and (entries := _dense(kind.value_type)):
        return lambda array: entries(array.dictionary_decode())
    if isinstance(kind, pa.FixedShapeTensorType) and (flat := _dense(kind.storage_type)):
        axes = [0, *(axis + 1 for axis in kind.permutation or range(len(kind.shape)))]

        def shaped(array: pa.Array) -> Any:
            return [a if a is None else a.reshape(len(a), *kind.shape).transpose(axes) for a in flat(array.storage)]

        return shaped
    if pa.types.is_fixed_size_list(kind) and (items := _dense(kind.value_type)):
        return functools.partial(_matrix, items, kind.list_size)
    return None


def _is_clock(kind: pa.DataType) -> bool:
    return bool(pa.types.is_temporal(kind) and not pa.types.is_interval(kind))


def _matrix(items: Dense, size: int, array: pa.Array) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    values, valid = items(array.values.slice(array.offset * size, len(array) * size))
    values = values.reshape(len(array), size, *values.shape[1:])
    valid = None if valid is None else valid.reshape(values.shape)
    if (rows := _valid(array)) is not None:
        valid = (np.ones(values.shape, bool) if valid is None else valid) & rows.reshape(-1, *[1] * (values.ndim - 1))
    return values, valid


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.ListViewType | pa.LargeListViewType) and not isinstance(
        kind, pa.MapType
    )


def _is_numeric(kind: pa.DataType) -> bool:
    return _is_numeric(kind.value_type) if _is_list(kind) else _dense(kind) is not None


def _lists(array: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """Return the items of a column of lists, and their offsets from 0. A null list is empty."""
    if array.null_count or isinstance(array, pa.ListViewArray | pa.LargeListViewArray):
        lengths = array.value_lengths().fill_null(0).to_numpy()
        return array.flatten(), np.concatenate([[0], lengths]).cumsum(dtype=np.int64)
    offsets = array.offsets.to_numpy().astype(np.int64)
    return array.values[offsets[0] : offsets[-1]], offsets - offsets[0]


def _has_nulls(name: str, can_mask: bool = True) -> Error:
    remedy = f", or name it in masked=[{name.split('.')[0]!r}]" if can_mask else ""
    return Error(
        f"column {name!r} has nulls, which a tensor cannot hold; "
        f"fill them with the transform fill_null, leave out those rows with filter={remedy}"
    )


def _pairs(kind: type[Any], firsts: Iterable[Any], seconds: Iterable[Any]) -> Iterable[Any]:
    return map(functools.partial(tuple.__new__, kind), zip(firsts, seconds, strict=True))


def _cut_dense(read: Dense, name: str, masked: bool | None) -> Cut:
    def cut(array: pa.Array, bounds: Bounds, place: Place) -> Iterable[Any]:
        values, valid = read(array)
        if not masked:
            if valid is not None:
                raise _has_nulls(name, masked is not None)
            return bounds.split(place(values))
        if valid is None:
            valid = np.ones(values.shape, bool)
        else:  # what lies under a null could be anything, NaN included
            values = (values.view(f"u{values.itemsize}") * valid).view(values.dtype)
        return _pairs(Masked, bounds.split(place(values)), bounds.split(place(valid)))

    return cut


def _cut_lists(items: Cut, name: str, masked: bool | None) -> Cut:
    def cut(array: pa.Array, bounds: Bounds, place: Place) -> Iterable[Any]:
        valid = _valid(array)
        if valid is not None and not masked:
            raise _has_nulls(name, masked is not None)
        values, offsets = _lists(array)
        steps = _pairs(Ragged, items(values, bounds.of_items(offsets), place), bounds.split_offsets(offsets, place))
        if masked:
            return _pairs(Masked, steps, bounds.split(place(np.ones(len(array), bool) if valid is None else valid)))
        return steps

    return cut


class _CutStrings:
    """Makes one Python string for each distinct value in a block, for as long as the column proves repetitive."""

    def __init__(self) -> None:
        self.repetitive = True

    def __call__(self, array: pa.Array, bounds: Bounds, place: Place) -> Iterable[Any]:
        if self.repetitive and not isinstance(array, pa.DictionaryArray):
            array = array.dictionary_encode()
            self.repetitive = len(array.dictionary) <= max(len(array) // 2, 1024)
        if not isinstance(array, pa.DictionaryArray):
            values = array.to_numpy(zero_copy_only=False)
        elif len(array.dictionary) > len(array):
            values = array.dictionary_decode().to_numpy(zero_copy_only=False)
        else:
            entries, codes = array.dictionary.to_numpy(zero_copy_only=False), array.indices
            if codes.null_count:
                entries, codes = np.append(entries, [None]), codes.cast(pa.int64()).fill_null(len(entries))
            values = entries.take(codes.to_numpy())
        return map(np.ndarray.tolist, map(values.__getitem__, bounds.spans))


def _cut_objects(array: pa.Array, bounds: Bounds, place: Place) -> Iterable[Any]:
    return map(array.to_pylist().__getitem__, bounds.spans)


def _cutter(kind: pa.DataType, name: str, masked: bool | None) -> Cut:
    """Choose how to cut a type. Inside a list nothing can be masked, and masked is None."""
    if read := _dense(kind):
        return _cut_dense(read, name, masked)
    if _is_numeric(kind):
        return _cut_lists(_cutter(kind.value_type, name, None), name, masked)
    if pa.types.is_struct(kind) and kind.num_fields:
        names = [field.name for field in kind]
        cuts = [_cutter(field.type, f"{name}.{field.name}", masked) for field in kind]
        return lambda array, bounds, place: _dicts(
            names, [cut(field, bounds, place) for cut, field in zip(cuts, array.flatten(), strict=True)]
        )
    if (kind.value_type if pa.types.is_dictionary(kind) else kind) in (pa.string(), pa.large_string()):
        return _CutStrings()
    return _cut_objects


def _dicts(names: list[str], columns: list[Iterable[Any]]) -> Iterable[dict[str, Any]]:
    return map(dict, map(zip, repeat(names), zip(*columns, strict=True)))


class _Sparse:
    """Two columns of lists that are the indices and the values of a matrix's rows."""

    def __init__(self, schema: pa.Schema, indices: str, values: str, width: int) -> None:
        self.names, self.width = (indices, values), width
        kinds = [schema.field(_find(schema, name, "sparse")).type for name in self.names]
        readers = [_dense(kind.value_type) if _is_list(kind) else None for kind in kinds]
        if not (readers[0] and readers[1] and pa.types.is_integer(kinds[0].value_type) and width > 0):
            raise UsageError(
                f"sparse has {indices!r} as {kinds[0]}, {values!r} as {kinds[1]} and a width of {width}; "
                "give lists of integers, lists of numbers and the number of columns"
            )
        self.readers = readers[0], readers[1]

    def _read(self, which: int, array: pa.Array) -> tuple[NDArray[Any], NDArray[np.int64]]:
        items, offsets = _lists(array)
        values, valid = self.readers[which](items)
        if array.null_count or valid is not None:
            raise _has_nulls(self.names[which], can_mask=False)
        return values, offsets

    def cut(self, index_lists: pa.Array, value_lists: pa.Array, bounds: Bounds, place: Place) -> Iterable[Any]:
        (indices, offsets), (values, value_offsets) = self._read(0, index_lists), self._read(1, value_lists)
        if not np.array_equal(offsets, value_offsets):
            raise Error(f"the lists in {self.names[0]!r} and {self.names[1]!r} differ in length, so are no sparse rows")
        # PyTorch trusts that each row's indices ascend and are in range, and may crash if they do not.
        filled = offsets[1:] > offsets[:-1]
        firsts, lasts = offsets[:-1][filled], offsets[1:][filled] - 1
        ascends = indices[1:] > indices[:-1]
        ascends[lasts[:-1]] = True
        in_order = ascends.all()
        extremes = indices[np.concatenate([firsts, lasts])] if in_order else indices
        if len(extremes) and not 0 <= extremes.min() <= extremes.max() < self.width:
            raise Error(
                f"column {self.names[0]!r} has indices from {extremes.min()} to {extremes.max()}, "
                f"but the width is {self.width}; give the right width in sparse="
            )
        if not in_order:
            indices, values, offsets = self._sort(indices, values, offsets)

        fits = indices.dtype == np.int32 and max(offsets[-1], self.width) < 2**31
        dtype, items = np.int32 if fits else np.int64, bounds.of_items(offsets)
        return [
            torch.sparse_csr_tensor(starts, columns, entries, size=(rows, self.width), check_invariants=False)
            for rows, starts, columns, entries in zip(
                bounds.sizes,
                bounds.split_offsets(offsets.astype(dtype), place),
                items.split(place(indices.astype(dtype, copy=False))),
                items.split(place(values)),
                strict=True,
            )
        ]

    def _sort(self, indices: NDArray[Any], values: NDArray[Any], offsets: NDArray[np.int64]) -> Any:
        """Put each row in order. As in SciPy, the values at a repeated index add up."""
        rows = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
        order = np.lexsort((indices, rows))
        indices = indices[order]
        kept = np.flatnonzero(np.concatenate([[True], (indices[1:] != indices[:-1]) | (rows[1:] != rows[:-1])]))
        return indices[kept], np.add.reduceat(values[order], kept, dtype=values.dtype), kept.searchsorted(offsets)


def _find(schema: pa.Schema, name: str, option: str) -> int:
    if name not in schema.names:
        raise UsageError(f"{option} names {name!r}, but the columns are {schema.names}")
    return int(schema.get_field_index(name))


def _declared_sparse(schema: pa.Schema) -> dict[str, tuple[str, str, int]]:
    """Find the pairs NAME_indices and NAME_values whose source says how wide they are."""
    found = {}
    for field in schema:
        name, width = field.name.removesuffix("_indices"), (field.metadata or {}).get(WIDTH_KEY)
        if width and name != field.name and f"{name}_values" in schema.names and name not in schema.names:
            found[name] = field.name, f"{name}_values", int(width)
    return found


class Converter:
    """Turns blocks of one schema into a dict of tensors for each step."""

    def __init__(
        self, schema: pa.Schema, masked: bool | Collection[str], sparse: Mapping[str, tuple[str, str, int]] | None
    ) -> None:
        if isinstance(masked, bool):
            masked = [field.name for field in schema if masked and field.nullable]
        masks = {_find(schema, name, "masked") for name in ([masked] if isinstance(masked, str) else masked)}
        matrices = _declared_sparse(schema) if sparse is None else sparse
        self.sparse = [_Sparse(schema, *matrix) for matrix in matrices.values()]
        self.pairs = [[schema.get_field_index(name) for name in matrix.names] for matrix in self.sparse]
        plain = [i for i in range(len(schema)) if not any(i in pair for pair in self.pairs)]
        self.cuts = [(i, _cutter(schema.field(i).type, schema.field(i).name, i in masks)) for i in plain]
        self.names = [*(schema.field(i).name for i in plain), *matrices]
        if len(set(self.names)) < len(self.names):
            raise UsageError(f"a batch would have two values under one name, among {self.names}; rename one")

    def __call__(self, columns: list[pa.Array], edges: list[int], place: Place) -> Iterable[dict[str, Any]]:
        bounds = Bounds(edges)
        values = [cut(columns[i], bounds, place) for i, cut in self.cuts]
        for matrix, (i, j) in zip(self.sparse, self.pairs, strict=True):
            values.append(matrix.cut(columns[i], columns[j], bounds, place))
        return _dicts(self.names, values)
