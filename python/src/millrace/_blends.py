"""The keywords of blends and samples, as the engine takes them."""

import numbers
import operator
from collections.abc import Iterable, Mapping
from typing import Any


def spell_weights(weights: Any, first: Iterable[Any] | None = None) -> list[str]:
    """Return a list of weights, or a dict of such lists by their first step, as the values of `--weights`.

    Args:
        first: The weights for step 0, if the source is a dict.
    """
    schedule = dict(weights) if isinstance(weights, Mapping) else {} if weights is None else {0: weights}
    if first is not None:
        if 0 in schedule:
            raise TypeError("the source is a dict of weights, so weights= may only change them, as in {1000: [1, 3]}")
        schedule[0] = first
    return [f"{step}:{_spell(schedule[step])}" for step in sorted(schedule, key=_step)]


def _step(step: Any) -> int:
    try:
        return operator.index(step)
    except TypeError:
        raise TypeError(
            f"weights has the key {step!r}; give a list, or a dict of lists by their first step. "
            "To name each source beside its weight, give that dict as the source"
        ) from None


def _spell(weights: Any) -> str:
    if isinstance(weights, str | Mapping) or not isinstance(weights, Iterable):
        raise TypeError(f"weights is {weights!r}; give a list of numbers, one for each source")
    return ",".join(_number(weight, "a weight") for weight in weights)


def _number(value: Any, name: str) -> str:
    value = value.item() if getattr(value, "shape", None) == () else value  # NumPy's and PyTorch's numbers
    if not isinstance(value, numbers.Real):
        raise TypeError(
            f"{name} is of type {type(value).__name__}; give a number. For a dict of columns, give pyarrow.table(...)"
        )
    return repr(float(value))


def spell_sample(sample: Any) -> list[str]:
    """Return a rate, a dict of rates by their conditions, or the text of `--sample`, as a list of that text."""
    if isinstance(sample, Mapping):
        return [f"{_number(rate, 'a rate')}:{condition}" for condition, rate in sample.items()]
    rules = sample if isinstance(sample, list | tuple) else [sample]
    return [rule if isinstance(rule, str) else _number(rule, "a rate") for rule in rules]
