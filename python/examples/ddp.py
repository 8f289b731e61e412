"""Train a classifier with DistributedDataParallel, and go on from its checkpoint on any number of ranks.

    torchrun --nproc-per-node 3 ddp.py train/ checkpoint.pt --classes 10

The table needs the columns id, emb (a fixed-size list of float32) and label (from 0).
"""

import argparse
import json
from pathlib import Path

import millrace.torch
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--classes", type=int, required=True)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--save-every", type=int, default=100, help="steps between checkpoints")
    parser.add_argument("--log", type=Path, help="a folder for each rank's record of its steps")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    dataset = millrace.torch.Dataset(args.source, columns=["id", "emb", "label"], batch_size=args.batch_size)
    model = torch.nn.Linear(dataset.schema.field("emb").type.list_size, args.classes)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.5)
    stateful = {"model": model, "optimizer": optimizer, "dataset": dataset}
    if args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint).items():
            stateful[name].load_state_dict(state)

    # Ranks that see other files or another seed would lose and repeat rows.
    fingerprints: list[str | None] = [None] * dataset.world_size
    dist.all_gather_object(fingerprints, dataset.plan["fingerprint"])
    if len(set(fingerprints)) > 1:
        raise SystemExit("the ranks disagree on the data, the options or the checkpoint")

    parallel, step = DistributedDataParallel(model), dataset.state_dict()["step"]
    for epoch in range(dataset.epoch, args.epochs):
        for batch in dataset:
            loss = torch.nn.functional.cross_entropy(parallel(batch["emb"]), batch["label"].long())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if args.log:
                with open(args.log / f"rank-{dataset.rank}.jsonl", "a") as log:
                    entry = {"epoch": epoch, "step": step, "loss": loss.item(), "ids": batch["id"].tolist()}
                    print(json.dumps(entry), file=log)
            if (step := step + 1) % args.save_every == 0:
                save(stateful, args.checkpoint)
        save(stateful, args.checkpoint)
        step = 0
        if dataset.rank == 0:
            print(f"epoch {epoch}: loss {loss.item():.3f}", flush=True)
    dist.destroy_process_group()


def save(stateful: dict, path: Path) -> None:
    """Write one checkpoint for all ranks, once all have finished the step. A crash leaves the old one or the new."""
    dist.barrier()
    if dist.get_rank() == 0:
        partial = path.with_suffix(".partial")
        torch.save({name: each.state_dict() for name, each in stateful.items()}, partial)
        partial.replace(path)


if __name__ == "__main__":
    main()
