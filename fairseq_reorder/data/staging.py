"""Builds a prepared dataset in a staging directory, and then moves it to its destination."""

import os
import shutil
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fairseq_reorder.data.digests import compute_file_digest
from fairseq_reorder.data.layout import MANIFEST_FILE_NAME
from fairseq_reorder.data.manifest import Manifest, read_manifest
from fairseq_reorder.errors import InputError
from fairseq_reorder.runtime.locks import try_acquire_lock
from fairseq_reorder.text.writer import check_output_paths, open_output

_STAGING_DIRECTORY_NAME = ".prepare-staging"
_LOCK_FILE_NAME = ".prepare-lock"


@contextmanager
def create_staging_directory(destination: Path) -> Iterator[Path]:
    """Lock `destination`, and yield an empty directory in it that is removed on exit.

    Raises `InputError` if another process holds the lock.
    """
    destination.mkdir(parents=True, exist_ok=True)
    with ExitStack() as exit_stack:
        if not try_acquire_lock(destination / _LOCK_FILE_NAME, exit_stack):
            raise InputError(f"another `prepare` is writing to {destination}")
        staging = destination / _STAGING_DIRECTORY_NAME
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def check_destination(destination: Path, names: Iterable[str], inputs: Iterable[str]) -> list[str]:
    """Return the names of the files that a previous `prepare` wrote to `destination`.

    Raises `InputError` if writing `names` would overwrite one of `inputs` or any other file that
    `prepare` did not write.
    """
    previous_names = (
        read_manifest(destination).files if (destination / MANIFEST_FILE_NAME).exists() else []
    )
    previous_names = [
        name for name in previous_names if not (os.path.isabs(name) or ".." in Path(name).parts)
    ]
    check_output_paths([destination / name for name in {*names, *previous_names}], inputs)
    for name in names:
        if name not in previous_names and os.path.lexists(destination / name):
            raise InputError(
                f"{destination / name} was not written by `prepare`; "
                "move it or choose another --destdir"
            )
    return previous_names


def publish_dataset(
    staging: Path,
    destination: Path,
    manifest: Manifest,
    inputs: list[str],
    editable_names: Container[str] = (),
) -> Manifest:
    """Move the files of `staging` to `destination`, with digests of all but `editable_names`."""
    names = sorted(str(path.relative_to(staging)) for path in staging.rglob("*") if path.is_file())
    previous_names = check_destination(destination, names, inputs)
    digests = {
        name: compute_file_digest(staging / name) for name in names if name not in editable_names
    }
    # Until the final write, the manifest marks the dataset as incomplete.
    _write_manifest(
        destination, manifest.model_copy(update={"files": sorted({*names, *previous_names})})
    )
    for name in set(previous_names) - set(names):
        with suppress(FileNotFoundError):
            (destination / name).unlink()
    for name in names:
        (destination / name).parent.mkdir(exist_ok=True)
        (staging / name).replace(destination / name)
    update = {"files": names, "digests": digests, "complete": True}
    return _write_manifest(destination, manifest.model_copy(update=update))


def _write_manifest(destination: Path, manifest: Manifest) -> Manifest:
    with open_output(destination / MANIFEST_FILE_NAME) as file:
        file.write_lines([manifest.model_dump_json(indent=2)])
    return manifest
