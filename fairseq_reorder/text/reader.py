"""Reads text files for all commands. Only a line feed ends a line."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import batched, chain, islice, zip_longest
from typing import NamedTuple

from xopen import xopen

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.format_detection import check_no_markup, check_plain_text

StrPath = str | os.PathLike[str]
STANDARD_STREAM = "-"
BLOCK_LINES = 10_000
MAX_LINE_BYTES = 50_000_000
MAX_LINE_CHARACTERS = 100_000  # For text that is tokenized, translated or scored.

_CHUNK_BYTES = 1 << 20
_ENCODING_SAMPLE_BYTES = 1 << 14
_HAN_OR_HIRAGANA = "\u3041-\u309f\u3400-\u9fff"
_UNSEGMENTED = re.compile(f"[{_HAN_OR_HIRAGANA}]{{7}}|[{_HAN_OR_HIRAGANA}]{{2}}[。、，？！]")


class Block(NamedTuple):
    """The same range of lines from each of several parallel files."""

    first_line: int  # 1-based, as in error messages.
    columns: tuple[list[str], ...]


def get_display_name(path: StrPath) -> str:
    """Return the name of `path` for error messages."""
    return "standard input" if path == STANDARD_STREAM else os.fspath(path)


def read_lines(path: StrPath) -> Iterator[str]:
    """Yield the lines of a plain or compressed UTF-8 file, or of standard input for `-`.

    Raises `InputError` if the file is unreadable, is not UTF-8, or has a line longer than
    `MAX_LINE_BYTES`.
    """
    return chain.from_iterable(_read_chunks(path))


def read_sentence_lines(path: StrPath) -> Iterator[str]:
    """Yield the lines of `path`. Raises `InputError` for a line above `MAX_LINE_CHARACTERS`."""
    return chain.from_iterable(read_sentence_batches(path))


def read_sentence_batches(path: StrPath, size: int = BLOCK_LINES) -> Iterator[list[str]]:
    """Yield batches of `size` lines. Raises `InputError` for a line above `MAX_LINE_CHARACTERS`."""
    for first_line, (lines,) in read_blocks(path, size=size):
        check_line_lengths(lines, get_display_name(path), first_line)
        yield lines


def is_stream(path: StrPath) -> bool:
    """Return whether `path`, or standard input for `-`, is a pipe or a device, not a file."""
    target = 0 if path == STANDARD_STREAM else path
    return os.path.exists(target) and not os.path.isfile(target)


def read_available_batches(path: StrPath, size: int) -> Iterator[list[str]]:
    """Yield batches of `size` lines, or from a stream up to `size` lines that have arrived."""
    if not is_stream(path):
        return _read_line_batches(path, size)
    chunks = _read_chunks(path)
    return (list(batch) for chunk in chunks for batch in batched(chunk, size, strict=False))


def read_small_file(path: StrPath, max_characters: int, kind: str) -> list[str]:
    """Return the lines of `path`, or raise `InputError` as soon as they exceed `max_characters`.

    `kind` describes the expected file in the message, such as "an experiment file".
    """
    lines: list[str] = []
    size = 0
    for chunk in _read_chunks(path):
        lines += chunk
        if (size := size + sum(map(len, chunk)) + len(chunk)) > max_characters:
            raise InputError(
                f"{get_display_name(path)} is too long for {kind}: "
                f"the limit is {max_characters} characters"
            )
    return lines


def read_blocks(*paths: StrPath, size: int = BLOCK_LINES, tokenized: int = 0) -> Iterator[Block]:
    """Read parallel files in blocks of `size` lines.

    Raises `InputError` if their line counts differ, or if one of the first `tokenized` files is not
    tokenized plain text.
    """
    if paths.count(STANDARD_STREAM) > 1:
        raise InputError("only one of the files can be standard input")
    readers = [_read_line_batches(path, size) for path in paths]
    lines_read = 0
    empty_column: list[str] = []
    for columns in zip_longest(*readers, fillvalue=empty_column):
        if len(set(map(len, columns))) > 1:
            for path, column in zip(paths, columns, strict=True):
                # XML header lines are a likely cause of the mismatch.
                check_no_markup(column, get_display_name(path))
            counts = ", ".join(
                f"{get_display_name(path)} has {lines_read + len(column) + sum(map(len, reader))}"
                for path, column, reader in zip(paths, columns, readers, strict=True)
            )
            extra_lines = chain.from_iterable(
                column[min(map(len, columns)) :] for column in columns
            )
            if max(map(len, columns)) < size and not any(map(str.strip, extra_lines)):
                counts += ".\nThe extra lines at the end are empty."
            raise InputError(f"the files differ in their number of lines: {counts}")
        if not lines_read:
            for path, lines in zip(paths[:tokenized], columns, strict=False):
                check_plain_text(lines, get_display_name(path))
                check_segmentation(lines, get_display_name(path))
        yield Block(lines_read + 1, columns)
        lines_read += len(columns[0])


def is_unsegmented(lines: Sequence[str]) -> bool:
    """Return whether most of the first 200 non-blank lines are unsegmented Japanese or Chinese."""
    sample = list(islice(filter(str.strip, lines), 200))
    return 2 * sum(1 for line in sample if _UNSEGMENTED.search(line)) > len(sample)


def check_segmentation(lines: Sequence[str], name: str) -> None:
    """Raise `InputError` if `lines`, from the file `name`, are unsegmented Japanese or Chinese."""
    if is_unsegmented(lines):
        raise InputError(
            f"{name} looks like Japanese or Chinese without spaces, but must be tokenized. "
            "Segment it with `fairseq-reorder tokenize --language ja` (or zh)."
        )


def check_line_lengths(lines: Sequence[str], name: str, first_line: int = 1) -> None:
    """Raise `InputError` if a line exceeds `MAX_LINE_CHARACTERS`.

    Tokenizers and translation metrics take superlinear time in the length of a line.
    """
    for line_number, line in enumerate(lines, first_line):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name}, line {line_number}: "
                f"longer than the limit of {MAX_LINE_CHARACTERS} characters"
            )


def _read_line_batches(path: StrPath, size: int) -> Iterator[list[str]]:
    lines = read_lines(path)
    while batch := list(islice(lines, size)):
        yield batch


def _read_chunks(path: StrPath) -> Iterator[list[str]]:
    """Yield the complete lines that are available, without waiting for a pipe to fill a chunk."""
    name = get_display_name(path)
    lines_read = 0
    try:
        with xopen(path, "rb", threads=0) as file:
            partial_line = b""
            while data := partial_line + file.read1(_CHUNK_BYTES):  # type: ignore[attr-defined]
                if b"\n" not in data:
                    data += file.readline(MAX_LINE_BYTES + 1)
                if not lines_read:
                    _check_first_chunk(data, name)
                end = data.rfind(b"\n") + 1 or len(data)
                data, partial_line = data[:end], data[end:]
                if len(data) - data.rfind(b"\n", 0, -1) > MAX_LINE_BYTES + 1:
                    line = lines_read + data.count(b"\n", 0, -1) + 1
                    limit = f"{MAX_LINE_BYTES // 10**6} MB"
                    raise InputError(f"{name}, line {line}: longer than the limit of {limit}")
                lines = _decode_lines(data, name, lines_read)
                lines_read += len(lines)
                yield lines
    except InputError, MemoryError:
        raise
    except Exception as error:  # Each decompressor has a different exception type.
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name}: {reason}") from None


def _check_first_chunk(data: bytes, name: str) -> None:
    """Raise `InputError` for UTF-16 and for CR line endings, both of which can decode as UTF-8."""
    if _is_utf16(data[:_ENCODING_SAMPLE_BYTES]):
        raise InputError(f"{name}, line 1: not UTF-8 but UTF-16 or UTF-32; save it as UTF-8")
    if b"\n" not in data and data.count(b"\r") > 1:
        raise InputError(f"{name} ends its lines with carriage returns; save it with line feeds")


def _is_utf16(data: bytes) -> bool:
    """Return whether `raw` has the null bytes of UTF-16 or UTF-32, rather than stray ones."""
    if not 1 < data.count(b"\0") < len(data):
        return False
    wide_line_feed_count = max(data.count(b"\n\0"), data.count(b"\0\n"))
    if wide_line_feed_count > max(data.count(b"\n") / 2, 1):
        return True
    # In alphabetic scripts, the high byte of nearly every code unit is below 0x20.
    return any(
        sum(byte < 0x20 for byte in part) > 0.8 * len(part) for part in (data[::2], data[1::2])
    )


def _decode_lines(data: bytes, name: str, line_offset: int) -> list[str]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = line_offset + error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: not UTF-8; save it as UTF-8") from None
    if b"\r" in data:
        text = text.replace("\r\n", "\n")
    # Files that were joined with `cat` keep their byte order marks.
    lines = text.replace("\n\ufeff", "\n").split("\n")
    return lines if lines[-1] else lines[:-1]
