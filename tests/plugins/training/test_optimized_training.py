from argparse import Namespace

import numpy as np
import pytest
import torch

from fairseq_reorder.data.symbols import EOS
from fairseq_reorder.plugins import registry  # noqa: F401
from fairseq_reorder.plugins.datasets.training_dataset import LossDataset
from fairseq_reorder.plugins.training.dropout import install_pooled_dropout
from fairseq_reorder.plugins.training.sampled_softmax import compute_sampled_loss
from fairseq_reorder.runtime.muon import orthogonalize_matrices
from fairseq_reorder.text.ragged import Ragged

from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss  # isort: skip
from fairseq.data import Dictionary, LanguagePairDataset  # isort: skip
from fairseq.modules import FairseqDropout  # isort: skip


def build_dictionary():
    symbols = Dictionary()
    for index in range(100):
        symbols.add_symbol(str(index))
    return symbols


def collate_both(seed, left_source=True, left_target=False, multiple=1):
    """Return our batch and fairseq's batch of the same pairs."""
    random = np.random.default_rng(seed)
    lengths = random.permutation(12)[:6], random.integers(0, 9, 6)
    sides = [[[*random.integers(4, 104, n), EOS] for n in side] for side in lengths]
    cfg = Namespace(
        left_pad_source=left_source, left_pad_target=left_target, required_seq_len_multiple=multiple
    )
    actual = LossDataset("train", *map(Ragged.from_rows, sides), build_dictionary(), cfg)
    source, target = ([torch.tensor(row) for row in side] for side in sides)
    expected = LanguagePairDataset(
        source,
        actual.src_sizes,
        build_dictionary(),
        target,
        actual.tgt_sizes,
        build_dictionary(),
        left_source,
        left_target,
        pad_to_multiple=multiple,
    )
    return [dataset.collater([dataset[row] for row in range(6)]) for dataset in (actual, expected)]


@pytest.mark.parametrize("seed", range(8))
def test_collate_matches_fairseq(seed):
    actual, expected = collate_both(seed, bool(seed & 1), bool(seed & 2), 8 if seed & 4 else 1)
    assert actual.pop("provenance").split == "train"
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(
    ("probability", "sample_count", "tolerance"), [(1.0, 1, 1e-4), (0.25, 200, 0.03)]
)
def test_mean_of_sampled_loss_matches_fairseq(probability, sample_count, tolerance):
    torch.manual_seed(1)
    leaves = [(torch.randn(rows, 16) / 2).requires_grad_() for rows in (300, 900)]
    target = torch.randint(50, (300,))

    def compute_results(loss, nll_loss):
        return [loss, nll_loss, *torch.autograd.grad(loss, leaves)]

    expected = compute_results(
        *label_smoothed_nll_loss((leaves[0] @ leaves[1].T).log_softmax(1), target, 0.1)
    )
    samples = [
        compute_results(
            *compute_sampled_loss(*leaves, target, torch.full((900,), probability), 0.1)
        )
        for _ in range(sample_count)
    ]
    for reference, estimates in zip(expected, zip(*samples, strict=True), strict=True):
        assert (torch.stack(estimates).mean(0) - reference).norm() < tolerance * reference.norm()


def test_dropout_preserves_the_mean_and_samples_new_masks():
    torch.manual_seed(1)
    dropout, ones = FairseqDropout(0.3), torch.ones(400, 500)
    install_pooled_dropout(dropout)
    first, second = dropout(ones), dropout(ones)
    assert dropout.eval()(ones).equal(ones)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert (first.eq(0) & second.eq(0)).float().mean() == pytest.approx(0.09, abs=0.005)


@pytest.mark.parametrize("shape", [(3, 32, 128), (3, 128, 32)])
def test_orthogonalize_brings_singular_values_near_one(shape):
    torch.manual_seed(1)
    matrices = torch.randn(shape) * torch.tensor([1e-4, 1, 50])[:, None, None]
    steps = orthogonalize_matrices(matrices)
    assert (torch.linalg.svdvals(steps) - 1).abs().max() < 0.4
    assert torch.cosine_similarity(steps.flatten(1), matrices.flatten(1)).min() > 0.9
