"""Tests extraction and the phrase table against brute-force definitions."""

import math
import random
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import combinations_with_replacement, product
from pathlib import Path

import numpy as np
import pytest

from fairseq_reorder.alignment.corpus import encode_aligned_block
from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.lm.ngram.estimation import compute_discounts
from fairseq_reorder.phrase_based import extraction, reordering_table
from fairseq_reorder.phrase_based import orientations as orientation
from fairseq_reorder.phrase_based.phrase_table import PhraseTable
from fairseq_reorder.phrase_based.training import (
    read_training_corpus,
    train_language_model,
    train_phrase_table,
)
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.vocabulary import Vocabulary

STORED = Path(__file__).parent / "stored"


def generate_pairs(pair_count, seed, max_length=6):
    rng = random.Random(seed)
    pairs = []
    for _ in range(pair_count):
        source = rng.choices(["a", "b", "猫", "|||"], k=rng.randint(1, max_length))
        target = rng.choices(["a", "x", "y", "<s>"], k=rng.randint(1, max_length))
        links = {
            (rng.randrange(len(source)), rng.randrange(len(target)))
            for _ in range(rng.randrange(len(source) + 2))
        }
        pairs.append((source, target, sorted(links)))
    return pairs


def encode_pairs(pairs):
    vocabulary = Vocabulary()
    source, target = ([" ".join(pair[side]) for pair in pairs] for side in (0, 1))
    links = Ragged.from_rows([pair[2] for pair in pairs], 2)
    return encode_aligned_block(source, target, links, vocabulary), vocabulary


def list_blocks(source_positions, target_positions, links):
    """Return the inclusive spans that contain a link and that no link leaves."""
    return [
        (left, right, first, last)
        for left, right in combinations_with_replacement(source_positions, 2)
        for first, last in combinations_with_replacement(target_positions, 2)
        if any(left <= i <= right for i, _ in links)
        and all((left <= i <= right) == (first <= j <= last) for i, j in links)
    ]


def classify_jump(earlier_spans, later_spans, moves_right):
    pairs = list(product(earlier_spans, later_spans))
    if any(earlier[1] + 1 == later[0] for earlier, later in pairs):
        return orientation.MONOTONE
    if any(later[1] + 1 == earlier[0] for earlier, later in pairs):
        return orientation.SWAP
    return orientation.DISCONTINUOUS_RIGHT if moves_right else orientation.DISCONTINUOUS_LEFT


def list_occurrences(source, target, links, max_length):
    """Yield the source span, target span, local links and two orientations of each phrase pair."""
    padded = [(-1, -1), *links, (len(source), len(target))]
    blocks = list_blocks(range(-1, len(source) + 1), range(-1, len(target) + 1), padded)
    for span in list_blocks(range(len(source)), range(len(target)), links):
        left, right, first, last = span
        if max(right - left, last - first) < max_length:
            previous_source = max((j, i) for i, j in padded if j < first)[1]
            next_source = min((j, i) for i, j in padded if j > last)[1]
            yield (
                range(left, right + 1),
                range(first, last + 1),
                tuple((i - left, j - first) for i, j in links if left <= i <= right),
                classify_jump(
                    [b for b in blocks if b[3] == first - 1], [span], previous_source < left
                ),
                classify_jump([span], [b for b in blocks if b[2] == last + 1], next_source > right),
            )


def list_entries(table):
    """Return `{(source, target): (links, scores, reordering scores)}` in table order."""
    pairs, words = table.get_pairs(np.arange(len(table))), table.vocabulary.get_words()
    return {
        (tuple(words[k] for k in source), tuple(words[k] for k in target)): (
            tuple(map(tuple, links.tolist())),
            *scores,
        )
        for source, target, links, *scores in zip(*pairs, strict=True)
    }


