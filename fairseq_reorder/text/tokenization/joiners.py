"""Joiner marks, which record the spacing between tokens, and the escapes that keep them unique.

Tokens are separated by a space unless one of them has `JOINER` on that side. Next to a character
of a script without spaces the default is the opposite: tokens are joined unless the second starts
with `SPACER`.
"""

import re
from collections.abc import Iterable

from fairseq_reorder.text.scripts import UNSPACED

JOINER = "￭"
SPACER = "▁"
ESCAPED_SPACE = "␣"  # A space inside a protected span.
ESCAPE = "␛"

_MARKS = JOINER + SPACER
# NUL ends a string in C libraries, and readers drop a byte order mark at the start of a line.
_RESERVED = f"\0{JOINER}{SPACER}{ESCAPED_SPACE}{ESCAPE}\ufeff"
_RESERVED_CHARACTER = re.compile(f"[{_RESERVED}]")
_ESCAPE_SEQUENCE = re.compile(f"{ESCAPE}([0-{len(_RESERVED) - 1}])")
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
_REMOVED_SPACE = re.compile(f" (?:(?<=[{JOINER}{UNSPACED}] )(?!{SPACER})|(?=[{JOINER}{UNSPACED}]))")


def escape_text(text: str) -> str:
    """Replace each reserved character in `text` with `ESCAPE` and a digit."""
    if text.isascii() and "\0" not in text:
        return text
    return _RESERVED_CHARACTER.sub(lambda match: f"{ESCAPE}{_RESERVED.index(match[0])}", text)


def unescape_text(text: str) -> str:
    """Restore the reserved characters in `text`, and the spaces inside protected spans."""
    text = text.replace(ESCAPED_SPACE, " ")
    return _ESCAPE_SEQUENCE.sub(lambda match: _RESERVED[int(match[1])], text)


def has_unspaced_script(text: str) -> bool:
    """Return whether `text` contains a character of a script without spaces."""
    return not text.isascii() and _UNSPACED_CHARACTER.search(text) is not None


def is_joined_by_default(left: str, right: str) -> bool:
    """Return whether the bare tokens `left` and `right` are joined when neither has a mark."""
    return has_unspaced_script(left[-1] + right[0])


def remove_marks(text: str) -> str:
    """Remove all joiner marks from a token or a line of tokens."""
    return text.replace(JOINER, "").replace(SPACER, "")


def strip_joiners(tokens: Iterable[str]) -> list[str]:
    """Return the bare form of each token. A token that consists of marks becomes empty."""
    return list(map(remove_marks, tokens))


def split_joiners(token: str) -> tuple[str, str, str]:
    """Split `token` into its leading marks, its bare form and its trailing marks."""
    remainder = token.lstrip(_MARKS)
    bare = remainder.rstrip(_MARKS)
    return token[: len(token) - len(remainder)], bare, remainder[len(bare) :]


def join_tokens(tokens: Iterable[str]) -> str:
    """Join tokens that have joiner marks into text. The inverse of `tokenize_with_joiners`."""
    text = remove_marks(_REMOVED_SPACE.sub("", " ".join(tokens)))
    return unescape_text(" ".join(text.split()))  # A model can generate a mark as a whole token.
