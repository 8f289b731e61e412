import decimal
import itertools
import json
import os
import pickle
import re
import shutil
import subprocess
import time
import warnings
from itertools import islice

import duckdb
import millrace
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, ROWS, flat, ids
from millrace import Loader


def cat(source, *flags):
    command = [os.environ.get("PIPEBENCH", ROOT / "bin/pipebench"), "cat", source, *map(str, flags)]
    return list(pa.ipc.open_stream(subprocess.check_output(command)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 7, "seed": 3, "epoch": 2, "chunk_size": 50, "window_size": 400},
        {"no_shuffle": True, "columns": ["name", "id"], "batch_size": 333, "read_batch_size": 100},
        {"rank": 2, "world_size": 3, "tail": "pad", "filter": "label < 3", "memory": "64MiB"},
        {"split": "train=0.8,val=0.2", "subset": "val", "tail": "drop", "prefetch": 1, "workers": 1},
        {"transform": "pad(tokens, 3)", "transform_batch_size": 300, "steps": 9},
    ],
    ids=str,
)
def test_gives_the_batches_of_pipebench_cat(train, options):
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        flags += [flag] if value is True else [flag, ",".join(value) if isinstance(value, list) else value]
    loader, expected = Loader(train, **options), cat(train, *flags)
    assert list(loader) == expected
    assert len(loader) == len(expected) > 0


def test_has_every_option_of_pipebench():
    specs = "".join((ROOT / "internal/job" / name).read_text() for name in ("spec.go", "draw.go"))
    tags = set(re.findall(r'json:"(\w+)', specs))
    internal = {"sources", "state", "fitted_values", "s3_keys", "s3_virtual_hosted"}
    assert tags - internal == millrace.Options.__optional_keys__ - {"epoch", "epochs", "skip_steps"}


@pytest.mark.parametrize("no_shuffle", [False, True])
def test_every_type_crosses_whole_and_sliced(stored, no_shuffle):
    rows = range(300)

    def column(value, kind=None):
        return pa.array([None if i % 5 == 1 else value(i) for i in rows], kind)

    codes = pa.array([i % 2 for i in rows], pa.int8())
    table = pa.table(
        {
            "id": list(rows),
            "null": pa.nulls(300),
            "bool": column(lambda i: i % 3 == 0),
            "decimal": column(decimal.Decimal, pa.decimal128(9, 2)),
            "time": column(int, pa.timestamp("ms", "UTC")),
            "empty": column(lambda i: ""),
            "large": column(str, pa.large_string()),
            "view": column(lambda i: "x" * (i % 30), pa.string_view()),
            "short_view": column(str, pa.string_view()),
            "fixed": column(lambda i: b"%03d" % i, pa.binary(3)),
            "struct": column(lambda i: {"a": i, "b": {"c": [str(i)]}}),
            "map": column(lambda i: {"k": i}, pa.map_(pa.string(), pa.int64())),
            "list_view": column(lambda i: [i] * (i % 3), pa.list_view(pa.int32())),
            "dictionary": column(lambda i: str(i % 4)).dictionary_encode(),
            "runs": pa.RunEndEncodedArray.from_arrays([100, 300], ["a", "b"]),
            "sparse": pa.UnionArray.from_sparse(codes, [column(int), column(str)]),
            "dense": pa.UnionArray.from_dense(codes, pa.array(rows, pa.int32()), [column(int), column(str)]),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(1800).reshape(300, 2, 3)),
        }
    )
    expected = table.to_pylist()
    for more in {}, {"transform": millrace.Map(lambda batch: batch, schema=table.schema), "transform_batch_size": 90}:
        loader = Loader(stored(table), batch_size=1, no_shuffle=no_shuffle, **more)  # so that blocks start at offsets
        batches = list(loader)
        assert loader.schema == table.schema and sorted(flat(batches)) == list(rows)
        for batch in batches:
            batch.validate(full=True)
            assert batch.to_pylist() == [expected[batch["id"][0].as_py()]]


