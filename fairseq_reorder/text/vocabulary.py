"""Converts lines to word ids and back, without a Python object for each token."""

from collections.abc import Iterable, Sequence

import numpy as np

from fairseq_reorder.runtime.jit import cached_njit, inlined_subroutine
from fairseq_reorder.text.ragged import Ragged

UNKNOWN_ID = -1
_SPACE, _LINE_FEED = 32, 10


def encode_utf8_lines(lines: Sequence[str]) -> np.ndarray:
    """Encode `lines` as one UTF-8 array, each followed by a line feed.

    A line feed inside a line becomes a space.
    """
    data = np.frombuffer("\n".join([*lines, ""]).encode(), np.uint8)
    if np.count_nonzero(data == _LINE_FEED) != len(lines):
        return encode_utf8_lines([line.replace("\n", " ") for line in lines])
    return data


class Vocabulary:
    """Assigns ids to words, starting at 0, in order of first occurrence."""

    def __init__(self, words: Iterable[str] = ()) -> None:
        self._size = 0
        self._buffer = np.empty(0, np.uint8)
        self._starts = np.zeros(1, np.int64)
        self._slots = np.full(1, UNKNOWN_ID, np.int32)
        self.encode(list(words))

    def __len__(self) -> int:
        return self._size

    @property
    def word_bytes(self) -> Ragged:
        """The UTF-8 bytes of each word."""
        starts = self._starts[: self._size + 1]
        return Ragged(self._buffer[: starts[-1]], starts)

    def get_words(self, start: int = 0) -> list[str]:
        """Return the words with ids from `start`, ordered by id."""
        ids = np.arange(start, self._size, dtype=np.int32)
        return self.decode(Ragged(ids, np.array([0, len(ids)]))).decode().split()

    def encode(self, lines: Sequence[str], *, grow: bool = True) -> Ragged:
        """Return one row of ids for each line. Unless `grow`, a new word gets `UNKNOWN_ID`."""
        data = encode_utf8_lines(lines)
        spans, offsets = find_token_spans(data, len(lines))
        if grow:
            self._reserve_capacity(len(spans), len(data))
        ids, self._size = _look_up_ids(
            data, spans, self._slots, self._buffer, self._starts, self._size, grow
        )
        return Ragged(ids, offsets)

    def decode(self, rows: Ragged) -> bytes:
        """Return one UTF-8 line of space-separated words for each row of ids."""
        return _decode_ids(rows.values, rows.offsets, self._buffer, self._starts).tobytes()

    def update_counts(self, counts: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Return `counts` plus the occurrences in `ids`, extended to the vocabulary size."""
        updated_counts = np.bincount(ids, minlength=self._size)
        updated_counts[: len(counts)] += counts
        return updated_counts

    def _reserve_capacity(self, word_count: int, byte_count: int) -> None:
        byte_count += self._starts[self._size]
        word_count += self._size + 1
        if byte_count > len(self._buffer):
            self._buffer = np.pad(self._buffer, (0, byte_count))
        if word_count > len(self._starts):
            self._starts = np.pad(self._starts, (0, word_count))
        if 2 * word_count > len(self._slots):
            self._slots = np.full(1 << (2 * word_count).bit_length(), UNKNOWN_ID, np.int32)
            starts = self._starts[: self._size + 1]
            spans = np.column_stack([starts[:-1], starts[1:]])
            stored_bytes = np.frombuffer(self._buffer.tobytes(), np.uint8)
            _look_up_ids(stored_bytes, spans, self._slots, self._buffer, self._starts, 0, True)


@inlined_subroutine
def _get_space_width(data: np.ndarray, offset: int) -> int:
    """Return the byte length of the `str.split` separator at `offset`, or 0 if there is none."""
    byte = data[offset]
    if byte <= 32:
        return 1 if 9 <= byte <= 13 or byte >= 28 else 0
    if byte == 0xC2:
        return 2 if data[offset + 1] == 0x85 or data[offset + 1] == 0xA0 else 0
    if 0xE1 <= byte <= 0xE3:
        code_point = (byte & 15) << 12 | (data[offset + 1] & 63) << 6 | data[offset + 2] & 63
        if code_point <= 0x3000 and (
            0x2000 <= code_point <= 0x200A
            or code_point in (0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000)
        ):
            return 3
    return 0


@cached_njit(nogil=True)
def find_token_spans(data: np.ndarray, line_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (start, end) byte offsets of all tokens, and the token offsets of the lines.

    `data` is the result of `encode_utf8_lines`.
    """
    spans = np.empty((len(data) // 2, 2), np.int64)
    offsets = np.empty(line_count + 1, np.int64)
    offsets[0] = token_count = line = offset = 0
    while offset < len(data):
        width = _get_space_width(data, offset)
        if width:
            if data[offset] == _LINE_FEED:
                line += 1
                offsets[line] = token_count
            offset += width
            continue
        spans[token_count, 0] = offset
        while not _get_space_width(data, offset):
            offset += 1
        spans[token_count, 1] = offset
        token_count += 1
    return spans[:token_count], offsets


@cached_njit(nogil=True)
def _look_up_ids(
    data: np.ndarray,
    spans: np.ndarray,
    slots: np.ndarray,
    buffer: np.ndarray,
    starts: np.ndarray,
    size: int,
    grow: bool,
) -> tuple[np.ndarray, int]:
    """Look up each span in an open-addressing FNV-1a hash table. Return the ids and new size."""
    ids = np.empty(len(spans), np.int32)
    mask = len(slots) - 1
    for token in range(len(spans)):
        start, length = spans[token, 0], spans[token, 1] - spans[token, 0]
        hash_value = 0x4BF29CE484222325
        for offset in range(start, start + length):
            hash_value = (hash_value ^ data[offset]) * 0x100000001B3
        slot = (hash_value ^ hash_value >> 29) & mask
        while slots[slot] != UNKNOWN_ID:
            word_start = starts[slots[slot]]
            if starts[slots[slot] + 1] - word_start == length:
                match_length = 0
                while (
                    match_length < length
                    and buffer[word_start + match_length] == data[start + match_length]
                ):
                    match_length += 1
                if match_length == length:
                    break
            slot = (slot + 1) & mask
        if slots[slot] == UNKNOWN_ID and grow:
            for offset in range(length):
                buffer[starts[size] + offset] = data[start + offset]
            starts[size + 1] = starts[size] + length
            slots[slot] = size
            size += 1
        ids[token] = slots[slot]
    return ids, size


@cached_njit(nogil=True)
def _decode_ids(
    ids: np.ndarray, offsets: np.ndarray, buffer: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    size = len(offsets)
    for word in ids:
        size += starts[word + 1] - starts[word] + 1
    text = np.empty(size, np.uint8)
    end = 0
    for row in range(len(offsets) - 1):
        for token in range(offsets[row], offsets[row + 1]):
            if token > offsets[row]:
                text[end] = _SPACE
                end += 1
            for offset in range(starts[ids[token]], starts[ids[token] + 1]):
                text[end] = buffer[offset]
                end += 1
        text[end] = _LINE_FEED
        end += 1
    return text[:end]
