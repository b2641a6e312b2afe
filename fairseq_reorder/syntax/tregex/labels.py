"""Label predicates, and the translation of Java regular expressions."""

import re
from dataclasses import dataclass, replace

import regex

from fairseq_reorder.syntax.scanner import Scanner
from fairseq_reorder.syntax.trees import get_basic_category

REGEX_PATTERN = r"/((?:\\.|[^/\\\n])*)/"

_MAX_CACHED_LABELS = 100_000
# In Java, these classes match only ASCII characters.
_ASCII_CLASSES = {
    "d": "0-9",
    "w": "0-9A-Za-z_",
    "s": r" \t-\r",
    "Alnum": "0-9A-Za-z",
    "Alpha": "A-Za-z",
    "Digit": "0-9",
    "Lower": "a-z",
    "Punct": r"!-/:-@\[-`{-~",
    "Upper": "A-Z",
}
_ESCAPE = re.compile(r"\\Q(.*?)(?:\\E|$)|\\([pP])\{(\w+)\}|\\(.)")


def compile_java_regex(source: str, scanner: Scanner, offset: int) -> regex.Pattern[str]:
    """Compile the Java regular expression `source`. Report errors at `offset` of `scanner`."""

    def translate_escape(escape: re.Match[str]) -> str:
        quoted, kind, name, letter = escape.groups()
        if quoted is not None:
            return regex.escape(quoted)
        members = _ASCII_CLASSES.get(name or letter.lower())
        if members is None or "(?U)" in source:
            return escape[0]
        return f"[^{members}]" if (kind or letter).isupper() else f"[{members}]"

    try:
        return regex.compile(
            _ESCAPE.sub(translate_escape, source).replace("(?U)", ""), regex.VERSION1
        )
    except regex.error as error:
        scanner.fail(f"invalid regular expression: {error.msg}", offset)
    except ValueError, OverflowError:
        scanner.fail("invalid regular expression: a number in it is too large", offset)


@dataclass(frozen=True)
class Labels:
    """The labels that a description such as `!@NP|/^V/` accepts."""

    names: frozenset[str] = frozenset()
    expressions: tuple[regex.Pattern[str], ...] = ()
    is_wildcard: bool = False
    by_category: bool = False
    negated: bool = False

    def __contains__(self, label: object) -> bool:
        text = self._normalize_label(str(label))
        is_match = self.is_wildcard or text in self.names or self.search(str(label)) is not None
        return is_match != self.negated

    def union(self, other: Labels) -> Labels:
        """Return a copy that also has the alternatives of `other`, with the modifiers of `self`."""
        return replace(
            self,
            names=self.names | other.names,
            expressions=self.expressions + other.expressions,
            is_wildcard=self.is_wildcard or other.is_wildcard,
        )

    def search(self, label: str) -> regex.Match[str] | None:
        """Return the match of the first regular expression that matches `label`, or None."""
        text = self._normalize_label(label)
        return next(
            filter(None, (expression.search(text) for expression in self.expressions)), None
        )

    def _normalize_label(self, label: str) -> str:
        return get_basic_category(label) if self.by_category else label

    @property
    def is_plain(self) -> bool:
        """Whether membership in `names`, inverted if `negated`, is the only test."""
        return not (self.expressions or self.is_wildcard or self.by_category)


class LabelMatchCache(dict[str, bool]):
    """Caches whether each label is in `labels`, so that a test is one dictionary lookup."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels

    def __missing__(self, label: str) -> bool:
        if len(self) > _MAX_CACHED_LABELS:
            self.clear()
        is_match = self[label] = label in self._labels
        return is_match
