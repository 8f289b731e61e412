"""The keywords. The engine holds their defaults and checks, which are pipebench's."""

import datetime
import difflib
import json
import os
from collections.abc import Callable, Iterable, KeysView, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, Unpack

import pyarrow as pa

from millrace._blends import spell_sample, spell_weights
from millrace._functions import Map
from millrace._tables import LentTable, is_table, with_table


class ArrowStream(Protocol):
    """A pyarrow table, a data frame, and all else that has the Arrow PyCapsule interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class IcebergTable(Protocol):
    """A PyIceberg table."""

    metadata_location: str


Location: TypeAlias = str | os.PathLike[str]
Sources: TypeAlias = Location | Iterable[Location] | ArrowStream | IcebergTable | Iterable[Any]
"""`Iterable[Any]` stands for the types of `datasets`, data frames that have no `__arrow_c_stream__`, and blends."""
Transform: TypeAlias = str | Map | Callable[[pa.RecordBatch], Any]


class SourceOptions(TypedDict, total=False):
    """The keywords that each source of a blend may have its own values of. None stands for the default."""

    columns: Sequence[str] | None
    filter: str | None
    split: str | Mapping[str, float] | None
    subset: str | None
    split_key: str | None
    split_seed: int | None
    selection: Location | None

    pack_mode: Literal["concat", "fit"] | None
    pack_eos: int | None
    pack_overflow: Literal["split", "truncate", "drop"] | None
    pack_index: Location | None

    snapshot: int | None
    branch: str | None

    measurement: str | None
    layer: str | None
    var_filter: str | None
    timestamp: int | None
    tiledb_config: Mapping[str, str] | None

    s3_endpoint: str | None
    s3_region: str | None
    s3_requester_pays: bool | None
    token: str | None


class ExportOptions(SourceOptions, total=False):
    """The keywords of an export: pipebench's flags, with underscores. None stands for the default."""

    pack: str | None
    pack_length: int | None
    pack_fill: Mapping[str, float] | None
    row_ids: bool | None

    transform: Transform | Sequence[Transform] | None
    sql: str | None
    fitted: Location | Mapping[str, Any] | None
    independent_fit: bool | None

    seed: int | None
    workers: int | None
    memory: int | str | None
    cache: Location | None
    cache_size: int | str | None


class Options(ExportOptions, total=False):
    """The keywords of a loader: those of an export and the rest of pipebench's flags. None stands for the default."""

    batch_size: int | None
    global_batch_size: int | None
    lanes: int | None
    read_batch_size: int | None
    transform_batch_size: int | None
    no_shuffle: bool | None
    chunk_size: int | None
    window_size: int | None
    epoch: int | None
    epochs: int | None
    skip_steps: int | None
    resume: Location | Mapping[str, Any] | None

    weights: Sequence[float] | Mapping[int, Sequence[float]] | None
    sample: float | str | Sequence[str] | Mapping[str, float] | None
    balance: str | None
    order_by: str | None
    group_by_length: str | None
    new_weights: bool | None
    new_data: bool | None

    rank: int | None
    world_size: int | None
    from_launcher: bool | None
    tail: Literal["even", "drop", "pad", "uneven"] | None
    steps: int | None

    prefetch: int | None
    read_delay: float | str | datetime.timedelta | None


class Source:
    """One source of a blend, with keywords that take the place of the loader's for it alone."""

    def __init__(self, source: Sources, **options: Unpack[SourceOptions]) -> None:
        _refuse_unknown(options, SourceOptions)
        self.source = source
        self.options = options


_OF_EACH_SOURCE = [*SourceOptions.__optional_keys__, "pack", "pack_length", "pack_fill", "row_ids"]

_DATALOADER_HABITS = {
    "shuffle": "it shuffles unless no_shuffle=True",
    "drop_last": 'use tail="drop"',
    "num_workers": "it uses every core unless workers= says otherwise",
}


