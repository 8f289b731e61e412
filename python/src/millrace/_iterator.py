"""One pass over an epoch. The engine hands over blocks of adjacent steps, which are cut into views here."""

import abc
import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import pyarrow as pa

from millrace._engine import Error, Session, tidy

Step = TypeVar("Step")


class Pass(abc.ABC, Generic[Step]):
    """What a loader and its iterator both know of an epoch in progress."""

    def __init__(self, session: Session, number: int) -> None:
        self.session, self.number = session, number
        self.received = 0
        """The steps that the trainer has been given."""
        self.ready: list[Step] = []
        """The rest of the block, last step first."""
        self.error: BaseException | None = None
        """What follows them."""
        self.over = False

    @abc.abstractmethod
    def cut(self, columns: list[pa.Array], bounds: list[int]) -> list[Step]:
        """Turn a block's columns, and the rows that bound its steps, into those steps."""

    def steps_from(self, at: int) -> list[Step]:
        """Wait for the block that starts at a step. There are no steps after the last."""
        if self.error is not None:
            raise self.error
        try:
            block = self.session.block(self.number, at, self.received)
        except Exception as error:
            self.error = error
            raise
        if block is None:
            return []
        columns, bounds = block
        try:
            return self.cut(columns, bounds)
        except Error:  # where blocks end depends on timing, but the step that fails must not
            steps: list[Step] = []
            for lo, hi in itertools.pairwise(bounds):
                try:
                    steps += self.cut([column[lo:hi] for column in columns], [0, hi - lo])
                except Error as error:
                    self.error = error
                    break
        return steps or self.steps_from(at)

    def next_steps(self) -> list[Step]:
        return self.steps_from(self.received)

    def stop(self, why: str | None = None) -> None:
        """Free the pipeline and the steps that were not taken."""
        self.ready.clear()
        if not self.over:
            self.over, self.error = True, Error(why) if why else None
            tidy(self.session.id, "stop", {"number": self.number})


class Steps(Iterator[Step]):
    """An epoch's steps. It begins at the first `next`, so an iterator that is never used skips no epoch.

    Ctrl-C in `next` loses no step. An error is raised again by every later `next`.
    """

    def __init__(self, begin: Callable[[], Pass[Step]]) -> None:
        self._begin = begin
        self._pass: Pass[Step] | None = None

    def __next__(self) -> Step:
        current = self._pass
        if current is None or not current.ready:
            current = self._refill()
        current.received += 1
        return current.ready.pop()

    def _refill(self) -> Pass[Step]:
        if self._pass is None:
            self._pass = self._begin()
            weakref.finalize(self, self._pass.stop).atexit = False  # type: ignore[misc]
        current = self._pass
        if current.over:
            raise current.error or StopIteration
        current.ready = current.next_steps()[::-1]
        if not current.ready:
            current.stop()
            raise StopIteration
        return current

    def close(self) -> None:
        """End the epoch now, as dropping the iterator does."""
        if self._pass is not None:
            self._pass.stop()
