"""Parses, formats and validates word alignments in the Pharaoh (`i-j`) format.

The link `i-j` aligns source word `i` with target word `j`, both zero-based. In memory, the
alignments of a corpus are a `Ragged` with one row per pair and values of shape (links, 2), sorted
and without duplicates.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.errors import InputError
from fairseq_reorder.runtime.jit import cached_njit
from fairseq_reorder.text.ragged import Ragged, compute_offsets
from fairseq_reorder.text.vocabulary import Vocabulary, encode_utf8_lines, find_token_spans

_MAX_DIGITS = 6
_ZERO, _NINE, _SURE = b"09-"
_POSSIBLE = tuple(b"pP?")


class GoldLinks(NamedTuple):
    """The sure and possible links of a gold alignment."""

    sure: Ragged
    possible: Ragged  # Includes the sure links, as AER defines it.


def parse_links(
    lines: Sequence[str], name: str = "links", first_line: int = 1, *, one_based: bool = False
) -> Ragged:
    """Parse the sure links of each line, and ignore the possible links.

    Raises `InputError` for a malformed link, with the location given by `name` and `first_line`.
    """
    links, sure = _parse_lines(lines, name, first_line, one_based)
    return sort_links(links if sure.all() else links.filter_values(sure))


def parse_gold_links(
    lines: Sequence[str], name: str = "links", first_line: int = 1, *, one_based: bool = False
) -> GoldLinks:
    """Parse gold alignments, in which `ipj` or `i?j` is a possible link."""
    links, sure = _parse_lines(lines, name, first_line, one_based)
    return GoldLinks(sort_links(links.filter_values(sure)), sort_links(links))


def format_links(links: Ragged) -> bytes:
    """Format each row as one line of `i-j` links."""
    width = int(links.values.max(initial=0)) + 1
    keys = links.values[:, 0].astype(np.int64) * width + links.values[:, 1]
    unique_keys, ids = np.unique(keys, return_inverse=True)
    link_tokens = Vocabulary(f"{key // width}-{key % width}" for key in unique_keys.tolist())
    return link_tokens.decode(Ragged(ids.astype(np.int32), links.offsets))


def sort_links(links: Ragged) -> Ragged:
    """Sort each row by source index and then by target index, and remove duplicates."""
    if _is_sorted(links.values, links.offsets):
        return links
    width = int(links.values.max()) + 1
    keys = (links.compute_row_indices() * width + links.values[:, 0]) * width + links.values[:, 1]
    keys.sort()
    keys, targets = np.divmod(keys[np.diff(keys, prepend=-1) > 0], width)
    rows, sources = np.divmod(keys, width)
    values = np.column_stack([sources, targets]).astype(np.int32)
    return Ragged(values, compute_offsets(np.bincount(rows, minlength=len(links))))


def check_links(
    links: Ragged,
    source_lengths: np.ndarray,
    target_lengths: np.ndarray | None,
    name: str = "links",
    first_line: int = 1,
) -> None:
    """Raise `InputError`, with the likely cause, if a link is out of range for its pair.

    If `target_lengths` is None, only the source indices are checked against the sentence lengths.
    """
    if len(links) != len(source_lengths):
        raise InputError(f"{name} has {len(links)} lines for {len(source_lengths)} sentences")
    unbounded = np.full(len(links), 10**_MAX_DIGITS)
    lengths = (source_lengths, unbounded if target_lengths is None else target_lengths)
    invalid_index = _find_out_of_range_link(links.values, links.offsets, *lengths)
    if invalid_index < 0:
        return
    if _find_out_of_range_link(links.values - 1, links.offsets, *lengths) < 0:
        cause = "The indices seem to start at 1: pass --one-based."
    elif _find_out_of_range_link(links.values, links.offsets, *lengths[::-1]) < 0:
        cause = "The source and target sides seem to be swapped."
    else:
        cause = "The alignments probably refer to other tokens, such as subwords, or other lines."
    row = int(np.searchsorted(links.offsets, invalid_index, "right")) - 1
    sizes = f"{source_lengths[row]} source"
    if target_lengths is not None:
        sizes += f" and {target_lengths[row]} target"
    source, target = links.values[invalid_index]
    raise InputError(
        f"{name}, line {first_line + row}: link {source}-{target} is out of range for "
        f"{sizes} words.\n{cause}"
    )


def _parse_lines(
    lines: Sequence[str], name: str, first_line: int, one_based: bool
) -> tuple[Ragged, np.ndarray]:
    data = encode_utf8_lines(lines)
    spans, offsets = find_token_spans(data, len(lines))
    values, sure, invalid_index = _parse_link_tokens(data, spans, int(one_based))
    if invalid_index >= 0:
        line = first_line + np.searchsorted(offsets, invalid_index, "right") - 1
        token = data[slice(*spans[invalid_index])].tobytes().decode()[:40]
        expected = "a link counted from 1, such as 1-2" if one_based else "a link such as 0-1"
        raise InputError(f"{name}, line {line}: expected {expected}, got {token!r}")
    return Ragged(values, offsets), sure


@cached_njit(nogil=True)
def _parse_link_tokens(
    data: np.ndarray, spans: np.ndarray, base: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the links, the mask of sure links, and the first malformed token's index or -1."""
    values = np.empty((len(spans), 2), np.int32)
    sure = np.empty(len(spans), np.bool_)
    for token in range(len(spans)):
        index = spans[token, 0]
        for side in range(2):
            start, number = index, 0
            while _ZERO <= data[index] <= _NINE:
                number = 10 * number + data[index] - _ZERO
                index += 1
            if not 0 < index - start <= _MAX_DIGITS or number < base:
                return values, sure, token
            values[token, side] = number - base
            if side == 0:
                sure[token] = data[index] == _SURE
                if not sure[token] and data[index] not in _POSSIBLE:
                    return values, sure, token
                index += 1
        if index != spans[token, 1]:
            return values, sure, token
    return values, sure, -1


@cached_njit(nogil=True)
def _is_sorted(links: np.ndarray, offsets: np.ndarray) -> bool:
    for row in range(len(offsets) - 1):
        for index in range(offsets[row] + 1, offsets[row + 1]):
            if (links[index - 1, 0], links[index - 1, 1]) >= (links[index, 0], links[index, 1]):
                return False
    return True


@cached_njit(nogil=True)
def _find_out_of_range_link(
    links: np.ndarray, offsets: np.ndarray, source_lengths: np.ndarray, target_lengths: np.ndarray
) -> int:
    for row in range(len(offsets) - 1):
        for index in range(offsets[row], offsets[row + 1]):
            source, target = links[index, 0], links[index, 1]
            if not (0 <= source < source_lengths[row] and 0 <= target < target_lengths[row]):
                return index
    return -1
