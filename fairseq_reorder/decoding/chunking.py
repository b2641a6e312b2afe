"""Splits a line that is too long for a model into chunks, which are translated separately."""

from collections.abc import Callable, Sequence

# In subwords. With tags and a longer output, a chunk still fits a model's 1,024 positions.
MAX_CHUNK_LENGTH = 400
_SENTENCE_ENDS = frozenset(".!?。！？")


def split_into_chunks(
    words: Sequence[str], count_subwords: Callable[[str], int]
) -> list[list[str]]:
    """Split `words` into chunks if they have more than `MAX_CHUNK_LENGTH` subwords.

    A chunk ends at a sentence end or at the limit. Only a chunk of one word can exceed the limit.
    """
    if any(sum(map(count, words)) <= MAX_CHUNK_LENGTH for count in (len, count_subwords)):
        return [list(words)]
    chunks: list[list[str]] = []
    capacity = 0
    for word in words:
        subword_count = count_subwords(word)
        if subword_count > capacity:
            chunks.append([])
            capacity = MAX_CHUNK_LENGTH
        chunks[-1].append(word)
        capacity = 0 if word in _SENTENCE_ENDS else capacity - subword_count
    return chunks
