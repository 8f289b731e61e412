"""One job through the Loader, stages composed by hand and `pipebench cat`, beside pyarrow. pytorch.py has Python."""

import os
import re
import subprocess
import time

from harness import DATA, JOBS, PIPEBENCH, ROOT, Run, pyarrow, show, sizes


def main() -> None:
    for name, (batch, chunk, window) in JOBS.items():
        theirs = pyarrow(DATA / name, batch, window)
        job = os.environ | {"MILLRACE_JOB": f"{batch} {chunk} {window} {DATA / name}"}
        command = ["go", "test", "-run=^$", "-bench=Epoch", "-benchtime=4x", "."]
        output = subprocess.check_output(command, cwd=ROOT, env=job, text=True)
        for way, nanoseconds, allocations in re.findall(r"Epoch/(\w+).*\s(\d+) ns/op.*\s(\d+) allocs/op", output):
            case = f"{name}: {way}, {int(allocations) / theirs.rows:.2f} allocs/row"
            show(case, Run("millrace", theirs.rows, int(nanoseconds) / 1e9), theirs)

        start = time.perf_counter()
        command = [PIPEBENCH, "cat", DATA / name, "--epochs", 4, *sizes(batch, chunk, window)]
        subprocess.check_call(list(map(str, command)), stdout=subprocess.DEVNULL)
        show(f"{name}: cat, the whole process", Run("millrace", theirs.rows, (time.perf_counter() - start) / 4), theirs)


if __name__ == "__main__":
    main()
