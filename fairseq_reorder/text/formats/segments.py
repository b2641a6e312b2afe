"""Reads the test sets of WMT and IWSLT: mteval SGML and XML, and WMT's XML since 2021."""

import html
import os
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.formats.detection import find_root_element
from fairseq_reorder.text.formats.language_labels import is_reversed
from fairseq_reorder.text.formats.options import ReaderOptions, SentencePair
from fairseq_reorder.text.formats.xml_elements import Element, extract_text, iterate_elements
from fairseq_reorder.text.reader import (
    MAX_LINE_CHARACTERS,
    STANDARD_STREAM,
    StrPath,
    get_display_name,
    read_lines,
)

Role = Literal["src", "ref", "hyp"]

_MTEVAL_ROOTS = ("mteval", "srcset", "refset", "tstset")
_TAG = re.compile(r"<(/?seg|doc)(\s[^<>]*+)?>", re.IGNORECASE)
_IDENTIFIER = re.compile(r"""\s(?:doc)?id\s*=\s*["']?([^"'\s/]*)""", re.IGNORECASE)
_CHARACTER_REFERENCE = re.compile(r"&(amp|lt|gt|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});")


class Segment(NamedTuple):
    """One sentence. `key` identifies it in an SGML or XML file, and is None in plain text."""

    key: tuple[str, str] | None  # The document id and the segment id.
    text: str


def is_segment_file(path: StrPath) -> bool:
    """Return whether `path` is a test set in SGML or XML. A pipe is not read, and gives False."""
    return os.path.isfile(path) and find_root_element(path) in (*_MTEVAL_ROOTS, "dataset")


def read_segments(path: StrPath, role: Role) -> Iterator[Segment]:
    """Yield the segments of an SGML, XML or plain file. `role` selects a side of WMT XML."""
    root = find_root_element(path) if os.path.isfile(path) else None
    if root in _MTEVAL_ROOTS:
        yield from _read_mteval_segments(path)
    elif root == "dataset":
        for document in _iterate_documents(path):
            if (side := _find_side(path, document, role, None)) is not None:
                for segment_id, text in _extract_segments(path, side).items():
                    yield Segment((document.get("id", ""), segment_id), text)
    else:
        yield from (Segment(None, line) for line in read_lines(path))


def read_parallel_segments(paths: Sequence[StrPath], roles: Sequence[Role]) -> Iterator[list[str]]:
    """Yield the texts at each index of `paths`, which are SGML, XML or plain files.

    Raises `InputError` if the files differ in their segment counts or ids.
    """
    if list(paths).count(STANDARD_STREAM) > 1:
        raise InputError("only one of the files can be standard input")
    readers = list(map(read_segments, paths, roles, strict=True))
    for index, segments in enumerate(zip_longest(*readers)):
        if None in segments:
            counts = ", ".join(
                f"{get_display_name(path)} has {index + bool(segment) + sum(1 for _ in reader)}"
                for path, segment, reader in zip(paths, segments, readers, strict=True)
            )
            raise InputError(f"the files differ in their number of lines: {counts}")
        keys = {item.key: path for item, path in zip(segments, paths, strict=True) if item.key}
        if len(keys) > 1:
            locations = " and ".join(f"{key} in {path}" for key, path in keys.items())
            raise InputError(f"the segments are not parallel: (document, segment) is {locations}")
        yield [segment.text for segment in segments]


def read_wmt_pairs(path: StrPath, options: ReaderOptions) -> Iterator[SentencePair]:
    """Yield the pairs of a WMT XML file that has both sources and references."""
    if find_root_element(path) in _MTEVAL_ROOTS:
        raise InputError(
            f"{path} has one language. Give {{source: FILE, target: FILE}}, "
            "or the prefix of PREFIX.LANG.xml or PREFIX.LANG.sgm."
        )
    for document in _iterate_documents(path):
        source = _find_side(path, document, "src", None)
        reference = _find_side(path, document, "ref", options.translator)
        if source is None or reference is None:
            continue
        labels = source.get("lang", ""), reference.get("lang", "")
        is_swapped = is_reversed(path, labels, options.source, options.target)
        references = _extract_segments(path, reference)
        for segment_id, text in _extract_segments(path, source).items():
            if translation := references.get(segment_id):
                yield (translation, text) if is_swapped else (text, translation)


def _iterate_documents(path: StrPath) -> Iterator[Element]:
    """Yield the documents of the test set proper, without those of additional test suites."""
    return (element for element in iterate_elements(path, {"doc"}) if not element.get("testsuite"))


def _find_side(path: StrPath, document: Element, role: Role, translator: str | None) -> Element:
    """Return the child `role` of `document`, or None. Translators are sorted by name."""
    sides = sorted(document.findall(role), key=lambda side: side.get("translator", ""))
    if role == "hyp" and len(sides) != 1:
        raise InputError(
            f"{path}, line {document.sourceline}: expected one <hyp> per document, "
            f"found {len(sides)}"
        )
    return next((side for side in sides if translator in (None, side.get("translator"))), None)


def _extract_segments(path: StrPath, side: Element) -> dict[str, str]:
    segments = {}
    for index, element in enumerate(side.iter("seg"), 1):
        if (segment_id := element.get("id", str(index))) in segments:
            raise InputError(f"{path}, line {element.sourceline}: duplicate id {segment_id!r}")
        segments[segment_id] = extract_text(path, element).replace("\n", " ").strip()
    return segments


def _read_mteval_segments(path: StrPath) -> Iterator[Segment]:
    """Scan for tags as mteval does: released files have bare `&` and `<`, which parsers reject."""
    document_id, segment_id = "", ""
    document_ids: set[str] = set()
    text: str | None = None  # The content so far of the open segment.
    for line_number, line in enumerate(read_lines(path), 1):
        offset = 0
        for match in _TAG.finditer(line):
            name, attributes = match[1].lower(), match[2] or ""
            identifier = "".join(_IDENTIFIER.findall(attributes)[:1])
            if (name == "/seg") == (text is None):
                raise InputError(f"{path}, line {line_number}: unbalanced <seg> tags")
            if text is not None:
                text += line[offset : match.start()]
                text = _CHARACTER_REFERENCE.sub(lambda entity: html.unescape(entity[0]), text)
                yield Segment((document_id, segment_id), text.replace("\n", " ").strip())
                text = None
            elif name == "doc":
                if identifier and identifier in document_ids:
                    raise InputError(
                        f"{path}, line {line_number}: duplicate document {identifier!r}; "
                        "put each reference or system in a separate file"
                    )
                document_ids.add(document_id := identifier)
            elif attributes.endswith("/"):
                yield Segment((document_id, identifier), "")
            else:
                segment_id, text, offset = identifier, "", match.end()
        if text is not None and len(text := f"{text}{line[offset:]} ") > MAX_LINE_CHARACTERS:
            break
    if text is not None:
        raise InputError(
            f"{path}: segment {segment_id!r} of document {document_id!r} has no </seg>"
        )
