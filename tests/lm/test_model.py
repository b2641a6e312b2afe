from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.lm.model import ReorderingModel, encode_pairs
from fairseq_reorder.lm.nce import compute_nce_gradients
from fairseq_reorder.lm.network import Network
from fairseq_reorder.serialization import load_archive, save_archive


def compute_reference_hidden_states(network, ngrams):
    inputs = network.embeddings[torch.from_numpy(ngrams[:, :-1]).long()].flatten(1)
    return torch.relu(inputs @ network.hidden.flatten(0, 1) + network.hidden_bias)


def extract_ngrams(model, pairs):
    examples = model.build_examples(*encode_pairs(*pairs))
    return examples.get_ngrams(np.arange(len(examples.target_ids)), model.settings)


def test_scores_match_reference_implementation(model, generate_pairs):
    pairs = generate_pairs(700, 2)  # Enough for repeated n-grams, and for several batches.
    ngrams, network = extract_ngrams(model, pairs), model.network
    logits = (
        compute_reference_hidden_states(network, ngrams) @ network.output.T + network.output_bias
    )
    for normalised, table in ((True, logits.log_softmax(1)), (False, logits)):
        scored = model.score_tokens(*pairs, normalised=normalised)
        expected = table[np.arange(len(ngrams)), ngrams[:, -1]]
        actual = np.concatenate([token_scores.log_probabilities for token_scores in scored])
        np.testing.assert_allclose(actual, expected, atol=1e-4)
        totals = [sum(token_scores.log_probabilities) for token_scores in scored]
        np.testing.assert_allclose(model.score(*pairs, normalised=normalised), totals, atol=1e-4)


def test_gradients_match_autograd(model, generate_pairs):
    ngrams, rng = extract_ngrams(model, generate_pairs(20, 3)), np.random.default_rng(1)
    network = Network(*(parameter.clone().requires_grad_() for parameter in model.network))
    noise = rng.integers(model.symbols.output_size, size=15)
    log_expected = torch.from_numpy(rng.normal(size=model.symbols.output_size)).float()
    mask = torch.from_numpy(2.0 * rng.integers(2, size=(len(ngrams), 32))).float()
    log_odds = (
        compute_reference_hidden_states(network, ngrams) * mask
    ) @ network.output.T + network.output_bias
    log_odds = log_odds - log_expected
    label_log_odds, noise_log_odds = (
        log_odds[np.arange(len(ngrams)), ngrams[:, -1]],
        log_odds[:, noise],
    )
    (-label_log_odds.sigmoid().log().sum() - (-noise_log_odds).sigmoid().log().sum()).backward()

    actual = compute_nce_gradients(model.network, ngrams, noise, log_expected, mask)
    uncentered = actual.output.values + actual.output_bias.values * actual.hidden_mean
    actual = actual._replace(output=actual.output._replace(values=uncentered))
    for name, parameter in network._asdict().items():
        gradient = getattr(actual, name)
        if not torch.is_tensor(gradient):
            rows, values = gradient
            gradient = torch.zeros(len(parameter), values.shape[1]).index_copy(0, rows, values)
        torch.testing.assert_close(
            gradient.view_as(parameter), parameter.grad, atol=2e-3, rtol=1e-3
        )


def test_reference_pairs_score_higher_than_perturbed_pairs(model, generate_pairs):
    source, target, links = generate_pairs(100, 4)
    exchanged = [" ".join([*words[:-2], words[-1], words[-2]]) for words in map(str.split, target)]
    monotone_target = [" ".join(f"T{word}" for word in line.split()) for line in source]
    monotone_links = [
        " ".join(f"{index}-{index}" for index in range(len(line.split()))) for line in source
    ]
    reference_scores = model.score(source, target, links)
    assert np.all(reference_scores < 0)
    assert np.all(reference_scores > model.score(source, exchanged, links))
    assert np.all(reference_scores > model.score(source, monotone_target, monotone_links))


def test_perplexity_separates_words_and_tags(model, generate_pairs):
    pairs = generate_pairs(30, 5)
    words, tags = [], []
    for tokens, scores in model.score_tokens(*pairs):
        for token, score in zip([*tokens, "end"], scores, strict=True):
            (tags if token.startswith("<") else words).append(score)
    expected = [np.exp(-np.mean(scores_subset)) for scores_subset in (words + tags, words, tags)]
    assert model.perplexity(*pairs) == pytest.approx(expected)


def test_empty_unknown_and_tag_like_text_is_scored(model):
    scored = model.score_tokens(["", "n1", "<gap> |||"], ["", "", "<gap> |||"], ["", "", "0-0"])
    assert [token_scores.tokens for token_scores in scored] == [[], [], ["<gap>\\", "|||"]]
    assert np.isfinite(
        np.concatenate([token_scores.log_probabilities for token_scores in scored])
    ).all()
    assert len(model.score([], [], [])) == 0


def test_swapped_languages_raise_input_error(model, generate_pairs):
    source, target, links = generate_pairs(5, 6)
    with pytest.raises(InputError, match="swapped"):
        model.score(target, source, links)


def test_save_and_load_round_trip(model, model_file, generate_pairs):
    loaded = ReorderingModel.load(model_file)
    assert loaded.settings == model.settings
    assert loaded.score(*generate_pairs(10, 7)) == pytest.approx(
        model.score(*generate_pairs(10, 7)), abs=1e-4
    )


def test_saved_vocabularies_are_sorted(model, model_file):
    metadata = load_archive(model_file, "reordering model", 1).metadata
    for side in ("source", "target"):
        words = getattr(model.symbols, side).get_words()
        assert metadata[f"{side}_words"] == sorted(words) != words


def test_corrupt_or_newer_model_raises_format_error(model_file, tmp_path):
    _, metadata, arrays = load_archive(model_file, "reordering model", 1)
    save_archive(tmp_path / "m", "reordering model", 1, metadata | {"target_words": []}, arrays)
    with pytest.raises(FormatError, match="corrupt"):
        ReorderingModel.load(tmp_path / "m")
    save_archive(tmp_path / "m", "reordering model", 2, metadata, arrays)
    with pytest.raises(FormatError, match="Upgrade"):
        ReorderingModel.load(tmp_path / "m")


def test_model_format_version_1_loads():
    stored = ReorderingModel.load(Path(__file__).with_name("stored") / "model-1")
    (scored,) = stored.score_tokens(["n1 v2 a0 new"], ["Tn1 Ta0 Tnew Tv2"], ["0-0 2-1 3-2 1-3"])
    assert scored.tokens == ["Tn1", "<gap>", "Ta0", "Tnew", "<jb1>", "Tv2"]
    assert scored.log_probabilities == pytest.approx(
        [-2.659, -0.911, -2.5, -10.037, -1.674, -1.932, -0.554], abs=1e-3
    )


@pytest.mark.parametrize(
    "invalid_settings", [{"kind": "x"}, {"dropout": 1}, {"epochs": 0}, {"batch_size": -1}]
)
def test_invalid_settings_raise_input_error(small_settings, invalid_settings):
    with pytest.raises(InputError):
        replace(small_settings, **invalid_settings)
