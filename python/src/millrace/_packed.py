"""Packed sequences, in the forms that attention kernels and models take."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from millrace._cuts import Bounds, ToTensor

BOUNDARIES = ["cu_seqlens", "max_seqlen"]
"""What a batch of packed sequences has besides its columns."""

IGNORED_LABEL = -100


def segments_column(schema: pa.Schema) -> int | None:
    """Return the number of the column that numbers the pieces of packed sequences, if there is one."""
    for number, field in enumerate(schema):
        if b"millrace.segments" in (field.metadata or {}) and pa.types.is_fixed_size_list(field.type):
            return number
    return None


def cut_boundaries(segments: pa.Array, bounds: Bounds, to_tensor: ToTensor) -> list[Iterable[Any]]:
    """Return, for each step, where its pieces start when its sequences are laid end to end, and the longest one's length.

    A sequence's padding counts as a piece.
    """
    length = segments.type.list_size
    ids = segments.flatten().to_numpy(zero_copy_only=False)
    starts = np.empty(len(ids) + 1, bool)
    np.not_equal(ids[1:], ids[:-1], out=starts[1:-1])
    starts[::length] = True
    offsets = np.flatnonzero(starts)
    pieces = Bounds(offsets.searchsorted(np.multiply(bounds.edges, length)).tolist())
    longest = np.maximum.reduceat(np.diff(offsets), pieces.edges[:-1])
    return [pieces.split_offsets(offsets, lambda array: to_tensor(array.astype(np.int32))), longest.tolist()]


def padding_free(batch: Mapping[str, Any], tokens: str = "input_ids") -> dict[str, Any]:
    """Turn a batch of packed sequences into the arguments of a Hugging Face model, as one row without padding.

    No token attends to another piece, or is predicted from one. The labels are the column "labels", or else the tokens.
    Give this function to a dataset as `collate=`.
    """
    real = batch["segment_ids"] > 0
    positions = batch["position_ids"][real].long()
    labels = batch.get("labels", batch[tokens]).long()
    if "_padding" in batch:
        labels = labels.masked_fill(batch["_padding"][:, None], IGNORED_LABEL)
    is_first = positions == 0
    starts = torch.nn.functional.pad(is_first, (0, 1), value=True).nonzero().flatten().int()
    longest = int(starts.diff().max())
    return {
        "input_ids": batch[tokens].long()[real][None],
        "labels": labels[real].masked_fill(is_first, IGNORED_LABEL)[None],
        "position_ids": positions[None],
        "cu_seq_lens_q": starts,
        "cu_seq_lens_k": starts,
        "max_length_q": longest,
        "max_length_k": longest,
        "use_cache": False,  # with a cache, models do not look for pieces in the positions
    }
