"""Millrace for the Trainer of Hugging Face's transformers."""

import contextlib
import functools
import itertools
import json
import math
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from accelerate.utils import gather_object, recursively_apply
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_utils import get_last_checkpoint

from millrace._engine import UsageError
from millrace._packed import BOUNDARIES
from millrace._prepared import PADDING, Feed, PreparedLoader, gather_rows
from millrace.torch import Batch, Dataset, Masked, Ragged

__all__ = ["Trainer"]

_DEFAULT_BATCH_SIZE = transformers.TrainingArguments.per_device_train_batch_size
_START_AGAIN = "or set ignore_data_skip=True to go on from the start of an epoch"

_unshuffled: weakref.WeakKeyDictionary[Dataset, Dataset] = weakref.WeakKeyDictionary()
"""For each dataset that was evaluated, its copy that does not shuffle."""


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """A `transformers.Trainer` that also takes a `millrace.torch.Dataset`, to train, to evaluate and to predict.

    Each rank reads its own share, a resume reads nothing that it skips, and predictions come in the source's order.
    To join it to another trainer, name it first: `class Mine(millrace.transformers.Trainer, Seq2SeqTrainer)`.
    """

    gather_function: Callable[..., Any]
    compute_metrics: Callable[..., Any] | None

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self.train_dataset, Dataset):
            self._agree_on_batch_size()
            checkpoint = resume_from_checkpoint
            if checkpoint is True:
                checkpoint = get_last_checkpoint(self.args.output_dir)
            if checkpoint and not self.args.ignore_data_skip:
                self._load_dataset_state(Path(checkpoint))
            elif self.train_dataset._place.state:
                raise UsageError(
                    "the dataset was resumed or has skipped steps, but the Trainer counts from its own checkpoint; "
                    "give it a new dataset, and resume with train(resume_from_checkpoint=...)"
                )
        return super().train(resume_from_checkpoint, *args, **kwargs)

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Dataset):
            return super().get_train_dataloader()
        self._agree_on_batch_size()
        return self._prepare_dataset(self.train_dataset)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(dataset, str):
            dataset = self.eval_dataset[dataset]
        if not isinstance(dataset, Dataset):
            return super().get_eval_dataloader(eval_dataset)
        return self._prepare_in_stored_order(dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Dataset):
            return super().get_test_dataloader(test_dataset)
        return self._prepare_in_stored_order(test_dataset)

    def num_examples(self, dataloader: Any) -> Any:
        if not isinstance(dataloader, PreparedLoader):
            return super().num_examples(dataloader)
        dataset = dataloader.source
        rows_in_full_steps = len(dataset) * dataset.plan["batch_size"] * dataset.world_size
        return min(dataset.plan["rows"], rows_in_full_steps)

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(dataloader, PreparedLoader):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        feed = dataloader.dataset
        order = functools.cache(functools.partial(_stored_order, feed))
        with self._evaluating(feed, order):
            output = super().evaluation_loop(dataloader, *args, **kwargs)
        predictions, label_ids = _reorder((output.predictions, output.label_ids), order())
        return output._replace(predictions=predictions, label_ids=label_ids, num_samples=len(order()))

    @contextlib.contextmanager
    def _evaluating(self, feed: Feed, order: Callable[[], Any]) -> Iterator[None]:
        """Make the Trainer gather each row once, and compute its metrics in stored order."""
        gather_function = self.gather_function
        compute_metrics = self.compute_metrics
        batch_size = self.args.per_device_eval_batch_size

        self.gather_function = functools.partial(
            gather_rows, self.accelerator, use_gather_object=self.args.eval_use_gather_object
        )
        if compute_metrics is not None and not self.args.batch_eval_metrics:
            self.compute_metrics = functools.partial(_compute_in_order, compute_metrics, order)
        self.args.per_device_eval_batch_size = feed.batch_size  # each step's loss is repeated this often, then cut
        try:
            yield
        finally:
            self.gather_function = gather_function
            self.compute_metrics = compute_metrics
            self.args.per_device_eval_batch_size = batch_size

    def _agree_on_batch_size(self) -> None:
        """Give the dataset and the arguments the batch size that either was given."""
        dataset = self.train_dataset
        args = self.args
        if args.auto_find_batch_size:
            raise UsageError("auto_find_batch_size would change the dataset's order, and its checkpoints; turn it off")
        if "batch_size" not in dataset._spec:
            dataset._set_batch_size(args.train_batch_size)
        size = dataset.plan["batch_size"]
        if size != args.train_batch_size and args.per_device_train_batch_size != _DEFAULT_BATCH_SIZE:
            raise UsageError(
                f"per_device_train_batch_size is {args.per_device_train_batch_size}, "
                f"but the dataset's batch_size is {size}; set only one of them"
            )
        args.per_device_train_batch_size = size // max(args.n_gpu, 1)
        self._train_batch_size = size
        if "global_batch_size" in dataset._spec and args.gradient_accumulation_steps != dataset.batches_per_step:
            raise UsageError(
                f"gradient_accumulation_steps is {args.gradient_accumulation_steps}, but a global batch takes "
                f"{dataset.batches_per_step} batches of {size} on each of {dataset.world_size} ranks; set it to that"
            )

    def _prepare_in_stored_order(self, dataset: Dataset) -> PreparedLoader:
        size = self.args.eval_batch_size
        if self.args.per_device_eval_batch_size == _DEFAULT_BATCH_SIZE:
            size = dataset._spec.get("batch_size", size)
        if dataset not in _unshuffled or _unshuffled[dataset].plan["batch_size"] != size:
            _unshuffled[dataset] = dataset._in_stored_order(size)
        _unshuffled[dataset].set_epoch(0)
        return self._prepare_dataset(_unshuffled[dataset])

    def _prepare_dataset(self, dataset: Dataset) -> PreparedLoader:
        if dataset._collate is None:
            return PreparedLoader(dataset, self.accelerator, self._collate_rows)
        if not _is_default(self.data_collator, self.processing_class):
            raise UsageError("the dataset has collate=, so the Trainer's data_collator would not be called; give one")
        return PreparedLoader(dataset, self.accelerator, None)

    def _collate_rows(self, step: Batch) -> Any:
        """Give the data collator a dict for each row, with the columns that the model takes."""
        self._set_signature_columns_if_needed()
        wanted = self._signature_columns if self.args.remove_unused_columns else step.keys() - {PADDING, *BOUNDARIES}
        columns = {name: column for name, column in step.items() if name in wanted}
        if not columns:
            raise UsageError(
                f"the model takes none of the columns {list(step)}; rename them in a transform, "
                "or set remove_unused_columns=False for a data_collator that reads them"
            )
        return self.data_collator(_to_rows(columns))

    def _state_path(self, checkpoint: Path) -> Path:
        return checkpoint / f"millrace_state_{self.args.process_index}.json"

    def _save_rng_state(self, output_dir: str) -> None:
        # This is what every rank runs for a checkpoint, before the Trainer's own state completes it.
        super()._save_rng_state(output_dir)
        if isinstance(self.train_dataset, Dataset):
            self.train_dataset.save_state(self._state_path(Path(output_dir)))

    def _load_dataset_state(self, checkpoint: Path) -> None:
        """Load the dataset's state, which must be where the Trainer's count of updates puts it."""
        dataset = self.train_dataset
        steps_per_update = self.args.gradient_accumulation_steps
        updates = transformers.TrainerState.load_from_json(checkpoint / TRAINER_STATE_NAME).global_step
        path = self._state_path(checkpoint)
        if "global_batch_size" in dataset._spec and not path.exists():  # any rank's suits a new one
            path = next(checkpoint.glob("millrace_state_*.json"), path)
        if not path.exists():
            raise UsageError(
                f"{path} is missing, so the checkpoint is from fewer ranks or from other data; "
                f"resume as it was made, {_START_AGAIN}"
            )
        dataset.load_state_dict(json.loads(path.read_text()))

        updates_per_epoch = math.ceil(len(dataset) / steps_per_update)
        epoch, update = divmod(updates, updates_per_epoch)
        step = update * steps_per_update
        steps_taken = len(dataset) - dataset._steps_left()
        if dataset.epoch != epoch or steps_taken != step:
            raise UsageError(
                f"the Trainer would resume at step {step} of epoch {epoch}, which is not where the "
                f"dataset stopped; set the number of ranks and gradient_accumulation_steps back, {_START_AGAIN}"
            )


