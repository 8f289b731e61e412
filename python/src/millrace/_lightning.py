"""Keeps a loader at the place that Lightning has counted to.

Lightning ends an epoch by its own count of steps, so after a resume the two must agree. It does not see to that: it
loads no state from a checkpoint at an epoch's end, none once `estimated_stepping_batches` has been read, and none
through a DataLoader. So a loader looks at the trainer whenever Lightning starts to fetch from it.
"""

import dataclasses
import warnings
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from millrace import _callers
from millrace._engine import Error, UsageError

if TYPE_CHECKING:
    from millrace._resumable import Resumable

_LOOPS = ("lightning.pytorch.loops.", "pytorch_lightning.loops.")
_FETCHERS = tuple(loops + "fetchers" for loops in _LOOPS)
_NO_STATE = (
    "the checkpoint has no state for the dataset, whose place does not follow from Lightning's count of steps; "
    "give Lightning the dataset itself and not a DataLoader, so that its checkpoints hold the state"
)

_fetchers: "weakref.WeakKeyDictionary[Resumable[Any], weakref.ref[Any]]" = weakref.WeakKeyDictionary()
"""The fetcher that last trained on each loader."""


@dataclasses.dataclass(frozen=True)
class _Fetch:
    """A call from Lightning for a loader's steps."""

    trainer: Any
    fetcher: Any
    given: Any
    """What Lightning was given: the loader or its stream, alone or in a DataLoader."""
    is_stream: bool

    @property
    def is_training(self) -> bool:
        return self.fetcher is self.trainer.fit_loop._data_fetcher

    @property
    def progress(self) -> Any:
        """Lightning's count of training steps, over all epochs."""
        return self.trainer.fit_loop.epoch_loop.batch_progress.total

    @property
    def counts_epochs(self) -> bool:
        """Whether Lightning's epochs are the loader's, and it knows how long they are."""
        return self.fetcher.length is not None and not self.is_stream


def is_fetching() -> bool:
    return _callers.caller(*_FETCHERS) is not None


def is_setting_epoch() -> bool:
    """Report whether Lightning is giving its epoch number. After some resumes that is one too high, so it is unused."""
    frames = _callers.frames("lightning.fabric.utilities.data", "lightning_fabric.utilities.data")
    return any(frame.f_code.co_name == "_set_sampler_epoch" for frame in frames)


def _find(loader: "Resumable[Any]") -> _Fetch | None:
    fetcher = _callers.caller(*_FETCHERS)
    if fetcher is None:
        return None
    loops: Iterator[Any] = (frame.f_locals.get("self") for frame in _callers.frames(*_LOOPS))
    trainer = next((loop.trainer for loop in loops if hasattr(loop, "trainer")), None)
    if trainer is None:
        return None
    for given in fetcher.combined_loader.flattened:
        for each in given, getattr(given, "dataset", None):
            is_stream = isinstance(each, Iterator) and getattr(each, "dataset", None) is loader
            if each is loader or is_stream:
                return _Fetch(trainer, fetcher, given, is_stream)
    return None


def load_missed_state(loader: "Resumable[Any]") -> None:
    """Load the state that the checkpoint has for a loader, if Lightning has not loaded it."""
    fetch = _find(loader)
    if fetch is None or not fetch.is_training:
        return
    loop = fetch.trainer.fit_loop
    states = loop._combined_loader_states_to_load
    stateful = [each for each in fetch.fetcher.combined_loader.flattened if hasattr(each, "load_state_dict")]
    if len(states) != len(stateful) or fetch.given not in stateful:
        return
    index = stateful.index(fetch.given)
    state = states[index].get("dataset_state", states[index])  # the key is StatefulDataLoader's
    states[index] = {}  # so that it is loaded only once
    has_new_data = fetch.trainer.reload_dataloaders_every_n_epochs and not loop.restarting
    if not state or has_new_data:
        return
    try:
        loader.load_state_dict(state)
    except Error as error:
        if loop.restarting:
            raise
        warnings.warn(f"the next epoch starts without the checkpoint's state: {error}", RuntimeWarning, stacklevel=2)