def compute_lexical_weight(pairs, side, phrases, links):
    counts, totals = Counter(), Counter()
    for *sentences, sentence_links in pairs:
        for link in sentence_links:
            counts[sentences[side][link[side]], sentences[1 - side][link[1 - side]]] += 1
        for k, sentence in enumerate(sentences):
            for index, word in enumerate(sentence):
                if all(link[k] != index for link in sentence_links):
                    counts[(word, None) if k == side else (None, word)] += 1
    for (_, context), count in counts.items():
        totals[context] += count
    weight = 1
    for index, word in enumerate(phrases[side]):
        contexts = [phrases[1 - side][link[1 - side]] for link in links if link[side] == index]
        weight *= np.mean([counts[word, key] / totals[key] for key in contexts or [None]])
    return weight


@pytest.fixture(scope="module")
def pairs():
    return generate_pairs(40, 1, max_length=5)


@pytest.fixture(scope="module")
def table(pairs):
    return train_phrase_table(*encode_pairs(pairs), 3, 1000)


@pytest.fixture(scope="module")
def occurrences(pairs):
    occurrences = defaultdict(list)
    for source, target, links in pairs:
        for source_span, target_span, *fields in list_occurrences(source, target, links, 3):
            key = tuple(source[i] for i in source_span), tuple(target[j] for j in target_span)
            occurrences[key].append(fields)
    return occurrences


@pytest.mark.parametrize("max_length", [1, 3, 7])
def test_extraction_matches_definition(max_length, monkeypatch):
    monkeypatch.setattr(extraction, "_INITIAL_OCCURRENCES_PER_WORD", 1)
    pairs = generate_pairs(60, max_length, max_length=9)
    corpus, _ = encode_pairs(pairs)
    expected = [
        (
            sum(1 << extraction.LINK_MASK_STRIDE * i + j for i, j in links),
            corpus.source.offsets[row] + source[0],
            corpus.target.offsets[row] + target[0],
            len(source),
            len(target),
            *orientations,
        )
        for row, pair in enumerate(pairs)
        for source, target, links, *orientations in list_occurrences(*pair, max_length)
    ]
    assert {record[-1] for record in expected} == set(orientation.ORIENTATIONS)
    assert sorted(extraction.extract_phrase_pairs(corpus, max_length).tolist()) == sorted(expected)


def test_table_has_each_pair_with_most_frequent_alignment(table, occurrences):
    entries = list_entries(table)
    assert entries.keys() == occurrences.keys()
    for key, (links, _, _) in entries.items():
        counts = Counter(fields[0] for fields in occurrences[key])
        assert counts[links] == max(counts.values())


