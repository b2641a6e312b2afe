import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.preorder.batching import batch_by_length, split_into_chunks
from fairseq_reorder.preorder.settings import MAX_CHUNK_LENGTH


@given(st.integers(1, 700), st.randoms(use_true_random=True))
def test_chunks_are_bounded_and_concatenate_to_the_input(length, random):
    words = random.choices(["word", ",", "。"], [100, 2, 1], k=length)
    chunks = split_into_chunks(words)
    assert [word for chunk in chunks for word in chunk] == words
    assert all(0 < len(chunk) <= MAX_CHUNK_LENGTH for chunk in chunks)


def test_split_prefers_sentence_final_punctuation_to_comma():
    words = ["a"] * 49 + ["。"] + ["a"] * 29 + ["、"] + ["a"] * 150
    assert list(map(len, split_into_chunks(words))) == [50, 30, 100, 50]


@given(st.lists(st.integers(1, MAX_CHUNK_LENGTH)), st.integers(1, 500))
def test_batches_partition_rows_within_batch_words(lengths, batch_words):
    lengths = np.array(lengths, np.int64)
    batches = batch_by_length(lengths, batch_words, np.random.default_rng(0))
    assert sorted(row for rows in batches for row in rows) == list(range(len(lengths)))
    assert all(len(rows) == 1 or len(rows) * lengths[rows].max() <= batch_words for rows in batches)
