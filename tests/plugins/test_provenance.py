"""The marker of a batch that derives from references must survive fairseq's batch handling."""

import pickle

import pytest
import torch
from fairseq.utils import apply_to_sample
from torch.utils.data._utils.pin_memory import pin_memory

from fairseq_reorder.plugins.datasets.provenance import (
    ReferenceProvenance,
    get_reference_provenance,
)


@pytest.mark.parametrize(
    "transform",
    [
        lambda sample: apply_to_sample(torch.clone, sample),
        pin_memory,
        lambda sample: pickle.loads(pickle.dumps(sample)),
    ],
    ids=["apply_to_sample", "pin_memory", "data loader worker"],
)
def test_marker_survives_batch_transform(monkeypatch, transform):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *args: tensor)  # Needs a GPU.
    sample = {"id": torch.arange(2), "provenance": ReferenceProvenance("valid")}
    assert get_reference_provenance(transform(sample)) == ReferenceProvenance("valid")


def test_keys_do_not_mark_a_batch():
    assert get_reference_provenance({"split": "valid", "provenance": "valid"}) is None
