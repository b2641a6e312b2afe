r"""Escapes tokens that resemble reordering tags or special symbols.

Such a token gets one more backslash at its end: the word `<gap>` is written `<gap>\`, and the word
`<gap>\` is written `<gap>\\`. No other token changes.
"""

import re

_TAG = r"<(?:gap|jf|jb[0-9]+|fd|bd|sw)>"
_SUBWORD_MARKUP = rf"{_TAG}|<(?:unk|pad|/?s)>|.*@@"

_TAG_PATTERN = re.compile(_TAG)
_ESCAPABLE_WORD = re.compile(rf"{_TAG}\\*")
_ESCAPABLE_SUBWORD = re.compile(rf"(?:{_SUBWORD_MARKUP})\\*")


def is_tag_token(token: str) -> bool:
    """Return whether `token` is a reordering tag, such as `<gap>`."""
    return _TAG_PATTERN.fullmatch(token) is not None


def escape_word(word: str) -> str:
    """Escape `word` for a stream, if it resembles a reordering tag."""
    return word + "\\" if _ESCAPABLE_WORD.fullmatch(word) else word


def strip_tags(stream: str) -> str:
    """Remove the reordering tags from one line of a stream, and unescape its words."""
    tokens = (token for token in stream.split() if not is_tag_token(token))
    return " ".join(token[:-1] if _ESCAPABLE_WORD.fullmatch(token) else token for token in tokens)


def escape_subword(subword: str) -> str:
    """Escape a word-final `subword` that resembles a tag, a special symbol or a BPE prefix."""
    return subword + "\\" if _ESCAPABLE_SUBWORD.fullmatch(subword) else subword


def unescape_subword(subword: str) -> str:
    """Reverse `escape_subword`."""
    return subword.removesuffix("\\") if _ESCAPABLE_SUBWORD.fullmatch(subword) else subword
