"""Detect files that are not one sentence per line: SGML, XML and tab-separated tables."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from fairseq_reorder.errors import InputError

_SAMPLE_LINE_COUNT, _HEADER_LINE_COUNT = 200, 20
_MIN_STRUCTURE_LINE_COUNT = 3
# Elements that structure WMT, IWSLT, TMX and XLIFF files. Inline tags are not among them.
_STRUCTURE_TAG = re.compile(
    r"\s*<\s*/?\s*(mteval|refset|srcset|tstset|doc|seg|talkid|keywords|url"
    r"|tmx|tu|tuv|xliff|trans-unit)[\s>]",
    re.IGNORECASE,
)
_XML_PROLOG = re.compile(r"\s*<(\?xml|!DOCTYPE)\s", re.IGNORECASE)
_PADDED_TAB = re.compile(r"[^\S\t]\t|\t[^\S\t]")
_MIN_REGULAR_ROW_FRACTION = 0.9
_MAX_SINGLE_WORD_COLUMNS = 4
_MIN_MEAN_SENTENCE_CHARACTERS = 15


def check_plain_text(lines: Iterable[str], name: str) -> None:
    """Raise `InputError` if `lines` are SGML, XML or a tab-separated table.

    Only the first 200 non-blank lines are consumed. `name` identifies the file in the message.
    Inline tags, occasional tabs and tabs between tokens are accepted.
    """
    sample = list(islice(filter(str.strip, lines), _SAMPLE_LINE_COUNT))
    check_no_markup(sample, name)
    if _is_tab_separated(sample):
        raise InputError(
            f"{name} has tab-separated columns, not one sentence per line. "
            "`prepare` and `run` read a table if given its path instead of a prefix; "
            "otherwise extract one column, for example with `cut -f1`."
        )


def check_no_markup(lines: Iterable[str], name: str) -> None:
    """Raise `InputError` if `lines` start as an SGML or XML document does."""
    lines = list(islice(filter(str.strip, lines), _HEADER_LINE_COUNT))
    if lines and _XML_PROLOG.match(lines[0]):
        count = sum(line.lstrip().startswith("<") for line in lines)
    else:
        count = sum(1 for line in lines if _STRUCTURE_TAG.match(line))
    if count >= _MIN_STRUCTURE_LINE_COUNT or 2 * count > len(lines):
        raise InputError(
            f"{name} is SGML or XML, not plain text. "
            "`prepare` and `run` read TMX, XLIFF and WMT XML by path, and PREFIX.LANG.sgm or .xml "
            "by prefix; otherwise extract its segments, one per line."
        )


def _has_stray_tab(line: str) -> bool:
    """Return whether the only tab is next to other white space and splits off just punctuation."""
    fields = line.split("\t")
    return (
        len(fields) == 2
        and _PADDED_TAB.search(line) is not None
        and not all(any(map(str.isalnum, field)) for field in fields)
    )


def _is_tab_separated(lines: Sequence[str]) -> bool:
    rows = [line for line in lines if "\t" in line.strip() and not _has_stray_tab(line)]
    if len(rows) < 2 or 2 * len(rows) <= len(lines):
        return False
    column_counts = [row.count("\t") + 1 for row in rows]
    has_long_fields = sum(map(len, rows)) >= _MIN_MEAN_SENTENCE_CHARACTERS * sum(column_counts)
    column_count, row_count = Counter(column_counts).most_common(1)[0]
    if row_count >= _MIN_REGULAR_ROW_FRACTION * len(rows):
        has_spaces = any(" " in row for row in rows)
        return has_long_fields or has_spaces or column_count <= _MAX_SINGLE_WORD_COLUMNS
    # The number of columns varies. Tabs between tokens give short fields or adjoin other spaces.
    return has_long_fields and 2 * sum(1 for row in rows if _PADDED_TAB.search(row)) < len(rows)
