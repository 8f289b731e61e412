"""How time and memory grow with cores and rows, and what mixing, small reads and resuming cost. It needs Linux."""

import tempfile
from pathlib import Path

from harness import DATA, JOBS, PIPEBENCH, measure, ours, sizes, workload

POOLS = {"read", "mix", "gather", "transform"}


def cores() -> None:
    for name, job in JOBS.items():
        one, two = (ours(DATA / name, *sizes(*job), under=("taskset", "-c", cpus)) for cpus in ("0", "0,1"))
        serial = max((s for s in two.report["stages"] if s["name"] not in POOLS), key=lambda s: s["busy_seconds"])
        share = serial["busy_seconds"] / two.report["cpu"]["used_seconds"]
        print(f"{name}: one core to two {two.rate / one.rate:.2f}x; serial stage {serial['name']} {share:.1%}")


def rows() -> None:
    for name in ("tokens", "tabular"):
        small, large = (ours(workload(name, 3, scale), *sizes(*JOBS[name])) for scale in (0.25, 2.5))
        time, memory = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
        print(f"{name}: ten times the rows take {time:.1f}x the time, in {memory:.2f}x the memory")


def budget() -> None:
    run = ours(DATA / "embed-onegroup", "--window-size", 16384, "--memory", "256MiB")
    print(f"embed-onegroup: peak RSS {run.peak_bytes >> 20} MiB with a budget of 256 MiB")


def mixing() -> None:
    for name in ("embed", "embed-onegroup"):
        report = ours(DATA / name, "--label", "label").report
        score, amplification = report["shuffle"], report["read_amplification"]
        print(
            f"{name}: entropy {score['ratio']:.1%}, last tenth {score['along'][-1]:.1%}; fetched {amplification:.2f}x"
        )


def batch_sizes() -> None:
    job = [DATA / "embed", "--transform", "spin(call=2ms)"]
    default = ours(*job)
    for flag in ("--read-batch-size", "--transform-batch-size"):
        run = ours(*job, flag, 128)
        calls = f"{run.report['transform_calls']} calls, against {default.report['transform_calls']}"
        print(f"embed, {flag} 128: {run.rate / default.rate:.2f}x the default's rate; {calls}")


def resuming() -> None:
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "state.json")
        job = [PIPEBENCH, "run", DATA / "tabular", "--batch-size", 4096, "--json"]
        start, _ = measure(*job, "--max-steps", 1800, "--save-state", state)
        late, _ = measure(*job, "--resume", state)
    first, resumed = (report["epochs"][0]["first_batch_seconds"] for report in (start, late))
    print(f"tabular: the first batch takes {first:.2f} s at step 0, and {resumed:.2f} s resumed at step 1,800")


if __name__ == "__main__":
    for benchmark in (cores, rows, budget, mixing, batch_sizes, resuming):
        benchmark()
