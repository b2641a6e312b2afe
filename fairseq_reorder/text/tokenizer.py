"""The versioned tokenizer and detokenizer for raw text."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.tokenization.segmenters import Segmentation

if TYPE_CHECKING:
    from fairseq_reorder.text.tokenization.tokenizer_v1 import TokenizerV1
    from fairseq_reorder.text.tokenization.tokenizer_v2 import TokenizerV2

TokenizerVersion = Literal[1, 2]


class Tokeniser:
    """Splits raw text into words and punctuation, and segments scripts without spaces.

    `version` 2 is reversible, and never splits URLs, placeholders or tags. `version` 1 is the
    tokenization of release 0.3.0, which the datasets and systems stored by that release use.
    """

    def __init__(
        self, language: str, segmentation: Segmentation = "words", version: TokenizerVersion = 2
    ) -> None:
        self._implementation = _get_implementation_class(version)(language, segmentation)
        self.language = self._implementation.language
        self.is_unspaced = self._implementation.unspaced
        self.segmentation = segmentation
        self.version = version

    def tokenise(self, line: str) -> list[str]:
        """Return the bare tokens of `line`, in NFC."""
        return self._implementation.tokenize(line)

    def tokenize_with_joiners(self, line: str) -> list[str]:
        """Return the same tokens as `tokenise`, with the marks that `join_tokens` needs."""
        return self._implementation.tokenize_with_joiners(line)

    def detokenise(self, tokens: Sequence[str]) -> str:
        """Join bare tokens by heuristics. The spacing can differ from the original text's."""
        return self._implementation.detokenize(tokens)


get_cached_tokenizer = cache(Tokeniser)  # Loading a segmenter takes up to a second.


def _get_implementation_class(version: int) -> type[TokenizerV1 | TokenizerV2]:
    """Import on demand, because each version compiles large regular expressions."""
    if version == 1:
        from fairseq_reorder.text.tokenization.tokenizer_v1 import TokenizerV1

        return TokenizerV1
    if version == 2:
        from fairseq_reorder.text.tokenization.tokenizer_v2 import TokenizerV2

        return TokenizerV2
    raise InputError(f"tokenizer version must be 1 or 2, not {version!r}")
