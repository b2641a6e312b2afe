"""Splits long sentences into chunks, and batches sentences of similar length."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from fairseq_reorder.preorder.settings import MAX_CHUNK_LENGTH

# A line with more words is not reordered.
MAX_LINE_WORDS = 2000
_SENTENCE_FINAL_PUNCTUATION = frozenset(".!?;。！？；؟।")
# The maximum number of word pairs per word of batch capacity, which bounds memory use.
_PAIRS_PER_WORD = 16


def split_into_chunks(words: Sequence[str]) -> list[Sequence[str]]:
    """Split `words` into chunks of at most `MAX_CHUNK_LENGTH` words.

    A chunk ends at sentence-final punctuation if possible, or else at other punctuation.
    """
    chunks = []
    while len(words) > MAX_CHUNK_LENGTH:
        end = max(
            range(MAX_CHUNK_LENGTH, MAX_CHUNK_LENGTH // 4, -1),
            key=lambda index: _get_split_priority(words[index - 1]),
        )
        chunks.append(words[:end])
        words = words[end:]
    return [*chunks, words]


def batch_by_length(
    lengths: np.ndarray, batch_words: int, rng: np.random.Generator | None = None
) -> list[np.ndarray]:
    """Return the row indices of each batch of about `batch_words` padded words.

    If `rng` is given, rows of equal length and the batches are shuffled.
    """
    rows = np.arange(len(lengths)) if rng is None else rng.permutation(len(lengths))
    rows = rows[np.argsort(-lengths[rows], kind="stable")]
    batches = []
    while len(rows):
        position_count = lengths[rows[0]] + 2
        batch_size = max(
            1, int(batch_words / position_count / max(1, position_count / 2 / _PAIRS_PER_WORD))
        )
        batches.append(rows[:batch_size])
        rows = rows[batch_size:]
    if rng is not None:
        rng.shuffle(batches)
    return batches


def _get_split_priority(word: str) -> int:
    if word in _SENTENCE_FINAL_PUNCTUATION:
        return 2
    return int(len(word) == 1 and unicodedata.category(word) == "Po")
