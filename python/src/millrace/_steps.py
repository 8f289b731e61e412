"""The iterators that a loader hands out. None is a generator, which an error or Ctrl-C would end for good."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from millrace import _callers, _lightning
from millrace._engine import Error
from millrace._iterator import Iteration, Step, Steps

if TYPE_CHECKING:
    from millrace._resumable import Resumable


class BatchIteration(Iteration[pa.RecordBatch]):
    def cut(self, columns: list[pa.Array], bounds: list[int]) -> list[pa.RecordBatch]:
        block = pa.RecordBatch.from_arrays(columns, schema=self.session.schema)
        return [block.slice(start, end - start) for start, end in itertools.pairwise(bounds)]


class Epoch(Steps[Step]):
    """An epoch's steps. It tells its loader when they come to an end."""

    def __init__(self, loader: "Resumable[Step]") -> None:
        super().__init__(loader._begin)
        self._loader = loader

    def _refill(self) -> Iteration[Step]:
        try:
            return super()._refill()
        except Exception as error:
            if self._iteration is not None:
                self._loader._end(self._iteration, whole=isinstance(error, StopIteration))
            raise


class Stream(Iterator[Step]):
    """The steps of one epoch after another. Its state is its dataset's."""

    def __init__(self, dataset: "Resumable[Step]") -> None:
        self.dataset = dataset
        self._steps: Iterator[Step] | None = None

    def __iter__(self) -> Self:
        if not _lightning.is_fetching():
            _callers.refuse_misuse(self.dataset, self)
        return self

    def __next__(self) -> Step:
        if self._steps is None:
            _callers.refuse_misuse(self.dataset, self)
            self.dataset._continue_epoch()
            self._steps = self.dataset._finish(Epoch(self.dataset))
        try:
            return next(self._steps)
        except StopIteration:
            return self._first_of_next_epoch()

    def _first_of_next_epoch(self) -> Step:
        dataset = self.dataset
        while True:
            has_state = dataset._place.state is not None
            epoch = dataset.epoch
            self._steps = dataset._finish(Epoch(dataset))
            try:
                step = next(self._steps)
            except StopIteration:
                if not has_state:  # the epochs that a state has finished are empty too
                    raise Error(f"epoch {epoch} has no steps on this rank, so the stream cannot go on") from None
            else:
                dataset._look_start = None  # this step comes after others, so it is no look at a first batch
                return step

    def close(self) -> None:
        """Stop the pipeline now, as dropping the stream does. A later `next` goes on from the same place."""
        self._steps = None

    def state_dict(self) -> dict[str, Any]:
        return self.dataset.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.dataset.load_state_dict(state_dict)
        self.close()


class Collated(Iterator[Any]):
    """A function's results on steps. A step on which it fails does not count, and is tried again by the next `next`."""

    def __init__(self, loader: "Resumable[Step]", steps: Iterator[Step], collate: Callable[[Step], Any]) -> None:
        self._loader = loader
        self._steps = steps
        self._collate = collate
        self._step: Any = None
        """The step that was taken, until the function has succeeded on it."""
        self._iteration: Iteration[Any] | None = None
        """The iteration that it came from."""

    def __next__(self) -> Any:
        loader = self._loader
        if self._step is None or self._iteration is not loader._iteration:
            self._step = next(self._steps)
            self._iteration = loader._iteration
            loader._held += 1
        try:
            result = self._collate(self._step)
        except StopIteration as error:
            raise Error("collate raised StopIteration, which would look like the end of the epoch") from error
        self._step = None
        loader._held -= 1
        return result

    def close(self) -> None:
        """End the epoch now, as dropping the iterator does."""
        self._step = None
        self._steps = iter(())


class StatefulSteps(Iterator[Step]):
    """An epoch's steps for torchdata's StatefulDataLoader, which also saves the state of its dataset's iterator.

    After an epoch's last step, the dataset's state is the start of the next. But a loop that was saved there resumes
    in the same epoch, and expects it to be empty.
    """

    def __init__(self, loader: "Resumable[Step]", steps: Iterator[Step]) -> None:
        self._loader = loader
        self._steps = steps
        self._started = False

    def __next__(self) -> Step:
        step = next(self._steps)
        self._started = True
        return step

    def state_dict(self) -> dict[str, bool]:
        loader = self._loader
        return {"epoch_is_over": self._started and loader._batches_before(loader.state_dict()) == 0}

    def load_state_dict(self, state_dict: Mapping[str, bool]) -> None:
        epoch_is_chosen = self._loader._epoch_is_set or _lightning.is_fetching()
        if state_dict["epoch_is_over"] and not epoch_is_chosen:
            self._steps = iter(())
            self._started = True
