"""Penn Treebank escape sequences in node labels, decoded as CoreNLP's tree reader decodes them."""

import re

_CHARACTERS = {"\\*": "*", "\\/": "/", "-LRB-": "(", "=LRB=": "(", "-RRB-": ")", "=RRB=": ")"}
_NONTERMINAL_ESCAPE = re.compile(r"\\[*/]")
_LEAF_ESCAPE = re.compile("|".join(map(re.escape, _CHARACTERS)))


class _DecodedLabel(str):
    """A decoded label that retains its original text, so that unedited labels are written back."""

    original: str


def may_contain_escapes(text: str) -> bool:
    """Return False if `text` has no escape sequence. This is faster than a regular expression."""
    return "RB-" in text or "RB=" in text or "\\" in text


def decode_label(label: str, is_leaf: bool) -> str:
    """Replace the escape sequences in `label`. The bracket names are decoded in leaves only."""
    if isinstance(label, _DecodedLabel) or not may_contain_escapes(label):
        return label
    escape = _LEAF_ESCAPE if is_leaf else _NONTERMINAL_ESCAPE
    decoded = _DecodedLabel(escape.sub(lambda match: _CHARACTERS[match[0]], label))
    decoded.original = label
    return decoded


def encode_label(label: str) -> str:
    """Return the original text of a decoded label, or else `label` with its brackets escaped."""
    if isinstance(label, _DecodedLabel):
        return label.original
    return label.replace("(", "-LRB-").replace(")", "-RRB-")
