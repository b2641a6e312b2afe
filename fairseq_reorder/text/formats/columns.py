"""Selects the source and target columns of a table, by header, script and file name."""

import re
from collections.abc import Sequence
from itertools import pairwise, permutations, zip_longest
from pathlib import PurePath

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.formats.language_labels import (
    find_language_indices,
    has_language_script,
    parse_language_label,
)
from fairseq_reorder.text.formats.options import ReaderOptions
from fairseq_reorder.text.reader import StrPath

Row = list[str]

_SOURCE_NAMES = frozenset({"source", "src", "original", "input"})
_TARGET_NAMES = frozenset({"target", "tgt", "trg", "translation", "reference", "output"})
# Words that accompany a language or role in a column name, as in `english_sentence`.
_GENERIC_WORDS = re.compile(r"^translation\.|[ _.-]?(sentences?|sent|text|segment)[ _.-]?", re.I)
_COLUMN_NAME = re.compile(r"[A-Za-z][\w -]{0,30}", re.ASCII)
_METADATA = re.compile(r"\d|://|^\W*$")
_MIN_METADATA_FRACTION = 0.9
_MAX_CATEGORY_FRACTION = 0.2  # Distinct values per row, in a column such as `domain`.
_MAX_COLUMN_COUNT = 500
_MIN_SAMPLE_ROW_COUNT = 20


def has_header(rows: Sequence[Row], options: ReaderOptions) -> bool:
    """Return whether the first of `rows` names the columns."""
    if options.header is not None:
        return options.header
    if any(isinstance(column, str) for column in options.columns or ()):
        return True
    names = _normalize_names(rows[0])
    known_names = {
        name
        for name in names
        if name in _SOURCE_NAMES | _TARGET_NAMES | {options.source, options.target}
        or (_COLUMN_NAME.fullmatch(name) and parse_language_label(name)[0])
    }
    # Short sentences such as "Hi" and "No" are language codes too, so one must be expected.
    has_expected_name = known_names & (_SOURCE_NAMES | _TARGET_NAMES) or any(
        find_language_indices(names, code) for code in (options.source, options.target)
    )
    if len(known_names) > 1 and has_expected_name:
        return True
    if not all(_COLUMN_NAME.fullmatch(cell.strip()) for cell in rows[0] if cell):
        return False
    if all(_GENERIC_WORDS.match(cell) and " " not in cell for cell in rows[0]):
        return True
    # An ASCII identifier above numbers or another script.
    return len(rows) > 1 and any(
        name and any(column) and not has_language_script(column, "en")
        for name, column in zip(rows[0], _transpose_rows(rows[1:]), strict=False)
    )


def select_columns(
    path: StrPath, header: Row | None, rows: Sequence[Row], options: ReaderOptions
) -> tuple[int, int]:
    """Return the 0-based source and target indices, given a sample of `rows`.

    Raises `InputError` if no pair of columns fits, or more than one does.
    """
    columns = _transpose_rows(rows)
    if len(columns) > _MAX_COLUMN_COUNT:
        raise InputError(f"{path} has {len(columns)} columns; the limit is {_MAX_COLUMN_COUNT}")
    if options.columns:
        first, second = (_find_column(path, header, len(columns), key) for key in options.columns)
        if first == second:
            raise InputError(f"{path}: both values of `columns` select column {first + 1}")
        return first, second
    source, target = options.source, options.target
    names = _normalize_names(header or [])
    source_indices = find_language_indices(names, source)
    target_indices = find_language_indices(names, target)
    if len(source_indices) == len(target_indices) == 1 and source_indices != target_indices:
        return source_indices[0], target_indices[0]

    role_indices = [
        index
        for role_names in (_SOURCE_NAMES, _TARGET_NAMES)
        for index, name in enumerate(names[: len(columns)])
        if name in role_names
    ]
    has_roles = len(role_indices) == 2 and (
        names[role_indices[0]] in _SOURCE_NAMES and names[role_indices[1]] in _TARGET_NAMES
    )
    indices = role_indices if has_roles else _find_text_columns(columns)

    def find_candidates(code: str, labeled_indices: list[int]) -> set[int]:
        return set(labeled_indices) or {
            index
            for index in indices
            if has_language_script(columns[index], code)
            and (has_roles or index >= len(names) or not parse_language_label(names[index])[0])
        }

    sources = find_candidates(source, source_indices)
    targets = find_candidates(target, target_indices)
    pairs = [(i, j) for i, j in permutations(indices, 2) if i in sources and j in targets]
    if len(pairs) == 1:
        return pairs[0]
    if len(pairs) == len(indices) == 2:
        file_languages = _find_file_name_languages(path)
        languages = parse_language_label(source)[0], parse_language_label(target)[0]
        if languages == (None, None) or languages in file_languages:
            return pairs[0]
        if languages[::-1] in file_languages:
            return pairs[1]
        if has_roles:
            return pairs[0]
    cause = "cannot tell which columns are" if pairs else "found no columns in"
    choices = f"names from {header[:10]}" if header else f"numbers from 1 to {len(columns)}"
    raise InputError(
        f"{path}: {cause} {source} and {target}. Set `columns: [SOURCE, TARGET]` to {choices}, "
        f"or name the columns {source} and {target} in the file."
    )


def _normalize_names(header: Row) -> tuple[str, ...]:
    return tuple(_GENERIC_WORDS.sub("", name.strip()).lower() for name in header)


def _transpose_rows(rows: Sequence[Row]) -> list[tuple[str, ...]]:
    return list(zip_longest(*(row[: _MAX_COLUMN_COUNT + 1] for row in rows), fillvalue=""))


def _find_column(path: StrPath, header: Row | None, column_count: int, key: int | str) -> int:
    if isinstance(key, int):
        if not 1 <= key <= column_count:
            raise InputError(f"{path}: `columns` has {key}, but must be from 1 to {column_count}")
        return key - 1
    for index, name in enumerate(header or []):
        if key in (name.strip(), name.removeprefix("translation.")):
            return index
    raise InputError(f"{path}: `columns` has {key!r}, but the names are {(header or [])[:10]}")


def _find_text_columns(columns: Sequence[Sequence[str]]) -> list[int]:
    """Return the indices of all columns but ids, scores, URLs, attributions and categories."""
    metadata_fractions = [
        sum(1 for cell in cells if _METADATA.search(cell)) / len(cells) for cells in columns
    ]
    # Digits on both sides of a two-column table are text.
    if len(columns) == 2 and (
        len(columns[0]) < _MIN_SAMPLE_ROW_COUNT
        or abs(metadata_fractions[0] - metadata_fractions[1]) < 0.5
    ):
        return [0, 1]
    return [
        index
        for index, cells in enumerate(columns)
        if metadata_fractions[index] <= _MIN_METADATA_FRACTION
        and len(set(cells)) > _MAX_CATEGORY_FRACTION * len(cells)
    ]


def _find_file_name_languages(path: StrPath) -> list[tuple[str | None, ...]]:
    """Return the adjacent language codes in a name such as `news.de-en.tsv`."""
    words = re.findall("[a-z]+", PurePath(path).name.lower())
    return list(pairwise(parse_language_label(word)[0] for word in words))
