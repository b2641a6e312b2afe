"""Stores a learned preorderer in a checkpoint's task state, and restores it."""

from typing import Any

import torch

from fairseq_reorder.errors import InputError
from fairseq_reorder.preorder.learned import LearnedPreorderer
from fairseq_reorder.serialization import Archive

_STATE_KEY = "preorderer"


def serialize_preorderer(preorderer: LearnedPreorderer) -> dict[str, Any]:
    """Return the task state entry for `preorderer`, with the contents of its model file."""
    version, metadata, arrays = preorderer.to_archive()
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    return {_STATE_KEY: (version, metadata, tensors)}


def deserialize_preorderer(task_state: dict[str, Any], checkpoint_name: str) -> LearnedPreorderer:
    """Restore the preorderer in `task_state`.

    Raises `InputError`, which mentions `checkpoint_name`, if there is none.
    """
    if _STATE_KEY not in task_state:
        raise InputError(
            f"{checkpoint_name} does not predict permutations; only --arch reorder_pairs does"
        )
    version, metadata, tensors = task_state[_STATE_KEY]
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    return LearnedPreorderer.from_archive(Archive(version, metadata, arrays), checkpoint_name)
