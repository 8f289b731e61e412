import collections
import json
import pickle
import shutil
import subprocess

import millrace
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, ROWS, flat, ids
from millrace import Loader, Map, RowGenerator, Source
from millrace.torch import Dataset
from ranks import needs, on_ranks


def counts(batches, column="_source"):
    return collections.Counter(value for batch in batches for value in batch[column].tolist())


def test_a_dict_is_the_short_form_of_pipebenchs_blend(train, tiny):
    dataset = Dataset(
        {train: 0.7, str(tiny): 0.3}, weights={20: [1, 9]}, columns=["id", "emb"], steps=30, batch_size=10
    )
    batches = list(dataset)
    assert len(dataset) == len(batches) == 30
    assert (counts(batches[:20]), counts(batches[20:])) == ({0: 140, 1: 60}, {0: 10, 1: 90})
    assert [source["rows"] for source in dataset.stats()["sources"]] == [150, 150]
    assert [(source["rows"], source["drawn"]) for source in dataset.sources] == [(ROWS, 30), (81, 270)]

    flags = "--weights 0.7,0.3 --weights 20:1,9 --columns id,emb --steps 30 --batch-size 10"
    stream = subprocess.check_output([ROOT / "bin/pipebench", "cat", train, tiny, *flags.split()])
    assert ids(pa.ipc.open_stream(stream)) == ids(batches)


def test_sources_of_any_kind_have_their_own_options(train, stored):
    kinds = pa.array(["x", "y"] * 5).dictionary_encode()
    arrow_file = stored(pa.table({"id": pa.array(range(10), pa.int8()), "kind": kinds}))
    table = pa.table({"kind": pa.array(["z", "x"]).dictionary_encode(), "id": [7, 8], "extra": [1, 2]})
    sources = [Source(train, filter="id >= 4990", columns=["id"]), Source(arrow_file, filter=None), table]
    loader = Loader(sources, weights=np.array([10, 10, 1]), columns=["id", "kind"], filter="id = 7", row_ids=True)
    copy = pickle.loads(pickle.dumps(loader))
    rows = pa.table(loader)
    assert rows == pa.table(copy) and rows.column_names == ["id", "kind", "_row", "_source"]
    assert sorted(zip(*rows.select(["_source", "_row", "id", "kind"]).to_pydict().values(), strict=True)) == [
        *((0, i, i, None) for i in range(4990, 5000)),
        *((1, i, i, "xy"[i % 2]) for i in range(10)),
        (2, 0, 7, "z"),
    ]


def test_a_blends_subsets_are_fitted_alike(train, tiny):
    def fitted(subset):
        options = {"split": "train=0.8,val=0.2", "transform": "standardize(label)", "independent_fit": True}
        return Loader({train: 1, Source(tiny, split=None, subset=None): 1}, subset=subset, **options).fitted

    assert fitted("train") == fitted("val")


def test_a_click_log_downsampled_with_its_days_in_order(tmp_path):
    rows = np.arange(30_000)
    table = pa.table(
        {"id": rows, "label": (rows % 10 == 0).astype(int), "day": [f"2026-01-{30 - i % 3}" for i in rows]}
    )
    pq.write_to_dataset(table, tmp_path, partition_cols=["day"])
    options = {"sample": {"label = 0": 0.1}, "order_by": "day", "world_size": 2, "batch_size": 50}
    ranks = [list(Loader(tmp_path, rank=rank, **options)) for rank in range(2)]
    assert counts(ranks[0] + ranks[1], "label") == {0: 2700, 1: 3000}
    days = [sorted(a["day"].to_pylist() + b["day"].to_pylist()) for a, b in zip(*ranks, strict=True)]
    assert (every := [day for step in days for day in step]) == sorted(every)
    assert counts(Loader(tmp_path, balance="label"), "label") == {0: 15_000, 1: 15_000}


def noisy(batch, rng):
    lengths = pc.list_value_length(batch["tokens"]).to_numpy()
    masks = pa.ListArray.from_arrays(np.r_[0, lengths.cumsum()], rng.for_items(lengths).random(lengths.sum()) < 0.5)
    own = [rng[i].poisson(5) for i in range(len(batch))]
    return {"id": batch["id"], "noise": rng.normal(size=(len(batch), 2))[:, 1], "mask": masks, "own": own}


