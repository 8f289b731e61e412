"""A loader's session and its place: what each iteration gives, and the state."""

import abc
import dataclasses
import itertools
import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, Self, Unpack

from millrace import _callers, _lightning, _state_dicts
from millrace._engine import Error, Session, UsageError
from millrace._fitted import Fitted, digests_in
from millrace._iterator import Iteration, Step, Steps
from millrace._options import Location, Options, Sources, to_spec, to_state
from millrace._steps import BatchIteration, Epoch, StatefulSteps, Stream

MAX_LOOKS = 3
"""A look is an iteration that is left after one step, as in `next(iter(loader))`. It leaves the place as it was.

More looks in a row than this are a training loop, which must not get the same step for ever.
"""

_OVERTAKEN = "the loader has begun another epoch; to iterate two at once, make two loaders"
_SKIPPED = "the loader has skipped to another step; iterate it again"


@dataclasses.dataclass(frozen=True)
class Place:
    """Where the next iteration starts."""

    epoch: int
    resume: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The option that gives a state, for opening the source again."""
    skipped: tuple[int, int] | None = None
    """An epoch, and the steps that were skipped from it. Where they end depends on the world size."""
    state: dict[str, Any] | None = None
    """The state dict that `resume` and `skipped` lead to in this session. It is kept until its epoch begins."""

    @classmethod
    def of(cls, state_dict: dict[str, Any]) -> "Place":
        """Return the place of a state dict, for a session that is still to be opened."""
        return cls(state_dict["epoch"], {"state": to_state(state_dict)})

    def after_epoch(self) -> "Place":
        """Return the place that follows this one's epoch. A state in a later epoch still lies ahead."""
        if self.state and self.epoch < self.state["epoch"]:
            return dataclasses.replace(self, epoch=self.epoch + 1)
        return Place(self.epoch + 1)


