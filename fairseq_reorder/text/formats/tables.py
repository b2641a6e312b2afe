"""Reads sentence pairs from TSV, CSV and JSON Lines files."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile, islice

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.formats.columns import Row, has_header, select_columns
from fairseq_reorder.text.formats.options import ReaderOptions, SentencePair
from fairseq_reorder.text.reader import StrPath, read_lines

_SAMPLE_ROW_COUNT = 1000
_MAX_RECORD_LINE_COUNT = 100
_CSV_DELIMITERS = "\t;,|"
_QUOTED_FIELD = re.compile(r'"((?:[^"]++|"")*+)"')
_FIELD = rf'(?:{_QUOTED_FIELD.pattern}|[^"\t\n]*+)'
_QUOTED_RECORD = re.compile(rf"{_FIELD}(?:\t{_FIELD})*+")


def read_tsv_pairs(path: StrPath, options: ReaderOptions) -> Iterator[SentencePair]:
    """Yield the pairs of a tab-separated file, with or without CSV quoting."""
    return _read_table_pairs(path, "\t", options)


def read_csv_pairs(path: StrPath, options: ReaderOptions) -> Iterator[SentencePair]:
    """Yield the pairs of a file that is delimited by commas, semicolons, tabs or `|`."""
    lines = list(islice(read_lines(path), _SAMPLE_ROW_COUNT))

    def count_regular_rows(delimiter: str) -> int:
        counts: Counter[int] = Counter()
        with suppress(InputError):
            counts.update(len(row) for _, row in _parse_rows(path, lines, delimiter))
        return max((count for length, count in counts.items() if length > 1), default=0)

    return _read_table_pairs(path, max(_CSV_DELIMITERS, key=count_regular_rows), options)


def read_jsonl_pairs(path: StrPath, options: ReaderOptions) -> Iterator[SentencePair]:
    """Yield the pairs of a JSON Lines file. A nested key is named like `translation.en`."""
    records = _parse_records(path)
    sample = list(islice(records, _SAMPLE_ROW_COUNT))
    if not sample:
        return
    keys = list(dict.fromkeys(chain.from_iterable(record for _, record in sample)))
    rows = [[str(record.get(key) or "") for key in keys[:1000]] for _, record in sample]
    source_key, target_key = (keys[index] for index in select_columns(path, keys, rows, options))
    for line_number, record in chain(sample, records):
        source, target = record.get(source_key, ""), record.get(target_key, "")
        if isinstance(source, list | dict) or isinstance(target, list | dict):
            raise InputError(
                f"{path}, line {line_number}: {source_key!r} and {target_key!r} must be strings"
            )
        yield "" if source is None else str(source), "" if target is None else str(target)


def _read_table_pairs(
    path: StrPath, delimiter: str, options: ReaderOptions
) -> Iterator[SentencePair]:
    quoted = options.quoted
    if quoted is None:
        quoted = delimiter != "\t" or _has_csv_quoting(read_lines(path))
    rows = _parse_rows(path, read_lines(path), delimiter, quoted)
    # Titles and comments precede the first row with two values.
    rows = dropwhile(lambda item: sum(map(bool, item[1])) < 2, rows)
    sample = list(islice(rows, _SAMPLE_ROW_COUNT))
    if not sample:
        raise InputError(
            f"{path} has no row with two columns separated by {delimiter!r}; check `format`"
        )
    header = sample.pop(0)[1] if has_header([row for _, row in sample], options) else None
    if not sample:
        return
    column_count = len(header) if header else Counter(len(r) for _, r in sample).most_common()[0][0]
    sample_rows = [row if options.columns else row[:column_count] for _, row in sample]
    source_index, target_index = select_columns(path, header, sample_rows, options)
    min_length = max(source_index, target_index) + 1
    for line_number, row in chain(sample, rows):
        if len(row) < min_length:
            row += [""] * min_length
        elif not options.columns and any(row[column_count:]):
            raise InputError(
                f"{path}, line {line_number}: {len(row)} columns, expected {column_count}. Quote "
                "a field that contains the delimiter, or set `columns` to ignore further columns."
            )
        if row != header:  # Concatenated files repeat it.
            yield row[source_index], row[target_index]


def _parse_rows(
    path: StrPath, lines: Iterable[str], delimiter: str, quoted: bool = True
) -> Iterator[tuple[int, Row]]:
    """Yield the first line number and the fields of each non-blank row."""
    if not quoted:
        for line_number, line in enumerate(lines, 1):
            if line.strip():
                yield line_number, line.split(delimiter)
        return
    reader = csv.reader(
        (line.replace("\r", " ") + "\n" for line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    line_number = 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line_number, row
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line_number}: invalid CSV ({error}). "
            "Set `quoted: false` if quotation marks are part of the text."
        ) from None


def _has_csv_quoting(lines: Iterator[str]) -> bool:
    """Return whether the quotation marks of a TSV file are CSV quoting, rather than text.

    All must be valid as quoting, and either some field needs it or every row has it.
    """
    needs_quoting, is_always_quoted = False, True
    for record in filter(str.strip, lines):
        if '"' not in record:
            is_always_quoted = False
            continue
        continuation = islice(lines, _MAX_RECORD_LINE_COUNT)
        while record.count('"') % 2 and (line := next(continuation, None)) is not None:
            record += f"\n{line}"
        if not _QUOTED_RECORD.fullmatch(record):
            return False
        for field in _QUOTED_FIELD.findall(record):
            if "\t" in field and ("\n" in field or field.count("\t") == record.count("\t")):
                return False  # A quotation that spans columns or rows.
            needs_quoting = needs_quoting or any(character in field for character in '"\n\t')
    return needs_quoting or is_always_quoted


def _parse_records(path: StrPath) -> Iterator[tuple[int, dict[str, object]]]:
    """Yield the line number and the flattened object of each non-blank line."""
    for line_number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except ValueError, RecursionError:
            value = None
        if not isinstance(value, dict):
            raise InputError(f"{path}, line {line_number}: expected one JSON object per line")
        record: dict[str, object] = {}
        for key, item in value.items():
            if isinstance(item, dict):
                record.update((f"{key}.{name}", text) for name, text in item.items())
            else:
                record[key] = item
        yield line_number, record
