"""A dictionary of `fairseq-preprocess`, to which reordering tags can be appended in memory."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from fairseq_reorder.data.manifest import MAX_JUMP_DEPTH
from fairseq_reorder.errors import FormatError
from fairseq_reorder.plugins.patches.imports import import_fairseq_quietly
from fairseq_reorder.streams.tags import get_tag_tokens
from fairseq_reorder.text.ragged import Ragged

import_fairseq_quietly()

from fairseq_reorder.plugins.datasets.dictionary import StreamDictionary  # noqa: E402
from fairseq_reorder.plugins.datasets.word_boundaries import (  # noqa: E402
    WORD_START_MARKER,
    WordBoundaries,
)


class UpstreamDictionary(StreamDictionary):
    """The symbols of a dictionary file keep their ids, and any tags follow them."""

    file_symbols: list[str]  # With fairseq's special symbols.
    tag_ids = range(0)

    def add_tags(self) -> None:
        """Append the tags, once. `index` does not find them, so text never encodes as a tag."""
        if self.tag_ids:
            return
        # With the marker, a tag remains a separate token when the subwords are joined.
        prefix = WORD_START_MARKER if self.word_boundaries.is_sentencepiece else ""
        tags = [prefix + tag for tag in get_tag_tokens(MAX_JUMP_DEPTH)]
        self.tag_ids = range(len(self), len(self) + len(tags))
        self.symbols += tags
        self.count += [0] * len(tags)

    @cached_property
    def word_boundaries(self) -> WordBoundaries:
        """The boundaries of the words that preordering moves."""
        return WordBoundaries(self.file_symbols, "words")

    def find_word_continuations(self, ids: np.ndarray) -> np.ndarray:
        """Return a mask of the `ids` that are non-final subwords."""
        return ~self.word_boundaries.mark_word_ends(ids)

    def decode_words(self, ids: torch.Tensor) -> list[str]:
        """Return the words of one source sentence."""
        return self.word_boundaries.decode_lines(Ragged.from_rows([ids.tolist()]))[0].split()


def load_dictionary(path: Path) -> UpstreamDictionary:
    """Load the fairseq dictionary at `path`. Raises `FormatError` if it is malformed."""
    try:
        dictionary: UpstreamDictionary = UpstreamDictionary.load(str(path))
    except OSError:
        raise
    except Exception as error:  # fairseq raises a bare `Exception` for an invalid encoding.
        raise FormatError(f"{path} is not a fairseq dictionary: {error}") from error
    dictionary.file_symbols = dictionary.symbols.copy()
    return dictionary