def test_rows_and_their_random_numbers_are_the_same_on_any_ranks(train, tiny):
    def global_batches(world_size, batch_size, **more):
        options = {"global_batch_size": 24, "steps": 10, "transform": Map(noisy, random=True), "batch_size": batch_size}
        steps = collections.defaultdict(list)
        for rank in range(world_size):
            loader = Loader({train: 1, tiny: 1}, rank=rank, world_size=world_size, **options | more)
            for number, batch in enumerate(loader):
                steps[number // loader.batches_per_step] += map(json.dumps, batch.to_pylist())
        return [sorted(rows) for rows in steps.values()]

    want = global_batches(1, None)
    assert len(want) == 10 and len({row for step in want for row in step}) == 240
    assert global_batches(3, 2) == global_batches(4, 6, transform_batch_size=7) == want
    assert global_batches(2, 4, skip_steps=6) == want[6:]


def test_a_row_generator_has_numpys_distributions_and_refuses_other_draws():
    n = 50_000
    rng, real = RowGenerator(np.arange(n, dtype=np.uint64)), np.random.default_rng(0)
    quantiles = np.linspace(0.05, 0.95, 19)
    for draw in [
        lambda g: g.random(n, np.float32),
        lambda g: g.uniform(-1, np.full(n, 3)),
        lambda g: g.normal(2, 0.5, (n, 3)),
        lambda g: g.standard_normal(n, np.float32),
        lambda g: g.integers(-500, 500, n, np.int16, endpoint=True) / 500,
        lambda g: g.integers(0, 2**64 - 1, n, np.uint64, endpoint=True) / 2**64,
        lambda g: g.choice(1000, n) / 1000,
        lambda g: g.choice([1.0, 2.0, 3.0], n, p=[0.22, 0, 0.78]),
    ]:
        got, want = draw(rng), draw(real)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert np.quantile(got, quantiles) == pytest.approx(np.quantile(want, quantiles), abs=0.06)
    assert abs(np.corrcoef(rng.random(n), rng.random(n))[0, 1]) < 0.02
    for wrong in lambda: rng.random(), lambda: rng.normal(size=5), lambda: rng.for_items([1]):
        with pytest.raises(ValueError, match="first dimension"):
            wrong()
    with pytest.raises(AttributeError, match=r"rng\[i\]"):
        rng.permutation(n)


def test_a_resume_changes_the_weights_and_the_data_only_on_request(tiny, train, tmp_path):
    grows = shutil.copytree(tiny, tmp_path / "grows")
    options = {"columns": ["id"], "batch_size": 10, "steps": 100}
    first = Loader({grows: 1}, **options)
    steps = iter(first)
    seen = flat(next(steps) for _ in range(4))
    state = first.state_dict()

    pq.write_table(pa.table({"id": range(81, 100)}), grows / "a-new-day.parquet")
    with pytest.raises(millrace.Error, match="(?s)was not among the sources.*new_weights=True.*new_data=True"):
        Loader({train: 1, grows: 1}, resume=state, **options)
    second = Loader({train: 1, grows: 1}, new_weights=True, new_data=True, **options)
    second.load_state_dict(state)
    rest = pa.table(second).filter(pc.field("_source") == 1)["id"].to_pylist()
    assert sorted(seen + rest[:60]) == list(range(100)) == sorted(rest[60:160])


def test_wrong_blends_get_one_clear_error(tiny, stored):
    text_ids = stored(pa.table({"id": ["a"]}))
    for source, options, error, message in [
        ([tiny, tiny], {"weights": [1]}, millrace.UsageError, "1 weight for 2 sources"),
        ({tiny: -1}, {}, millrace.UsageError, "a weight is -1"),
        ({tiny: "1"}, {}, TypeError, "a weight is of type str"),
        ({tiny: 1}, {"weights": [1]}, TypeError, "may only change them"),
        ([tiny], {"weights": {tiny: 1}}, TypeError, "give that dict as the source"),
        ({tiny: 1, Source(tiny, filter="id < 0"): 1}, {}, millrace.Error, "tiny #1: no rows are selected"),
        ([tiny, pa.table({"id": pa.array([], pa.int8())})], {"weights": [1, 1]}, millrace.Error, "has no rows"),
        ({tiny: 1, text_ids: 1}, {}, millrace.Error, 'table.arrow: column "id" is string, but int64 in .*tiny'),
        (tiny, {"global_batch_size": 10, "batch_size": 4}, millrace.UsageError, "a batch size that divides 10"),
        (tiny, {"sample": "label = 0"}, millrace.UsageError, "does not start with a rate"),
    ]:
        with pytest.raises(error, match=message) as raised:
            Loader(source, **options)
        assert "\n" not in str(raised.value)
    with pytest.raises(TypeError, match="a Source has no option 'seed'; give it to the loader"):
        Source(tiny, seed=1)


@needs("transformers")
def test_the_trainer_resumes_a_global_batch_on_other_ranks(tiny, tmp_path):
    def updates(ranks, accumulate, **options):
        data = {"global_batch_size": 16, "batch_size": 16 // ranks // accumulate}
        options |= {"dataset_options": data, "gradient_accumulation_steps": accumulate, "eval_strategy": "no"}
        rows = collections.defaultdict(list)
        for records in on_ranks("trainer.train", tiny, tmp_path, ranks=ranks, **options):
            for number, batch in enumerate(records["train"]):
                rows[number // accumulate] += batch
        return [sorted(update) for update in rows.values()]

    loader = Loader(tiny, global_batch_size=16)
    want = [sorted(step) for _ in range(3) for step in ids(loader)]
    assert updates(1, 2, die_after=16, killed=True) == want[:8]
    assert updates(2, 4, resume=True) == want[8:]
    options = {"dataset_options": {"global_batch_size": 16}, "gradient_accumulation_steps": 3}
    on_ranks("trainer.refused_resume", tiny, tmp_path, "a global batch takes 2 batches of 8", ranks=1, **options)
