"""Plant bottlenecks in real runs, each at three strengths. Check the verdict, follow its advice, and check its forecast."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness import DATA, PIPEBENCH, measure, ours

EMBED = [DATA / "embed", "--chunk-size", 4096, "--window-size", 32768]

# name: (the right bottleneck, the flags with a place for the strength, the strengths)
PLANTED = {
    "slow storage": ("read", "--read-delay {}ms", (30, 60, 120)),
    "a transform that waits": ("transform", "--transform sleep(row={}us)", (8, 16, 32)),
    "a transform that computes": ("transform", "--transform spin(row={}us)", (4, 8, 16)),
    "tiny transform batches": ("transform", "--transform spin(call=500us) --transform-batch-size {}", (256, 128, 64)),
    "a slow trainer": ("consumer", "--step-time {}us --epochs 1", (500, 1000, 2000)),
    "a tight budget": ("read", "--memory {}MiB", (64, 40, 24)),
}


def run(*flags: object, under: tuple[str, ...] = ()) -> dict[str, Any]:
    return measure(*under, PIPEBENCH, "run", *EMBED, "--json", "--epochs", 6, *flags)[0]


def judge(case: str, right: str, before: dict[str, Any], after: dict[str, Any] | None) -> None:
    verdict = before["verdict"]
    line = f"{case:32} {'right' if verdict['bottleneck'] == right else 'WRONG'}: {verdict['bottleneck']}"
    if cause := verdict.get("cause"):
        line += f" ({cause})"
    if after and (expected := verdict.get("expected_rate")):
        steady = after["epochs"][1:-1]  # the forecast leaves out starting and draining
        rate = sum(epoch["rows"] for epoch in steady) / sum(epoch["seconds"] for epoch in steady)
        line += f"; {rate / verdict['rate']:.1f}x after, {rate / expected - 1:+.0%} from the forecast"
    print(line, flush=True)


@contextmanager
def rivals(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def main() -> None:
    for name, (right, template, strengths) in PLANTED.items():
        for strength in strengths:
            flags = template.format(strength).split()
            before, after = run(*flags), None
            if change := before["verdict"].get("change"):
                after = run(*flags, f"--{change['option'].replace('_', '-')}", change["value"], "--epochs", 12)
            elif before["verdict"].get("expected_rate"):  # it asks for twice the cores
                before, after = run(*flags, under=("taskset", "-c", "0")), run(*flags, under=("taskset", "-c", "0,1"))
            judge(f"{name}, {strength}", right, before, after)
    for count in (2, 4, 8):
        with rivals(count):
            before = run()
        judge(f"no spare CPU, {count} rivals", "cpu", before, run())

    step = 2 * 128 / ours(DATA / "embed").rate
    trainer = ours(DATA / "embed", "--step-time", f"{step:.6f}s", epochs=8).report["trainer"]
    print(f"a trainer at half the loader's rate waits {trainer['wait_share']:.2%} of its time, over nine epochs")


if __name__ == "__main__":
    main()
