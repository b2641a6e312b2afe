"""Tests of the scores of a preorderer's output."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.alignment.ranks import target_ranks
from fairseq_reorder.evaluation.stream_scores import find_permutation, score_streams

WORDS = st.lists(st.sampled_from("abcde"), max_size=10)


@given(WORDS, WORDS, st.randoms())
def test_find_permutation_accepts_only_permutations(output, source, rng):
    assert (find_permutation(output, source) is not None) == (sorted(output) == sorted(source))
    shuffled = rng.sample(source, len(source))
    assert [source[index] for index in find_permutation(shuffled, source)] == shuffled


def test_allow_insertions_does_not_allow_deletions():
    assert find_permutation("bxa", "ab", allow_insertions=True) == [1, 0]
    assert find_permutation("bx", "ab", allow_insertions=True) is None


def test_order_scores_cover_only_the_permutations():
    sources, ranks = ["a b", "c d"], target_ranks(parse_links(["0-1 1-0", "0-0 1-1"]), [2, 2])
    scores = score_streams(["b a", "c c"], ["b a", "c d"], sources, ranks)
    assert (scores.intact, scores.tau, scores.frs, scores.unchanged_tau) == (0.5, 1, 1, 0)
    scores = score_streams(["x", "y"], ["b a", "c d"], sources, ranks)
    assert (scores.intact, scores.tau, scores.frs) == (0, None, None)


def test_word_bleu_excludes_tags():
    ranks = target_ranks(parse_links(["0-4 1-0 2-1 3-2 4-3"]), [5])
    reference_line = r"<gap> b c d <jf>\ <jb1> a"
    scores = score_streams([r"b c d <jf>\ a"], [reference_line], ["a b c d <jf>"], ranks)
    assert scores.bleu < 60
    assert scores[1:5] == pytest.approx((100, 1, 1, 1))