def _is_default(collator: Any, processing_class: Any) -> bool:
    """Report whether a collator is the one that a Trainer makes when it is given none."""
    pads = type(collator) is transformers.DataCollatorWithPadding and collator.tokenizer is processing_class
    return pads or collator is transformers.default_data_collator


def _to_rows(column: Any) -> list[Any]:
    """Return a column's rows as collators expect: Python's values, but tensors for float vectors and images."""
    if isinstance(column, Mapping):
        fields = map(_to_rows, column.values())
        return [dict(zip(column, row, strict=True)) for row in zip(*fields, strict=True)]
    if isinstance(column, Ragged):
        items = _to_rows(column.values)
        return [items[start:end] for start, end in itertools.pairwise(column.offsets.tolist())]
    if isinstance(column, Masked):
        return list(map(Masked, _to_rows(column.values), column.valid))
    if not isinstance(column, torch.Tensor):
        return list(column)
    if column.layout != torch.strided:
        column = column.to_dense()
    has_integer_vectors = column.ndim == 2 and not column.is_floating_point()
    if column.ndim == 1 or has_integer_vectors:
        return list(column.tolist())
    return list(column.float() if column.dtype == torch.float64 else column)


def _stored_order(feed: Feed) -> np.ndarray[Any, Any]:
    """Return the indices that sort gathered rows. They came step by step, and each rank's share is one stretch."""
    row_counts = np.array(gather_object([feed.step_rows])).T  # by step, then by rank
    steps, world_size = row_counts.shape
    rank_of_batch = np.tile(np.arange(world_size), steps)
    rank_of_row = rank_of_batch.repeat(row_counts.ravel())
    return np.argsort(rank_of_row, kind="stable")


def _reorder(values: Any, order: np.ndarray[Any, Any]) -> Any:
    def has_every_row(value: Any) -> bool:
        return isinstance(value, np.ndarray) and value.shape[:1] == order.shape

    return recursively_apply(lambda array: array[order], values, test_type=has_every_row)


def _compute_in_order(compute_metrics: Callable[[Any], Any], order: Callable[[], Any], found: Any) -> Any:
    fields = found.predictions, found.label_ids, found.inputs, found.losses
    return compute_metrics(transformers.EvalPrediction(*_reorder(fields, order())))
