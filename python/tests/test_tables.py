import copy
import datetime
import decimal
import gc
import itertools
import pickle
import time
import weakref

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import torch
from conftest import ROWS, flat, ids, run
from millrace import Error, Loader
from millrace.torch import Dataset


@pytest.fixture(scope="module")
def table(train):
    return pq.read_table(train)


@pytest.fixture(scope="module")
def datasets():
    module = pytest.importorskip("datasets")
    module.disable_progress_bars()
    return module


def rechunk(table, seed):
    """Cut a table at random rows, twice at one of them, into chunks that have memory of their own."""
    cuts = sorted([0, 7, 7, *np.random.default_rng(seed).integers(len(table), size=20), len(table)])
    return pa.concat_tables(table.take(np.arange(lo, hi)) for lo, hi in itertools.pairwise(cuts))


KINDS = {
    "table": lambda table: table,
    "batch": lambda table: table.combine_chunks().to_batches()[0],
    "reader": lambda table: table.to_reader(),
    "duckdb": lambda table: duckdb.connect().from_arrow(table),
    "pandas": lambda table: table.to_pandas(),
    "polars": pl.from_arrow,
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_table_gives_its_rows_and_resumes(table, kind):
    loader = Loader(KINDS[kind](table), batch_size=100)
    assert pa.table(loader).sort_by("id").to_pydict() == table.to_pydict()
    steps = iter(loader)
    first = ids(itertools.islice(steps, 7))
    state, pickled, copied = loader.state_dict(), pickle.dumps(loader), copy.deepcopy(loader)
    rest = ids(steps)
    assert sorted(itertools.chain(*first, *rest)) == list(range(ROWS)) and first[0] != sorted(first[0])
    loader.load_state_dict(state)  # a reader has been read by now
    assert ids(loader) == ids(pickle.loads(pickled)) == ids(copied) == rest


def test_columns_filters_splits_and_ranks(table):
    options = {"columns": ["label", "id"], "filter": "name is not null", "split": {"a": 0.7, "b": 0.3}, "world_size": 3}
    shares = [pa.table(Loader(table, subset=subset, rank=rank, **options)) for subset in "ab" for rank in range(3)]
    assert pa.concat_tables(shares).sort_by("id") == table.drop_null().select(["label", "id"])
    assert len(shares[0]) == pytest.approx(0.7 * len(table.drop_null()) / 3, rel=0.05)
    assert Loader(table, columns=["*e*"]).schema.names == ["label", "emb", "tokens", "name"]
    with pytest.raises(Error, match="labl"):
        Loader(table, columns=["labl"])


@pytest.mark.parametrize("options", [{}, {"window_size": 500}, {"split": "a=0.5,b=0.5", "subset": "a"}])
def test_chunks_change_neither_the_order_nor_the_state(table, options):
    def with_codes(table):
        chunks = [chunk.dictionary_encode() for chunk in table["name"].chunks]
        return table.append_column("coded", pa.chunked_array(chunks))

    longer = pa.concat_tables([table[:3], table, table[:5]]).combine_chunks()
    forms = [table.combine_chunks(), rechunk(table, 1), rechunk(table, 2), longer[3:-5]]
    loaders = [Loader(with_codes(form), rank=1, world_size=2, **options) for form in forms]
    for loader in loaders[1:]:
        assert loader.plan == loaders[0].plan and loader.state_dict() == loaders[0].state_dict()
    epochs = [pa.table(loader).to_pydict() for loader in loaders]
    assert all(epoch == epochs[0] for epoch in epochs) and epochs[0]["coded"] == epochs[0]["name"]


def test_a_state_from_other_rows_is_refused(table):
    changed = table.set_column(1, "label", pc.if_else(pc.equal(table["id"], 1234), 3, table["label"]).cast("int32"))
    with pytest.raises(Error, match="data has changed"):
        Loader(changed, resume=Loader(table).state_dict())


def test_every_type_comes_back_from_slices():
    rows = range(300)
    columns = {
        "id": pa.array(rows),
        "bool": pa.array([None if i % 5 == 0 else i % 2 == 0 for i in rows]),
        "null": pa.nulls(300),
        "half": pa.array(np.arange(300, dtype=np.float16)),
        "decimal": pa.array([decimal.Decimal(i) / 4 for i in rows]),
        "time": pa.array([datetime.datetime(2020, 1, 1 + i % 28, tzinfo=datetime.UTC) for i in rows]),
        "view": pa.array([None if i % 9 == 0 else "long text " * (i % 4) for i in rows], pa.string_view()),
        "struct": pa.array([None if i % 7 == 0 else {"a": i, "b": {"c": [str(i)]}} for i in rows]),
        "map": pa.array([[("k", i)] * (i % 2) for i in rows], pa.map_(pa.string(), pa.int32())),
        "coded": pa.array([[str(i % 3)] for i in rows], pa.list_(pa.dictionary(pa.int8(), pa.string()))),
        "coded_null": pc.dictionary_encode([None if i % 4 == 0 else str(i % 3) for i in rows], "encode"),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(1800).reshape(300, 2, 3)),
    }
    whole = pa.table(columns)
    table = pa.concat_tables([whole[3:101], whole[101:290]])
    for no_shuffle in (False, True):
        got = pa.table(Loader(table, no_shuffle=no_shuffle))
        assert got.drop_columns("coded").schema == table.drop_columns("coded").schema  # decoded, as from a file
        assert sorted(got.to_pylist(), key=lambda row: row["id"]) == table.to_pylist()


