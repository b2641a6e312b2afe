"""Tests the learned preorderer on a tiny encoder, in which synonyms have equal embeddings."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.preorder.cross_validation import predict_out_of_fold
from fairseq_reorder.preorder.features import pad_embeddings
from fairseq_reorder.preorder.learned import LearnedPreorderer
from fairseq_reorder.preorder.settings import NetworkSettings, TrainingSettings
from fairseq_reorder.preorder.training import train_preorderer
from fairseq_reorder.serialization import load_archive, save_archive
from fairseq_reorder.text.ragged import Ragged

ENCODER = Path(__file__).parents[1] / "alignment/stored/encoder"
STORED_MODEL = Path(__file__).with_name("stored") / "version-3.model"
WORDS = list(json.loads((ENCODER / "tokenizer.json").read_text())["model"]["vocab"])[4:20]
SETTINGS = TrainingSettings(NetworkSettings(16, 16, 1, 16, 0.1), epochs=20, learning_rate=0.03)


def build_corpus(sentence_count, synonym_index):
    """Return sentences and their permutations, which move half of the word types to the front."""
    generator = random.Random(synonym_index)
    rows = [generator.sample(range(len(WORDS) // 2), 4) for _ in range(sentence_count)]
    sentences = [[WORDS[2 * word + synonym_index] for word in row] for row in rows]
    return sentences, [sorted(range(4), key=lambda index: row[index] % 2) for row in rows]


def build_links(permutations):
    return Ragged.from_rows([[(i, row.index(i)) for i in range(4)] for row in permutations], 2)


def predict_permutations(model, sentences):
    return [list(reordering.permutation) for reordering in model.reorder(sentences)]


def compute_accuracy(model, sentences, expected):
    return np.equal(predict_permutations(model, sentences), expected).all(1).mean()


@pytest.fixture(scope="module")
def model():
    sentences, permutations = build_corpus(300, 0)
    return train_preorderer(sentences, build_links(permutations), SETTINGS, encoder=ENCODER)


def test_encoder_generalizes_to_unseen_synonyms(model):
    sentences, expected = build_corpus(50, 1)
    assert np.equal(expected, range(4)).all(1).mean() < 0.4
    assert compute_accuracy(model, sentences, expected) > 0.7


def test_numpy_network_matches_torch_network(model):
    loaded = LearnedPreorderer.from_archive(model.to_archive(), "model")
    sentences = [WORDS[:3], WORDS[3:9]]
    inputs = (
        model.featurizer.encode_batch(sentences),
        pad_embeddings(model.embedder.embed_sentences(sentences)),
    )
    actual = loaded.network.predict_probabilities(*inputs)
    for network in (model.network, loaded.get_torch_network()):
        np.testing.assert_allclose(
            actual.steps, network.predict_probabilities(*inputs).steps, atol=1e-3
        )


def test_every_sentence_gets_a_permutation(model):
    sentences = [[], ["a"], ["", "a b", "\u200b", "猫"], WORDS * 9]
    permutations = predict_permutations(model, sentences)
    assert list(map(sorted, permutations)) == [list(range(len(row))) for row in sentences]
    assert predict_permutations(model, [[]]) == [[]]


def test_fold_models_use_the_encoder(model, monkeypatch):
    references = []

    def record_encoder(*_, encoder):
        references.append(encoder)
        return model

    monkeypatch.setattr(
        "fairseq_reorder.preorder.cross_validation.train_preorderer", record_encoder
    )
    sentences, permutations = build_corpus(6, 0)
    predict_out_of_fold(model, sentences, build_links(permutations))
    assert references == 3 * [model.embedder.reference]


def test_commands_store_and_relocate_the_encoder(cli, tmp_path):
    directory = shutil.copytree(ENCODER, tmp_path / "encoder")
    source, links, path = (tmp_path / name for name in ("source", "links", "model"))
    source.write_text(f"{WORDS[0]} {WORDS[2]}\n" * 20)
    links.write_text("0-1 1-0\n" * 20)
    options = "--save-model", path, "--encoder", directory, "--epochs", 30
    cli("preorder", "train", source, links, *options)
    expected = f"{WORDS[2]} {WORDS[0]}\n" * 20
    assert cli("preorder", "apply", source, "--model", path).stdout == expected
    moved = directory.rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"has no config\.json"):
        predict_permutations(LearnedPreorderer.load(path), [WORDS])
    assert cli("preorder", "apply", source, "--model", path, "--encoder", moved).stdout == expected


def test_stored_model_gives_same_output():
    model = LearnedPreorderer.load(STORED_MODEL)
    model.relocate_encoder(ENCODER)
    assert compute_accuracy(model, *build_corpus(5, 1)) == 1


@pytest.mark.parametrize("key", ["encoder", "encoder.statistics", "network.context.bias"])
def test_incomplete_model_raises_on_load(tmp_path, key):
    version, metadata, arrays = load_archive(STORED_MODEL, "preorderer", 3)
    (metadata if key in metadata else arrays).pop(key)
    save_archive(tmp_path / "model", "preorderer", version, metadata, arrays)
    with pytest.raises(FormatError, match="corrupt"):
        LearnedPreorderer.load(tmp_path / "model")
