"""Selects a per-user cache directory, also when the home directory is read-only."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path


def find_cache_directory() -> Path | None:
    """Return a writable cache directory of the current user, or None if none can be created.

    The candidates are `fairseq-reorder` in `XDG_CACHE_HOME` (by default `~/.cache`), then
    `fairseq-reorder-UID` in the temporary directory.
    """
    with suppress(OSError, RuntimeError):  # `Path.home` raises RuntimeError without a home.
        cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return _create_private_directory(cache_home / "fairseq-reorder")
    with suppress(OSError):
        temporary_root = Path(tempfile.gettempdir())
        return _create_private_directory(temporary_root / f"fairseq-reorder-{os.geteuid()}")
    return None


def _create_private_directory(path: Path) -> Path:
    """Create `path` if it is missing. Raises OSError unless only the current user can write to it.

    Caches hold pickles and machine code, so write access to them permits code execution.
    """
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = path.lstat()
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if is_shared or status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
        raise PermissionError(f"{path} is not a private directory of the current user")
    tempfile.TemporaryFile(dir=path).close()
    return path
