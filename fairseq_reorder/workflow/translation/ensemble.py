"""Finds the systems of an ensemble, and checks that their translation models are compatible."""

import os
from collections.abc import Sequence
from pathlib import Path

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.workflow.translation.system_directory import (
    RECORD_FILE,
    TRANSLATION_MODEL_FILE,
    open_system,
    verify_models,
)


def find_systems(paths: StrPath | Sequence[StrPath]) -> list[Path]:
    """Return the system directories in `paths`, with each `systems/NAME` expanded to its seeds.

    Raises `InputError` if `paths` is empty or has a system twice.
    """
    directories: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        children = (record.parent for record in path.glob(f"*/{RECORD_FILE}"))
        seeds = [child for child in children if child.name.isdecimal()]
        is_parent = seeds and not (path / RECORD_FILE).exists()
        directories += sorted(seeds, key=lambda seed: int(seed.name)) if is_parent else [path]
    if not directories:
        raise InputError("expected at least one system directory")
    resolved_paths = [directory.resolve() for directory in directories]
    for index, directory in enumerate(directories):
        if resolved_paths[index] in resolved_paths[:index]:
            raise InputError(f"duplicate system {directory} in the ensemble")
    return directories


def collect_checkpoints(directories: Sequence[Path]) -> list[Path]:
    """Return the translation models of the systems in `directories`.

    Raises `InputError` if a system's vocabulary or input order differs from the first system's.
    """
    first, *others = directories
    for directory in others:
        properties = _read_input_properties(directory)
        for name, expected in _read_input_properties(first).items():
            if properties[name] != expected:
                raise InputError(
                    f"{first} and {directory} cannot form an ensemble: they differ in {name}.\n"
                    "Pass seeds of one system from the same `run`."
                )
    return [
        directory / name
        for directory in directories
        for name in open_system(directory)[0].translation_model_files
    ]


def _read_input_properties(directory: Path) -> dict[str, object]:
    """Return the properties that all systems of an ensemble must share, by their description."""
    from fairseq_reorder.plugins.tasks.task_state import read_training_record

    record, manifest, layout = open_system(directory)
    if record.engine != "neural":
        raise InputError(f"{directory} is phrase-based and cannot join an ensemble; pass it alone")
    verify_models(manifest, layout, fast=False)
    training_record = read_training_record(str(directory / TRANSLATION_MODEL_FILE))
    kind = record.preorderer_kind
    rules = (directory / kind.file_name).read_bytes() if kind and kind.uses_parser else None
    return {
        "language pair": (manifest.settings.source, manifest.settings.target),
        "vocabulary": manifest.fingerprint,
        "input order": (record.preordering, rules, training_record and training_record.flags),
    }
