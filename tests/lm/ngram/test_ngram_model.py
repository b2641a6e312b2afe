"""Tests the Kneser-Ney estimator, the automaton and both file formats."""

import math
import random
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.lm.ngram.arpa import read_arpa, write_arpa
from fairseq_reorder.lm.ngram.automaton import END_TOKEN, START_TOKEN, find_headers, score_token
from fairseq_reorder.lm.ngram.estimation import compute_discounts, train_ngram_model
from fairseq_reorder.lm.ngram.model import NgramModel
from fairseq_reorder.runtime.jit import kernel
from fairseq_reorder.serialization import save_archive
from fairseq_reorder.text.vocabulary import Vocabulary

STORED = Path(__file__).parent / "stored"
WORDS = ["the", "猫", "<s>", "</s>", "<unk>", "<s>\\", "|||", "قطة", *map(str, range(150))]
SETTINGS = [(1, None), (2, None), (3, 2), (5, None), (5, 3), (14, None)]

# The 3-gram lacks its suffix `b a`, `c` has a backoff but no extension, and <unk> is absent.
PRUNED_ARPA = """
\\data\\
ngram 1=6
ngram 2=2
ngram 3=1

\\1-grams:
-99 <s> -0.5
-1 </s>
-0.7 a -0.25
-0.8 b -0.125
-0.9 c -2
-3 no\u00a0break

\\2-grams:
-0.2 <s> a
-0.3 a b -0.0625

\\3-grams:
-0.1 a b a

\\end\\
"""


def generate_lines(line_count, seed):
    rng = random.Random(seed)
    weights = [rank**-1.5 for rank in range(1, len(WORDS) + 1)]
    return [" ".join(rng.choices(WORDS, weights, k=rng.randrange(9))) for _ in range(line_count)]


def train_model(lines, order, prune_order=None):
    vocabulary = Vocabulary(["unused"])
    return train_ngram_model(vocabulary.encode(lines), vocabulary, order, prune_order=prune_order)


def score_lines(model, lines):
    return model.score_sentences(model.encode(lines))


def build_reference_model(sentences, order, prune_order):
    """Return `compute_probability(ngram)`, by the textbook definition. 1 is <s> and 2 is </s>."""
    raw_counts = Counter(
        tuple(tokens[start : start + length])
        for tokens in ([START_TOKEN, *row, END_TOKEN] for row in sentences)
        for length in range(1, order + 1)
        for start in range(len(tokens) - length + 1)
    )
    del raw_counts[START_TOKEN,]
    extensions = Counter(ngram[1:] for ngram in raw_counts)
    successors, frequencies = defaultdict(dict), defaultdict(Counter)
    for ngram, count in raw_counts.items():
        adjusted = count if len(ngram) == order or ngram[0] == START_TOKEN else extensions[ngram]
        successors[ngram[:-1]][ngram] = adjusted
        frequencies[len(ngram)][adjusted] += 1

    def get_discount(ngram, count):
        if len(ngram) >= (prune_order or math.inf) and raw_counts[ngram] == 1:
            return count
        n = frequencies[len(ngram)]
        if n[1] and n[2] and n[3]:
            values = [k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)]
            if min(values) > 0:
                return values[min(count, 3) - 1]
        return min(count, 3) / 2

    @cache
    def compute_probability(ngram):
        if not ngram:
            return 1 / (len(successors[()]) + 1)
        counts, lower = successors[ngram[:-1]], compute_probability(ngram[1:])
        if not counts:
            return lower
        discounts = {key: get_discount(key, count) for key, count in counts.items()}
        discounted = counts.get(ngram, 0) - discounts.get(ngram, 0)
        return (discounted + sum(discounts.values()) * lower) / sum(counts.values())

    return compute_probability


@kernel
def sum_probabilities(records, state):
    total = 0.0
    for token in range(records[0]):
        if token != START_TOKEN:
            total += math.exp(score_token(records, state, token)[0])
    return total


@pytest.mark.parametrize(("order", "prune_order"), SETTINGS)
def test_scores_match_reference_estimator(order, prune_order):
    lines = generate_lines(400, 1)
    model = train_model(lines, order, prune_order)
    compute_probability = build_reference_model(model.encode(lines).tolist(), order, prune_order)
    test_lines = [*lines[:30], *generate_lines(60, 2), "unused the unseen"]
    expected = [
        sum(
            math.log(compute_probability(tuple(tokens[max(end - order, 0) : end])))
            for end in range(2, len(tokens) + 1)
        )
        for tokens in ([START_TOKEN, *row, END_TOKEN] for row in model.encode(test_lines).tolist())
    ]
    assert score_lines(model, test_lines) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("lines", [generate_lines(300, 3), ["a"], [""], ["a a a a"] * 9])
