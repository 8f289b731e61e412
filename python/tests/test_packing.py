"""Packing, against plain NumPy on files from several writers."""

import collections
import json

import duckdb
import millrace
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from millrace import Loader
from millrace.torch import Dataset, padding_free
from ranks import needs

EOS = 1


def random_documents(rng, rows, longest, dtype=np.int32):
    """Return documents, some null and some empty, whose tokens are at least 2."""
    lengths = np.minimum(rng.geometric(rng.uniform(2, 8) / longest, rows), longest) * (rng.random(rows) > 0.05)
    tokens = [rng.integers(2, min(np.iinfo(dtype).max, 50_000), n, dtype) for n in lengths]
    return [None if rng.random() < 0.05 else document for document in tokens]


def write(table, folder, rng, writer):
    group, path = int(rng.integers(1, len(table))), folder / "0.parquet"
    if writer == "polars":
        polars.from_arrow(table).write_parquet(path, row_group_size=group, data_page_size=500)
    elif writer == "duckdb":
        duckdb.from_arrow(table).write_parquet(str(path))
    elif writer == "export":
        millrace.export(table, folder / "out")
    elif writer == "arrow":
        with pa.ipc.new_file(folder / "0.arrow", table.schema) as out:
            out.write_table(table, group)
    else:
        options = {"data_page_size": int(rng.integers(20, 3000)), "write_batch_size": 16, "row_group_size": group}
        options |= {"compression": rng.choice(["none", "snappy", "zstd", "gzip"]), "use_dictionary": rng.random() < 0.5}
        options |= {"data_page_version": rng.choice(["1.0", "2.0"]), "write_statistics": bool(rng.random() < 0.8)}
        pq.write_table(table[: len(table) // 3], path, **options)
        pq.write_table(table[len(table) // 3 :], folder / "1.parquet", **options)
    return table if writer == "memory" else folder


def matrix(rows, name):
    return rows[name].combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(len(rows), -1)


def elastic_epoch(source, rng, **options):
    """Return an epoch's rows from all ranks, in stored order. It is cut and resumed on random world sizes."""
    state, batches = None, []
    while state is None or state["epoch"] == 0:
        world_size, steps = int(rng.integers(1, 5)), int(rng.integers(2, 40))
        for rank in range(world_size):
            loader = Loader(source, rank=rank, world_size=world_size, resume=state, row_ids=True, tail="pad", **options)
            batches += [batch for _, batch in zip(range(steps), loader, strict=False)]
        state = loader.state_dict()
    rows = pa.Table.from_batches(batches)
    rows = rows.filter(~rows["_padding"].to_numpy()).sort_by("_row")
    assert rows["_row"].to_pylist() == list(range(loader.plan["rows"]))
    return rows


def reference_concat(documents, length, eos):
    whole = [
        np.append(d, np.array([] if eos is None else [eos], d.dtype)) for d in documents if d is not None and len(d)
    ]
    tokens, owner = np.concatenate(whole), np.repeat(np.arange(len(whole)), list(map(len, whole)))
    padding = -len(tokens) % length
    tokens = np.pad(tokens, (0, padding), constant_values=eos or 0).reshape(-1, length)
    owner = np.pad(owner, (0, padding), constant_values=-1).reshape(-1, length)
    segments = np.where(owner < 0, 0, owner - owner[:, :1] + 1)
    positions = np.array([[np.sum(row[:i] == row[i]) for i in range(length)] for row in owner]) * (owner >= 0)
    return tokens, positions, segments


WRITERS = ["pyarrow"] * 7 + ["polars", "duckdb", "export", "arrow", "memory"]
WIDTHS = [np.int32, np.uint16, np.int64, np.uint8, np.int8, np.uint64, np.int16, np.uint32]


@pytest.mark.parametrize("seed", range(len(WRITERS)))
def test_concat_is_numpys(tmp_path, seed):
    rng, dtype = np.random.default_rng(seed), WIDTHS[seed % len(WIDTHS)]
    documents = random_documents(rng, 300, 100, dtype)
    lists = (pa.large_list if seed % 3 == 1 else pa.list_)(pa.from_numpy_dtype(dtype))
    source = write(pa.table({"id": range(300), "t": pa.array(documents, lists)}), tmp_path, rng, WRITERS[seed])
    length, eos = int(rng.choice([7, 32, 150])), EOS if seed % 2 else None
    options = {"pack": "t", "pack_length": length, "pack_eos": eos, "batch_size": 8, "window_size": 40, "chunk_size": 3}
    for condition, kept in (
        (None, documents),
        ("id not between 40 and 99 and len(t) != 5", documents[:40] + documents[100:]),
    ):
        kept = [d for d in kept if d is not None and (condition is None or len(d) != 5)]
        rows = elastic_epoch(source, rng, filter=condition, **options)
        assert rows.column_names == ["t", "position_ids", "segment_ids", "_row", "_padding"]
        for name, want in zip(rows.column_names, reference_concat(kept, length, eos), strict=False):
            np.testing.assert_array_equal(matrix(rows, name), want)
        assert matrix(rows, "t").dtype == dtype


def pieces_of(rows, name):
    """Return the items of each piece, by the id of its document."""
    pieces = collections.defaultdict(list)
    for ids, items, segments in zip(
        rows["id"].to_pylist(), matrix(rows, name), matrix(rows, "segment_ids"), strict=True
    ):
        assert segments.max() == len(ids)
        for number, document in enumerate(ids, 1):
            pieces[document].append(items[segments == number].tolist())
    return pieces


@pytest.mark.parametrize(("seed", "overflow"), list(enumerate(["split", "truncate", "drop"] * 2)))
def test_fit_has_each_document_once(tmp_path, seed, overflow):
    rng, length = np.random.default_rng(seed), 64
    documents = random_documents(rng, 2500, 150)
    table = pa.table({"id": range(2500), "t": pa.array(documents, pa.list_(pa.int32()))})
    source, end = write(table, tmp_path, rng, "pyarrow"), [EOS] * (seed // 3)
    options = {
        "pack": "t",
        "pack_length": length,
        "pack_mode": "fit",
        "pack_eos": EOS if end else None,
        "columns": ["t", "id"],
    }
    whole = {i: d.tolist() + end for i, d in enumerate(documents) if d is not None and len(d)}
    too_long = [len(tokens) for tokens in whole.values() if len(tokens) > length]
    lost = {"split": 0, "truncate": sum(too_long) - length * len(too_long), "drop": sum(too_long)}
    message = f"{len(too_long)} of .* split, .* truncate, which loses {lost['truncate']:,} tokens, .* {lost['drop']:,}"
    with pytest.raises(millrace.Error, match=message):
        Loader(source, **options)

    rows = elastic_epoch(source, rng, pack_overflow=overflow, batch_size=16, window_size=200, chunk_size=2, **options)
    want = {i: sorted(t[at : at + length] for at in range(0, len(t), length)) for i, t in whole.items()}
    if overflow != "split":
        want = {i: [t[:length]] for i, t in whole.items() if overflow == "truncate" or len(t) <= length}
    assert {i: sorted(pieces) for i, pieces in pieces_of(rows, "t").items()} == want
    assert all(p == list(range(len(p))) for pieces in pieces_of(rows, "position_ids").values() for p in pieces)
    [counts] = Loader(source, pack_overflow=overflow, **options).packing
    assert (counts["lost_tokens"], counts["padding_tokens"]) == (
        lost[overflow],
        np.sum(matrix(rows, "segment_ids") == 0),
    )
    assert counts["padding_tokens"] < 0.03 * counts["tokens"]


def test_labels_and_masks_are_packed_alongside():
    table = pa.table(
        {
            "input_ids": [[5, 6, 7], None, [8, 9]],
            "labels": [[-100, 6, 7], [], [8, -100]],
            "mask": [[False, True, True], None, [True, False]],
            "weight": pa.array([[0, 0.5, 2], [], [1, 0]], pa.list_(pa.float32())),
            "text": ["a", "b", "c"],
            "emb": pa.array([[1, 2]] * 3, pa.list_(pa.float32(), 2)),
        }
    )
    options = {"pack": "input_ids", "pack_length": 5, "pack_eos": 2, "no_shuffle": True}
    [batch] = Dataset(table, pack_fill={"weight": -1}, **options)
    assert {name: np.asarray(value).tolist() for name, value in batch.items()} == {
        "input_ids": [[5, 6, 7, 2, 8], [9, 2, 2, 2, 2]],
        "labels": [[-100, 6, 7, 2, 8], [-100, -100, -100, -100, -100]],
        "mask": [[False, True, True, True, True], [False] * 5],
        "weight": [[0, 0.5, 2, 2, 1], [0, 0, -1, -1, -1]],
        "position_ids": [[0, 1, 2, 3, 0], [0, 1, 0, 0, 0]],
        "segment_ids": [[1, 1, 1, 1, 2], [1, 1, 0, 0, 0]],
        "cu_seqlens": [0, 4, 5, 7, 10],
        "max_seqlen": 4,
    }
    assert batch["cu_seqlens"].dtype == torch.int32 and type(batch["max_seqlen"]) is int
    assert pa.table(Loader(table, columns=["input_ids", "text"], **options))["text"].to_pylist() == [["a", "c"], ["c"]]
    unsigned = pa.array([[3]], pa.list_(pa.uint16()))
    [batch] = Dataset(pa.table({"input_ids": unsigned, "labels": unsigned}), **options)
    assert batch["labels"].tolist() == [[3, 2, -100, -100, -100]]


def test_each_step_has_its_own_boundaries():
    table = pa.table({"t": pa.array(random_documents(np.random.default_rng(0), 3000, 50), pa.list_(pa.int32()))})
    for batch in Dataset(table, pack="t", pack_length=64, pack_mode="fit", batch_size=3):
        lengths = [int(n) for row in batch["segment_ids"] for n in row.unique_consecutive(return_counts=True)[1]]
        assert (batch["cu_seqlens"].diff().tolist(), batch["max_seqlen"]) == (lengths, max(lengths))
        assert batch["cu_seqlens"][0] == 0


@needs("transformers")
def test_a_hugging_face_model_sees_each_document_alone():
    import transformers

    documents = [[5, 6, 7], [8, 9], [10, 11, 12, 13], [14, 15]]
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=16, initializer_range=0.5, **sizes))
    [packed] = Dataset(
        pa.table({"input_ids": documents}), pack="input_ids", pack_length=7, pack_mode="fit", collate=padding_free
    )
    in_order = [piece.tolist() for piece in packed["input_ids"][0].split(packed["cu_seq_lens_q"].diff().tolist())]
    assert sorted(in_order) == documents
    want = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)([{"input_ids": d} for d in in_order])
    for name, value in want.items():
        torch.testing.assert_close(packed[name], value)
    alone = torch.cat([model(torch.tensor([document])).logits for document in in_order], 1)
    torch.testing.assert_close(model(**packed).logits, alone)


def test_a_blend_of_packs_has_shares_of_tokens():
    short, long = pa.table({"t": [[1] * 3] * 500}), pa.table({"t": pa.array([[2] * 90] * 50, pa.list_(pa.uint8()))})
    rows = pa.table(Loader([short, long], weights=[1, 3], pack="t", pack_length=10, global_batch_size=8, steps=50))
    assert np.bincount(matrix(rows, "t").ravel()).tolist() == [0, 1000, 3000]
    assert set(matrix(rows, "segment_ids").max(1)[matrix(rows, "t")[:, 0] == 1]) == {4}


def test_wrong_packs_get_one_clear_error(tmp_path):
    table = pa.table({"t": pa.array([[1, 2], [3]], pa.list_(pa.uint8())), "tags": [[1], [2]], "text": ["a", "b"]})
    pq.write_table(pa.table({"t": [[1, None], [2]]}), tmp_path / "nulls.parquet")
    for source, options, message in [
        (table, {"pack": "text"}, "name a column of lists of integers"),
        (table, {"pack": "tokens"}, 'the columns are \\["t" "tags" "text"\\]'),
        (table, {"pack_length": None}, "pack_length= is 0"),
        (table, {"pack": None}, "no column of tokens"),
        (table, {"pack_eos": 50256}, "which the uint8 of"),
        (table, {"pack_fill": {"t": 0.5}}, "its uint8 cannot hold"),
        (table, {"pack_fill": {"text": 1}}, "no packed column"),
        (table, {"pack_overflow": "drop"}, 'is for pack_mode="fit"'),
        (table, {}, 'has 1 items in "tags" for 2 tokens, .* leave it out with columns='),
        (pa.table({"t": pa.array([[], None], pa.list_(pa.int8()))}), {}, "nothing to pack"),
        (pa.table({"t": [[1, None]]}), {}, "a null inside a list"),
        (tmp_path, {}, "a list may hold nulls"),
    ]:
        with pytest.raises(millrace.Error, match=message) as raised:
            list(Loader(source, **{"pack": "t", "pack_length": 4} | options))
        assert "\n" not in str(raised.value)
    state = Loader(table, columns="t", pack="t", pack_length=4).state_dict()
    with pytest.raises(millrace.Error, match='pack-eos is "7", but was ""'):
        Loader(table, columns="t", pack="t", pack_length=4, pack_eos=7, resume=state)


def test_a_saved_index_is_only_for_its_own_data(tmp_path):
    path, index = tmp_path / "t.parquet", tmp_path / "new" / "index.json"
    pq.write_table(pa.table({"t": [[1] * n for n in range(40)]}), path)
    options = {"pack": "t", "pack_length": 30, "pack_mode": "fit", "pack_index": index}
    with pytest.raises(millrace.Error, match="cannot fit"):
        Loader(path, **options)
    options["pack_overflow"] = "split"
    assert pa.table(Loader(path, **options)) == pa.table(Loader(path, **options))
    saved = index.read_text()
    for change, message in ({"pack_length": 31}, "other options"), ({"filter": "len(t) > 3"}, "other selected rows"):
        with pytest.raises(millrace.Error, match=message):
            Loader(path, **options | change)
    for damaged in "", saved[:-9], json.dumps(json.loads(saved) | {"counts": [[1] * 6]}):
        index.write_text(damaged)
        with pytest.raises(millrace.Error, match="damaged.*delete it"):
            Loader(path, **options)


@pytest.mark.parametrize("options", [{"batch_size": 32}, {"global_batch_size": 64, "batch_size": 8, "lanes": 4}])
def test_batches_of_similar_length_keep_every_promise(tmp_path, options):
    rng = np.random.default_rng(0)
    lengths = np.clip(rng.lognormal(4, 0.8, 20_001), 4, 500).astype(np.int32)
    tokens = pa.ListArray.from_arrays(np.r_[0, lengths.cumsum()], np.ones(lengths.sum(), np.int8))
    pq.write_table(pa.table({"id": range(len(lengths)), "t": tokens}), tmp_path / "t.parquet", row_group_size=1000)
    state, batches = None, []
    for world_size, steps in (2, 40), (4, 24), (1, 10_000):
        taken = []
        for rank in range(world_size):
            loader = Loader(
                tmp_path, columns="id", group_by_length="t", rank=rank, world_size=world_size, resume=state, **options
            )
            taken.append([batch["id"].to_numpy() for _, batch in zip(range(steps), loader, strict=False)])
        assert len(set(map(len, taken))) == 1
        state, batches = loader.state_dict(), batches + [batch for rank in taken for batch in rank]
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    longest = np.array([lengths[batch].max() for batch in batches])
    assert lengths.sum() / np.dot(longest, list(map(len, batches))) > 0.9
    last = longest[-100 * loader.batches_per_step :: loader.batches_per_step]
    assert abs(np.corrcoef(last[1:], last[:-1])[0, 1]) < 0.3
    again = {frozenset(batch["id"].to_pylist()) for batch in loader}
    assert len(again & set(map(frozenset, batches))) < len(batches) / 20