def test_each_iteration_is_the_next_epoch(train):
    loader = Loader(train)
    iter(loader)  # frameworks probe like this
    first, second = ids(loader), ids(loader)
    assert first != second and sorted(itertools.chain(*first)) == sorted(itertools.chain(*second)) == list(range(ROWS))
    assert (first, second) == (ids(Loader(train)), ids(Loader(train, epoch=1)))
    loader.set_epoch(0)
    assert ids(islice(loader, 3)) == first[:3]
    assert ids(loader) == second


def test_an_overtaken_or_closed_iterator_fails(train):
    with Loader(train) as loader:
        old, new = iter(loader), iter(loader)
        next(old), next(new)
        with pytest.raises(millrace.Error, match="another epoch"):
            next(old)
    for iterator in new, iter(loader):
        with pytest.raises(millrace.Error, match="closed"):
            next(iterator)
    assert (loader.state_dict()["epoch"], loader.state_dict()["step"]) == (0, 1)


def odd(batch):
    return batch["id"].to_numpy() % 2 == 1


@pytest.mark.parametrize("options", [{}, {"transform": millrace.Filter(odd), "transform_batch_size": 1000}], ids=str)
def test_resumes_exactly_after_every_step(train, options):
    loader = Loader(train, batch_size=300, **options)
    states, steps = [loader.state_dict()], []
    for batch in loader:
        steps += ids([batch])
        states.append(json.loads(json.dumps(loader.state_dict())))
    second = ids(loader)
    for taken, state in enumerate(states):
        loader.load_state_dict(state)
        assert loader.state_dict() == state
        assert ids(loader) == (steps[taken:] or second)


def test_a_state_outlives_a_break_and_serves_pipebench(train, tmp_path):
    loader, whole = Loader(train), ids(Loader(train))
    assert len(list(islice(loader, 5))) == 5
    loader.save_state(tmp_path / "state.json")
    assert ids(cat(train, "--resume", tmp_path / "state.json")) == whole[5:]
    for resumed in (
        Loader(train, resume=tmp_path / "state.json"),
        Loader(train, resume=loader.state_dict()),
        pickle.loads(pickle.dumps(loader)),
    ):
        assert len(resumed) == len(whole) and ids(resumed) == whole[5:]


def test_set_epoch_respects_a_loaded_state(train):
    loader = Loader(train, epoch=1)
    list(islice(loader, 5))
    resumed, lengths = Loader(train, resume=loader.state_dict()), []
    for epoch in range(3):
        resumed.set_epoch(epoch)
        lengths.append(len(list(resumed)))
    assert lengths == [0, len(loader) - 5, len(loader)]
    resumed.set_epoch(7)
    assert ids(Loader(train, resume=resumed.state_dict())) == ids(Loader(train, epoch=7))


def test_a_refused_state_changes_nothing(train):
    loader, other = Loader(train), Loader(train, seed=9)
    with pytest.raises(millrace.Error, match="seed"):
        loader.load_state_dict(other.state_dict())
    with pytest.raises(millrace.UsageError, match="no Millrace state"):
        loader.load_state_dict({"weights": 1})
    assert ids(loader) == ids(Loader(train))


@pytest.mark.parametrize(
    "launcher",
    [
        {"RANK": "1", "WORLD_SIZE": "3"},
        {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "3"},
        {"JOB_COMPLETION_INDEX": "1", "WORLD_SIZE": "3"},
    ],
    ids=str,
)
def test_takes_its_rank_from_the_launcher(train, monkeypatch, launcher):
    expected = ids(Loader(train, rank=1, world_size=3))
    with monkeypatch.context() as patch:
        for name, value in launcher.items():
            patch.setenv(name, value)
        assert ids(Loader(train)) == expected
        assert len(flat(Loader(train, world_size=1))) == ROWS
    assert Loader(train).world_size == 1


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"batchsize": 1}, TypeError, "did you mean batch_size"),
        ({"shuffle": False}, TypeError, "no_shuffle=True"),
        ({"batch_size": 0}, ValueError, "batch_size is 0"),
        ({"batch_size": "8"}, ValueError, "batch_size must be of type int"),
        ({"columns": []}, ValueError, r"columns is \[\]"),
        ({"columns": ["lable"]}, millrace.Error, "lable"),
        ({"filter": "label <", "tail": "odd"}, ValueError, "(?s)tail.*\nfilter: at character"),
        ({"var_filter": "gene <"}, ValueError, "^var_filter: at character"),
        ({"split": "train=2"}, ValueError, "^split: the fraction"),
        ({"memory": "lots"}, ValueError, "not a size"),
        ({"world_size": 2}, ValueError, "no rank"),
        ({"epoch": -1}, ValueError, "count from 0"),
        ({"transform": [3]}, TypeError, "a transform is 3"),
        ({"resume": "absent.json"}, FileNotFoundError, "absent.json"),
    ],
    ids=str,
)
def test_refuses_wrong_options(train, options, kind, message):
    with pytest.raises(kind, match=message):
        Loader(train, **options)


