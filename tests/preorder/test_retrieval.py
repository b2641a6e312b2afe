import random
from itertools import pairwise

import numpy as np
import pytest

from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.preorder.decoding import decode_permutations
from fairseq_reorder.preorder.loss import compute_alignment_targets
from fairseq_reorder.preorder.nearest_neighbors import NEIGHBOR_COUNT, SentenceIndex
from fairseq_reorder.preorder.pair_layout import STEP_CLASS_COUNT, PairProbabilities, get_pair_index
from fairseq_reorder.preorder.retrieval import RetrievalMemory, hash_words


def interpolate_uniform_probabilities(words):
    """Return uniform probabilities for `words`, interpolated with a two-sentence memory."""
    sentences = [["she", "gave", "up", "smoking"], ["it", "rains"]]
    links = parse_links(["0-0 1-2 2-3 3-1", "1-0"])
    memory = RetrievalMemory.build(sentences, compute_alignment_targets(links, [4, 2]))
    position_count = len(words) + 2
    predict_probabilities = PairProbabilities(
        np.full(
            (1, get_pair_index(0, position_count), STEP_CLASS_COUNT),
            1 / STEP_CLASS_COUNT,
            np.float32,
        ),
        np.full((1, position_count), 0.5, np.float32),
    )
    memory.interpolate_probabilities(predict_probabilities, [words])
    return predict_probabilities


@pytest.mark.parametrize(
    "sentence", ["she gave up smoking", "She GAVE up smoking", "he gave up drinking"]
)
def test_retrieval_projects_the_order_of_a_similar_sentence(sentence):
    predict_probabilities = interpolate_uniform_probabilities(sentence.split())
    assert decode_permutations(predict_probabilities, np.array([4])) == [[0, 3, 1, 2]]
    assert predict_probabilities.steps.sum(-1) == pytest.approx(1)


def test_retrieval_updates_alignment_probabilities():
    _, it, rains, _ = interpolate_uniform_probabilities(["it", "rains"]).aligned[0]
    assert it < 0.5 < rains


def test_unrelated_sentence_keeps_its_probabilities():
    assert interpolate_uniform_probabilities(["nothing", "alike"]).steps == pytest.approx(
        1 / STEP_CLASS_COUNT
    )


def test_index_returns_highest_cosine_similarities():
    rng = random.Random(1)
    corpus = [rng.choices("abcdefgh", k=rng.randint(1, 12)) for _ in range(400)]
    terms = [{*words, *pairwise(words)} for words in corpus]
    vectors = np.array(
        [[term in sentence_terms for sentence_terms in terms] for term in set().union(*terms)]
    ).T
    vectors = vectors * (1 + np.log(401 / (1 + vectors.sum(0))))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors[:20] @ vectors.T

    rows, similarities = SentenceIndex(hash_words(corpus)).find_neighbors(hash_words(corpus[:20]))
    assert similarities == pytest.approx(-np.sort(-cosines)[:, :NEIGHBOR_COUNT], abs=1e-4)
    assert np.take_along_axis(cosines, rows, 1) == pytest.approx(similarities, abs=1e-4)
