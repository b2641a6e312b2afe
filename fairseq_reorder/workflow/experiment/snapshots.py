"""Copy the user's files into the work directory, so that a step reads the bytes in its key."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.writer import atomic_write
from fairseq_reorder.workflow.experiment.steps import InputFile, compute_digest
from fairseq_reorder.workflow.prepare.inputs import SplitFiles

SNAPSHOT_DIRECTORY = "inputs"
# The flags of fairseq-train whose value is a file to read.
_FILE_FLAGS = (
    "finetune-from-model",
    "encoder-embed-path",
    "decoder-embed-path",
    "quantization-config-path",
    "pretrained-checkpoint",
    "pretrained-xlm-checkpoint",
)


class SplitSnapshot(NamedTuple):
    """The planned copies of one split. `prefix` is relative to the work directory."""

    prefix: str
    files: list[InputFile]  # In the order of `SplitFiles.paths`.

    @property
    def checksums(self) -> list[str]:
        """The SHA-256 digest of each file."""
        return [file.sha256 for file in self.files]


def plan_split_snapshot(split: str, prefix: str, files: SplitFiles) -> SplitSnapshot:
    """Compute the checksums of a split's files, whose paths start with `prefix`."""
    checksums = list(map(_compute_checksum, files.paths))
    snapshot_prefix = f"{SNAPSHOT_DIRECTORY}/{compute_digest(checksums)[:12]}/{split}"
    return SplitSnapshot(
        snapshot_prefix,
        [
            InputFile(path=path, sha256=sha256, snapshot=snapshot_prefix + path[len(prefix) :])
            for path, sha256 in zip(files.paths, checksums, strict=True)
        ],
    )


def plan_file_snapshot(path: Path, key: str) -> InputFile:
    """Return the content-addressed copy of `path`. `key` names it if the file is missing."""
    if not path.is_file():
        raise InputError(f"{key}: cannot find the file {path}")
    sha256 = _compute_checksum(path)
    compression = path.suffix if path.suffix in (".gz", ".xz", ".bz2") else ""
    snapshot = f"{SNAPSHOT_DIRECTORY}/{sha256}{compression}"
    return InputFile(path=str(path), sha256=sha256, snapshot=snapshot)


def plan_flag_snapshots(flags: Mapping[str, Any], base_directory: Path) -> dict[str, InputFile]:
    """Return the file of each training flag that names one, relative to `base_directory`."""
    return {
        flag: plan_file_snapshot(base_directory / Path(str(flags[flag])).expanduser(), flag)
        for flag in _FILE_FLAGS
        if flags.get(flag, False) is not False
    }


def create_snapshots(files: Iterable[InputFile], work_directory: Path) -> None:
    """Copy `files`. Raises `InputError` if one no longer has its planned checksum."""
    for file in set(files):
        destination = work_directory / file.snapshot
        if destination.is_file() and _compute_checksum(destination) == file.sha256:
            continue
        with atomic_write(destination) as temporary_path:
            shutil.copyfile(file.path, temporary_path)
            if _compute_checksum(temporary_path) != file.sha256:
                raise InputError(f"{file.path} changed while `run` was starting; run it again")


def remove_snapshots(work_directory: Path) -> None:
    """Delete all copies, including those of earlier interrupted runs."""
    shutil.rmtree(work_directory / SNAPSHOT_DIRECTORY, ignore_errors=True)


def restore_paths(message: str, files: Iterable[InputFile]) -> str:
    """Replace each snapshot's path in an error message with the path of the user's file."""
    for file in sorted(files, key=lambda file: -len(file.snapshot)):
        message = message.replace(file.snapshot, file.path)
    return message


def _compute_checksum(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
