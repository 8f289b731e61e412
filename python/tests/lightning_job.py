"""Train three epochs in three sittings, and write down the rows that each rank saw."""

import json
import sys
from pathlib import Path

import millrace.torch
import pytorch_lightning as pl
import torch

source, out = sys.argv[1], Path(sys.argv[2])
seen = []


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(16, 4)

    def training_step(self, batch):
        seen.extend(batch["id"].tolist())
        return torch.nn.functional.cross_entropy(self.linear(batch["emb"]), batch["label"].long())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


checkpoint = None
for limit in {"max_steps": 4}, {"max_epochs": 2}, {"max_epochs": 3}:
    dataset = millrace.torch.Dataset(source, batch_size=16)  # the first is made before there are any ranks
    callback = pl.callbacks.ModelCheckpoint(out, every_n_train_steps=limit.get("max_steps"))
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = pl.Trainer(accelerator="cpu", strategy="ddp", devices=2, callbacks=[callback], **limit, **quiet)
    trainer.fit(Model(), dataset, ckpt_path=checkpoint)
    checkpoint = callback.best_model_path
(out / f"{trainer.global_rank}.json").write_text(json.dumps(seen))
trainer.strategy.barrier()
