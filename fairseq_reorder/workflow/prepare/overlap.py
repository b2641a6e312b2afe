"""Detects training sources that also occur in the validation or test split."""

import unicodedata
from collections.abc import Iterable

from fairseq_reorder.text.reader import MAX_LINE_CHARACTERS, read_lines

# Sentences of up to this many tokens, such as "Thank you.", recur in any corpus.
MAX_SHARED_TOKENS = 5


class HeldOutSources:
    """Indexes the source sentences in `paths`. It reads no references, so none affects training."""

    def __init__(self, paths: Iterable[str], lowercase: bool) -> None:
        self._lowercase = lowercase
        self._keys = {self._build_key(line) for path in paths for line in read_lines(path)}

    def find_overlap(self, lines: list[str], token_counts: list[int]) -> list[int]:
        """Return the indices of the held-out `lines` with more than `MAX_SHARED_TOKENS` tokens."""
        if not self._keys:
            return []
        return [
            row
            for row, (line, token_count) in enumerate(zip(lines, token_counts, strict=True))
            if token_count > MAX_SHARED_TOKENS and self._build_key(line) in self._keys
        ]

    def _build_key(self, line: str) -> str:
        """Normalize the Unicode form, whitespace and, with `lowercase`, the case of `line`."""
        key = "".join(unicodedata.normalize("NFC", line[:MAX_LINE_CHARACTERS]).split())
        return key.lower() if self._lowercase else key