@pytest.mark.parametrize("side", [0, 1])
def test_scores_match_definition(side, pairs, table, occurrences):
    counts = {key: len(values) for key, values in occurrences.items()}
    discounts = dict(zip(counts, compute_discounts(np.array([*counts.values()])), strict=True))
    for key, (links, scores, _) in list_entries(table).items():
        alternatives = [other for other in counts if other[1 - side] == key[1 - side]]
        continuation = sum(other[side] == key[side] for other in counts) / len(counts)
        mass = counts[key] - discounts[key] + sum(map(discounts.get, alternatives)) * continuation
        probability = mass / sum(map(counts.get, alternatives))
        expected = np.log([probability, compute_lexical_weight(pairs, side, key, links)])
        assert scores[2 * side : 2 * side + 2] == pytest.approx(expected, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("direction", [0, 1])
def test_reordering_scores_match_definition(direction, table, occurrences):
    counts = {
        key: np.bincount([fields[1 + direction] for fields in values], minlength=4)
        for key, values in occurrences.items()
    }
    prior = (sum(counts.values()) + 1) / (np.sum(list(counts.values())) + 4)
    columns = slice(4 * direction, 4 * direction + 4)
    assert np.exp(table.default_reordering_scores[columns]) == pytest.approx(prior, rel=1e-5)
    for key, (_, _, scores) in list_entries(table).items():
        expected = counts[key].astype(float)
        for side in (0, 1):
            phrase_counts = sum(counts[other] for other in counts if other[side] == key[side])
            phrase_counts = phrase_counts + reordering_table._CORPUS_PRIOR_WEIGHT * prior
            expected += reordering_table._PHRASE_PRIOR_WEIGHT * phrase_counts / phrase_counts.sum()
        assert scores[columns] == pytest.approx(np.log(expected / expected.sum()), rel=1e-3)


def test_table_limit_keeps_best_pairs(pairs, table):
    rank_counts, expected = Counter(), []
    for source, target in list_entries(table):
        rank_counts[source] += 1
        if rank_counts[source] <= 2:
            expected.append((source, target))
    assert list(list_entries(train_phrase_table(*encode_pairs(pairs), 3, 2))) == expected
    frequent, rare = (["a"], ["y"], [(0, 0)]), (["a"], ["x"], [(0, 0)])
    pruned = train_phrase_table(*encode_pairs([rare, frequent, frequent]), table_limit=1)
    assert list(list_entries(pruned)) == [(("a",), ("y",))]


def test_find_spans_returns_pairs_of_each_span(table):
    lines = ["a b 猫 a", "", "||| unseen a x", "b"]
    ranges = table.find_spans(table.vocabulary.encode(lines, grow=False))
    sources = [source for source, _ in list_entries(table)]
    starts = [words[start:] for words in map(str.split, lines) for start in range(len(words))]
    for (token, words), length in product(enumerate(starts), (1, 2, 3)):
        phrase = tuple(words[:length]) if length <= len(words) else None
        expected = [index for index, source in enumerate(sources) if source == phrase]
        assert list(range(*ranges[token, length - 1])) == expected


def test_stored_table_keeps_its_entries():
    entries = list_entries(PhraseTable.load(STORED / "phrase-table-1"))
    assert [(" ".join(source), " ".join(target)) for source, target in entries] == [
        ("a", "y"),
        ("猫", "x"),
        ("a 猫", "x y"),
    ]
    links, scores, reordering_scores = entries[("a", "猫"), ("x", "y")]
    assert links == ((0, 1), (1, 0))
    assert scores == pytest.approx([math.log(2 / 3), 0, math.log(2 / 3), 0], abs=1e-3)
    assert reordering_scores.reshape(2, 4).argmax(axis=1).tolist() == [orientation.MONOTONE] * 2


def test_save_and_load_preserve_entries(table, tmp_path):
    table.save(tmp_path / "table")
    np.testing.assert_equal(list_entries(PhraseTable.load(tmp_path / "table")), list_entries(table))


@pytest.mark.parametrize("name", ["source_trie", "pair_offsets", "target_nodes"])
def test_load_rejects_out_of_range_indices(name, table, tmp_path):
    replace(table, **{name: getattr(table, name) + 10**6}).save(tmp_path / "table")
    with pytest.raises(FormatError, match="inconsistent arrays"):
        PhraseTable.load(tmp_path / "table")


@pytest.mark.parametrize(
    ("links", "limits"), [([], (5, 5)), ([(0, 0)], (8, 5)), ([(0, 0)], (5, 0))]
)
def test_invalid_training_arguments_raise(links, limits):
    with pytest.raises(InputError):
        train_phrase_table(*encode_pairs([(["a"], ["x"], links)]), *limits)


def test_empty_and_long_pairs_are_dropped(tmp_path):
    paths = [tmp_path / name for name in ("source", "target", "links")]
    for path, text in zip(
        paths, ["a\n\nb b b\nc\n", "w\nx\ny\nz z\n", "0-0\n\n\n0-1\n"], strict=True
    ):
        path.write_text(text)
    corpus, vocabulary, dropped_count = read_training_corpus(*paths, max_sentence_length=2)
    assert (vocabulary.decode(corpus.target), dropped_count) == (b"w\nz z\n", 2)
    assert corpus.links.tolist() == [[[0, 0]], [[0, 1]]]
    with pytest.raises(InputError, match="no sentence pair"):
        read_training_corpus(*paths, max_sentence_length=0)


def test_language_model_includes_monolingual_text(tmp_path):
    (tmp_path / "text").write_text("x new\n\nnew x\n")
    vocabulary = Vocabulary()
    model = train_language_model(vocabulary.encode(["x y"]), vocabulary, 3, [tmp_path / "text"])
    assert vocabulary.get_words() == ["x", "y"]
    expected = train_language_model(vocabulary.encode(["x y", "x new", "new x"]), vocabulary, 3)
    np.testing.assert_array_equal(model.records, expected.records)
