"""The Python examples of the manual, as they are printed."""

import json
import os
import re
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from conftest import ROOT, run, write_train
from millrace.torch import Dataset
from ranks import needs, on_ranks


def examples(page):
    """Return a page's Python examples, by the heading above each."""
    sections = re.split(r"^#+ (?=.*\n\n)", (ROOT / "docs" / page).read_text(), flags=re.MULTILINE)
    found = (
        (section.partition("\n")[0], re.findall(r"```python\n(.*?)```", section, re.DOTALL)) for section in sections
    )
    return {heading: "\n".join(blocks) for heading, blocks in found if blocks}


FRAMEWORKS = [
    pytest.param("Trainer", 9, marks=needs("transformers")),
    pytest.param("accelerate", 6, marks=needs("accelerate")),
    pytest.param("Lightning", 6, marks=needs("lightning")),
    pytest.param("torch.distributed.checkpoint", 20),
    pytest.param("StatefulDataLoader", 6, marks=needs("torchdata")),
]


def test_no_example_is_left_out():
    assert list(examples("frameworks.md")) == [case.values[0] for case in FRAMEWORKS]


@pytest.mark.parametrize(("heading", "steps"), FRAMEWORKS)
def test_an_example_trains_and_then_finds_its_checkpoint(tmp_path, heading, steps):
    write_train(tmp_path / "train", 81)
    write_train(tmp_path / "val", 31)
    for expected in steps, 0:
        for records in on_ranks("examples.run", examples("frameworks.md")[heading], tmp_path):
            assert records["steps"] == [expected]


def test_no_framework_is_imported_unless_it_is_used(tiny):
    code = """
        import sys, millrace.torch
        list(millrace.torch.Dataset(sys.argv[1]))
        print(*sys.modules)
    """
    frameworks = {"accelerate", "lightning", "pytorch_lightning", "torchdata", "transformers"}
    assert frameworks.isdisjoint(run(code, tiny).split())


@pytest.fixture
def tokenizer(tmp_path, monkeypatch):
    """Work in a new folder that has tokenizer/, in which the word "w7" is the token 7."""
    tokenizers, transformers = pytest.importorskip("tokenizers"), pytest.importorskip("transformers")
    monkeypatch.chdir(tmp_path)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(10)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained("tokenizer")


def run_page(page):
    """Run a page's examples in their order, and return the names that there were after each heading."""
    names, after = {}, {}
    for heading, code in examples(page).items():
        exec(compile(code, f"{page}: {heading}", "exec"), names)  # noqa: S102
        after[heading] = dict(names)
    return after


def test_the_examples_of_the_python_page(tmp_path, tokenizer, capsys):
    write_train(tmp_path / "train", 1000)
    reviews = {"text": [f"w{stars} w9" for stars in range(1, 6)], "stars": range(1, 6), "id": range(5)}
    datasets = pytest.importorskip("datasets")
    parts = {"train": datasets.Dataset.from_dict(reviews), "test": datasets.Dataset.from_dict(reviews).take(1)}
    datasets.DatasetDict(parts).save_to_disk("reviews")

    after = run_page("python.md")
    assert after["Arrow batches"]["loader"].epoch == 2
    assert after["Tensors"]["emb"].shape[1:] == (16,)
    assert "torch.Size([128, 2])\ntorch.Size([128, 16])\n" in capsys.readouterr().out
    tokens = after["Functions as transforms"]["tokens"]
    [batch] = Dataset(pa.table(after["Tables as sources"]["loader"]), transform=tokens)
    assert sorted(batch["input_ids"].padded()[0].tolist()) == [[1, 9], [2, 9], [4, 9], [5, 9]]


def test_the_example_of_fitted_parameters(tmp_path):
    pq.write_to_dataset(pa.table({"label": ["dog", "cat"], "x": [-1.5, 2.5]}), tmp_path / "train")
    pq.write_to_dataset(pa.table({"label": ["dog"], "x": [4.5]}), tmp_path / "test")
    [code] = examples("fitted.md").values()
    before = "import json, os, sys, millrace\nos.chdir(sys.argv[1])\n"
    after = "[batch] = test\nprint(names[batch['label']], batch['x'].item())"
    assert run(before + code + after, tmp_path) == "dog 2.0\n"  # in a process that has fitted nothing to these names
    [printed] = re.findall(r"```json\n(.*?)```", (ROOT / "docs/fitted.md").read_text(), re.DOTALL)
    assert json.loads((tmp_path / "fitted.json").read_text()) == json.loads(printed)


