"""Reads sentence pairs from TMX and XLIFF files.

translate-toolkit's classes for them hold the whole document in memory, so lxml is used directly.
"""

from collections.abc import Iterator

from fairseq_reorder.text.formats.language_labels import (
    build_language_error,
    find_language_indices,
    is_reversed,
)
from fairseq_reorder.text.formats.options import ReaderOptions, SentencePair
from fairseq_reorder.text.formats.xml_elements import Element, extract_text, iterate_elements
from fairseq_reorder.text.reader import StrPath

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_UNFINISHED_STATES = ("new", "initial", "needs-")


def read_tmx_pairs(path: StrPath, options: ReaderOptions) -> Iterator[SentencePair]:
    """Yield a pair for each translation unit that has text in both languages."""
    codes = options.source, options.target
    all_labels: set[str] = set()
    has_pairs = False
    for unit in iterate_elements(path, {"tu"}):
        variants = list(unit.iterchildren("{*}tuv"))
        labels = tuple(variant.get(_XML_LANG) or variant.get("lang", "") for variant in variants)
        if not has_pairs:
            all_labels.update(labels)
        sources, targets = (find_language_indices(labels, code) for code in codes)
        if not (sources and targets):
            continue
        if sources == targets or len({labels[index] for index in sources + targets}) > 2:
            raise build_language_error(path, labels, *codes)
        source, target = (
            extract_text(path, next(variants[index].iterchildren("{*}seg"), None))
            for index in (sources[0], targets[0])
        )
        has_pairs = True
        if source.strip() and target.strip():
            yield source, target
    if all_labels and not has_pairs:
        raise build_language_error(path, sorted(all_labels), *codes)


def read_xliff_pairs(path: StrPath, options: ReaderOptions) -> Iterator[SentencePair]:
    """Yield a pair for each finished XLIFF 1.2 `trans-unit` or XLIFF 2 `segment`."""
    for unit in iterate_elements(path, {"trans-unit", "segment"}):
        attributes: dict[str, str] = {}  # The innermost element's value overrides the others.
        for element in (*reversed(list(unit.iterancestors())), unit):
            attributes.update(element.items())
        source, target = unit.find("{*}source"), unit.find("{*}target")
        if target is None or not _is_finished(attributes, target):
            continue
        labels = (
            attributes.get("source-language") or attributes.get("srcLang", ""),
            attributes.get("target-language") or attributes.get("trgLang", ""),
        )
        pair = extract_text(path, source), extract_text(path, target)
        if all(map(str.strip, pair)):
            yield pair[::-1] if is_reversed(path, labels, options.source, options.target) else pair


def _is_finished(attributes: dict[str, str], target: Element) -> bool:
    state = target.get("state") or attributes.get("state", "")
    if (
        attributes.get("translate") == "no"
        or attributes.get("restype") == "x-gettext-domain-header"
    ):
        return False
    is_fuzzy = target.get("state-qualifier") == "fuzzy-match" and not state
    return attributes.get("approved") == "yes" or not (
        is_fuzzy or state.startswith(_UNFINISHED_STATES)
    )
