"""Parses the inline tags of a sentence, and matches opening with closing tags."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_OPENING_OR_CLOSING_TAG = re.compile(r"<(/?)([\w:.\-]+)(?:[^<]*[^/<])?>")


class InlineTag(NamedTuple):
    """An opening or closing tag, with its lowercased element name."""

    name: str
    is_closing: bool


def parse_tag(token: str) -> InlineTag | None:
    """Parse an opening or closing tag. A self-closing tag counts as content, and gives None."""
    match = _OPENING_OR_CLOSING_TAG.fullmatch(token) if token.startswith("<") else None
    return InlineTag(match[2].lower(), bool(match[1])) if match else None


def find_tag_spans(tags: Sequence[InlineTag | None]) -> list[tuple[int, int]]:
    """Return the (opening, closing) indices of each pair of `tags`, sorted. The pairs nest.

    The span of an unmatched tag starts and ends at its index.
    """
    spans = {index: index for index, tag in enumerate(tags) if tag}
    open_tags: list[tuple[str, int]] = []
    for index, tag in enumerate(tags):
        if tag and not tag.is_closing:
            open_tags.append((tag.name, index))
        elif tag and any(name == tag.name for name, _ in open_tags):
            while (opening := open_tags.pop())[0] != tag.name:
                pass
            spans[opening[1]] = spans.pop(index)
    return list(spans.items())
