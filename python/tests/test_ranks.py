"""Real training on several processes, over loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean

import pytest
import torch
from conftest import ROOT, flat, write_train
from millrace import Loader


@contextlib.contextmanager
def launched(*command, **options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    env = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    env |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": port}
    with subprocess.Popen([sys.executable, *map(str, command)], env=env, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_logs(folder):
    """Return each rank's steps, less a line that a kill cut short."""
    return [[json.loads(line) for line in log.read_text().split("\n")[:-1]] for log in sorted(folder.iterdir())]


@pytest.mark.skipif(sys.platform != "linux", reason="finds the ranks in /proc")
def test_torchrun_killed_on_three_ranks_and_resumed_on_two(tmp_path):
    rows = 3 * 4 * 400 + 1  # cut plainly, one rank would take 401 steps and the others 400
    data, checkpoint = write_train(tmp_path / "train", rows), tmp_path / "checkpoint.pt"

    def torchrun(ranks):
        (log := tmp_path / str(ranks)).mkdir()
        example = [ROOT / "python/examples/ddp.py", data, checkpoint, "--classes=4", "--batch-size=4", f"--log={log}"]
        return launched("-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--", *example, "--save-every=25")

    with torchrun(3) as first:
        deadline = time.monotonic() + 180
        while not checkpoint.exists():
            assert first.poll() is None and time.monotonic() < deadline
            time.sleep(0.002)
        ranks = Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text().split()
        assert len(ranks) == 3
        os.kill(int(ranks[1]), signal.SIGKILL)
        assert first.wait(60) != 0
    saved = torch.load(checkpoint)["dataset"]
    assert saved["epoch"] == 0 and 0 < saved["step"] < 400

    with torchrun(2) as second:
        assert second.wait(180) == 0
    before = [steps[: saved["step"]] for steps in read_logs(tmp_path / "3")]  # later ones died with their weights
    after = read_logs(tmp_path / "2")
    assert len(before) == 3 and len(after) == 2 and len(after[0]) == len(after[1])
    for epoch in range(2):
        trained = [i for steps in before + after for step in steps if step["epoch"] == epoch for i in step["ids"]]
        assert sorted(trained) == list(range(rows))
    assert mean(step["loss"] for step in after[0][-50:]) < mean(step["loss"] for step in before[0][:5]) / 3


@pytest.mark.skipif(sys.platform != "linux", reason="finds the ranks in /proc")
def test_a_language_model_killed_on_four_ranks_and_on_two_has_the_unbroken_runs_losses(tmp_path):
    example = ROOT / "python/examples/language_model.py"
    for corpus, text in ("web", "README.md"), ("code", "loader.go"):
        subprocess.run([sys.executable, example, "tokenise", ROOT / text, tmp_path / corpus], check=True)

    def losses(ranks, checkpoint, kill_after=None):
        """Return the loss of each step, as far as the run gets."""
        train = [example, "train", tmp_path / "web", tmp_path / "code", tmp_path / checkpoint]
        found = {}
        with launched(
            "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--", *train, stdout=subprocess.PIPE
        ) as job:
            for entry in map(json.loads, job.stdout):
                found[entry["step"]] = entry["loss"]
                if entry["step"] == kill_after:
                    os.kill(
                        int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()[-1]), signal.SIGKILL
                    )
            assert (job.wait(60) == 0) == (kill_after is None)
        return found

    unbroken = losses(1, "unbroken.pt")
    legs = [losses(4, "broken.pt", 23), losses(2, "broken.pt", 64), losses(1, "broken.pt")]
    assert 20 < min(legs[1]) < 60 < min(legs[2]) < max(legs[2]) == 120
    assert legs[0] | legs[1] | legs[2] == pytest.approx(unbroken, rel=1e-4)
    assert unbroken[120] < unbroken[1] * 0.7


def test_lightning_on_two_ranks_stopped_and_resumed(tmp_path):
    data = write_train(tmp_path / "train", 2 * 16 * 10 + 1)
    with launched(Path(__file__).with_name("lightning_job.py"), data, tmp_path) as job:
        assert job.wait(180) == 0
    for rank in range(2):
        loader = Loader(data, batch_size=16, rank=rank, world_size=2)
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == flat(loader) + flat(loader) + flat(loader)