def to_spec(
    sources: Sources, options: Mapping[str, Any], known: Any = Options
) -> tuple[dict[str, Any], list[tuple[int, Map]]]:
    """Return the options as the engine takes them, and the Python transforms with their positions among all."""
    _refuse_unknown(options, known)
    spec: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    is_dict = isinstance(sources, Mapping) and not is_table(sources)
    if known is Options and (is_dict or "weights" in spec):
        spec = _with_blend(spec, sources, is_dict)
    else:
        spec = _with_source(spec, sources)
    if "sample" in spec:
        spec["sample"] = spell_sample(spec["sample"])
    if isinstance(spec.get("fitted"), Mapping):
        spec["fitted_values"] = spec.pop("fitted")
    if isinstance(spec.get("resume"), Mapping):
        spec["state"] = to_state(spec.pop("resume"))

    transforms = _listed(spec.pop("transform", []), "transform")
    spec["transform"] = [transform for transform in transforms if isinstance(transform, str)]
    functions = [(position, _to_map(each)) for position, each in enumerate(transforms) if not isinstance(each, str)]
    return spec, functions


def _with_source(options: Mapping[str, Any], source: Any) -> dict[str, Any]:
    """Add one source to the options, and spell those that select its rows as the engine takes them."""
    own = source.options if isinstance(source, Source) else {}
    source = source.source if isinstance(source, Source) else source
    spec = {name: value for name, value in {**options, **own}.items() if value is not None}
    if "columns" in spec:
        spec["columns"] = _listed(spec["columns"], "columns")
    if is_table(source):
        spec = with_table(spec, source)
    else:
        spec["sources"] = _locations(source)
    if isinstance(spec.get("split"), Mapping):
        spec["split"] = ",".join(f"{name}={share}" for name, share in spec["split"].items())
    return spec


def _with_blend(spec: dict[str, Any], sources: Any, is_dict: bool) -> dict[str, Any]:
    """Move the options of a source out of the spec, and into each of a blend's sources."""
    weights = spell_weights(spec.get("weights"), sources.values() if is_dict else None)
    shared = {name: spec.pop(name) for name in _OF_EACH_SOURCE if name in spec}
    listed = list(sources) if is_dict else [sources] if is_table(sources) else _listed(sources, "the source")
    return spec | {"weights": weights, "blend": [_with_source(shared, source) for source in listed]}


def to_state(state_dict: Mapping[str, Any]) -> Any:
    """Return the engine's state in a state dict. One that was read from a state file is the engine's already."""
    return json.loads(state_dict["state"]) if "state" in state_dict else dict(state_dict)


def _refuse_unknown(options: Mapping[str, Any], known: Any) -> None:
    names = known.__optional_keys__
    for name in options.keys() - names:
        close = difflib.get_close_matches(name, names, 1)
        hint = f"did you mean {close[0]}?" if close else f"see millrace.{known.__name__}"
        if known is Options:
            raise TypeError(f"the loader has no option {name!r}; {_DATALOADER_HABITS.get(name, hint)}")
        if name in Options.__optional_keys__:
            hint = "give it to the loader"
        raise TypeError(f"{'export' if known is ExportOptions else 'a Source'} has no option {name!r}; {hint}")


def _locations(sources: Any) -> list[str]:
    if isinstance(sources, Mapping):
        raise TypeError(
            "the source is a dict, but only a loader's own sources can be given weights; "
            "give a list of locations to read every row of each, or pyarrow.table(...) of a dict of columns"
        )
    locations = []
    for location in _listed(sources, "the source"):
        if is_table(location) or isinstance(location, Source):
            raise TypeError(
                "the source is a list that holds a table or a Source; give weights= to blend them, "
                "or join the tables and give the result alone"
            )
        if not isinstance(location, str | os.PathLike):
            raise TypeError(
                f"the source holds a value of type {type(location).__name__}; give a file, a folder, a glob or a URL, "
                "a list of them, or one table"
            )
        locations.append(os.path.expanduser(location))
    return locations


def _listed(value: Any, name: str) -> list[Any]:
    """Return one value, or several in their order, as a list."""
    if isinstance(value, Mapping):
        raise TypeError(f"{name} is a dict, whose values would be ignored; give a list")
    if isinstance(value, AbstractSet) and not isinstance(value, KeysView):
        raise TypeError(f"{name} is a set, whose order differs from one process to the next; give a list")
    if isinstance(value, str | bytes) or callable(value) or not isinstance(value, Iterable):
        return [value]
    return list(value)


def _to_map(transform: Any) -> Map:
    if isinstance(transform, Map):
        return transform
    if callable(transform):
        return Map(transform)
    raise TypeError(f"a transform is {transform!r}; give text such as 'log1p(x)', a function, a Map or a Filter")


def to_json(arguments: dict[str, Any]) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, LentTable):
            return value.describe()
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
