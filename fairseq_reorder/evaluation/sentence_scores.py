"""Read the sentence-level scores of an external metric, such as COMET, from files."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.reader import StrPath, get_display_name, read_sentence_lines

PATH_PLACEHOLDER = "{}"
_MAX_MAGNITUDE = 1e100  # The variance of larger scores could overflow.
_COMET_SEGMENT = re.compile(r"(?:(.*)\t)?Segment (\d+)\tscore: (\S+)(?:\t.*)?")


class _ScoreSeries(NamedTuple):
    path: StrPath
    label: str  # The hypothesis path that `comet-score` printed, or an empty string.
    scores: list[float]


def read_sentence_scores(
    paths: Sequence[StrPath], hypothesis_paths: Sequence[StrPath], line_count: int
) -> list[list[float]]:
    """Read `line_count` scores for each of `hypothesis_paths` from the files at `paths`.

    A file has one number on each line, or is the output of `comet-score`. The latter is matched to
    hypothesis files by the paths that it contains, if it has them all. Otherwise `paths` must have
    one file for each of `hypothesis_paths`, in the same order. Raises `InputError` if not.
    """
    all_series = [series for path in paths for series in _read_score_file(path)]
    for path, label, scores in all_series:
        if len(scores) != line_count:
            raise InputError(
                f"{get_display_name(path)} has {len(scores)} scores{label and f' for {label!r}'}, "
                f"but the reference has {line_count} lines"
            )
    return [series.scores for series in _match_hypotheses(all_series, paths, hypothesis_paths)]


def _match_hypotheses(
    all_series: Sequence[_ScoreSeries],
    paths: Sequence[StrPath],
    hypothesis_paths: Sequence[StrPath],
) -> Sequence[_ScoreSeries]:
    real_paths = [os.path.realpath(path) for path in hypothesis_paths]
    labels = [series.label and os.path.realpath(series.label) for series in all_series]
    unmatched = [
        path
        for path, real_path in zip(hypothesis_paths, real_paths, strict=True)
        if labels.count(real_path) != 1
    ]
    if not unmatched:
        return [all_series[labels.index(real_path)] for real_path in real_paths]
    if not len(all_series) == len(paths) == len(hypothesis_paths):
        raise InputError(
            f"cannot match sentence scores to {get_display_name(unmatched[0])}: expected one score "
            f"file for each of the {len(hypothesis_paths)} hypothesis files, or comet-score output "
            "that has the path of each once"
        )
    for series, label, path, real_path in zip(
        all_series, labels, hypothesis_paths, real_paths, strict=True
    ):
        if label in real_paths and label != real_path:
            raise InputError(
                f"{get_display_name(series.path)} has the scores of {series.label!r}, not of "
                f"{get_display_name(path)}; list the score files in the order of the systems"
            )
    return all_series


def _read_score_file(path: StrPath) -> list[_ScoreSeries]:
    lines = [line.strip() for line in read_sentence_lines(path)]
    while lines and not lines[-1]:
        lines.pop()
    scores_by_label: dict[str, list[float]] = defaultdict(list)
    # `comet-score` also prints system-level scores and log messages, which are skipped.
    for line_number, line in enumerate(lines, 1):
        if match := _COMET_SEGMENT.fullmatch(line):
            label, index, score = match.groups("")
            if "\0" in label or index != str(len(scores_by_label[label])):
                raise InputError(
                    f"{get_display_name(path)}, line {line_number}: expected segment "
                    f"{len(scores_by_label[label])} of {label!r}, got {line[:80]!r}"
                )
            scores_by_label[label].append(_parse_score(score, path, line_number))
    if not scores_by_label:
        scores_by_label[""] = [
            _parse_score(line, path, line_number) for line_number, line in enumerate(lines, 1)
        ]
    return [_ScoreSeries(path, label, scores) for label, scores in scores_by_label.items()]


def _parse_score(text: str, path: StrPath, line_number: int) -> float:
    try:
        score = float(text)
    except ValueError:
        score = math.nan
    if not abs(score) < _MAX_MAGNITUDE:
        raise InputError(
            f"{get_display_name(path)}, line {line_number}: expected a finite number or a segment "
            f"score from comet-score, got {text[:40]!r}"
        )
    return score
