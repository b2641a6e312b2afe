"""Helpers for the files of count-based models."""

from collections.abc import Callable, Mapping

import numpy as np

from fairseq_reorder.errors import FormatError
from fairseq_reorder.serialization import load_archive
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.vocabulary import Vocabulary, encode_utf8_lines


def pack_vocabulary(vocabulary: Vocabulary) -> np.ndarray:
    """Return the words of `vocabulary` as one UTF-8 array."""
    return encode_utf8_lines(vocabulary.get_words())


def unpack_vocabulary(data: np.ndarray) -> Vocabulary:
    """Reverse `pack_vocabulary`."""
    return Vocabulary([data.tobytes().decode()])


def check_indices(indices: np.ndarray, count: int, size: int) -> None:
    """Raise `ValueError` unless `indices` holds `count` int32 values in `range(size)`."""
    is_vector = indices.dtype == np.int32 and indices.shape == (count,)
    if not is_vector or (count and not 0 <= indices.min() <= indices.max() < size):
        raise ValueError(f"expected {count} int32 indices below {size}")


def load_model[Model](
    path: StrPath, kind: str, version: int, build: Callable[[Mapping[str, np.ndarray]], Model]
) -> Model:
    """Return `build(arrays)` for the archive at `path`, or raise `FormatError` if that fails."""
    arrays = load_archive(path, kind, version).arrays
    try:
        return build(arrays)
    except KeyError, IndexError, TypeError, ValueError:
        raise FormatError(f"{path} is corrupt: its {kind} has inconsistent arrays") from None
