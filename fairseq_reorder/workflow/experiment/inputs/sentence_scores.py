"""Find the user's sentence score files for the current translations of an experiment."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from fairseq_reorder.workflow.experiment.schema import Experiment
from fairseq_reorder.workflow.experiment.snapshots import plan_file_snapshot
from fairseq_reorder.workflow.experiment.steps import InputFile


class SentenceScores(NamedTuple):
    """The usable score files, and a warning for each metric that is omitted."""

    files: dict[str, dict[str, list[InputFile]]]  # By metric and system, in ascending seed order.
    warnings: list[str]


def find_sentence_scores(
    experiment: Experiment,
    base_directory: Path,
    translations: Mapping[tuple[str, int], Path | None],
) -> SentenceScores:
    """Return the files of each metric that has current scores for every system and seed.

    `translations` maps a system name and a seed to its test.hyp, or to None if that is pending.
    """
    scores = SentenceScores({}, [])
    for metric, score_files in experiment.sentence_scores.items():
        files: dict[str, list[InputFile]] = {}
        for (system, seed), translations_path in sorted(translations.items()):
            path = base_directory / Path(score_files.format_path(system, seed)).expanduser()
            if not path.is_file():
                reason = "does not exist"
            elif not translations_path or path.stat().st_mtime < translations_path.stat().st_mtime:
                reason = "is older than the translations"
            else:
                files.setdefault(system, []).append(plan_file_snapshot(path, metric))
                continue
            scores.warnings.append(
                f"the report omits {metric}: {path} {reason}. "
                f"Score systems/{system}/{seed}/test.hyp, then repeat this command."
            )
            break
        else:
            scores.files[metric] = files
    return scores
