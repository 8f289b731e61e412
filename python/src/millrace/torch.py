"""Millrace for PyTorch: batches as dicts of tensors."""

import contextlib
import warnings
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeAlias, Unpack

import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch.utils.data import IterableDataset

from millrace._engine import Session
from millrace._iterator import Pass
from millrace._loader import BaseLoader
from millrace._options import Options, Sources
from millrace._tensors import Converter, Masked, Ragged

__all__ = ["Batch", "Dataset", "Masked", "Ragged"]

Batch: TypeAlias = dict[str, Any]


class Dataset(BaseLoader[Batch], IterableDataset[Batch]):
    """A `millrace.Loader` that yields `{column: tensor}`, over the engine's own memory.

    A fixed-size list is a matrix, a list is `Ragged`, sparse rows are a CSR tensor, and strings stay lists. Iterate
    it directly, or through `DataLoader(dataset, batch_size=None)`.

    Args:
        masked: The columns that arrive as `Masked`; True is all that may have nulls. A null elsewhere is an error.
        sparse: Pairs of list columns to deliver as CSR tensors, as `{name: (indices, values, width)}`. The default
            is those that the source declares, such as a SOMA experiment's X.
        pin_memory: Copy the tensors to pinned memory, ahead of the step.
        device: Copy the tensors to this device, ahead of the step.
    """

    def __init__(
        self,
        source: Sources,
        *,
        masked: bool | Collection[str] = False,
        sparse: Mapping[str, tuple[str, str, int]] | None = None,
        pin_memory: bool = False,
        device: torch.device | str | int | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._masked, self._sparse, self._pin_memory = masked, sparse, pin_memory
        self._device = None if device is None else torch.device(device)
        super().__init__(source, **options)
        Converter(self.schema, masked, sparse)  # refuses wrong names now

    @property
    def sampler(self) -> Self:
        """The dataset itself, so that Lightning, and loops written for a DataLoader, can call `sampler.set_epoch`."""
        return self

    def _new_pass(self, session: Session, number: int) -> Pass[Batch]:
        convert = Converter(session.schema, self._masked, self._sparse)
        device, pin = self._device or torch.device("cpu"), self._pin_memory
        if pin and not torch.cuda.is_available():
            warnings.warn("pin_memory is set, but there is no CUDA device, so nothing is pinned", stacklevel=4)
            pin = False
        if pin or device.type != "cpu":
            return _CopyingPass(session, number, convert, device, pin or device.type == "cuda")
        return _TensorPass(session, number, convert)


class _TensorPass(Pass[Batch]):
    def __init__(self, session: Session, number: int, convert: Converter) -> None:
        super().__init__(session, number)
        self.convert = convert

    def cut(self, columns: list[pa.Array], bounds: list[int]) -> Iterable[Batch]:
        return self.convert(columns, bounds, torch.from_numpy)


class _CopyingPass(_TensorPass):
    """Copies each block on another thread, and for CUDA on another stream, while the one before it is trained on."""

    def __init__(self, session: Session, number: int, convert: Converter, device: torch.device, pin: bool) -> None:
        super().__init__(session, number, convert)
        self.pin, self.stream = pin, None
        if pin:  # a new thread's current device is the first, whatever this one's is
            index = device.index if device.type == "cuda" else None
            self.stream = torch.cuda.Stream(index)  # type: ignore[no-untyped-call]
        self.device = self.stream.device if self.stream and device.type == "cuda" else device
        self.copies: list[torch.Tensor] = []
        self.thread = ThreadPoolExecutor(1, "millrace-copy")
        self.ahead: Future[tuple[int, Iterable[Batch]]] | None = None

    def cut(self, columns: list[pa.Array], bounds: list[int]) -> list[Batch]:
        with torch.cuda.stream(self.stream) if self.stream else contextlib.nullcontext():
            steps = list(self.convert(columns, bounds, self._place))
        if self.stream:
            self.stream.synchronize()
        return steps

    def _place(self, array: NDArray[Any]) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        tensor = (tensor.pin_memory() if self.pin else tensor).to(self.device, non_blocking=self.pin)
        self.copies.append(tensor)
        return tensor

    def next_steps(self) -> tuple[int, Iterable[Batch]]:
        self.ahead = self.ahead or self.thread.submit(self.steps_from, self.received)
        count, steps = self.ahead.result()
        if self.device.type == "cuda":  # or their memory could be reused while the trainer's kernels still read it
            for tensor in self.copies:
                tensor.record_stream(torch.cuda.current_stream(self.device))
        self.copies = []
        if count:
            self.ahead = self.thread.submit(self.steps_from, self.received + count)
        return count, steps

    def stop(self, why: str | None = None) -> None:
        super().stop(why)
        self.thread.shutdown(wait=False)
        self.ahead, self.copies = None, []