def test_an_empty_table_is_like_an_empty_file(table, stored):
    def outcome(source):
        try:
            return ids(Loader(source))
        except Error as error:
            return str(error)

    assert outcome(table[:0]) == outcome(stored(table[:0]))


@pytest.mark.parametrize("no_shuffle", [False, True])
def test_writing_to_a_tensor_leaves_the_table_alone(no_shuffle):
    values = np.ones((1000, 64))
    table = pa.table({"x": values[:, 0].copy(), "wide": pa.FixedSizeListArray.from_arrays(values.ravel(), 64)})
    dataset = Dataset(table, no_shuffle=no_shuffle)
    for _ in range(2):
        for step in dataset:
            assert torch.all(step["x"] == 1) and torch.all(step["wide"] == 1)
            step["x"].zero_()
            step["wide"].zero_()


def test_a_data_frame_as_pandas_means_it():
    frame = pd.DataFrame({0: [1.5, np.nan, 3.5], "kind": pd.Categorical(["b", "a", "b"]), "mixed": [1, "x", None]})
    with pytest.raises(ValueError, match=r"'mixed'.*columns="):
        Loader(frame)
    assert pa.table(Loader(frame, columns=["0"], filter="kind = 'a'")).to_pydict() == {"0": [None]}
    frame = frame.drop(columns="mixed")
    assert Loader(frame.iloc[[2, 0]]).schema.names == ["0", "kind"]
    named = frame.set_axis(pd.RangeIndex(100, 103, name="uid"))
    assert pa.table(Loader(named, filter="uid > 100", no_shuffle=True))["uid"].to_pylist() == [101, 102]


@pytest.mark.skipif(int(pd.__version__.split(".")[0]) < 3, reason="older versions do not copy on write")
def test_a_later_change_to_a_data_frame_is_not_seen():
    frame = pd.DataFrame({"id": np.arange(100)})
    loader = Loader(frame, no_shuffle=True)
    frame.loc[5, "id"] = -1
    assert flat(loader) == list(range(100))


def test_dropping_a_loader_frees_its_table():
    values = np.arange(1000)
    alive = weakref.ref(values)
    loader = Loader(pa.table({"id": values, "kind": pc.dictionary_encode(["a", "b"] * 500)}), columns=["kind", "id"])
    del values
    assert sorted(flat(loader)) == list(range(1000)) and alive() is not None
    del loader
    deadline = time.monotonic() + 10
    while alive() is not None and time.monotonic() < deadline:
        gc.collect()
    assert alive() is None


