"""Millrace for PyTorch: batches as dicts of tensors."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Self, Unpack

import torch
from torch.utils.data import IterableDataset

from millrace import _callers
from millrace._engine import Session
from millrace._iterator import Iteration
from millrace._loader import BaseLoader
from millrace._options import Options, Sources
from millrace._packed import padding_free
from millrace._steps import Collated, Stream
from millrace._tensor_iteration import Batch, new_iteration
from millrace._tensors import Converter, Masked, Ragged

__all__ = ["Batch", "Dataset", "Masked", "Ragged", "padding_free"]


class _Batches(IterableDataset[Batch]):
    """An iterable dataset that is one rank's share already."""

    @property  # type: ignore[misc]
    def __class__(self) -> type[Self]:
        # accelerate's own prepare returns an object of an unknown type unchanged. All that it reads is the class,
        # in isinstance, so this is the only place to refuse it.
        _callers.refuse_plain_prepare()
        return type(self)


class _Stream(Stream[Batch], _Batches):
    pass


class Dataset(BaseLoader[Batch], _Batches):
    """A `millrace.Loader` that yields `{column: tensor}`, over the engine's own memory.

    A fixed-size list is a matrix, a list is `Ragged`, sparse rows are a CSR tensor, and strings stay lists. Iterate
    it directly, or through `DataLoader(dataset, batch_size=None)`.

    Args:
        masked: The columns that arrive as `Masked`; True is all that may have nulls. A null elsewhere is an error.
        sparse: Pairs of list columns to deliver as CSR tensors, as `{name: (indices, values, width)}`. The default
            is those that the source declares, such as a SOMA experiment's X.
        pin_memory: Copy the tensors to pinned memory, ahead of the step.
        device: Copy the tensors to this device, ahead of the step.
        collate: A function that is called with each step's dict, in the loop's own thread. The loop gets its result.
    """

    batch_sampler = None
    """Lightning asks for this of whatever has a `sampler`."""

    def __init__(
        self,
        source: Sources,
        *,
        masked: bool | Collection[str] = False,
        sparse: Mapping[str, tuple[str, str, int]] | None = None,
        pin_memory: bool = False,
        device: torch.device | str | int | None = None,
        collate: Callable[[Batch], Any] | None = None,
        **options: Unpack[Options],
    ) -> None:
        if collate is not None and not callable(collate):
            raise TypeError(f"collate is {collate!r}; give a function that takes a step's dict")
        self._collate = collate
        self._masked = masked
        self._sparse = sparse
        self._pin_memory = pin_memory
        self._device = None if device is None else torch.device(device)
        super().__init__(source, **options)
        Converter(self.schema, masked, sparse)  # raises now, not at the first step, if an option is wrong

    @property
    def sampler(self) -> Self:
        """The dataset itself, so that loops written for a DataLoader can call `sampler.set_epoch`."""
        return self

    def stream(self) -> Stream[Batch]:
        return _Stream(self)

    def _finish(self, steps: Iterator[Batch]) -> Iterator[Batch]:
        return steps if self._collate is None else Collated(self, steps, self._collate)

    def _new_iteration(self, session: Session, number: int) -> Iteration[Batch]:
        convert = Converter(session.schema, self._masked, self._sparse)
        return new_iteration(session, number, convert, self._device, self._pin_memory)
