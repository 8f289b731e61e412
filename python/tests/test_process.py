"""The engine as a guest in a Python process: signals, threads, forks, memory and exit."""

import gc
import signal
import subprocess
import threading
import time
import weakref
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
from conftest import ROWS, flat, ids, run, script
from millrace import Loader


def settles(condition):
    """Memory goes back to the engine on another thread."""
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def test_importing_loads_neither_torch_nor_the_engine():
    code = "import sys, millrace; print('torch' in sys.modules, millrace._engine._load.cache_info().currsize)"
    assert run(code).split() == ["False", "0"]


def test_waiting_releases_the_gil_and_ctrl_c_loses_nothing(train):
    gate = threading.Event()

    def gated(batch):
        assert len(batch) == 256 or gate.wait(30)
        return batch

    steps = iter(Loader(train, transform=gated))
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        next(steps)
    gate.set()
    assert ids(steps) == ids(Loader(train))


@pytest.mark.parametrize("slow", ["transform='sleep(call=1h)'", "read_delay='1h', transform='standardize(label)'"])
def test_ctrl_c_ends_the_process(train, slow):
    code = f"""
        import sys, millrace
        millrace.Loader(sys.argv[1])
        print(flush=True)
        list(millrace.Loader(sys.argv[1], {slow}))
    """
    with subprocess.Popen(script(code, train), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[1].endswith(b"KeyboardInterrupt\n")
        finally:
            process.kill()


def test_exits_with_a_pipeline_and_a_function_running(train):
    code = """
        import sys, threading, time, millrace
        def slow(batch):
            time.sleep(0.01)
            return {"id": batch["id"].to_numpy() + 1}
        def spin():
            loader = millrace.Loader(sys.argv[1], transform=slow)
            try:
                while True:
                    list(loader)
            except millrace.Error:
                pass
        threading.Thread(target=spin, daemon=True).start()
        steps = iter(millrace.Loader(sys.argv[1], transform=slow, transform_batch_size=16))
        kept = [next(steps) for _ in range(5)]
    """
    run(code, train)


def test_a_forked_child_keeps_its_batches_and_is_told_to_spawn(train):
    code = """
        import os, sys, warnings, millrace
        warnings.simplefilter("ignore", DeprecationWarning)
        loader = millrace.Loader(sys.argv[1])
        steps = iter(loader)
        batch = next(steps)
        rows = batch.to_pylist()
        if os.fork() == 0:
            assert batch.to_pylist() == rows
            del batch, steps
            try:
                list(loader)
            except millrace.Error as error:
                print(error)
            sys.exit()
        print(os.wait()[1], len(rows) + sum(map(len, steps)))
    """
    child, parent = run(code, train).splitlines()
    assert '"spawn"' in child and parent == f"0 {ROWS}"


def test_a_broken_pipe_is_still_an_exception(train):
    code = """
        import os, sys, millrace
        loader = millrace.Loader(sys.argv[1])
        reader, writer = os.pipe()
        os.close(reader)
        try:
            os.write(writer, b"x")
        except BrokenPipeError:
            print("raised")
    """
    assert run(code, train) == "raised\n"


@pytest.fixture
def wide(stored):
    rows = np.arange(20_000)
    return stored(pa.table({"id": rows, "emb": pa.FixedSizeListArray.from_arrays(rows.repeat(128), 128)}))


def test_batches_that_are_kept_are_never_overwritten(wide):
    with Loader(wide, window_size=2000) as loader:
        kept = [batch for _ in range(3) for batch in islice(loader, 0, None, 40)]
    list(Loader(wide))
    for batch in kept:
        assert np.array_equal(batch["emb"].flatten(), batch["id"].to_numpy().repeat(128))


def test_dropping_an_iterator_frees_all_but_the_columns_that_are_kept(wide):
    loader = Loader(wide)
    steps = iter(loader)
    kept = [batch["id"] for batch in islice(steps, 100)]
    assert loader.stats()["memory_bytes"] > 2 << 20
    del steps
    assert settles(lambda: 0 < loader.stats()["memory_bytes"] < 1 << 20)
    del kept
    assert settles(lambda: loader.stats()["memory_bytes"] == 0)


def test_a_loader_that_its_function_refers_to_is_collected(train):
    class Module:
        def __init__(self):
            self.loader = Loader(train, transform=self.prepare, transform_batch_size=50)

        def prepare(self, batch):
            return {"id": pa.array(batch["id"].tolist())}

    before, module = pa.total_allocated_bytes(), Module()
    assert len(flat(module.loader)) == ROWS
    gone = weakref.ref(module)
    del module
    assert settles(lambda: gc.collect() >= 0 and gone() is None and pa.total_allocated_bytes() <= before)
