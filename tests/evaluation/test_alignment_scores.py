"""Tests of precision, recall and AER for word alignments."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate import Alignment, alignment_error_rate

from fairseq_reorder.alignment.links import GoldLinks
from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.alignment_scores import score_link_files, score_links
from fairseq_reorder.text.ragged import Ragged

link_sets = st.sets(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1)


@pytest.fixture
def score_alignment_text(tmp_path):
    def score_texts(links, gold, **kwargs):
        (tmp_path / "links").write_text(links)
        (tmp_path / "gold").write_text(gold)
        return score_link_files(tmp_path / "links", tmp_path / "gold", **kwargs)

    return score_texts


@given(st.lists(st.tuples(link_sets, link_sets, link_sets), min_size=1, max_size=4))
def test_aer_matches_nltk(pairs):
    columns = list(
        zip(
            *[(predicted, sure, sure | possible_only) for predicted, sure, possible_only in pairs],
            strict=True,
        )
    )
    predicted, sure, possible = (Ragged.from_rows(list(map(sorted, rows)), 2) for rows in columns)
    flattened = [
        Alignment((4 * row + i, j) for row, links in enumerate(rows) for i, j in links)
        for rows in columns
    ]
    expected = alignment_error_rate(flattened[1], flattened[0], flattened[2])
    assert score_links(predicted, GoldLinks(sure, possible)).aer == pytest.approx(100 * expected)


def test_possible_links_count_for_precision_only(score_alignment_text):
    scores = score_alignment_text("0-0 1-1 2-2 3-3 3-3\n", "0-0 1p1 2?2 3-4\n")
    assert scores == (pytest.approx(100 / 3), 75, 50, 1, 4, 2, 4)


def test_partial_gold_scores_first_lines(score_alignment_text):
    assert score_alignment_text("0-0\n0-1\n5-5\n", "0-0\n\n")[:4] == (0, 100, 100, 1)
    assert score_alignment_text("0-0\n0-1\n", "0-0\n\n").precision == 50


def test_empty_alignment_has_maximum_aer(score_alignment_text):
    assert score_alignment_text("\n", "0-0\n")[:3] == (100, 0, 0)


def test_one_based_overrides_index_base_detection(score_alignment_text):
    assert score_alignment_text("0-0 1-2\n", "1-1 2-3\n", one_based=True).aer == 0
    assert score_alignment_text("0-0 1-2\n", "1-1 2-3\n", one_based=False).aer == 100
    assert score_alignment_text("1-1 2-3\n", "1-1 2-3\n").aer == 0


@pytest.mark.parametrize(
    ("links", "gold", "one_based", "message"),
    [
        ("0-0 1-2\n", "1-1 2-3\n", None, "gold appears to use one-based indices"),
        ("1-1 2-3\n", "0-0 1-2\n", None, "links appears to use one-based indices"),
        ("1-1 2-3\n", "1-1 2-3\n", True, "links appears to use one-based indices"),
        ("0-0\n", "0-0\n", True, "line 1: expected a link counted from 1"),
        ("0-0 1-2 2-3\n" * 9, "0-0 2-1 3-2\n" * 9, None, "opposite alignment directions"),
        ("0-0\n", "0-0\n0-0\n", None, "1 lines, fewer than the 2"),
        ("0-0\n0-1\n", "0-0\r0-1\r", None, "carriage returns"),
        ("0-0 1p1\n", "0-0\n", None, "GOLD must be the second argument"),
        ("0-0\n", "0p0\n", None, "no sure links"),
        ("0-0\n", "", None, "no sure links"),
    ],
)
def test_inconsistent_files_raise_input_error(
    score_alignment_text, links, gold, one_based, message
):
    with pytest.raises(InputError, match=message):
        score_alignment_text(links, gold, one_based=one_based)


def test_command_prints_text_and_json(cli, tmp_path):
    (tmp_path / "gold").write_text("1-1 2-2 3p3\n")
    arguments = "evaluate", "links", "-", tmp_path / "gold", "--one-based"
    assert cli(*arguments, stdin="0-0 2-2\n").stdout.startswith("AER 25.00  precision 100.00")
    assert json.loads(cli(*arguments, "--json", stdin="0-0 2-2\n").stdout)["recall"] == 50
