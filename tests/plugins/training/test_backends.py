"""Compares each training backend with fairseq's own forward pass and criterion."""

from argparse import Namespace
from collections import Counter
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.data.symbols import EOS
from fairseq_reorder.plugins import registry  # noqa: F401
from fairseq_reorder.plugins.datasets.aligned_dataset import AlignedDataset
from fairseq_reorder.plugins.datasets.packed_dataset import PackedDataset
from fairseq_reorder.plugins.datasets.training_dataset import LossDataset
from fairseq_reorder.plugins.training.batch import Batch
from fairseq_reorder.plugins.training.compilation import compile_function, skip_compilation
from fairseq_reorder.plugins.training.cross_entropy import compute_cross_entropy
from fairseq_reorder.plugins.training.guided_alignment import GuidedLossWeights
from fairseq_reorder.plugins.training.transformer_backend import Objective, TransformerBackend
from fairseq_reorder.plugins.training.upstream_backend import UpstreamBackend
from fairseq_reorder.text.ragged import Ragged

from fairseq.criterions import label_smoothed_cross_entropy as smoothed  # isort: skip
from fairseq.data import Dictionary  # isort: skip
from fairseq.models import ARCH_CONFIG_REGISTRY, MODEL_REGISTRY  # isort: skip
from fairseq.utils import apply_to_sample  # isort: skip

GUIDED_LOSSES = GuidedLossWeights(0.2, 0.1, 0.3)
PADDING_FLAGS = Namespace(left_pad_source=True, left_pad_target=False, required_seq_len_multiple=1)
DICTIONARY = Dictionary()
for number in range(100):  # Few enough that the word prediction loss samples every entry.
    DICTIONARY.add_symbol(str(number))
DICTIONARY.codec = Namespace(continues_word=lambda ids: np.zeros(len(ids), bool))
TASK = Namespace(source_dictionary=DICTIONARY, target_dictionary=DICTIONARY)
CRITERION = smoothed.LabelSmoothedCrossEntropyCriterion(TASK, False, 0.1)
POST_NORM = {"encoder_normalize_before": False, "decoder_normalize_before": False}
LEARNED_POSITIONS = {"encoder_learned_pos": True, "activation_fn": "gelu"}


def build_dataset(directory, swap=False, max_length=20):
    random = np.random.default_rng(1)
    lengths = random.integers(1, max_length, (24, 2))
    sides = [[[*random.integers(4, 104, size), EOS] for size in side] for side in lengths.T]
    links = [random.integers(0, pair, (pair.min(), 2)) for pair in lengths]
    step = -1 if swap else 1
    path = directory / f"{swap}.align"
    path.write_text(
        "".join(" ".join(f"{i}-{j}" for i, j in pairs[:, ::step]) + "\n" for pairs in links)
    )
    rows = map(Ragged.from_rows, sides[::step])
    return AlignedDataset(path, "train", *rows, DICTIONARY, PADDING_FLAGS)


def build_model(device, dropout=0.0, **overrides):
    torch.manual_seed(1)
    args = Namespace(dropout=dropout, share_all_embeddings=True, **overrides)
    ARCH_CONFIG_REGISTRY["reorder_small"](args)
    model = MODEL_REGISTRY["transformer"].build_model(args, TASK)
    for parameter in model.parameters():  # Biases and layer norms start as constants.
        parameter.data += 0.02 * torch.randn_like(parameter)
    return model.to(device)


def run_updates(backend, model, samples):
    """Return the summed logged losses and the accumulated flat gradient."""
    model.zero_grad()
    device, losses = next(model.parameters()).device, torch.zeros(2)
    for sample in samples:
        sample = apply_to_sample(lambda tensor: tensor.to(device), sample)
        logged = backend.run_forward_backward(model, CRITERION, sample, 1, False).logging_output
        gradient = torch.cat([parameter.grad.flatten() for parameter in model.parameters()]).cpu()
        losses += torch.stack([logged["loss"], logged["nll_loss"]]).cpu()
    return losses, gradient


def build_backend(model, objective, dtype=torch.float32, **options):
    backend = TransformerBackend(objective, dtype, **options)
    device = next(model.parameters()).device
    backend.prepare_model(model)
    model.to(device)
    return backend


def collate_epoch(dataset, max_tokens=192):
    packed = PackedDataset(dataset, max_tokens)
    batches = packed.batch_by_size(np.arange(len(dataset)), max_tokens=max_tokens)
    return [packed.collater(list(batch)) for batch in batches]


def assert_matches_upstream(model, backend, dataset, samples, tolerance=1e-3):
    """A rounding error that flips one ReLU changes the gradient by about 3e-4 of its norm."""
    device_type = next(model.parameters()).device.type
    upstream = UpstreamBackend(device_type, torch.float32, GUIDED_LOSSES)
    expected = run_updates(upstream, model, [dataset.collater(list(range(len(dataset))))])
    for _ in range(2):  # The second update starts from a used gradient buffer.
        for actual, reference in zip(run_updates(backend, model, samples), expected, strict=True):
            assert (actual - reference).norm() < tolerance * reference.norm()


