"""Reads a filled A/B sheet, as a spreadsheet program saves it."""

import csv
import re
from collections.abc import Iterator
from unicodedata import normalize

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.human.sheet import ID_COLUMN, JUDGMENT_COLUMN, SheetKey
from fairseq_reorder.text.reader import StrPath, get_display_name, read_lines

TIE = 2  # A judgment is this, or the index of the preferred system.
_TIE_LABELS = ("tie", "same", "equal", "=")
_DELIMITERS = ",;\t|"


def read_judgments(path: StrPath, key: SheetKey) -> dict[str, int]:
    """Return the judgment of each filled row of the sheet at `path`, by item id.

    Raises `InputError` for an unknown or repeated id, an invalid label, or a sheet without any.
    """
    name, judgments = get_display_name(path), {}
    for line_number, item_id, label in _read_rows(path):
        location = f"{name}, line {line_number}"
        if not label:
            continue
        if item_id not in key.items:
            raise InputError(f"{location}: id {item_id!r} is not in this sheet key")
        if item_id in judgments:
            raise InputError(f"{location}: duplicate id {item_id!r}; give each judge one file")
        system_a = key.items[item_id].system_a
        labels = {"a": system_a, "b": 1 - system_a} | dict.fromkeys(_TIE_LABELS, TIE)
        if label not in labels:
            raise InputError(f"{location}: expected A, B or tie in `better`, got {label[:40]!r}")
        judgments[item_id] = labels[label]
    if not judgments:
        raise InputError(f"{name} has no judgment in its column `{JUDGMENT_COLUMN}`")
    return judgments


def _read_rows(path: StrPath) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, id and lowercase label of each row below the header."""
    name, lines = get_display_name(path), read_lines(path)
    for header_number, line in enumerate(lines, 1):  # noqa: B007
        header = [cell.strip(' "').lower() for cell in re.split(f"[{_DELIMITERS}]", line)]
        if ID_COLUMN in header and JUDGMENT_COLUMN in header:
            break
    else:
        raise InputError(f"{name} has no header with the columns `id` and `better`")
    columns = header.index(ID_COLUMN), header.index(JUDGMENT_COLUMN)
    reader = csv.reader(lines, delimiter=max(_DELIMITERS, key=line.count), skipinitialspace=True)
    try:
        for row in reader:
            row += [""] * len(header)
            item_id, label = (
                normalize("NFKC", row[column]).strip(" \t.").lower() for column in columns
            )
            yield header_number + reader.line_num, item_id, label
    except csv.Error as error:
        raise InputError(f"{name}, line {header_number + reader.line_num}: {error}") from None
