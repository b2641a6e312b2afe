"""Escape control characters, such as terminal escapes and bidirectional overrides, in user text."""

# ZWNJ and ZWJ fail `str.isprintable`, but are part of Persian and Indic orthography.
_JOINERS = "\u200c\u200d"


def escape_control_characters(text: str) -> str:
    """Replace each unprintable character of `text` with its Python escape sequence."""
    return "".join(
        character if character.isprintable() or character in _JOINERS else ascii(character)[1:-1]
        for character in text
    )