def test_the_example_of_an_export(tokenizer):
    pq.write_to_dataset(pa.table({"text": [f"w{i} w9" for i in range(9)]}), "text")
    loader = run_page("export.md")["From Python"]["loader"]
    assert sorted(pa.table(loader)["tokens"].to_pylist()) == [[i, 9] for i in range(9)]


def test_the_examples_of_blends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.arange(2048)
    for folder in "web", "code", "clicks":
        pq.write_to_dataset(pa.table({"label": rows % 2, "day": rows % 3}), folder)
    after = run_page("blends.md")
    first = after["The same global batches on any ranks"]
    assert (first["number"], first["end_of_step"]) == (64, True)
    sources = torch.cat([batch["_source"] for batch in after["Sources by weight"]["blend"]])
    assert sources.bincount().tolist() == [200 * 128 * 0.6, 200 * 128 * 0.4]
    days = torch.cat([batch["day"] for batch in after["Sampling, balance and order"]["clicks"]]).tolist()
    assert days == sorted(days) and len(days) == pytest.approx(1024 * 1.1, abs=3)


def test_the_examples_of_language_models(tokenizer):
    for corpus, word in ("web", "w1 "), ("code", "w2 "):
        pq.write_to_dataset(pa.table({"text": [word * (1 + i % 30) for i in range(100)]}), f"text/{corpus}")
    after = run_page("language-models.md")
    trained = after["Pack, blend and train"]
    words = torch.cat([batch["input_ids"].max(1).values for batch in trained["dataset"]])
    assert words.bincount()[1:].tolist() == [4000, 4000]  # the second epoch is past the change of weights
    assert trained["positions"].shape == (8, 64)
    assert after["Hugging Face models"]["loss"].isfinite()
    assert after["Models that pad"]["mask"].float().mean() > 0.5


WRITE_EXPERIMENT = """
import numpy as np, pyarrow as pa, tiledbsoma as soma

cells, genes = np.arange(300), np.random.default_rng(0).permutation(40)
obs = {"cell_type": np.array(["T", "B", "NK"])[cells % 3], "tissue": np.where(cells % 4, "lung", "liver")}
obs = pa.table({"soma_joinid": cells, "is_primary_data": cells % 5 > 0, **obs})
var = pa.table({"soma_joinid": genes, "feature_name": [f"gene {i}" for i in genes], "nnz": genes % 3 * 1001})
cell, gene = np.divmod(np.arange(300 * 40), 40)
with soma.Experiment.create("cells.soma") as experiment:
    experiment.add_new_dataframe("obs", schema=obs.schema, domain=[(0, 299)]).write(obs)
    rna = experiment.add_new_collection("ms").add_new_collection("RNA", soma.Measurement)
    rna.add_new_dataframe("var", schema=var.schema, domain=[(0, 39)]).write(var)
    raw = rna.add_new_collection("X").add_new_sparse_ndarray("raw", type=pa.float32(), shape=(300, 40))
    raw.write(pa.table({"soma_dim_0": cell, "soma_dim_1": gene, "soma_data": (gene + 1).astype("float32")}))
"""


@pytest.mark.filterwarnings("ignore:Sparse")
def test_the_single_cell_example(tmp_path, monkeypatch):
    if not (os.environ.get("MILLRACE_SOMA_PYTHON") and os.environ.get("MILLRACE_TILEDB")):
        pytest.skip("needs MILLRACE_SOMA_PYTHON and MILLRACE_TILEDB")
    monkeypatch.chdir(tmp_path)
    subprocess.run([os.environ["MILLRACE_SOMA_PYTHON"], "-I", "-c", WRITE_EXPERIMENT], check=True)
    [code], names = examples("single-cell.md").values(), {}
    exec(code, names)  # noqa: S102

    kept = np.array([i for i in range(40) if i % 3])
    assert names["genes"] == [f"gene {i}" for i in kept]
    assert np.allclose(names["x"], np.log1p((kept + 1) / (kept + 1).sum() * 1e4))  # gene i has the count i + 1
    dataset = names["dataset"]
    assert dataset.plan["rows"] == 180 and Dataset("cells.soma").var.num_rows == 40
    assert Dataset("cells.soma", timestamp=dataset.snapshot).snapshot == dataset.snapshot > 0
