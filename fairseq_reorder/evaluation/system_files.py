"""Parse, read and compare the system files of `evaluate translations`."""

import glob
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.comparison import System, compare_translations
from fairseq_reorder.evaluation.records import MAIN_METRIC, Comparison
from fairseq_reorder.evaluation.sentence_scores import PATH_PLACEHOLDER, read_sentence_scores
from fairseq_reorder.evaluation.translation_scores import (
    TranslationScorer,
    resolve_scoring_language,
)
from fairseq_reorder.text.formats.segments import Role, is_segment_file, read_parallel_segments
from fairseq_reorder.text.reader import StrPath, get_display_name, read_blocks
from fairseq_reorder.text.tokenizer import Segmentation


class SystemFiles(NamedTuple):
    """A system's name and its hypothesis files."""

    name: str
    paths: Sequence[StrPath]  # One file per training seed.
    oracle: bool = False


def parse_systems(arguments: Sequence[str], oracles: Collection[str] = ()) -> list[SystemFiles]:
    """Parse `arguments` of the form `FILE` or `NAME=FILE,FILE`, where the latter accepts globs.

    A system is an oracle if its name is in `oracles` or starts with `oracle`. Raises `InputError`
    for a duplicate name or file, or an unknown name in `oracles`.
    """
    systems: dict[str, SystemFiles] = {}
    for argument in arguments:
        name, separator, files = argument.partition("=")
        if separator and name and not os.path.exists(argument):
            paths = _expand_paths(files, argument)
        else:
            name, paths = get_display_name(argument), [argument]
        if name in systems:
            raise InputError(f"duplicate system {name!r}; list its seeds as NAME=FILE,FILE")
        systems[name] = SystemFiles(name, paths, name in oracles or name.startswith("oracle"))
    if unknown := sorted(set(oracles) - set(systems)):
        raise InputError(
            f"--oracle: unknown system {unknown[0]!r}; expected one of {', '.join(systems)}"
        )
    return list(systems.values())


def parse_score_files(
    arguments: Sequence[str], hypothesis_paths: Sequence[StrPath]
) -> dict[str, list[str]]:
    """Parse `arguments` of the form `METRIC=FILE,FILE`, and return the paths by metric name.

    A path that contains `{}` is expanded for each of `hypothesis_paths`. Globs are not expanded,
    because their order could differ from that of the systems.
    """
    score_files: dict[str, list[str]] = {}
    for argument in arguments:
        name, _, files = argument.partition("=")
        paths = [files] if os.path.exists(files) else files.split(",")
        if not name.strip() or not all(paths):
            raise InputError(f"--scores: expected METRIC=FILE,FILE, got {argument!r}")
        if PATH_PLACEHOLDER in files:
            paths = [files.replace(PATH_PLACEHOLDER, os.fspath(path)) for path in hypothesis_paths]
        score_files.setdefault(name, []).extend(map(os.path.expanduser, paths))
    return score_files


def compare_translation_files(
    references: Sequence[StrPath],
    systems: Sequence[SystemFiles],
    language: str = "",
    *,
    tokenized: bool = False,
    lowercase: bool = False,
    segmentation: Segmentation = "words",
    score_files: Mapping[str, Sequence[StrPath]] | None = None,
    verdict_metric: str = MAIN_METRIC,
    lower_is_better: Collection[str] = (),
    seed: int = 1,
    threads: int | None = None,
) -> Comparison:
    """Score the files of `systems` against `references`, and test each against the baseline.

    `language` is resolved by `resolve_scoring_language`. `tokenized`, `lowercase` and
    `segmentation` are passed to `TranslationScorer`. `score_files` maps the name of each external
    metric to the paths for `read_sentence_scores`.
    """

    def build_scorer(lines: Sequence[str]) -> TranslationScorer:
        return TranslationScorer(
            resolve_scoring_language(language, lines),
            tokenized=tokenized,
            lowercase=lowercase,
            segmentation=segmentation,
        )

    reference_texts, outputs, scorer = read_systems(references, systems, build_scorer)
    hypothesis_paths = [path for system in systems for path in system.paths]
    scores = {
        name: iter(read_sentence_scores(paths, hypothesis_paths, len(reference_texts[0])))
        for name, paths in (score_files or {}).items()
    }
    outputs = [
        system._replace(
            sentence_scores={name: [next(scores[name]) for _ in system.runs] for name in scores}
        )
        for system in outputs
    ]
    return compare_translations(
        reference_texts[0],
        outputs,
        scorer,
        extra_references=reference_texts[1:],
        verdict_metric=verdict_metric,
        lower_is_better=lower_is_better,
        seed=seed,
        threads=threads,
    )


def read_systems(
    references: Sequence[StrPath],
    systems: Sequence[SystemFiles],
    build_scorer: Callable[[Sequence[str]], TranslationScorer],
) -> tuple[list[list[str]], list[System], TranslationScorer]:
    """Read the references and the systems, and check each file with the scorer.

    `build_scorer` receives the first reference, whose script may determine the tokenizer.
    """
    paths = [*references, *(path for system in systems for path in system.paths)]
    texts = _read_texts(paths, len(references))
    if not texts:
        raise InputError(f"{get_display_name(references[0])} is empty")
    scorer = build_scorer(texts[0])
    for path, lines in zip(paths, texts, strict=True):
        scorer.check_text(lines, get_display_name(path))
    runs = iter(texts[len(references) :])
    outputs = [
        System(name, [next(runs) for _ in system_paths], oracle)
        for name, system_paths, oracle in systems
    ]
    return texts[: len(references)], outputs, scorer


def _read_texts(paths: Sequence[StrPath], reference_count: int) -> list[list[str]]:
    """Read parallel plain, SGML or XML files. The first `reference_count` are references."""
    if any(map(is_segment_file, paths)):
        roles: list[Role] = [
            "ref" if index < reference_count else "hyp" for index in range(len(paths))
        ]
        return list(map(list, zip(*read_parallel_segments(paths, roles), strict=True)))
    blocks = [block.columns for block in read_blocks(*paths)]
    return [list(chain.from_iterable(column)) for column in zip(*blocks, strict=True)]


def _expand_paths(files: str, argument: str) -> list[str]:
    paths = []
    for pattern in [files] if os.path.exists(files) else files.split(","):
        if not pattern:
            raise InputError(f"expected NAME=FILE,FILE, got {argument!r}")
        pattern = os.path.expanduser(pattern)  # The shell does not expand ~ after a comma.
        paths += [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern)) or [pattern]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError(f"duplicate file in {argument!r}; each seed requires a separate file")
    return paths