class Resumable(abc.ABC, Generic[Step]):
    """Iterates epochs, and goes on from a state."""

    def __init__(self, source: Sources, **options: Unpack[Options]) -> None:
        state_dict = options.get("resume")
        if isinstance(state_dict, Mapping):
            _state_dicts.refuse_edits(state_dict)
        self._spec, self._functions = to_spec(source, options)
        self._rank_is_given = bool(self._spec.keys() & {"rank", "world_size", "from_launcher"})
        """Whether the options give the rank. If not, it is that of torch.distributed or of the launcher."""
        if self._spec.get("world_size", 1) != 1 and "rank" not in self._spec:
            raise UsageError("world_size is given, but no rank; give both, or neither to take them from the launcher")

        # These leave the spec, which is sent again each time that the source is opened.
        epoch = not_negative("epoch", self._spec.pop("epoch", 0))
        skip_steps = not_negative("skip_steps", self._spec.pop("skip_steps", 0))
        self._epochs = self._spec.pop("epochs", 0)
        resume = {key: self._spec.pop(key) for key in ("resume", "state") if key in self._spec}

        self._fitted = Fitted()
        self._closed = False
        self._session: Session | None = None
        self._iterations = 0
        """How many iterations have begun. The engine knows each by its number."""
        self._looks = 0
        """How many iterations in a row were looks."""
        self._move_to(Place(epoch, resume, skipped=(epoch, skip_steps) if skip_steps else None))
        self._open(self._place)
        if self._spec.pop("fitted", None):  # a copy on another machine may not have the file
            self._spec["fitted_values"] = self._fitted.values

    @abc.abstractmethod
    def _new_iteration(self, session: Session, number: int) -> Iteration[Step]: ...

    def _move_to(self, place: Place) -> None:
        """Set the place, and forget the last iteration."""
        self._place = place
        self._iteration: Iteration[Step] | None = None
        self._epoch_is_set = False
        """Whether set_epoch was called after the iteration began."""
        self._look_start: Place | None = None
        """The place at which the iteration began, while it may yet prove to be a look."""
        self._look_steps = 1
        """The iteration is a look as long as it has given no more steps than this."""
        self._held = 0
        """The steps of the iteration that were taken, but have not reached the training loop."""

    def _open(self, place: Place, fitted: dict[str, Any] | None = None) -> Session:
        """Replace the session. It keeps the fitted parameters unless others are given. If it fails, nothing changes."""
        self._refuse_closed()
        session = self._new_session(place, self._fitted.values if fitted is None else fitted)
        epoch = max(place.epoch, session.facts["epoch"])
        start = session.call("state", epoch=0)
        state = start if place.resume else None
        if place.skipped:
            first_epoch, steps = place.skipped
            before_skip = session.call("state", epoch=first_epoch)
            state = session.call("seek", state=to_state(before_skip), steps=steps)
            epoch = state["epoch"]

        if self._session is not None:
            self._stop("the loader was reopened, to load a state or to take its rank; iterate it again")
            self._session.call("close")
        self._session = session
        self._fitted = Fitted(session.facts["fitted"] or {}, digests_in(to_state(start)))
        self._move_to(dataclasses.replace(place, epoch=epoch, state=state))
        for warning in session.facts["warnings"]:
            warnings.warn(warning, RuntimeWarning, stacklevel=3)
        return session

    def _new_session(self, place: Place, fitted: dict[str, Any]) -> Session:
        """Open the source. Fitted parameters among the user's options take the place of those given here."""
        rank = self._distributed_rank()
        request = {
            "spec": {"fitted_values": fitted or None} | self._spec | rank | place.resume,
            "placed": self._rank_is_given or bool(rank),
            "epoch": place.epoch,
            "epochs": self._epochs,
        }
        return Session(request, self._functions)

    def _refuse_closed(self) -> None:
        if self._closed:
            raise Error("the loader is closed")

    def _distributed_rank(self) -> dict[str, int]:
        """Return the rank and the world size of torch.distributed as options, if they are to be used."""
        distributed = sys.modules.get("torch.distributed")
        if self._rank_is_given or distributed is None:
            return {}
        if not (distributed.is_available() and distributed.is_initialized()):
            return {}
        return {"rank": distributed.get_rank(), "world_size": distributed.get_world_size()}

    def _current(self) -> Session:
        """Return the session, for the rank that this process has now: Lightning gives it one late."""
        session = self._session
        rank = self._distributed_rank()
        if session is None or any(session.facts[option] != value for option, value in rank.items()):
            return self._open(self._next_place())
        return session

    def _any_session(self) -> Session:
        """Return the session, even if it is closed or has another rank. A copy has none, and opens one."""
        return self._session or self._current()

    def _stop(self, why: str) -> None:
        if self._iteration is not None:
            self._iteration.stop(why)

    def _looked(self) -> bool:
        """Report whether the last iteration is, so far, only a look."""
        return (
            self._iteration is not None
            and self._look_start is not None
            and self._iteration.received <= self._look_steps
        )

    def _next_place(self) -> Place:
        """Return where the next iteration starts, which is before the last iteration if that was a look."""
        if self._look_start is None or not self._looked():
            return self._place
        if self._epoch_is_set:
            return dataclasses.replace(self._look_start, epoch=self._place.epoch)
        return self._look_start

    def _undo_look(self) -> None:
        """Go back to where the last iteration began, if it was a look."""
        if self._iteration is None or not self._looked():
            return
        place = self._next_place()
        epoch_is_set = self._epoch_is_set
        self._stop(_OVERTAKEN)
        if place.state:
            self._iteration.session.call("seek", state=to_state(place.state))
        self._move_to(place)
        self._epoch_is_set = epoch_is_set
        self._looks += 1

    def _undo_finished_look(self) -> None:
        if self._iteration is not None and self._iteration.over and not self._closed:
            self._undo_look()

    def _begin(self) -> Iteration[Step]:
        """Begin the next epoch, and move the place to the one after it."""
        _callers.refuse_worker()
        self._refuse_closed()
        self._current()
        took_several_steps = self._iteration is not None and self._iteration.received > 1
        if self._epoch_is_set or took_several_steps:
            self._looks = 0
        self._undo_look()
        fetched_ahead = _lightning.follow(self)

        before = self._place
        self._stop(_OVERTAKEN)
        begun = self._start(self._new_iteration, before.epoch)
        self._move_to(before.after_epoch())
        self._iteration = begun
        if fetched_ahead is not None:  # Lightning is training, and has not used the steps that it fetches ahead
            self._look_start = before
            self._held = fetched_ahead
            self._look_steps = fetched_ahead
        elif self._looks < MAX_LOOKS:
            self._look_start = before
        return begun

    def _start(self, new_iteration: Callable[[Session, int], Iteration[Any]], epoch: int) -> Iteration[Any]:
        session = self._current()
        self._iterations += 1
        begun = new_iteration(session, self._iterations)
        session.call("begin", number=begun.number, epoch=epoch)
        return begun

    def _end(self, ended: Iteration[Step], whole: bool) -> None:
        """Note that an iteration came to its end, or to an error. Either way it was no look."""
        if ended is self._iteration:
            self._look_start = None
            self._looks = 0
            if whole:
                self._held = 0

    def _finish(self, steps: Iterator[Step]) -> Iterator[Step]:
        """Wrap the steps in any work that a subclass does on each, in the loop's own thread."""
        return steps

    def __iter__(self) -> Iterator[Step]:
        """Iterate this rank's share of the next epoch. After a state is loaded, that is the rest of its epoch.

        An iterator that is left after one step was only a look, and leaves the place as it was.
        """
        if _lightning.is_fetching():
            # Lightning's clean-up would hide an error that is raised here, so misuse is refused at the first step.
            _lightning.load_missed_state(self)
        else:
            _callers.refuse_misuse(self)
        steps = self._finish(Epoch(self))
        return StatefulSteps(self, steps) if _callers.is_stateful_loader() else steps

    def stream(self) -> Stream[Step]:
        """Iterate from the last step received through all later epochs, without end."""
        return Stream(self)

    def skip(self, steps: int) -> Self:
        """Move the place forward, through epochs, without reading. It is then as if that state had been loaded.

        Under a global batch size, the steps are global batches.
        """
        steps = not_negative("steps", steps)
        self._refuse_closed()
        session = self._current()
        self._undo_look()
        if self._epoch_is_set:
            self._stop(_SKIPPED)
        start = self.state_dict()
        end = session.call("seek", state=to_state(start), steps=steps)

        # Keep the count of steps too, since a session on another world size must skip them again.
        origin = self._place if self._iteration is None else Place.of(start)
        first_epoch, earlier_steps = origin.skipped or (start["epoch"], 0)
        self._stop(_SKIPPED)
        self._move_to(Place(end["epoch"], origin.resume, skipped=(first_epoch, earlier_steps + steps), state=end))
        return self

    def _skip_batches(self, batches: int) -> None:
        """Skip as many batches as a framework has counted."""
        steps, inside = divmod(batches, self.batches_per_step)
        if inside:
            raise UsageError("the place is inside a global batch; resume from a checkpoint after an optimizer step")
        self.skip(steps)

    def _batches_before(self, state_dict: Mapping[str, Any]) -> int:
        """Return the number of an epoch's batches that a state is after."""
        inside = to_state(state_dict).get("inside", {"batches": 0})
        return int(state_dict["step"] * self.batches_per_step + inside["batches"])

    def _continue_epoch(self) -> None:
        """Make the next iteration follow the last step received, though its epoch was left early."""
        if self._iteration is None or self._looked() or self._epoch_is_set:
            return
        state = self.state_dict()
        if self._batches_before(state):
            self._seek(state)

    def _rewind(self, epoch: int) -> None:
        """Go to an epoch's first step, whatever state was loaded."""
        session = self._current()
        start = session.call("rewind", state=to_state(self.state_dict()), epoch=epoch)
        self._seek(start)

    def _seek(self, state: dict[str, Any]) -> None:
        """Go on from a state of this session."""
        self._stop(_OVERTAKEN)
        self._current().call("seek", state=to_state(state))
        self._move_to(dataclasses.replace(Place.of(state), state=state))

    def _steps_left(self) -> int:
        """Return the number of steps that the next iteration gives, or -1 if that is not known."""
        session = self._current()
        self._undo_look()
        return int(session.call("steps_left", epoch=self._place.epoch))

    def __len__(self) -> int:
        """Return the number of batches in a whole epoch."""
        steps: int = self._current().facts["steps"]
        if steps < 0:
            raise TypeError("the loader has no length, since a transform changes the row count; set steps=")
        return steps

    def __bool__(self) -> bool:
        return True

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next iteration gives. One that a loaded state has finished is empty."""
        number = not_negative("epoch", epoch)
        self._current()
        _callers.refuse_misuse(self)  # accelerate calls this first, and may then fail in its own words
        if _lightning.is_setting_epoch():
            return
        place = dataclasses.replace(self._place, epoch=number)
        if place.state and number > place.state["epoch"]:
            place = dataclasses.replace(place, skipped=None)
        self._place = place
        self._epoch_is_set = True

    def state_dict(self) -> dict[str, Any]:
        """Return the place after the last step received. It is the same on every rank, and resumes any world size."""
        session = self._any_session()
        self._undo_finished_look()
        current = self._iteration
        state: dict[str, Any]
        if current is None or (self._epoch_is_set and current.over):
            state = session.call("state", epoch=self._place.epoch)
        else:
            state = session.call("state", number=current.number, received=current.received - self._held)
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next iteration go on from a state. One from other data or another order is refused."""
        _state_dicts.refuse_edits(state_dict)
        # A StatefulDataLoader passes its state on only as its loop starts, which is after that loop's set_epoch.
        keeps_epoch = self._epoch_is_set and _callers.is_stateful_loader()
        chosen_epoch = self._place.epoch
        stored = to_state(state_dict)
        owner = _state_dicts.owner(stored)
        if owner and owner.world_size == self.world_size and owner.rank != self.rank:
            self._catch_up(stored)
        else:
            self._open_at(stored)
        self._looks = 0
        if keeps_epoch:
            self.set_epoch(chosen_epoch)

    def _open_at(self, stored: dict[str, Any]) -> Session:
        """Replace the session with one that has a state's place and its fitted parameters."""
        return self._open(Place(0, {"state": stored}), self._fitted.for_state(stored))

    def _catch_up(self, stored: dict[str, Any]) -> None:
        """Take as many steps of an epoch as another rank had: frameworks save only the first rank's state."""
        start = self._current().call("rewind", state=stored, epoch=stored["epoch"])
        session = self._open_at(to_state(start))
        replay = self._start(BatchIteration, stored["epoch"])
        steps = Steps(lambda: replay)
        taken = sum(1 for _ in itertools.islice(steps, stored["step"]))
        own_state = session.call("state", number=replay.number, received=taken)
        self._seek(own_state)

    def save_state(self, path: Location) -> None:
        """Write the state to a file, atomically, for `resume=` or `pipebench --resume`."""
        state = to_state(self.state_dict())
        self._any_session().call("save", state=state, path=path)

    @property
    def epoch(self) -> int:
        """The epoch that the next iteration gives."""
        return self._next_place().epoch

    @property
    def rank(self) -> int:
        return int(self._current().facts["rank"])

    @property
    def world_size(self) -> int:
        return int(self._current().facts["world_size"])

    @property
    def batches_per_step(self) -> int:
        """The number of batches in which this rank takes its part of a global batch: those to accumulate. Else 1."""
        facts = self._any_session().facts if self._closed else self._current().facts
        rows_of_rank = facts["plan"].get("global_batch_size", 0) // facts["world_size"]
        return max(int(rows_of_rank // facts["plan"]["batch_size"]), 1)

    def close(self) -> None:
        """Stop the engine and free its memory, as dropping the loader does. Batches, state and stats stay valid."""
        self._undo_finished_look()
        self._closed = True
        self._stop("the loader is closed")
        if self._session is not None:
            self._session.call("close")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the options and the state. It opens the source when it is first used."""
        place = self._next_place()
        if self._iteration is not None:
            was_look = self._looked() and self._iteration.over
            if not was_look:
                place = Place.of(self.state_dict())
        unopened = {"_session": None, "_iteration": None, "_look_start": None, "_epoch_is_set": False, "_closed": False}
        return self.__dict__ | unopened | {"_place": place}


def not_negative(name: str, value: int) -> int:
    number = operator.index(value)
    if number < 0:
        raise UsageError(f"{name} is {number}; epochs and steps count from 0")
    return number