def follow(loader: "Resumable[Any]") -> int | None:
    """Place a loader whose iteration is about to begin.

    If Lightning trains on it, return the number of steps that Lightning fetches ahead. Otherwise return None.
    """
    fetch = _find(loader)
    if fetch is None:
        return None
    _callers.refuse_misuse(loader)
    if not fetch.is_training:
        has_own_place = loader._place.state or loader._epoch_is_set or loader in _fetchers
        if not has_own_place:
            loader.set_epoch(0)  # so that limit_val_batches takes the same rows each time
        return None

    has_new_fetcher = loader not in _fetchers or _fetchers[loader]() is not fetch.fetcher
    if fetch.trainer.overfit_batches and fetch.fetcher.fetched == 0:
        loader._rewind(0)
    elif fetch.progress.processed == 0:
        _start(loader, fetch)
    elif has_new_fetcher:
        _resume(loader, fetch)
    _fetchers[loader] = weakref.ref(fetch.fetcher)
    if fetch.fetcher.length is not None:
        return 0
    return getattr(fetch.fetcher, "prefetch_batches", 0)


def _start(loader: "Resumable[Any]", fetch: _Fetch) -> None:
    """Place a loader for a trainer that has taken no step."""
    is_early = any(frame.f_code.co_name == "estimated_stepping_batches" for frame in _callers.frames(""))
    if is_early and fetch.trainer.ckpt_path:
        raise UsageError(
            "estimated_stepping_batches takes the first step of a dataset with no length before Lightning has read "
            "the checkpoint; set steps=, or do not use estimated_stepping_batches"
        )
    if fetch.given is loader and not loader._epoch_is_set:
        loader.set_epoch(fetch.trainer.current_epoch)


def _resume(loader: "Resumable[Any]", fetch: _Fetch) -> None:
    """Place a loader for a trainer that has taken steps: it was resumed, or it loads new data for each epoch."""
    steps = loader._current().facts["steps"]
    load_missed_state(loader)
    if loader._current().facts["steps"] != steps:
        raise UsageError(
            "the source has changed since the checkpoint, and estimated_stepping_batches has counted the new one; "
            "open the dataset with the snapshot= or timestamp= that it had"
        )

    state = loader._place.state
    if state is None:
        _go_by_count(loader, fetch)
    elif fetch.counts_epochs:
        _go_by_state(loader, fetch, state["epoch"], loader._batches_before(state))


def _go_by_count(loader: "Resumable[Any]", fetch: _Fetch) -> None:
    """Place a loader that has no state by Lightning's counts of epochs and steps."""
    trainer = fetch.trainer
    taken = fetch.fetcher.fetched
    epoch = trainer.current_epoch
    if fetch.counts_epochs and not trainer.reload_dataloaders_every_n_epochs:
        # The epoch number may be one too high. The count of steps corrects it, if every epoch was whole.
        whole_epochs, rest = divmod(fetch.progress.completed, fetch.fetcher.length)
        if rest == taken:
            epoch = min(epoch, whole_epochs)
    if trainer.fit_loop.restarting and not fetch.counts_epochs:
        raise UsageError(_NO_STATE)
    if not loader._epoch_is_set:
        loader.set_epoch(epoch)
    if taken:
        try:
            loader._skip_batches(taken)
        except UsageError as error:
            raise UsageError(_NO_STATE) from error


def _go_by_state(loader: "Resumable[Any]", fetch: _Fetch, epoch: int, step: int) -> None:
    """Move a loader from its state's epoch and step to where Lightning goes on, if the two differ."""
    taken = fetch.fetcher.fetched
    steps = loader._current().facts["steps"]
    is_mid_epoch = fetch.trainer.fit_loop.restarting and (taken > 0 or step < fetch.fetcher.length)
    if not is_mid_epoch:
        if step > 0:  # Lightning ended that epoch early, as limit_train_batches does
            loader.set_epoch(epoch + 1)
    elif steps > 0 and loader._steps_left() != steps - step:
        raise UsageError(
            "the checkpoint was taken inside an epoch on another number of ranks, and Lightning would end that epoch "
            "by its old count; resume on the same number, or from a checkpoint at an epoch's end"
        )
    elif steps > 1 and step == (taken + 1) % steps:  # it was saved during a step, which Lightning takes again
        loader._rewind(epoch if step else epoch - 1)
        loader._skip_batches(taken % steps)
