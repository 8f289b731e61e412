import traceback

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import torch
from conftest import ROWS, flat, ids
from millrace import Error, Filter, FlatMap, Loader, Map


def test_is_called_once_for_each_transform_batch(train):
    sizes = []

    def double(batch):
        sizes.append(len(batch))
        return {"id": pc.multiply(batch["id"], 2)}

    options = {"batch_size": 8, "read_batch_size": 8, "transform_batch_size": 2000, "epochs": 1}
    declared = Loader(train, transform=Map(double, schema=pa.schema({"id": pa.int32()})), **options)
    assert sorted(flat(declared)) == list(range(0, 2 * ROWS, 2))
    assert sorted(sizes) == [1000, 2000, 2000] and declared.schema.types == [pa.int32()]
    sizes.clear()
    assert Loader(train, transform=double, **options).schema.types == [pa.int64()]
    assert sizes == [256]


@pytest.mark.parametrize(
    "function",
    [
        lambda b: pa.record_batch({"id": b["id"], "x": [[[i, -i]] for i in b["id"].tolist()]}),
        lambda b: {"id": b["id"].tolist(), "x": b["id"].to_numpy()[:, None, None] * [1, -1]},
        lambda b: {"id": torch.tensor(b["id"].tolist()), "x": torch.tensor([[[i, -i]] for i in b["id"].tolist()])},
        lambda b: pl.DataFrame({"id": b["id"], "x": [[[i, -i]] for i in b["id"].tolist()]}),
    ],
    ids=["arrow", "numpy", "torch", "polars"],
)
def test_takes_what_a_function_returns(train, function):
    table = pa.table(Loader(train, transform=function, transform_batch_size=999))
    assert table["x"].to_pylist() == [[[i, -i]] for i in table["id"].to_pylist()] and len(table) == ROWS


def test_functions_and_builtins_run_in_the_order_given(train):
    def add(batch):
        return {"b": pc.add(batch["a"], 1)}

    loader = Loader(train, transform=["rename(id, a)", add, "rename(b, a)", add, "rename(b, id)"])
    assert sorted(flat(loader)) == list(range(2, ROWS + 2))


def test_filter_and_flat_map_change_the_row_count(train):
    late = Filter(lambda batch: pc.greater_equal(batch["id"], 4000))
    twice = FlatMap(lambda batch: pa.Table.from_batches([batch, batch]))
    loader = Loader(train, transform=[late, twice], no_shuffle=True, transform_batch_size=500)
    assert sorted(flat(loader)) == sorted(2 * list(range(4000, ROWS)))
    with pytest.raises(TypeError, match="no length"):
        len(loader)
    with pytest.raises(Error, match="equal steps"):
        Loader(train, transform=late, rank=0, world_size=2)
    with pytest.raises(Error, match="FlatMap"):
        list(Loader(train, transform=lambda batch: batch[1:]))


def test_random_numbers_follow_the_batch_and_not_the_thread(train):
    noise = Map(lambda batch, rng: {"id": rng.integers(1 << 60, size=len(batch))}, random=True)
    one, many = (Loader(train, transform=noise, transform_batch_size=100, workers=n) for n in (1, 8))
    first = flat(one)
    assert first == flat(many) and len(set(first + flat(one))) == 2 * ROWS


@pytest.mark.parametrize(("thrown", "caught"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_an_exception_arrives_in_place_with_its_traceback(train, thrown, caught):
    def fragile(batch):
        if batch["id"][0].as_py() == 1000:
            raise thrown("row 1000")
        return batch

    steps, seen = iter(Loader(train, transform=fragile, no_shuffle=True, batch_size=100, transform_batch_size=500)), []
    for _ in range(2):
        with pytest.raises(caught) as raised:
            for batch in steps:
                seen += ids([batch])
        text = "".join(traceback.format_exception(raised.value))
        assert 'raise thrown("row 1000")' in text and "rows 1000-1499" in text and len(seen) == 10


def test_an_output_that_leaves_its_schema_is_refused(train):
    def drifting(batch):
        return {"x": np.full(len(batch), 1 if len(batch) == 256 else 0.5)}

    with pytest.raises(ValueError, match="schema="):
        list(Loader(train, transform=drifting))
    with pytest.raises(TypeError, match="returned NoneType"):
        Loader(train, transform=lambda batch: None)
