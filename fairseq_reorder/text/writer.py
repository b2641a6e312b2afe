"""Writes output files atomically for all commands."""

import errno
import os
import shutil
import sys
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.reader import STANDARD_STREAM, StrPath, is_stream

STANDARD_OUTPUT = (STANDARD_STREAM, "/dev/stdout")
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Output:
    """Writes UTF-8 text to a binary file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, data: str | bytes) -> None:
        """Write a string, or bytes that are already UTF-8."""
        self._file.write(data.encode() if isinstance(data, str) else data)

    def write_lines(self, lines: Iterable[str]) -> None:
        """Write each of `lines`, followed by a line feed."""
        self._file.writelines(f"{line}\n".encode() for line in lines)

    def flush(self) -> None:
        """Write the buffered data to the file."""
        self._file.flush()


@contextmanager
def open_output(path: StrPath | None) -> Iterator[Output]:
    """Open `path` for an atomic write, or standard output for `-` or None.

    A suffix such as `.gz` selects compression.
    """
    with open_outputs(path) as (output,):
        yield output


@contextmanager
def open_outputs(*paths: StrPath | None) -> Iterator[list[Output]]:
    """Open each of `paths` like `open_output`, and replace none until all are complete."""
    with ExitStack() as rename_stack, ExitStack() as close_stack:
        files: list[BinaryIO] = []
        for path in paths:
            if path is None or path in STANDARD_OUTPUT:
                sys.stdout.flush()
                files.append(sys.stdout.buffer)
                close_stack.callback(sys.stdout.buffer.flush)
            else:
                temporary_path = rename_stack.enter_context(atomic_write(path))
                files.append(close_stack.enter_context(xopen(temporary_path, "wb", threads=0)))
        yield list(map(Output, files))


@contextmanager
def atomic_write(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` only if the block succeeds.

    A pipe or a device is yielded unchanged. Raises `InputError` if `path` is not writable.
    """
    if os.path.isdir(path):
        raise InputError(f"cannot write {path}: it is a directory")
    if is_stream(path):
        yield Path(path)
        return
    final_path = Path(path).resolve()
    final_path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".partial-{zlib.crc32(os.fsencode(final_path.name)):08x}-"
    # Keep the suffix, because it selects the compression format.
    temporary_path = final_path.with_name(f"{prefix}{uuid.uuid4().hex[:8]}{final_path.suffix}")
    try:
        for stale_path in final_path.parent.glob(f"{prefix}*"):  # Left by a killed process.
            stale_path.unlink(missing_ok=True)
        temporary_path.touch()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        if final_path.exists():
            shutil.copymode(final_path, temporary_path)
        yield temporary_path
        temporary_path.replace(final_path)
    except OSError as error:
        if error.errno in _DISK_FULL_ERRNOS:
            error.filename = os.fspath(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def check_output_paths(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Raise `InputError` if one of `outputs` is also an input or another output."""
    roles = dict.fromkeys(map(os.path.realpath, _filter_regular_paths(inputs)), "an input")
    for output in _filter_regular_paths(outputs):
        real_path = os.path.realpath(output)
        if real_path in roles:
            raise InputError(f"the output {output} is also {roles[real_path]}; choose another path")
        roles[real_path] = "another output"


def _filter_regular_paths(paths: Iterable[StrPath | None]) -> list[StrPath]:
    return [path for path in paths if path and path != STANDARD_STREAM and not is_stream(path)]
