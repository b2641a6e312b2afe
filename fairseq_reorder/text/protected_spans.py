"""Protected spans: URLs, e-mail addresses, placeholders and inline tags. Each is one token.

Matching takes linear time: every repetition is bounded, or is possessive and stops at the first
character of the next candidate.
"""

from functools import cache
from typing import TYPE_CHECKING

from fairseq_reorder.text.scripts import HANGUL, UNSPACED
from fairseq_reorder.text.tokenization.joiners import ESCAPED_SPACE, remove_marks

if TYPE_CHECKING:
    import regex

_SPACE = f"[ {ESCAPED_SPACE}]"
# Japanese, Thai or a Korean particle follows an address without a space, so these scripts end it.
_ALPHANUMERIC = rf"[[\p{{L}}\p{{M}}\p{{Nd}}]--[{UNSPACED}{HANGUL}]]"
_IDENTIFIER = f"[{_ALPHANUMERIC}_]"

_URL_CHARACTER = rf"[{_ALPHANUMERIC}_/#%&=+~@$\-]"
_URL = rf"""
    (?<![A-Za-z0-9]) (?: [A-Za-z][A-Za-z0-9+]{{1,15}}:// | (?:www|WWW)\.(?={_ALPHANUMERIC}) )
    (?: [.,;:!?*|]*+  # Punctuation and brackets belong to the URL only inside it or in pairs.
        (?: {_URL_CHARACTER}++ | '(?=[a-z]++[_/])
          | \( [{_URL_CHARACTER}.,]*+ \) | \[ [{_URL_CHARACTER}:]*+ \] | \{{ {_IDENTIFIER}*+ \}} )
    )++
"""
_EMAIL_ADDRESS = rf"""
    (?<!{_ALPHANUMERIC}) (?:mailto:)?
    {_ALPHANUMERIC} (?: [{_IDENTIFIER}%+\-] | \.(?!\.) | (?<=\b[A-Za-z])' ){{0,63}}+ @
    (?: [{_ALPHANUMERIC}\-]{{1,63}}+ \. (?={_ALPHANUMERIC}) ){{1,8}}+
    (?=\p{{L}}) {_ALPHANUMERIC}{{2,63}}+
"""
_FORMAT = r"(?: [\-+\#]?[0-9]{1,3}+ | [+\#*] )? (?: \.(?:[0-9]{1,3}+|\*) )? (?: hh?|ll?|[zjL] )?"
_PRINTF_PLACEHOLDER = rf"""
    %% | %[A-Z][A-Z0-9_]++%
    | % (?: [0-9]{{1,2}}\$ | \({_IDENTIFIER}++\) ) {_FORMAT} [diouxXeEfFgGcsSpr@]
    # "100%ig" and "5 %ige" are percentages, but "%dx%d" and "%sed" contain placeholders.
    | (?<![0-9]) % {_FORMAT} (?: [sd@] | [iouxXeEfFgGcpr] (?!\p{{Ll}}) )
    | %[sd] (?![\p{{Latin}}'’])
"""
_BRACE_PLACEHOLDER = rf"""
    \$? \{{\{{ (?: \{{[^{{}}]{{1,100}}+\}} | [^{{}}]{{1,100}}+ ) \}}\}}
    | \{{% [^{{}}%]{{1,100}}+ %\}}
    | \$\{{ [^{{}}]{{1,100}}+ \}}
    | [%\#]? \{{ \$? [{_IDENTIFIER}.\[\]\-]*+ (?:![rsa])? (?: :[^{{}}\s{UNSPACED}]*+ )? \}}
"""
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_:.\-]*+"
# Other attributes need a value, or "a<b and c>d" would contain a tag.
_BOOLEAN_ATTRIBUTES = (
    "allowfullscreen|async|autofocus|autoplay|checked|controls|defer|disabled|download|hidden"
    "|loop|multiple|muted|open|readonly|required|selected"
)
_TAG = rf"""
    (?! (?<=<) <\w++>> )  # <<Hallo>> is a quotation.
    </? (?: [A-Za-z][A-Za-z0-9_:.\-]*+ | [0-9]{{1,3}} )
    (?: {_SPACE}
        (?: {_NAME} {_SPACE}?={_SPACE}? (?: "[^"<]*+" | '[^'<]*+' | [^\s{ESCAPED_SPACE}"'<>]++ )
          | (?:{_BOOLEAN_ATTRIBUTES})\b )
    )*+ {_SPACE}? /? >
    | <!-- [^<>]*+ (?<=--) >
"""
_PATTERNS = (_TAG, _BRACE_PLACEHOLDER, _PRINTF_PLACEHOLDER, _URL, _EMAIL_ADDRESS)


def is_protected(token: str) -> bool:
    """Return whether `token`, with or without joiner marks, is a protected span."""
    return (
        _may_contain_span(token) and _compile_pattern().fullmatch(remove_marks(token)) is not None
    )


def split_at_spans(text: str) -> list[str]:
    """Split `text` so that the items at odd indices are its protected spans."""
    return _compile_pattern().split(text) if _may_contain_span(text) else [text]


def escape_spaces_in_spans(line: str) -> str:
    """Replace each run of white space inside the protected spans of `line` with `ESCAPED_SPACE`."""
    if "<" not in line and "{" not in line:
        return line
    line = " ".join(line.split())
    return _compile_pattern().sub(lambda match: match[0].replace(" ", ESCAPED_SPACE), line)


def _may_contain_span(text: str) -> bool:
    return (
        "%" in text
        or "<" in text
        or "{" in text
        or "@" in text
        or "://" in text
        or "www." in text
        or "WWW." in text
    )


@cache
def _compile_pattern() -> regex.Pattern[str]:
    import regex

    return regex.compile(f"({'|'.join(_PATTERNS)})", regex.VERBOSE | regex.VERSION1)
