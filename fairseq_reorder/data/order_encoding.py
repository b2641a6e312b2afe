"""Encodes a reordering as the row of integers that a prepared dataset stores."""

from fairseq_reorder.preorder.protocol import Reordering


def encode_reordering(reordering: Reordering, inserted_words: list[str]) -> list[int]:
    """Return the permutation, with `~k` at each insertion of `inserted_words[k]`.

    New words are appended to `inserted_words`.
    """
    row = list(reordering.permutation)
    for position, word in reordering.insertions:
        if word not in inserted_words:
            inserted_words.append(word)
        row.insert(position, ~inserted_words.index(word))
    return row
