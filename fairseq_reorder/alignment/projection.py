"""Projects word alignments onto subwords."""

import numpy as np

from fairseq_reorder.text.ragged import Ragged, compute_offsets


def project_links(links: Ragged, source_ends: Ragged, target_ends: Ragged) -> Ragged:
    """Align every subword of a word with every subword of each word aligned to it.

    `source_ends` and `target_ends` mark the last subword of each word. The last entry of each row
    must be true.
    """
    rows = links.compute_row_indices()
    source = _find_subword_positions(source_ends, rows, links.values[:, 0])
    link_indices = source.compute_row_indices()
    target = _find_subword_positions(target_ends, rows, links.values[:, 1]).take(link_indices)
    pairs = np.column_stack([np.repeat(source.values, target.lengths), target.values])
    return Ragged(pairs, target.offsets[source.offsets[links.offsets]])


def _find_subword_positions(ends: Ragged, rows: np.ndarray, words: np.ndarray) -> Ragged:
    """Return the subword positions of word `words[k]` in row `rows[k]`, for each k."""
    positions_by_word = Ragged(
        ends.compute_positions().values, np.append(0, np.flatnonzero(ends.values) + 1)
    )
    return positions_by_word.take(compute_offsets(ends.values)[ends.offsets[rows]] + words)