def test_takes_pythons_own_values(train):
    files = sorted(train.iterdir())
    loader = Loader(files, batch_size=np.int64(50), split={"a": 0.5, "b": 0.5}, subset="a", columns="id", seed=None)
    assert ids(loader) == ids(Loader(train, batch_size=50, split="a=0.5,b=0.5", subset="a", columns=["id"]))
    with pytest.raises(FileNotFoundError, match="absent"):
        Loader(train / "absent")


def test_a_read_error_never_looks_like_the_end(train, tmp_path):
    steps = iter(Loader(shutil.copytree(train, tmp_path / "copy"), no_shuffle=True))
    os.truncate(tmp_path / "copy/part-2.parquet", 100)
    for _ in range(2):
        with pytest.raises(millrace.Error, match="part-2.parquet"):
            list(steps)


def test_is_an_arrow_stream(train):
    loader, expected = Loader(train), pq.read_table(train)
    assert pa.table(loader)["id"].to_pylist() == flat(Loader(train))
    assert pl.DataFrame(loader).sort("id")["name"].to_list() == expected["name"].to_pylist()
    assert duckdb.sql("select count(distinct id) from loader").fetchone() == (ROWS,)


def test_sql_runs_after_the_transforms(train):
    loader = Loader(train, transform=lambda b: {"n": b["id"]}, sql="select n + 1 as id from batch")
    assert sorted(flat(loader)) == list(range(1, ROWS + 1))


def test_reads_iceberg_at_the_states_snapshot(train, tmp_path):
    sql = pytest.importorskip("pyiceberg.catalog.sql")
    catalog = sql.SqlCatalog("lake", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=tmp_path.as_uri())
    catalog.create_namespace("db")
    rows = pq.read_table(train, columns=["id"])
    table = catalog.create_table("db.t", rows.schema)
    table.append(rows)
    source = f"iceberg+sqlite:///{tmp_path}/catalog.db/db.t"
    before = Loader(source)
    seen = flat(islice(before, 4))
    table.append(rows)
    after = Loader(source)
    assert after.plan["rows"] == 2 * ROWS
    assert after.snapshot == table.current_snapshot().snapshot_id
    assert Loader(source, snapshot=before.snapshot).plan["rows"] == ROWS
    after.load_state_dict(before.state_dict())
    assert after.snapshot == before.snapshot == table.snapshots()[0].snapshot_id
    assert sorted(seen + flat(after)) == list(range(ROWS))


def test_stats_name_the_bottleneck(train):
    starved = Loader(train, transform="sleep(call=40ms)", transform_batch_size=256, workers=1)
    list(starved)
    assert starved.stats()["verdict"]["bottleneck"] == "transform"
    assert "transform" in str(starved.stats())
    fed = Loader(train)
    for _ in fed:
        time.sleep(0.02)
    assert fed.stats()["verdict"]["bottleneck"] == "consumer"


def test_sizes_that_mix_badly_warn_at_opening(train):
    with pytest.warns(RuntimeWarning, match=r"mix sorted data badly.* without chunk_size= and window_size="):
        millrace.Loader(train, chunk_size=500, window_size=500).close()
    with warnings.catch_warnings(action="error"):
        millrace.Loader(train, world_size=8, rank=1).close()
