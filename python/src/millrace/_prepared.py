"""A dataset as accelerate, and the Trainer that is built on it, expect a prepared DataLoader to be."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather, gather_object, recursively_apply, send_to_device
from torch.utils.data import DataLoader, IterableDataset

from millrace import _callers
from millrace._engine import UsageError
from millrace._steps import Collated, Epoch
from millrace.torch import Batch, Dataset, Masked, Ragged

PADDING = "_padding"


class Feed(IterableDataset[Any]):
    """Yields a dataset's steps on the accelerator's device, and tells accelerate which is an epoch's last.

    It takes no step ahead to learn that, as accelerate's own loaders do, so the dataset's state stays exact.
    """

    remainder = -1
    """Tells accelerate to cut no rows from the last gather."""

    def __init__(self, dataset: Dataset, accelerator: Accelerator, collate: Callable[[Any], Any] | None) -> None:
        _refuse_mismatch(dataset, accelerator)
        self.dataset = dataset
        self.collates = [each for each in (dataset._collate, collate) if each is not None]
        self.gradient_state = accelerator.gradient_state
        moves_steps = accelerator.device_placement and accelerator.device.type != "cpu"
        self.device = accelerator.device if moves_steps else None
        self.non_blocking = accelerator.non_blocking
        self.batch_size: int = dataset.plan["batch_size"]
        self.end_of_dataloader = False
        self.step_rows: list[int] = []
        """The rows in each step of this iteration so far, less any padding."""

    def __len__(self) -> int:
        return len(self.dataset)

    def __iter__(self) -> Iterator[Any]:
        """Iterate for `skip_first_batches`. The items that it will drop are None, so those steps are not read."""
        blanks = getattr(_callers.caller("accelerate.data_loader"), "skip_batches", 0)
        dataset = self.dataset
        if blanks >= len(dataset):
            return iter(())
        taken = len(dataset) - dataset._steps_left()
        if taken == 0:
            try:
                dataset._skip_batches(blanks)
            except UsageError:  # the place is not known without making the steps, so they are made and dropped
                return self.steps()
        elif blanks not in (0, taken):
            raise UsageError(
                f"skip_first_batches is to skip {blanks} steps, but the loaded state is after {taken}; "
                "leave it out, since the state alone resumes exactly"
            )
        return itertools.chain(itertools.repeat(None, blanks), self.steps())

    def steps(self) -> Iterator[Any]:
        left = self.dataset._steps_left()
        self.end_of_dataloader = False
        self.step_rows = []
        self.gradient_state._add_dataloader(self)
        try:
            steps = Collated(self.dataset, Epoch(self.dataset), self._finish)
            for number, step in enumerate(steps, 1):
                self.end_of_dataloader = number == left
                yield step
        finally:
            self.gradient_state._remove_dataloader(self)

    def _finish(self, step: Batch) -> Any:
        self.step_rows.append(_count_real_rows(step))
        for collate in self.collates:
            step = collate(step)
        return step if self.device is None else send_to_device(step, self.device, self.non_blocking)

    def without_extra_rows(self, values: Any) -> Any:
        """Cut a full batch of values to this step's rows. The rest are padding, or copies of the step's loss."""
        if self.step_rows and len(values) == self.batch_size:
            return values[: self.step_rows[-1]]
        return values


class PreparedLoader(DataLoader[Any]):
    """A DataLoader that accelerate takes as it is."""

    dataset: Feed
    _is_accelerate_prepared = True

    def __init__(self, dataset: Dataset, accelerator: Accelerator, collate: Callable[[Any], Any] | None) -> None:
        super().__init__(Feed(dataset, accelerator, collate), batch_size=None, collate_fn=_unchanged)
        self.source = dataset

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return self.dataset.steps()

    def set_epoch(self, epoch: int) -> None:
        self.source.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.source.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.source.load_state_dict(state_dict)


def _unchanged(step: Any) -> Any:
    return step


def _refuse_mismatch(dataset: Dataset, accelerator: Accelerator) -> None:
    if type(dataset).__iter__ is not Dataset.__iter__:
        raise UsageError(f"{type(dataset).__name__}.__iter__ would not be called; change the steps with collate=")
    parallelism = getattr(accelerator, "parallelism_config", None)
    ranks_per_model = parallelism.non_data_parallel_size if parallelism else 1
    shares = accelerator.num_processes // ranks_per_model
    if dataset.world_size != shares:
        raise UsageError(
            f"the dataset is one of {dataset.world_size} shares, but accelerate trains on {shares}; leave out rank= "
            "and world_size=, or where ranks share a model, set them to its data-parallel rank and size"
        )
    if dataset._current().facts["steps"] < 0:
        raise UsageError(
            "accelerate must know which step is an epoch's last, but a transform changes the row count; "
            "set steps=, or choose the rows with filter="
        )
    if shares > 1 and dataset._spec.get("tail") == "uneven" and "steps" not in dataset._spec:
        raise UsageError('with tail="uneven", one rank would wait for ever for a step of another; leave it out')


def _count_real_rows(step: Batch) -> int:
    """Return the number of a step's rows that are not padding."""
    if PADDING in step:
        return int((~step[PADDING]).sum())
    return count_rows(step)


def count_rows(column: Batch | Any) -> int:
    """Return the number of rows in a step, or in one of its columns."""
    if isinstance(column, Mapping):
        return count_rows(next(iter(column.values())))
    if isinstance(column, Ragged):
        return len(column.offsets) - 1
    return count_rows(column.values) if isinstance(column, Masked) else len(column)


def gather_rows(accelerator: Accelerator, data: Any, use_gather_object: bool = False) -> Any:
    """Return what every rank has, one rank after another, though they have different numbers of rows."""
    feed = accelerator.gradient_state.active_dataloader
    real_rows = feed.without_extra_rows if isinstance(feed, Feed) else _unchanged

    def gather_tensor(tensor: torch.Tensor) -> torch.Tensor:
        return _gather_unequal(real_rows(tensor) if tensor.ndim else tensor[None])

    if use_gather_object or not _is_tensors(data):
        return gather_object(real_rows(data) if isinstance(data, list | torch.Tensor) else data)
    return recursively_apply(gather_tensor, data)


def _gather_unequal(tensor: torch.Tensor) -> torch.Tensor:
    """Join every rank's tensor. `gather` needs equal lengths, so the shorter ones are padded on the way."""
    counts = gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
    max_count = max(counts)
    if min(counts) == max_count:
        rows: torch.Tensor = gather(tensor)
        return rows
    padding = tensor.new_zeros(max_count - len(tensor), *tensor.shape[1:])
    parts = gather(torch.cat([tensor, padding])).split(max_count)
    return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])


def _is_tensors(data: Any) -> bool:
    if isinstance(data, Mapping):
        return all(map(_is_tensors, data.values()))
    if isinstance(data, list | tuple):
        return bool(data) and all(map(_is_tensors, data))
    return isinstance(data, torch.Tensor)
