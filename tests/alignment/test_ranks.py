"""Tests target-order ranks and oracle permutations."""

from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.alignment.ranks import UNALIGNED, compute_oracle_permutation, target_ranks
from fairseq_reorder.errors import InputError
from fairseq_reorder.text.ragged import Ragged

WORD_COUNT = 6
LINKS = st.lists(st.tuples(st.integers(0, WORD_COUNT - 1), st.integers(0, 5)), max_size=8)


def test_ranks_allow_ties_and_skip_unaligned_words():
    actual = target_ranks(parse_links(["0-7 1-2 2-2 4-4 4-5", "", "0-0 0-2 1-1"]), [5, 2, 2])
    assert actual.ranks.tolist() == [[2, 0, 0, UNALIGNED, 1], [UNALIGNED] * 2, [0, 1]]
    assert actual.comparable.tolist() == [True, True, False]


@given(st.lists(LINKS, max_size=5))
def test_ranks_match_definition(corpus):
    actual = target_ranks(Ragged.from_rows(corpus, 2), [WORD_COUNT] * len(corpus))
    for links, ranks, comparable in zip(corpus, *actual, strict=True):
        targets = [[j for i, j in links if i == word] for word in range(WORD_COUNT)]
        spans = [(min(row), max(row)) if row else None for row in targets]
        distinct = sorted(set(spans) - {None})
        assert comparable == all(a[1] <= b[1] for a, b in combinations(distinct, 2))
        assert ranks.tolist() == [distinct.index(span) if span else UNALIGNED for span in spans]


def test_out_of_range_link_raises():
    with pytest.raises(InputError, match="out of range"):
        target_ranks(parse_links(["0-0 5-0"]), [2])


def test_unaligned_words_follow_left_neighbor():
    assert compute_oracle_permutation([UNALIGNED, 1, UNALIGNED, 0, 0]) == [0, 3, 4, 1, 2]
