"""Measure the size of a training corpus."""

from typing import NamedTuple

from fairseq_reorder.text.reader import read_blocks
from fairseq_reorder.workflow.prepare.inputs import SplitFiles

_BYTES_PER_SUBWORD = 4.7


class CorpusSize(NamedTuple):
    """The number of sentence pairs, and the estimated subword count of the longer side."""

    pairs: int
    subwords: int


def measure_corpus(files: SplitFiles) -> CorpusSize:
    """Count the pairs in `files`, and estimate the subword count from their size in bytes."""
    pair_count, byte_counts = 0, [0, 0]
    for block in read_blocks(files.source, files.target):
        pair_count += len(block.columns[0])
        for side, lines in enumerate(block.columns):
            byte_counts[side] += len(" ".join(lines).encode())
    return CorpusSize(pair_count, round(max(byte_counts) / _BYTES_PER_SUBWORD))