@pytest.mark.parametrize("overrides", [{}, POST_NORM, LEARNED_POSITIONS])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_loss_and_gradients_match_upstream(tmp_path, device, packed, overrides):
    model, dataset = build_model(device, **overrides), build_dataset(tmp_path)
    options = {"packed": packed, "use_cuda_graph": packed and device == "cuda"}
    backend = build_backend(model, Objective(0.1, GUIDED_LOSSES), **options)
    samples = collate_epoch(dataset) if packed else [dataset.collater(list(range(24)))]
    assert len(samples) > 1 or not packed
    assert_matches_upstream(model, backend, dataset, samples)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "compiler", "tolerance"),
    [
        (torch.bfloat16, skip_compilation, 0.1),
        (torch.float16, skip_compilation, 0.03),
        (torch.bfloat16, compile_function, 0.1),
    ],
)
def test_half_precision_gradients_match_upstream(tmp_path, dtype, compiler, tolerance):
    model, dataset = build_model("cuda"), build_dataset(tmp_path)
    options = {"packed": True, "compiler": compiler, "use_cuda_graph": True}
    backend = build_backend(model, Objective(0.1, GUIDED_LOSSES), dtype, **options)
    assert_matches_upstream(model, backend, dataset, collate_epoch(dataset), tolerance)


@pytest.mark.gpu
def test_graph_replay_draws_dropout_masks_from_the_seed(tmp_path):
    model, samples = build_model("cuda", 0.3), collate_epoch(build_dataset(tmp_path))[:1]
    backend = build_backend(model, Objective(0.1), packed=True, use_cuda_graph=True)
    losses = []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        losses.append(float(run_updates(backend, model, samples)[0][0]))
    assert losses[0] == losses[2] != losses[1]


def test_pairs_longer_than_a_row_are_trained_on(tmp_path, monkeypatch):
    monkeypatch.setattr("fairseq_reorder.plugins.datasets.packed_dataset._MIN_TOKEN_COVERAGE", 0.3)
    model, dataset = build_model("cpu"), build_dataset(tmp_path, max_length=80)
    samples = collate_epoch(dataset)
    assert {sample["has_fixed_shape"] for sample in samples} == {True, False}
    backend = build_backend(model, Objective(0.1, GUIDED_LOSSES), packed=True)
    assert_matches_upstream(model, backend, dataset, samples)


@given(
    st.lists(st.tuples(st.integers(1, 64), st.integers(1, 64)), min_size=1, max_size=60),
    st.integers(64, 400),
)
def test_packing_keeps_every_pair_once_in_batches_of_one_shape(lengths, max_tokens):
    sides = [
        Ragged.from_rows([[index + 4] * pair[side] for index, pair in enumerate(lengths)])
        for side in (0, 1)
    ]
    samples = collate_epoch(LossDataset("train", *sides, DICTIONARY, PADDING_FLAGS), max_tokens)
    assert {sample["packed"][0].shape for sample in samples} == {(3, max_tokens // 64, 64)}
    for index, side in enumerate(sides):
        tokens, _, segments = torch.cat([sample["packed"][index] for sample in samples], 1)
        assert sorted(tokens[segments >= 0].tolist()) == side.values.tolist()


def test_reversed_rows_equal_the_rows_of_the_reversed_corpus(tmp_path):
    forward, backward = (
        Batch.from_sample(collate_epoch(build_dataset(tmp_path, swap), 640)[0])
        for swap in (False, True)
    )
    mixed = forward.reverse_alternate_rows(1)
    for actual, *expected in zip(mixed, forward, backward, strict=True):
        for parity in (0, 1):
            rows = (slice(None),) * (actual.dtype != torch.bool) + (slice(parity, None, 2),)
            assert actual[rows].equal(expected[parity][rows])


def test_divergence_is_the_mean_of_both_kl_divergences():
    torch.manual_seed(1)
    views, embeddings = [torch.randn(5, 8), torch.randn(5, 8)], torch.randn(30, 8)
    first, second = (torch.distributions.Categorical(logits=v[:4] @ embeddings.T) for v in views)
    kl_divergence = torch.distributions.kl_divergence
    expected = (kl_divergence(first, second) + kl_divergence(second, first)).sum() / 2
    target = torch.tensor([5, 6, 7, 8, DICTIONARY.pad()])
    torch.testing.assert_close(compute_cross_entropy(views, embeddings, target, 0.1)[2], expected)


@pytest.mark.parametrize("token_cutoff", [0.0, 0.3])
def test_consistency_loss_vanishes_only_if_the_two_views_are_equal(tmp_path, token_cutoff):
    model, samples = build_model("cpu"), collate_epoch(build_dataset(tmp_path))
    plain, regularized = (
        run_updates(build_backend(model, objective, packed=True), model, samples)[1]
        for objective in (
            Objective(0.1, GUIDED_LOSSES),
            Objective(0.1, GUIDED_LOSSES, 2.0, token_cutoff),
        )
    )
    assert ((regularized - plain).norm() > 1e-3 * plain.norm()) == bool(token_cutoff)


def test_packed_pass_traces_without_reading_tensor_values(tmp_path):
    """Meta tensors take the GPU branches, and raise wherever a CUDA graph could not be captured."""
    graph_counts = Counter()

    @cache
    def trace_function(function):
        def count_graph(graph, example_inputs):
            graph_counts[function.__name__] += 1
            return graph

        return torch.compile(function, backend=count_graph, fullgraph=True, dynamic=False)

    model, objective = build_model("meta", 0.3), Objective(0.1, GUIDED_LOSSES, 2.5, 0.05)
    backend = build_backend(model, objective, torch.bfloat16, packed=True)
    sample = collate_epoch(build_dataset(tmp_path))[0]
    batch = Batch.from_sample(apply_to_sample(lambda tensor: tensor.to("meta"), sample))
    gradients = backend._run_pass(trace_function, batch)[1]
    assert sum(map(len, gradients)) == sum(map(torch.numel, model.parameters()))
    blocks = "apply_self_attention", "apply_cross_attention", "apply_feed_forward"
    assert [graph_counts[name] for name in blocks] == [1, 1, 1]
