"""Tests of Kendall's tau, FRS and the `evaluate order` command."""

import json
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.alignment.ranks import UNALIGNED, compute_oracle_permutation, target_ranks
from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.order_report import (
    compare_orders,
    format_order_report,
    score_order_files,
)
from fairseq_reorder.evaluation.order_scores import paired_bootstrap, score_orders
from fairseq_reorder.text.ragged import Ragged


def compute_naive_scores(ranks):
    if len(ranks) <= 1:
        return 1, 1
    pairs = list(combinations(ranks, 2))
    rank_differences = [b - a for a, b in pairwise([-1, *ranks, max(ranks) + 1])]
    return np.mean([a <= b for a, b in pairs]), np.mean(
        [rank_difference in (0, 1) for rank_difference in rank_differences]
    )


@given(st.lists(st.none() | st.integers(0, 9), max_size=12), st.randoms())
def test_scores_match_naive_implementation(targets, random):
    links = [(i, j) for i, j in enumerate(targets) if j is not None]
    reference = target_ranks(Ragged.from_rows([links], 2), [len(targets)])
    ranks = reference.ranks[0].tolist()
    order = random.sample(range(len(ranks)), len(ranks))

    scores = score_orders(reference, [order])
    expected = compute_naive_scores([ranks[word] for word in order if ranks[word] != UNALIGNED])
    assert (scores.tau, scores.frs) == pytest.approx(expected)
    best = score_orders(reference, [compute_oracle_permutation(ranks)])
    assert (best.tau, best.frs) == (1, 1)


def test_sentence_without_total_order_is_skipped():
    scores = score_orders(target_ranks(parse_links(["0-0 0-2 1-1", "0-1 1-0"]), [2, 2]))
    assert (scores.scored_count, scores.skipped, scores.tau, scores.frs) == (1, 1, 0, 0)


def test_report_includes_unaligned_fraction(tmp_path):
    (tmp_path / "source").write_text("a b c d\ne f g h\nskipped line\n")
    (tmp_path / "links").write_text("0-0 1-1 1-2 3-3\n2-0\n0-0 0-2 1-1\n")
    report = compare_orders(score_order_files(tmp_path / "source", tmp_path / "links", []))
    assert report["unaligned_fraction"] == 0.5
    assert any(line.startswith("50.0% of the words") for line in format_order_report(report))


@pytest.mark.parametrize("orders", [[[0, 0], [0, 1]], [[0, 1]], [[0, 2], [-1, 1]], [[0], [0, 1]]])
def test_invalid_permutations_raise_input_error(orders):
    with pytest.raises(InputError, match="permutation"):
        score_orders(target_ranks(parse_links(["0-0", "0-0"]), [2, 2]), orders)


def test_bootstrap_matches_normal_approximation():
    noise = np.random.default_rng(0).normal(size=400)
    gains = (noise - noise.mean()) / noise.std() + 1.96 / 20
    difference = paired_bootstrap(gains, np.zeros(400), resamples=4000)
    assert difference == pytest.approx((0.098, 0, 0.196, 0.05), abs=0.012)
    assert paired_bootstrap(gains, gains).p_value == 1


@pytest.mark.parametrize(
    ("source", "links", "order", "expected"),
    [
        (
            "data/tanaka-enja/test.en",
            "data/tanaka-enja/test.align",
            "reference/topdown-btg.tanaka-enja.test.order",
            [(0.748, 0.585), (0.865, 0.656)],
        ),
        (
            "reference/preorder-deen/test.de.gz",
            "reference/preorder-deen/test.align.gz",
            "reference/preorder-deen/topdown-btg.test.order",
            [(0.975, 0.879), (0.976, 0.883)],
        ),
    ],
)
def test_scores_match_top_down_btg_script(shared, source, links, order, expected):
    systems = score_order_files(shared / source, shared / links, [shared / order])
    assert [(round(scores.tau, 3), round(scores.frs, 3)) for _, scores in systems] == expected


def test_command_compares_orders_and_reports_error_locations(cli, tmp_path):
    files = {"src": "a b c", "links": "1-3 2-2 3-1", "half": "1 0 2", "best": "2 1 0", "bad": "0 1"}
    for name, line in files.items():
        (tmp_path / name).write_text(f"{line}\n" * 3)
    source, links, half, best, bad = (tmp_path / name for name in files)

    result = cli("evaluate", "order", source, links, half, best, "--one-based", "--json")
    orders = json.loads(result.stdout)["orders"]
    assert [row["tau"] for row in orders] == pytest.approx([0, 1 / 3, 1])
    assert orders[2]["against"]["name"] == str(half)
    assert orders[2]["against"]["tau"]["mean"] == pytest.approx(2 / 3)
    assert "1.0000  1.0000" in cli("evaluate", "order", source, links, best, "--one-based").stdout
    assert "--one-based" in cli("evaluate", "order", source, links, fails=True).stderr
    error = cli("evaluate", "order", source, links, bad, "--one-based", fails=True).stderr
    assert "bad, line 1: 2 indices" in error
