"""Tests the parsing and validation of word alignments and permutations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.alignment.links import check_links, format_links, parse_gold_links, parse_links
from fairseq_reorder.alignment.permutations import parse_permutation
from fairseq_reorder.errors import InputError

indices = st.integers(0, 4) | st.integers(0, 999_999)


@given(st.lists(st.lists(st.tuples(indices, indices), max_size=6), max_size=5))
def test_round_trip_sorts_and_deduplicates_links(rows):
    def format_row(row):
        return " ".join(f"{i}-{j}" for i, j in row)

    formatted = format_links(parse_links([format_row(row) for row in rows])).decode()
    assert formatted == "".join(format_row(sorted(set(row))) + "\n" for row in rows)


def test_possible_links_are_separate_from_sure_links():
    lines = ["1-1 2p3 3?1"]
    gold = parse_gold_links(lines, one_based=True)
    assert gold.sure.tolist() == parse_links(lines, one_based=True).tolist() == [[[0, 0]]]
    assert gold.possible.tolist() == [[[0, 0], [1, 2], [2, 0]]]


@pytest.mark.parametrize("token", ["1", "1-", "-1", "1-2-3", "1:2", "a-b", "1--2", "12345678901-0"])
def test_malformed_link_error_reports_location(token):
    with pytest.raises(InputError, match=f"file, line 8: .*'{token}'"):
        parse_links(["0-0", f"0-0 {token}"], "file", 7)


@pytest.mark.parametrize(
    ("line", "cause"),
    [("1-1 2-4", "start at 1"), ("0-0 3-1", "swapped"), ("0-0 7-7", "subwords")],
)
def test_out_of_range_error_reports_likely_cause(line, cause):
    with pytest.raises(
        InputError, match=f"file, line 2: .* 2 source and 4 target words.\n.*{cause}"
    ):
        check_links(parse_links(["", line]), np.array([0, 2]), np.array([0, 4]), "file")


@pytest.mark.parametrize(
    ("line", "cause"),
    [("0 1", "2 indices"), ("1 2 3", "from 1"), ("0 0 1", "repeated"), ("0 -1 2", "word index")],
)
def test_invalid_permutation_error_reports_cause(line, cause):
    with pytest.raises(InputError, match=cause):
        parse_permutation(line, 3)