@pytest.mark.parametrize(("order", "prune_order"), SETTINGS)
def test_probabilities_sum_to_one_in_every_state(lines, order, prune_order):
    records = train_model(lines, order, prune_order).records
    states = 3 * np.flatnonzero(find_headers(records))
    assert [sum_probabilities(records, state) for state in states] == pytest.approx(
        [1] * len(states), abs=1e-5
    )


def test_only_extensible_contexts_are_states():
    # The empty context, <s>, a, b, `<s> a` and `a b`.
    assert find_headers(train_model(["a b"], 3).records).sum() == 6


def test_discounts_fall_back_without_singletons():
    assert compute_discounts(np.array([0, 2, 3, 9])).tolist() == [0, 1, 1.5, 1.5]


@pytest.mark.parametrize(("order", "prune_order"), SETTINGS)
def test_arpa_round_trip_preserves_scores(order, prune_order, tmp_path):
    model = train_model(generate_lines(200, 4), order, prune_order)
    write_arpa(model, tmp_path / "model.arpa.gz")
    restored = read_arpa(tmp_path / "model.arpa.gz")
    assert restored.order == order
    assert restored.vocabulary.get_words() == model.vocabulary.get_words()
    lines = [*generate_lines(50, 4), *generate_lines(50, 5), "unseen"]
    assert score_lines(restored, lines) == pytest.approx(score_lines(model, lines), rel=1e-5)


def test_pruned_arpa_backs_off(tmp_path):
    (tmp_path / "model.arpa").write_text(PRUNED_ARPA)
    scores = score_lines(read_arpa(tmp_path / "model.arpa"), ["a b a b", "c", "x"]) / math.log(10)
    expected = [-0.2 - 0.3 - 0.1 - 0.3 - 0.0625 - 0.125 - 1, -0.5 - 0.9 - 2 - 1, -0.5 - 100 - 1]
    assert scores == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "data", r"line 2: .*expected \\data\\"),
        ("ngram 2=2", "ngram 2=3", "line 19: .*expected a log-probability and a 2-gram"),
        ("ngram 2=2", "ngram 3=2", "expected ngram 2=COUNT"),
        ("\\end\\", "", "got the end of the file"),
        ("-0.2 <s> a", "nan <s> a", "line 16"),
        ("-0.2 <s> a", "-0.2 <s> z", "among the 1-grams"),
        ("-0.2 <s> a", "-0.2 a b", "duplicate 2-gram"),
        ("a b a", "b b a", "context of a 3-gram"),
        ("-1 </s>", "-1 d", "include <s> and </s>"),
    ],
)
def test_malformed_arpa_raises(old, new, message, tmp_path):
    (tmp_path / "model.arpa").write_text(PRUNED_ARPA.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_arpa(tmp_path / "model.arpa")


@pytest.mark.parametrize(
    ("lines", "order", "prune_order"), [([], 3, None), (["a"], 0, None), (["a"], 3, 1)]
)
def test_invalid_training_arguments_raise(lines, order, prune_order):
    with pytest.raises(InputError):
        train_model(lines, order, prune_order)


def test_stored_model_matches_lmplz(tmp_path):
    """`lmplz --order 3` wrote `lmplz.arpa` from `text.txt`, which `ngram-1` was trained on."""
    lines = (STORED / "text.txt").read_text().splitlines()
    test_lines = [*lines, *(" ".join(reversed(line.split())) for line in lines), "unseen"]
    expected = score_lines(read_arpa(STORED / "lmplz.arpa"), test_lines)
    train_model(lines, 3).save(tmp_path / "model")
    for path in (STORED / "ngram-1", tmp_path / "model"):
        assert score_lines(NgramModel.load(path), test_lines) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("index", "value"), [(0, 2), (0, 10**6), (2, -3), (5, 3), (-1, 10**6)])
def test_load_rejects_invalid_automaton(index, value, tmp_path):
    arrays = train_model(["a b"], 3).to_arrays()
    arrays["records"][index] = value
    save_archive(tmp_path / "model", "n-gram model", 1, {}, arrays)
    with pytest.raises(FormatError, match="inconsistent arrays"):
        NgramModel.load(tmp_path / "model")
