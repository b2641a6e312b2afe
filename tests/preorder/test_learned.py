import gzip
import logging
import os
import random
import subprocess
import sys
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fairseq_reorder.alignment.links import format_links
from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.preorder import training
from fairseq_reorder.preorder.batching import MAX_LINE_WORDS
from fairseq_reorder.preorder.cross_validation import predict_out_of_fold
from fairseq_reorder.preorder.features import pad_features
from fairseq_reorder.preorder.learned import LearnedPreorderer
from fairseq_reorder.preorder.loss import (
    collate_targets,
    compute_alignment_targets,
    compute_pair_loss,
)
from fairseq_reorder.preorder.network import PairScorer
from fairseq_reorder.preorder.numpy_network import NumpyPairScorer
from fairseq_reorder.preorder.settings import MAX_CHUNK_LENGTH, NetworkSettings, TrainingSettings
from fairseq_reorder.preorder.training import train_preorderer
from fairseq_reorder.serialization import load_archive
from fairseq_reorder.text.ragged import Ragged

SMALL_SETTINGS = TrainingSettings(NetworkSettings(24, 16, 2, 16), epochs=6, learning_rate=0.02)
NOUNS = ["cat", "dog", "Anna", "Иван", "猫", "bird", "king", "child"]


def generate_toy_corpus(size, seed):
    """Generate sentences for a target language that is verb-final with postnominal adjectives."""
    rng = random.Random(seed)

    def generate_noun_phrase(start):
        adjectives = rng.choices(["red", "old", "big"], k=rng.randrange(3))
        noun = start + len(adjectives)
        return [*adjectives, rng.choice(NOUNS)], [noun, *range(start, noun)]

    sentences, orders = [], []
    for _ in range(size):
        subject, subject_order = generate_noun_phrase(0)
        object_words, object_order = generate_noun_phrase(len(subject) + 1)
        words = [*subject, rng.choice(["sees", "likes", "finds"]), *object_words, "."]
        sentences.append(words)
        orders.append([*subject_order, *object_order, len(subject), len(words) - 1])
    links = [sorted((i, j) for j, i in enumerate(order)) for order in orders]
    return sentences, Ragged.from_rows(links, 2), orders


def predict_permutations(model, sentences):
    return [list(reordering.permutation) for reordering in model.reorder(sentences)]


@pytest.fixture(scope="module")
def model():
    return train_preorderer(*generate_toy_corpus(400, 1)[:2], replace(SMALL_SETTINGS, memory=True))


def test_network_learns_toy_grammar_without_retrieval(model):
    sentences, _, orders = generate_toy_corpus(100, 2)
    assert predict_permutations(replace(model, memory=None), sentences) == orders
    assert predict_permutations(model, sentences) == orders


def test_reorder_handles_uppercase_and_unknown_words(model):
    sentences = [["RED", "CAT", "SEES", "DOG", "."], ["red", "wombat", "sees", "dog", "."]]
    assert predict_permutations(model, sentences) == [[1, 0, 3, 2, 4]] * 2


@settings(max_examples=40)
@given(st.lists(st.lists(st.text(st.characters()) | st.sampled_from(NOUNS), max_size=30)))
def test_reorder_returns_permutation_for_any_text(model, sentences):
    orders = predict_permutations(model, sentences)
    assert [sorted(order) for order in orders] == [list(range(len(words))) for words in sentences]