def test_exit_with_a_table_in_use_and_no_other_package_imported():
    code = """
        import sys, millrace, numpy, pyarrow as pa
        def open_one():  # pyarrow.array would import pandas
            column = pa.Array.from_buffers(pa.int64(), 500_000, [None, pa.py_buffer(numpy.arange(500_000))])
            return millrace.Loader(pa.RecordBatch.from_arrays([column], ["id"]), window_size=1000)
        steps, closed = iter(open_one()), open_one()
        print(len(next(steps)), sys.modules.keys() & {"pandas", "polars", "datasets", "pyiceberg", "torch"})
        closed.close()
    """
    assert run(code) == "128 set()\n"


def test_exit_while_other_threads_open_tables():
    code = """
        import contextlib, threading, time, millrace, numpy, pyarrow
        table, opened = pyarrow.table({"id": numpy.arange(50_000)}), threading.Event()
        def loop():
            while True:
                with contextlib.suppress(millrace.Error):
                    next(iter(millrace.Loader(table)))
                    opened.set()
        for _ in range(3):
            threading.Thread(target=loop, daemon=True).start()
        opened.wait()
        time.sleep(0.1)
    """
    assert run(code) == ""


def test_a_dataset_gives_the_rows_that_datasets_does(datasets, table, tmp_path):
    datasets.Dataset(table).save_to_disk(tmp_path / "saved", num_shards=3)
    saved = datasets.load_from_disk(tmp_path / "saved")
    picked = saved.shuffle(seed=1).select([5, 5, *range(100, 4000)]).filter(lambda row: row["id"] % 3 > 0)
    mapped = picked.map(lambda row: {"twice": 2 * row["id"]}).rename_column("name", "text").shuffle(seed=2)
    joined = datasets.concatenate_datasets([picked, saved.select(range(10, 20))])
    for dataset in saved, saved.select(range(10, 2000)), picked, mapped, joined:
        assert pa.table(Loader(dataset, no_shuffle=True)).to_pydict() == dataset[:]
        assert sorted(flat(Loader(dataset, filter="label = 1"))) == sorted(i for i in dataset["id"] if i // 1250 == 1)

    loader = Loader(picked)
    assert len(pickle.dumps(loader)) < table.nbytes / 10
    assert flat(pickle.loads(pickle.dumps(loader))) == flat(Loader(picked.flatten_indices())) == flat(loader)
    with pytest.raises(Error, match="data has changed"):
        Loader(picked.shuffle(seed=3), resume=loader.state_dict())
    assert Loader(picked.with_format("torch", columns=["label"])).schema.names == ["label"]
    with pytest.raises(Error, match="no rows"):
        Loader(picked.filter(lambda row: False))


def test_a_mapped_dataset_is_not_loaded(datasets, tmp_path):
    chunk = pa.record_batch({"x": pa.FixedSizeListArray.from_arrays(np.zeros(1 << 24, np.uint8), 1 << 14)})
    with pa.ipc.new_stream(tmp_path / "large.arrow", chunk.schema) as writer:
        for _ in range(20):
            writer.write_batch(chunk)
    dataset = datasets.Dataset.from_file(str(tmp_path / "large.arrow")).shuffle(seed=0, keep_in_memory=True)
    process = pytest.importorskip("psutil").Process()
    Loader(pa.table({"x": [1]}))

    def private_bytes():
        return process.memory_info().rss - process.memory_info().shared

    before = private_bytes()
    loader = Loader(dataset, window_size=256, batch_size=16)
    assert len(next(iter(loader))) == 16 and len(loader) == 20 * 1024 // 16
    assert private_bytes() - before < dataset.data.nbytes / 3


def test_a_dataset_dict_needs_a_subset(datasets, table):
    parts = datasets.Dataset(table).train_test_split(0.1, seed=0)
    assert flat(Loader(parts, subset="test", no_shuffle=True)) == list(parts["test"]["id"])
    assert len(flat(Loader(datasets.DatasetDict(train=parts["train"])))) == 4500
    for options in {}, {"subset": "val"}, {"subset": "train", "split": "train=0.9,val=0.1"}:
        with pytest.raises(ValueError, match=r"\['train', 'test'\]"):
            Loader(parts, **options)
    with pytest.raises(TypeError, match="streaming=True"):
        Loader(parts["test"].to_iterable_dataset())
    with pytest.raises(ValueError, match="transform="):
        Loader(parts["test"].with_transform(lambda rows: rows))


@pytest.mark.parametrize("options", [{}, {"filter": "weight > 0", "columns": ["animal", "weight"]}])
def test_the_subsets_of_a_dataset_dict_are_fitted_alike(datasets, options):
    parts = datasets.DatasetDict(
        val=datasets.Dataset.from_dict({"animal": ["emu"], "weight": [5.0]}),
        train=datasets.Dataset.from_dict({"animal": ["dog", "cat"], "weight": [1.0, 3.0]}),
        test=datasets.Dataset.from_dict({"weight": [9.0]}),
    )
    options = options | {"transform": ["encode_labels(animal)", "standardize(weight)"], "no_shuffle": True}
    got = [pa.table(Loader(parts, subset=subset, **options)).to_pydict() for subset in ("val", "train")]
    assert got == [{"animal": [2], "weight": [3]}, {"animal": [1, 0], "weight": [-1, 1]}]


def test_row_ids_count_the_rows_of_a_dataset(datasets, table):
    dataset = datasets.Dataset(table).shuffle(seed=0)
    got = pa.table(Loader(dataset, row_ids=True, filter="label = 2"))
    assert dataset[got["_row"].to_pylist()]["id"] == got["id"].to_pylist() and len(got) == ROWS // 4


def test_an_iceberg_table_is_read_at_its_snapshot(tmp_path):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("test", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=tmp_path.as_uri())
    catalog.create_namespace("db")
    events = catalog.create_table("db.events", pa.schema({"id": pa.int64()}))
    events.append(pa.table({"id": range(500)}))
    first, loader = events.current_snapshot().snapshot_id, Loader(events, filter="id >= 100")
    stale = catalog.load_table("db.events")
    events.append(pa.table({"id": range(500, 600)}))

    assert sorted(flat(Loader(events))) == list(range(600))
    for source, options in (stale, {}), (events, {"snapshot": first}):
        assert sorted(flat(Loader(source, **options))) == list(range(500))
    resumed = Loader(events, filter="id >= 100", resume=loader.state_dict())
    assert flat(pickle.loads(pickle.dumps(loader))) == flat(resumed) == flat(loader)
    with pytest.raises(TypeError, match="the table itself"):
        Loader(events.scan(row_filter="id < 5"))


def test_a_source_that_would_lose_its_order_or_meaning_is_refused(train, table):
    files = sorted(train.iterdir())
    for source, message in [
        ({"id": [1, 2]}, "pyarrow.table"),
        ([(files[0], 0.7), (files[1], 0.3)], "of type tuple"),
        (set(files), "order differs"),
        (frozenset(files), "order differs"),
        ([table, table], "join the tables"),
        (np.zeros((3, 2)), "of type ndarray"),
        (pl.from_arrow(table).lazy(), "collect"),
        (pyarrow.dataset.dataset(train), "to_table"),
        (Loader(train), "one rank's share"),
        (torch.utils.data.TensorDataset(torch.ones(3)), "location of its files"),
    ]:
        with pytest.raises(TypeError, match=message):
            Dataset(source)
    for options in {"transform": {"log1p(id)", "drop(id)"}}, {"columns": {"id": "key"}}:
        with pytest.raises(TypeError, match="give a list"):
            Loader(train, **options)
    for ordered in dict.fromkeys(files).keys(), iter(files), pd.Series(map(str, files)):
        assert flat(Loader(ordered, no_shuffle=True)) == list(range(ROWS))
