"""From raw text to a tiny transformer, on two corpora that are packed and blended on a schedule.

    python language_model.py tokenise web.txt web/
    python language_model.py tokenise code.txt code/
    torchrun --nproc-per-node 4 language_model.py train web/ code/ checkpoint.pt

Stop it at any time, and start it again on 1, 2 or 4 ranks. The losses are those of a run that was never stopped.
"""

import argparse
import json
from pathlib import Path

import millrace.torch
import pyarrow as pa
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

END, LENGTH, WIDTH = 256, 64, 32
"""A token is a byte, or the end of a document."""


def tokenise(args: argparse.Namespace) -> None:
    """Write the tokens of each line once, so that training need not make them again."""

    def to_bytes(batch: pa.RecordBatch) -> dict:
        documents = [list(text.encode()) for text in batch["text"].to_pylist()]
        return {"input_ids": pa.array(documents, pa.list_(pa.int16()))}

    lines = args.text.read_text(encoding="utf-8-sig").splitlines()
    millrace.export(pa.table({"text": lines}), args.out, transform=to_bytes)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(END + 1, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 1, 2 * WIDTH, dropout=0, activation="gelu", batch_first=True)
        self.head = nn.Linear(WIDTH, END + 1)

    def forward(self, batch: dict) -> torch.Tensor:
        """Return the sum of the losses of all tokens that follow another in their piece."""
        tokens, segments = batch["input_ids"].long(), batch["segment_ids"]
        visible = (segments[:, :, None] == segments[:, None, :]).tril()
        states = self.layer(self.tokens(tokens) + self.positions(batch["position_ids"]), ~visible)
        predicted = batch["position_ids"][:, 1:] > 0
        return nn.functional.cross_entropy(
            self.head(states[:, :-1][predicted]), tokens[:, 1:][predicted], reduction="sum"
        )


def train(args: argparse.Namespace) -> None:
    dist.init_process_group("gloo")
    dataset = millrace.torch.Dataset(
        {args.web: 0.8, args.code: 0.2},
        weights={args.steps // 2: [0.3, 0.7]},
        steps=args.steps,
        pack="input_ids",
        pack_length=LENGTH,
        pack_eos=END,
        global_batch_size=16,
        batch_size=4,
    )
    torch.manual_seed(0)
    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.5)
    stateful = {"model": model, "optimizer": optimizer, "dataset": dataset}
    if args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint).items():
            stateful[name].load_state_dict(state)

    parallel, step = DistributedDataParallel(model), dataset.state_dict()["step"]
    scale = dataset.world_size / dataset.plan["global_batch_size"] / LENGTH  # DDP takes the mean over the ranks
    total = torch.zeros(())
    dataset.set_epoch(0)  # there is one epoch, which is empty once it is done
    for number, batch in enumerate(dataset, 1):
        loss = parallel(batch) * scale
        loss.backward()
        total += loss.detach() / dataset.world_size
        if number % dataset.batches_per_step:
            continue
        optimizer.step()
        optimizer.zero_grad()
        dist.all_reduce(total)
        step += 1
        if dataset.rank == 0:
            print(json.dumps({"step": step, "loss": total.item()}), flush=True)
        total.zero_()
        if step % args.save_every == 0 and dataset.rank == 0:  # every rank has the same state
            partial = args.checkpoint.with_suffix(".partial")
            torch.save({name: each.state_dict() for name, each in stateful.items()}, partial)
            partial.replace(args.checkpoint)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    first = commands.add_parser("tokenise")
    first.add_argument("text", type=Path, help="a document on each line")
    first.add_argument("out")
    first.set_defaults(run=tokenise)
    second = commands.add_parser("train")
    second.add_argument("web")
    second.add_argument("code")
    second.add_argument("checkpoint", type=Path)
    second.add_argument("--steps", type=int, default=120)
    second.add_argument("--save-every", type=int, default=10, help="steps between checkpoints")
    second.set_defaults(run=train)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
