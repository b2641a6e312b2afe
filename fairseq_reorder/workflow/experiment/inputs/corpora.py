"""Resolve the corpora of an experiment to one pair of plain files for each split."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fairseq_reorder.data.digests import compute_file_digest
from fairseq_reorder.errors import InputError
from fairseq_reorder.text.format_detection import check_plain_text
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.workflow.corpus.conversion import write_plain_corpus
from fairseq_reorder.workflow.corpus.spec import CorpusSpec
from fairseq_reorder.workflow.corpus.splitting import split_corpus
from fairseq_reorder.workflow.experiment.inputs.data_directory import DataDirectory
from fairseq_reorder.workflow.experiment.schema import Experiment
from fairseq_reorder.workflow.experiment.snapshots import plan_file_snapshot
from fairseq_reorder.workflow.experiment.steps import InputFile, compute_digest
from fairseq_reorder.workflow.prepare.inputs import find_inputs
from fairseq_reorder.workflow.report.inputs import TestSetInfo

_CONVERSION_VERSION = 1  # Increment it when the same input converts or splits differently.
_PATH_KEYS = {"path", "source", "target"}


class Corpora(NamedTuple):
    """The path prefix of each split, and the test sets that make up the `test` split."""

    prefixes: dict[str, str]
    test_sets: list[TestSetInfo]  # Empty for a single test set with one reference.
    reference_files: list[InputFile]  # The further references of all test sets.


def resolve_corpora(
    experiment: Experiment, base_directory: Path, data_directory: DataDirectory | None
) -> Corpora:
    """Convert, concatenate and split the corpora of `experiment` into `data_directory`.

    A split that is one path prefix is read in place, and needs no `data_directory`. Raises
    `InputError` if a file is missing or invalid.
    """
    find_inputs({}, experiment.settings)  # Validates the suffixes, which become file names.
    data, languages = experiment.data, (experiment.source, experiment.target)
    specs_by_split = {
        split: [spec.resolve_paths(base_directory) for spec in specs]
        for split, specs in {
            "train": data.corpus or data.train,
            "valid": data.valid,
            "test": [test_set.corpus for test_set in data.test],
        }.items()
    }
    input_paths = [
        path
        for specs in specs_by_split.values()
        for spec in specs
        for path in spec.find_files(*languages)
    ]
    prefixes: dict[str, str] = {}
    pair_counts: list[int] = []
    for split, specs in specs_by_split.items():
        if not specs:
            continue
        held_out = [name for name, others in specs_by_split.items() if not others]
        held_out = held_out if split == "train" else []
        if len(specs) == 1 and not held_out and specs[0].is_prefix(*languages):
            prefixes[split], pair_counts = str(specs[0].path), []
            continue
        if split == "train" and data.align_suffix:
            raise InputError(
                "data.align_suffix requires data.valid, data.test and one path prefix in data.train"
            )
        assert data_directory is not None
        directory, pair_counts = _convert_corpora(
            specs, languages, split, held_out, data_directory, input_paths
        )
        prefixes |= {name: str(directory / name) for name in (split, *held_out)}
    corpora = Corpora({split: prefixes[split] for split in specs_by_split}, [], [])
    if len(data.test) > 1 or any(test_set.references for test_set in data.test):
        # `pair_counts` belongs to the last split, which is `test`.
        pair_counts = pair_counts or [_count_lines(input_paths[-1])]
        for test_set, pair_count in zip(data.test, pair_counts, strict=True):
            files = [
                _plan_reference(base_directory / Path(path).expanduser(), test_set.name, pair_count)
                for path in test_set.references
            ]
            snapshots = tuple(file.snapshot for file in files)
            corpora.test_sets.append(TestSetInfo(test_set.name, pair_count, snapshots))
            corpora.reference_files.extend(files)
    return corpora


def _convert_corpora(
    specs: Sequence[CorpusSpec],
    languages: tuple[str, str],
    split: str,
    held_out: Sequence[str],
    data_directory: DataDirectory,
    input_paths: Sequence[str],
) -> tuple[Path, list[int]]:
    """Return the directory of `split` and the `held_out` splits, and each spec's pair count."""

    def write_files(directory: Path) -> list[int]:
        prefix = directory / ("corpus" if held_out else split)
        pair_counts = write_plain_corpus(specs, *languages, prefix)
        if held_out:
            split_corpus(prefix, *languages, directory, splits=tuple(held_out))
        return pair_counts

    sources = [
        (
            spec.model_dump(mode="json", exclude=_PATH_KEYS),
            # The suffixes select the format.
            [
                (Path(path).suffixes, compute_file_digest(path))
                for path in spec.find_files(*languages)
            ],
        )
        for spec in specs
    ]
    names = [f"{name}.{language}" for name in (split, *held_out) for language in languages]
    key = compute_digest(_CONVERSION_VERSION, names, sources)
    return data_directory.ensure_files(names, key, write_files, input_paths)


def _plan_reference(path: Path, test_set_name: str, expected_count: int) -> InputFile:
    file = plan_file_snapshot(path, "references")
    check_plain_text(read_lines(path), str(path))
    if (line_count := _count_lines(file.path)) != expected_count:
        raise InputError(
            f"the reference {path} has {line_count} lines, "
            f"but the test set {test_set_name!r} has {expected_count}"
        )
    return file


def _count_lines(path: str) -> int:
    return sum(1 for _ in read_lines(path))
