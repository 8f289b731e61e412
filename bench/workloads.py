"""The yardstick's five workloads beside the fastest peer at each job: workloads.py [WORKLOAD...]."""

import sys

from harness import DATA, JOBS, PEERS, ours, peer, pyarrow, show, sizes, workload


def main() -> None:
    for name in sys.argv[1:] or JOBS:
        folder, (batch, chunk, window) = DATA / name, JOBS[name]
        mine, theirs = ours(folder, *sizes(batch, chunk, window)), pyarrow(folder, batch, window)
        show(f"{name}: shuffled", mine, theirs)
        show(f"{name}: our default sizes", ours(folder, "--batch-size", batch), theirs)
        show(f"{name}: beside Lance", mine, peer(PEERS / "peers_lance.py", folder, batch, chunk, window, env="lance"))

        plain = [folder, "--batch", batch, "--no-shuffle"]
        fastest = max((peer(PEERS / "peers.py", who, *plain) for who in ("pyarrow", "polars")), key=lambda r: r.rate)
        show(f"{name}: in order", ours(folder, "--batch-size", batch, "--no-shuffle"), fastest)

        small = workload(name, seed=7, scale=0.07)
        show(
            f"{name}: small, another seed", ours(small, "--batch-size", batch, epochs=1), pyarrow(small, batch, window)
        )

    for name, batch in [("tokens", 1), ("tokens", 65536), ("tabular", 1), ("tabular", 65536)]:
        folder, window = workload(name, seed=7, scale=0.07) if batch == 1 else DATA / name, max(JOBS[name][2], batch)
        if name in (sys.argv[1:] or JOBS):
            mine = ours(folder, *sizes(batch, JOBS[name][1], window), epochs=2)
            show(f"{name}: batches of {batch}", mine, pyarrow(folder, batch, window, "--epochs", 2))


if __name__ == "__main__":
    main()
