"""Random numbers that are keyed by row."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Size: TypeAlias = int | Sequence[int] | None

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FLOAT_BITS = {np.dtype(np.float64): 53, np.dtype(np.float32): 24}


def _number(keys: NDArray[np.uint64], index: ArrayLike) -> NDArray[np.uint64]:
    """Return the number at an index of each key's stream, by SplitMix64."""
    x = keys + (np.atleast_1d(np.asarray(index, np.uint64)) + np.uint64(1)) * _GAMMA
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ x >> np.uint64(31))


class RowGenerator:
    """A `numpy.random.Generator` whose numbers for a row do not depend on the other rows of its batch.

    The first dimension of every draw must be the number of rows, as in `rng.random(len(batch))`. For a number for each
    item of a list, draw from `rng.for_items(lengths)`. For anything else, `rng[i]` is a real Generator for row i.
    """

    def __init__(self, seeds: NDArray[np.uint64]) -> None:
        self._seeds = seeds
        self._draws = 0

    def __len__(self) -> int:
        return len(self._seeds)

    def __getitem__(self, row: int) -> np.random.Generator:
        return np.random.default_rng(int(self._seeds[row]))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"random numbers are keyed by row here, and have no {name}; call it on rng[i], which is row i's generator"
        )

    def _next_keys(self) -> NDArray[np.uint64]:
        self._draws += 1
        return _number(self._seeds, self._draws)

    def for_items(self, lengths: ArrayLike) -> "RowGenerator":
        """Return a generator whose rows are the items of lists with these lengths, one list for each row."""
        counts = np.asarray(lengths, np.int64)
        self._shape(counts.shape)
        index = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        return RowGenerator(_number(np.repeat(self._next_keys(), counts), index))

    def _shape(self, size: Size, *parameters: ArrayLike) -> tuple[int, ...]:
        if size is None:
            size = np.broadcast_shapes(*map(np.shape, parameters))
        shape = tuple(np.atleast_1d(size).tolist())
        if shape[:1] != (len(self),):
            raise ValueError(
                f"random numbers are keyed by row here, so the first dimension of a draw must be the {len(self)} rows, "
                f"but its size is {size}; for the items of lists, draw from rng.for_items(lengths)"
            )
        return shape

    def _bits(self, shape: tuple[int, ...]) -> NDArray[np.uint64]:
        return _number(self._next_keys()[:, None], np.arange(math.prod(shape[1:]))).reshape(shape)

    def random(self, size: Size = None, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        bits = _FLOAT_BITS[np.dtype(dtype)]
        whole = (self._bits(self._shape(size)) >> np.uint64(64 - bits)).astype(dtype)
        return np.asarray(np.ldexp(whole, -bits))

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> NDArray[Any]:
        return np.asarray(low + np.subtract(high, low) * self.random(self._shape(size, low, high)))

    def standard_normal(self, size: Size = None, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        radius = np.sqrt(-2 * np.log1p(-self.random(size)))
        return np.asarray(radius * np.cos(2 * np.pi * self.random(size)), dtype)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> NDArray[Any]:
        return np.asarray(loc + np.asarray(scale) * self.standard_normal(self._shape(size, loc, scale)))

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> NDArray[Any]:
        if high is None:
            low, high = 0, low
        if np.any(np.less(high, low) if endpoint else np.less_equal(high, low)):
            raise ValueError("there is no integer from low up to high")
        first = np.asarray(low).astype(np.uint64)
        with np.errstate(over="ignore"):  # negative bounds wrap around, and come back in the sum
            span = np.asarray(high).astype(np.uint64) - first + np.uint64(endpoint)
        bits = self._bits(self._shape(size, low, high))
        return np.asarray(first + np.remainder(bits, span, out=bits, where=span != 0)).astype(dtype)

    def choice(self, a: ArrayLike, size: Size = None, *, p: ArrayLike | None = None) -> NDArray[Any]:
        """Choose with replacement."""
        choices = np.arange(a) if np.ndim(a) == 0 else np.asarray(a)  # type: ignore[arg-type]
        if p is None:
            return np.asarray(choices[self.integers(len(choices), size=size)])
        ends = np.cumsum(p)
        return np.asarray(choices[np.searchsorted(ends / ends[-1], self.random(size), side="right")])
