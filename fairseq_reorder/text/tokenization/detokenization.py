"""Heuristic detokenization of bare version 2 tokens, whose original spacing is unknown."""

import unicodedata
from collections.abc import Sequence

import regex

from fairseq_reorder.text.protected_spans import is_protected
from fairseq_reorder.text.tokenization.joiners import (
    has_unspaced_script,
    is_joined_by_default,
    unescape_text,
)

_CLOSING = regex.compile(r"[\p{Terminal_Punctuation}\p{Pe}…%‰]+|['’]\p{L}.*")
_OPENING = regex.compile(r"[\p{Ps}¿¡#]|.*\p{L}['’]")
_QUOTES = frozenset("\"'“”„‘’‚«»‹›")
_CLOSING_QUOTES = {
    "“": "”",
    "„": "“”",
    "‘": "’",
    "‚": "‘’",
    "«": "»",
    "»": "«»",
    "‹": "›",
    "›": "‹›",
}
_SPACED_IN_FRENCH = frozenset("?!:;%«»")


def detokenize_bare_tokens(tokens: Sequence[str], language: str) -> str:
    """Join `tokens` by the usual spacing conventions of `language`."""
    tokens = [token for token in tokens if token]
    parts: list[str] = []
    open_quotes: list[str] = []
    previous_attaches = True
    for index, token in enumerate(tokens):
        previous = tokens[index - 1] if index else " "
        following = tokens[index + 1] if index + 1 < len(tokens) else " "
        if language == "fr" and token in _SPACED_IN_FRENCH:
            attaches_left = attaches_right = False
        elif token in _QUOTES:
            attaches_left = _update_open_quotes(open_quotes, token, previous, following)
            attaches_right = not attaches_left
        else:
            attaches_left, attaches_right = _get_attachment(token, previous, following)
        is_unspaced = _is_joined_in_language(previous, token, language)
        parts.append(token if previous_attaches or attaches_left or is_unspaced else f" {token}")
        previous_attaches = attaches_right
    return unescape_text("".join(parts))


def _is_joined_in_language(previous: str, token: str, language: str) -> bool:
    if language in ("ja", "zh"):
        return is_joined_by_default(previous, token)
    # Thai and its neighbors put spaces around numbers and foreign words.
    return has_unspaced_script(previous[-1]) and has_unspaced_script(token[0])


def _update_open_quotes(open_quotes: list[str], quote: str, previous: str, following: str) -> bool:
    """Push or pop `quote`, and return whether it attaches to the previous token."""
    if open_quotes and quote in _CLOSING_QUOTES.get(open_quotes[-1], open_quotes[-1]):
        open_quotes.pop()
        return True
    is_possessive = quote in "'’" and previous.endswith("s") and following != " "
    if quote == "’" or following == " " or (is_possessive and following.islower()):
        return True
    open_quotes.append(quote)
    return False


def _get_attachment(token: str, previous: str, following: str) -> tuple[bool, bool]:
    """Return whether `token` attaches to the previous token, and whether to the following one."""
    if is_protected(token):
        is_paired_tag = token.startswith("<") and not token.endswith(("/>", "-->"))
        is_end_tag = token.startswith("</")
        return is_end_tag, is_paired_tag and not is_end_tag
    if token == "/":
        return True, True
    is_unit = unicodedata.category(token[0]) == "Sc" or token == "%"
    if is_unit and following[0].isdigit() and not previous[-1].isdigit():
        return False, True
    return _CLOSING.fullmatch(token) is not None, _OPENING.fullmatch(token) is not None
