"""Tests exchange clustering and the most frequent tags of words."""

import math
import random
from collections import Counter
from itertools import pairwise

import pytest

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm import word_classes
from fairseq_reorder.lm.word_classes import cluster_words
from fairseq_reorder.lm.word_tags import read_word_tags, tag_words
from fairseq_reorder.text.vocabulary import Vocabulary


def get_labels(classes, words):
    labels = classes.labels.get_words()
    label_ids = classes.map_vocabulary(Vocabulary(words))
    return {word: labels[label_id] for word, label_id in zip(words, label_ids, strict=True)}


def cluster_lines(lines, class_count, seed=1):
    vocabulary = Vocabulary()
    classes = cluster_words(vocabulary.encode(lines), vocabulary, class_count, seed)
    return get_labels(classes, vocabulary.get_words())


def compute_log_likelihood(lines, labels):
    """Return the class bigram log-likelihood, without the term that no assignment affects."""
    rows = ([None, *map(labels.get, line.split()), None] for line in lines)
    bigrams = [bigram for row in rows for bigram in pairwise(row)]
    bigram_term, unigram_term = (
        sum(count * math.log(count) for count in Counter(events).values())
        for events in (bigrams, [left for left, _ in bigrams])
    )
    return bigram_term - 2 * unigram_term


@pytest.mark.parametrize("table_size", [4, 1 << 15])
def test_no_exchange_improves_likelihood(table_size, monkeypatch):
    monkeypatch.setattr(word_classes, "_MIN_GAIN_PER_TOKEN", 1e-9)
    monkeypatch.setattr(word_classes, "_XLOGX_TABLE_SIZE", table_size)
    rng = random.Random(1)
    lines = [" ".join(rng.choices("aaaabbcdefghijklm", k=rng.randrange(7))) for _ in range(60)]
    labels = cluster_lines(lines, 4)
    alternatives = [labels | {word: label} for word in labels for label in "0123"]
    best = max(compute_log_likelihood(lines, alternative) for alternative in alternatives)
    assert compute_log_likelihood(lines, labels) == pytest.approx(best)
    assert cluster_lines(lines, 4) == labels != cluster_lines(lines, 4, seed=2)


def test_clustering_recovers_parts_of_speech():
    rng = random.Random(1)
    lines = [" ".join(f"{tag}{rng.randrange(6)}" for tag in "dnvdn") for _ in range(200)]
    labels = cluster_lines(lines, 3)
    assert len({(word[0], label) for word, label in labels.items()}) == 3
    assert len(set(labels.values())) == 3


def test_class_count_may_exceed_vocabulary_size():
    assert cluster_lines(["a b", "a"], 50) == {"a": "0", "b": "1"}


@pytest.mark.parametrize(("lines", "class_count"), [([""], 5), (["a"], 0), (["a"], 10**6)])
def test_invalid_clustering_arguments_raise(lines, class_count):
    with pytest.raises(InputError):
        cluster_lines(lines, class_count)


def test_word_gets_most_frequent_tag(tmp_path):
    (tmp_path / "text").write_text("can can 猫\n\nwe can we\n")
    (tmp_path / "tags").write_text("N V 名詞\n\nP V P\n")
    classes = read_word_tags(tmp_path / "text", tmp_path / "tags")
    expected = {"can": "V", "we": "P", "猫": "名詞", "unseen": "名詞"}
    assert get_labels(classes, list(expected)) == expected


@pytest.mark.parametrize(
    ("text", "tags", "message"),
    [("a\nb c\n", "N\nV\n", "line 2: 1 tags for the 2 words"), ("", "", "without words")],
)
def test_invalid_tag_file_raises(text, tags, message, tmp_path):
    (tmp_path / "text").write_text(text)
    (tmp_path / "tags").write_text(tags)
    with pytest.raises(InputError, match=message):
        read_word_tags(tmp_path / "text", tmp_path / "tags")


@pytest.mark.full
def test_spacy_tags_words():
    vocabulary = Vocabulary()
    sentences = vocabulary.encode(["the cat sleeps ."] * 5 + ["she saw the dog ."])
    expected = {"the": "DT", "cat": "NN", "saw": "VBD", "she": "PRP"}
    classes = tag_words(sentences, vocabulary, "en_core_web_sm")
    assert get_labels(classes, list(expected)) == expected
