"""Reads sentence pairs from gettext PO files."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from translate.storage import poparser, pypo

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.formats.language_labels import is_reversed, parse_language_label
from fairseq_reorder.text.formats.options import ReaderOptions, SentencePair
from fairseq_reorder.text.reader import BLOCK_LINES, StrPath, read_lines


def read_po_pairs(path: StrPath, options: ReaderOptions) -> Iterator[SentencePair]:
    """Yield the translated messages that are neither fuzzy nor obsolete.

    The header's `Language` decides the direction. Without one, English is the `msgid` side.
    """
    is_swapped = parse_language_label(options.target)[0] == "en"
    for unit in _parse_units(path):
        if unit.isheader():
            fields = dict(re.findall(r"^([\w-]+): *(\S*)", str(unit.target), re.MULTILINE))
            if language := fields.get("Language"):
                labels = fields.get("X-Source-Language", ""), language
                is_swapped = is_reversed(path, labels, options.source, options.target)
        elif not (unit.isfuzzy() or unit.isobsolete()):
            for pair in _extract_pairs(unit):
                if all(map(str.strip, pair)):
                    yield pair[::-1] if is_swapped else pair


def _extract_pairs(unit: Any) -> list[SentencePair]:
    """Pair the singular and plural with the first two forms, or the plural with the only form."""
    sources = list(map(str, getattr(unit.source, "strings", [unit.source])))
    targets = list(map(str, getattr(unit.target, "strings", [unit.target])))
    return list(zip(sources[-1:] if len(targets) == 1 else sources, targets, strict=False))


def _parse_units(path: StrPath) -> Iterator[Any]:
    """Parse a batch of lines at a time, unlike `pypo.pofile`, which holds all units."""
    line_offset = 0
    for lines in _read_entry_batches(path):
        state = poparser.PoParseState(lines, pypo.pounit, "utf-8")
        with suppress(ValueError):
            while unit := poparser.parse_unit(state):
                yield unit
            if state.eof:
                line_offset += len(lines)
                continue
        raise InputError(f"{path}, line {line_offset + state.lineno}: invalid PO syntax")


def _read_entry_batches(path: StrPath) -> Iterator[list[str]]:
    """Yield about `BLOCK_LINES` lines at a time, without splitting an entry."""
    batch: list[str] = []
    is_entry_complete = False
    for line in read_lines(path):
        if line.startswith(("#", "msgctxt", "msgid")):
            if is_entry_complete and len(batch) >= BLOCK_LINES:
                yield batch
                batch = []
            is_entry_complete = False
        elif line.startswith("msgstr"):
            is_entry_complete = True
        batch.append(f"{line}\n")
    yield batch