def test_long_line_is_chunked_and_line_over_limit_is_unchanged(model):
    sentence = ["red", "cat", "sees", "big", "old", "dog", "."]
    chunk = sentence * (MAX_CHUNK_LENGTH // len(sentence))
    over_limit = sentence * MAX_LINE_WORDS
    combined, first, last, unchanged = predict_permutations(
        model, [chunk + sentence, chunk, sentence, over_limit]
    )
    assert combined == first + [len(chunk) + index for index in last]
    assert last != sorted(last) and unchanged == list(range(len(over_limit)))


def test_infinite_input_is_streamed(model):
    infinite_input = (["cat", "sees", "dog", "."] + ["!"] * MAX_LINE_WORDS for _ in count())
    assert len(list(islice(model.reorder(infinite_input), 3))) == 3


def test_padding_does_not_change_probabilities_or_loss(model):
    sentences, links, _ = generate_toy_corpus(6, 3)
    targets = compute_alignment_targets(links, [len(words) for words in sentences])
    batched = model.network.predict_probabilities(model.featurizer.encode_batch(sentences))
    losses = []
    for row, words in enumerate(sentences):
        encode_batch = model.featurizer.encode_batch([words])
        unbatched = model.network.predict_probabilities(encode_batch).steps[0]
        assert batched.steps[row, : len(unbatched)] == pytest.approx(unbatched, abs=1e-5)
        losses.append(
            compute_pair_loss(
                model.network, encode_batch, collate_targets(targets.take(np.array([row])))
            )
        )
    loss = compute_pair_loss(
        model.network, model.featurizer.encode_batch(sentences), collate_targets(targets)
    )
    assert loss.total.item() == pytest.approx(sum(part.total.item() for part in losses), rel=1e-4)


@pytest.mark.parametrize("layer_count", [1, 3])
def test_numpy_network_matches_torch_network(model, layer_count):
    torch.manual_seed(0)
    network_settings = NetworkSettings(12, 10, layer_count, 6)
    network = PairScorer(len(model.featurizer), network_settings).requires_grad_(False)
    for weight in network.parameters():
        weight.normal_(0, 0.5)
    rng = random.Random(0)
    sentences = [rng.choices([*NOUNS, "wombat"], k=length) for length in (1, 2, 7, 40, 40)]
    features = pad_features(model.featurizer.encode(sentences))
    numpy_network = NumpyPairScorer(
        network.export_weights(), len(model.featurizer), network_settings
    )
    actual = numpy_network.predict_probabilities(features)
    for array, expected in zip(actual, network.predict_probabilities(features), strict=True):
        assert array.dtype == expected.dtype
        np.testing.assert_allclose(array, expected, atol=1e-4)


def test_loading_and_reordering_do_not_import_torch(model, tmp_path):
    model.save(tmp_path / "model")
    program = """
import sys
from fairseq_reorder.plugins.preorderers import load_preorderer
(reordering,) = load_preorderer(sys.argv[1]).reorder([["cat", "sees", "dog", "."]])
assert list(reordering.permutation) == [0, 2, 1, 3] and "torch" not in sys.modules
"""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", program, tmp_path / "model"], check=True, env=environment)


def test_save_and_load_round_trip(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = LearnedPreorderer.load(tmp_path / "model")
    rng = random.Random(0)
    shuffled = [rng.sample(words, len(words)) for words in generate_toy_corpus(50, 4)[0]]
    assert predict_permutations(loaded, shuffled) == predict_permutations(model, shuffled)
    assert loaded.settings == model.settings
    seen = generate_toy_corpus(1, 1)[0][0]
    assert loaded.has_seen([seen, seen[::-1], []]).tolist() == [True, False, False]


def test_default_model_stores_no_per_sentence_data(tmp_path):
    sentences, links, _ = generate_toy_corpus(40, 1)
    secret = ["zulu", "pin", "is", "4821", "alfa"]
    sentences += [secret] * 3
    links = Ragged.concatenate([links, Ragged.from_rows([[(0, 0), (3, 1)]] * 3, 2)])
    train_preorderer(sentences, links, replace(SMALL_SETTINGS, epochs=1)).save(tmp_path / "model")
    _, metadata, arrays = load_archive(tmp_path / "model", "preorderer", 2)
    assert all(name.startswith("network.") for name in arrays)
    assert [name[1:] for name in metadata["features"] if name[1:] in secret][:5] == sorted(secret)
    with pytest.raises(InputError, match="--memory"):
        LearnedPreorderer.load(tmp_path / "model").has_seen([secret])


def test_fold_models_reorder_every_sentence_without_hashes(monkeypatch):
    sentences, links, _ = generate_toy_corpus(12, 1)
    default = train_preorderer(sentences, links, replace(SMALL_SETTINGS, epochs=1))
    monkeypatch.setattr(default, "reorder", lambda rows: [None] * len(rows))
    orders = predict_out_of_fold(default, sentences, links)
    assert [len(order.permutation) for order in orders] == list(map(len, sentences))


def test_format_version_1_loads(tmp_path):
    stored = Path(__file__).parent / "stored" / "version-1.gz"
    (tmp_path / "model").write_bytes(gzip.decompress(stored.read_bytes()))
    legacy_model = LearnedPreorderer.load(tmp_path / "model")
    assert predict_permutations(
        legacy_model, [["Red", "cat", "sees", "big", "old", "猫", "."]]
    ) == [[1, 0, 5, 3, 4, 2, 6]]
    assert legacy_model.has_seen([["dog", "likes", "red", "child", "."]]).all()
    assert legacy_model.to_archive().version == legacy_model.format_version == 1

    unseen_sentences = [["Иван", "likes", "wombats", "42", "."]]
    predict_probabilities = legacy_model.network.predict_probabilities(
        legacy_model.featurizer.encode_batch(unseen_sentences)
    )
    legacy_model.memory.interpolate_probabilities(predict_probabilities, unseen_sentences)
    assert predict_probabilities.steps[0].mean(0) == pytest.approx(
        [0.028, 0.0635, 0, 0.2663, 0.6422], abs=3e-4
    )


def test_permutations_are_independent_of_threads_and_batching(model):
    rng = random.Random(0)
    sentences = [rng.choices([*NOUNS, "sees", "red"], k=rng.randrange(40)) for _ in range(300)]
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    batched = predict_permutations(model, sentences)
    assert torch.get_num_threads() == 2
    torch.set_num_threads(thread_count)
    assert batched[:40] == [predict_permutations(model, [words])[0] for words in sentences[:40]]


@pytest.mark.parametrize("part", ["memory.words", "network.step_head.bias"])
def test_corrupt_archive_raises_format_error(model, part):
    contents = model.to_archive()
    contents.arrays[part] = contents.arrays[part][:-1]
    with pytest.raises(FormatError, match="corrupt"):
        LearnedPreorderer.from_archive(contents, "model")


def test_training_and_loading_preserve_torch_global_state(tmp_path):
    sentences, links, _ = generate_toy_corpus(20, 1)
    rng_state, thread_count = torch.get_rng_state(), torch.get_num_threads()
    train_preorderer(sentences, links, replace(SMALL_SETTINGS, epochs=1)).save(tmp_path / "model")
    predict_permutations(LearnedPreorderer.load(tmp_path / "model"), sentences)
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert torch.get_num_threads() == thread_count


def test_training_is_deterministic_given_seed():
    sentences, links, _ = generate_toy_corpus(20, 1)
    first, repeated, other = (
        train_preorderer(
            sentences, links, replace(SMALL_SETTINGS, epochs=1, seed=seed)
        ).network.step_head
        for seed in (1, 1, 2)
    )
    assert torch.equal(first.weight, repeated.weight) and not torch.equal(
        first.weight, other.weight
    )


def test_training_stops_early_on_held_out_loss(caplog):
    rng = random.Random(0)
    sentences = [rng.choices(NOUNS, k=5) for _ in range(60)]
    noise = Ragged.from_rows([list(enumerate(rng.sample(range(5), 5))) for _ in sentences], 2)
    with caplog.at_level(logging.INFO, "fairseq_reorder"):
        train_preorderer(sentences, noise, replace(SMALL_SETTINGS, epochs=200))
    losses = [record.args[2] for record in caplog.records if record.msg.startswith("Epoch")]
    assert len(losses) == np.argmin(losses) + 1 + SMALL_SETTINGS.patience
    assert caplog.messages[-1] == f"Kept epoch {np.argmin(losses) + 1}"


def test_corpus_over_word_limit_is_sampled(monkeypatch):
    monkeypatch.setattr(training, "MAX_TRAINING_WORDS", 300)
    sentences, links, _ = generate_toy_corpus(200, 1)
    sampled = train_preorderer(sentences, links, replace(SMALL_SETTINGS, epochs=None, memory=True))
    assert 290 < len(sampled.memory.ranks) <= 300


def test_corpus_without_usable_pairs_raises_input_error():
    links = Ragged.from_rows([[], [], [(0, 0)]], 2)
    with pytest.raises(InputError, match="2 without word alignments, 1 over 100 words"):
        train_preorderer([[], ["a"], ["a"] * 101], links)


def test_train_and_apply_commands(cli, tmp_path):
    sentences, links, orders = generate_toy_corpus(300, 1)
    source, links_file, path = tmp_path / "src", tmp_path / "links", tmp_path / "a $model"
    source.write_text("".join(" ".join(words) + "\n" for words in [*sentences, []]), "utf-8")
    links_file.write_bytes(format_links(links) + b"\n")

    log = cli("preorder", "train", source, links_file, "--save-model", path, "--epochs", 6).stderr
    assert "300 sentence pairs; dropped 1 without word alignments" in log
    assert LearnedPreorderer.load(path).memory is None
    lines = cli("preorder", "apply", source, "--model", path, "--permutation").stdout.splitlines()
    assert [list(map(int, line.split())) for line in lines] == [*orders, []]
    failed_run = cli("preorder", "train", source, links_file, "--save-model", source, fails=True)
    assert "also an input" in failed_run.stderr
