"""What a rank fetches, as a server counts it, and the rate from a cache: remote.py [WORKLOAD...].

Each workload is written again with pyarrow's defaults, with a page index and without, and served as S3 on loopback.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.request import urlopen

import pyarrow.parquet as pq
from harness import DATA, HOME, JOBS, PIPEBENCH, ROOT, ours, spread

COPIES = HOME / "remote"


def copy(name: str, indexed: bool) -> str:
    key = f"{name}-indexed" if indexed else name
    (COPIES / key).mkdir(parents=True, exist_ok=True)
    for path in sorted((DATA / name).iterdir()):
        if not (COPIES / key / path.name).exists():
            pq.write_table(pq.read_table(path), COPIES / key / path.name, write_page_index=indexed)
    return key


@contextmanager
def server() -> Iterator[str]:
    program = ROOT / "bin/server"
    subprocess.check_call(["go", "build", "-o", program, "./bench/server"], cwd=ROOT)
    with subprocess.Popen([program, COPIES], stdout=subprocess.PIPE, text=True) as process:
        try:
            endpoint = next(iter(process.stdout or ())).strip()
            os.environ |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_ENDPOINT_URL": endpoint}
            os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
            yield endpoint
        finally:
            process.kill()


def counts(endpoint: str) -> list[int]:
    """Return the requests and the bytes since the last call."""
    with urlopen(f"{endpoint}/counts") as answer:
        return list(map(int, answer.read().split()))


def show_fetches(endpoint: str, plain: str, indexed: str, world_size: int) -> None:
    flags = ["--world-size", str(world_size), "--rank", "0"]
    row, sizes = f"{plain:8} one rank of {world_size:2}:", []
    for key in plain, indexed:
        plan = json.loads(subprocess.check_output([PIPEBENCH, "plan", COPIES / key, "--json", *flags]))
        counts(endpoint)
        ours(f"s3://data/{key}", *flags, epochs=1)
        requests, size = counts(endpoint)
        sizes.append(size)
        row += f" {size / 2**20:6.1f} MiB in {requests:6,} requests (plan: {plan['ranks'][0]['fetched'] / 2**20:6.1f});"
    print(f"{row} {sizes[0] / sizes[1]:.2f}x the bytes with an index", flush=True)


def show_cache(endpoint: str, key: str) -> None:
    batch = ["--batch-size", JOBS[key][0]]
    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        cached = [f"s3://data/{key}", "--cache", folder, *batch]
        ours(*cached, epochs=1)
        counts(endpoint)
        shares = [ours(*cached, epochs=2).rate / ours(COPIES / key, *batch, epochs=2).rate for _ in range(3)]
        print(
            f"{key:8} from a full cache: {spread(shares, 'x')} the local rate; {counts(endpoint)[0] // 3} requests a run"
        )
    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        half = sum(path.stat().st_size for path in (COPIES / key).iterdir()) // 2
        for _ in range(2):
            hits = ours(f"s3://data/{key}", "--cache", folder, "--cache-size", half, *batch, epochs=1).report["cache"]
        print(f"{key:8} in a cache of half its size: {hits['hit_bytes'] / sum(hits.values()):.0%} hits", flush=True)


def main() -> None:
    copies = [(copy(name, False), copy(name, True)) for name in sys.argv[1:] or ["embed", "tokens", "tabular"]]
    with server() as endpoint:
        for plain, indexed in copies:
            for world_size in 8, 64:
                show_fetches(endpoint, plain, indexed, world_size)
            show_cache(endpoint, plain)


if __name__ == "__main__":
    main()
