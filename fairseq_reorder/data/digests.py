"""SHA-256 digests of the files in a prepared dataset or a system directory."""

import hashlib
import zipfile
from collections.abc import Iterable
from pathlib import Path

from fairseq_reorder.errors import FormatError
from fairseq_reorder.text.reader import StrPath


def compute_file_digest(path: StrPath) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_fingerprint(lines: Iterable[str]) -> str:
    """Return the SHA-256 of the `lines` that define a vocabulary: its codes, then its symbols."""
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def build_corruption_error(name: StrPath, reason: str) -> FormatError:
    """Return the error for the stored file `name`, which failed the check described by `reason`."""
    return FormatError(
        f"{name} is corrupt or was edited: {reason}.\n"
        "Restore it from a copy, or repeat the `prepare` or `run` that wrote it."
    )


def verify_checkpoint_crc(path: Path) -> None:
    """Raise `FormatError` unless the checkpoint matches its ZIP checksums, which torch ignores."""
    try:
        with zipfile.ZipFile(path) as archive:
            is_intact = archive.testzip() is None
    except zipfile.BadZipFile:
        is_intact = False
    if not is_intact:
        raise build_corruption_error(path, "it does not match its CRC-32 checksums")
