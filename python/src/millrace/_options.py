"""The keywords. The engine holds their defaults and checks, which are pipebench's."""

import datetime
import difflib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import pyarrow as pa

from millrace._functions import Map

Location: TypeAlias = str | os.PathLike[str]
Sources: TypeAlias = Location | Iterable[Location]
Transform: TypeAlias = str | Map | Callable[[pa.RecordBatch], Any]


class Options(TypedDict, total=False):
    """The keywords of a loader: pipebench's flags, with underscores. None stands for the default."""

    columns: Sequence[str] | None
    filter: str | None
    split: str | Mapping[str, float] | None
    subset: str | None
    split_key: str | None
    split_seed: int | None
    selection: Location | None

    transform: Transform | Sequence[Transform] | None
    sql: str | None

    batch_size: int | None
    read_batch_size: int | None
    transform_batch_size: int | None
    no_shuffle: bool | None
    seed: int | None
    chunk_size: int | None
    window_size: int | None
    epoch: int | None
    epochs: int | None
    resume: Location | Mapping[str, Any] | None

    rank: int | None
    world_size: int | None
    from_launcher: bool | None
    tail: Literal["even", "drop", "pad", "uneven"] | None
    steps: int | None

    workers: int | None
    prefetch: int | None
    memory: int | str | None
    read_delay: float | str | datetime.timedelta | None

    snapshot: int | None
    branch: str | None

    measurement: str | None
    layer: str | None
    var_filter: str | None
    timestamp: int | None
    tiledb_config: Mapping[str, str] | None

    s3_endpoint: str | None
    s3_region: str | None
    token: str | None


NAMES = Options.__optional_keys__

_DATALOADER_HABITS = {
    "shuffle": "it shuffles unless no_shuffle=True",
    "drop_last": 'use tail="drop"',
    "num_workers": "it uses every core unless workers= says otherwise",
}


def to_spec(sources: Sources, options: Options) -> tuple[dict[str, Any], list[tuple[int, Map]]]:
    """Return the options as the engine takes them, and the Python transforms with their positions among all."""
    for name in options.keys() - NAMES:
        hints = [f"did you mean {close}?" for close in difflib.get_close_matches(name, NAMES, 1)]
        hint = _DATALOADER_HABITS.get(name, hints[0] if hints else "see millrace.Options")
        raise TypeError(f"the loader has no option {name!r}; {hint}")
    spec: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    spec["sources"] = [os.path.expanduser(location) for location in _listed(sources)]
    if "columns" in spec:
        spec["columns"] = _listed(spec["columns"])
    if isinstance(spec.get("split"), Mapping):
        spec["split"] = ",".join(f"{name}={share}" for name, share in spec["split"].items())
    if isinstance(spec.get("resume"), Mapping):
        spec["state"] = to_state(spec.pop("resume"))

    transforms = _listed(spec.pop("transform", []))
    spec["transform"] = [transform for transform in transforms if isinstance(transform, str)]
    return spec, [(i, _to_map(each)) for i, each in enumerate(transforms) if not isinstance(each, str)]


def to_state(state_dict: Mapping[str, Any]) -> Any:
    """Return the engine's state in a state dict. One that was read from a state file is the engine's already."""
    return json.loads(state_dict["state"]) if "state" in state_dict else dict(state_dict)


def _listed(value: Any) -> list[Any]:
    return (
        list(value) if isinstance(value, Iterable) and not isinstance(value, str) and not callable(value) else [value]
    )


def _to_map(transform: Any) -> Map:
    if isinstance(transform, Map):
        return transform
    if callable(transform):
        return Map(transform)
    raise TypeError(f"a transform is {transform!r}; give text such as 'log1p(x)', a function, a Map or a Filter")


def to_json(arguments: dict[str, Any]) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        if isinstance(value, Mapping):
            return dict(value)
        if hasattr(value, "tolist"):  # NumPy's and PyTorch's numbers
            return value.tolist()
        raise TypeError(f"an option is a {type(value).__name__}; see millrace.Options for the types")

    return json.dumps(arguments, default=plain)
