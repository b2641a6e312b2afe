"""Tests of external sentence-level scores."""

from pathlib import Path

import numpy as np
import pytest

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.comparison import System, compare_translations
from fairseq_reorder.evaluation.sentence_scores import read_sentence_scores
from fairseq_reorder.evaluation.translation_scores import TranslationScorer


def format_comet_output(scores_by_path):
    lines = ["Seed set to 1"]
    for index, scores in enumerate(zip(*scores_by_path.values(), strict=True)):
        lines += [
            f"{path}\tSegment {index}\tscore: {score:.4f}"
            for path, score in zip(scores_by_path, scores, strict=True)
        ]
    return "\n".join(lines + [f"{path}\tscore: 0.5000" for path in scores_by_path]) + "\n"


@pytest.fixture
def score_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "plain": "\ufeff0.1\r\n 2e-1 \r\n\r\n",
        "both": format_comet_output({"./b": [0.3, -0.4], "a": [0.1, 0.2], "c": [0, 0]}),
        "only-a": format_comet_output({"a": [0.1, 0.2]}),
        "only-b": format_comet_output({"b": [0.3, -0.4]}),
        "moved": format_comet_output({"other/b": [0.3, -0.4]}),
        "repeated": format_comet_output({"a": [0.1]}) * 2,
        "system-only": "a\tscore: 0.5000\n",
        "nan": "0.1\nnan\n",
        "short": "0.1\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)


@pytest.mark.parametrize("paths", [["both"], ["only-b", "only-a"], ["plain", "moved"]])
def test_scores_are_matched_by_path_or_order(score_files, paths):
    assert read_sentence_scores(paths, ["a", "b"], 2) == [[0.1, 0.2], [0.3, -0.4]]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["only-a"], "cannot match sentence scores to b"),
        (["only-b", "plain"], "only-b has the scores of 'b', not of a"),
        (["repeated"], "line 5: expected segment 1"),
        (["system-only"], "line 1: expected a finite number"),
        (["nan"], "line 2: expected a finite number"),
        (["short"], "short has 1 scores, but the reference has 2 lines"),
    ],
)
def test_invalid_score_files_raise_input_error(score_files, paths, message):
    with pytest.raises(InputError, match=message):
        read_sentence_scores(paths, ["a", "b"], 2)


def test_sentence_scores_get_the_same_test_as_built_in_metrics():
    """With four words in every reference, TER is the mean of the sentence-level error rates."""
    rng, systems = np.random.default_rng(1), []
    for name, max_errors in (("baseline", 4), ("good", 2)):
        errors = rng.integers(max_errors, size=(3, 40))
        runs = [[" ".join("x" * count + "abcd"[count:]) for count in run] for run in errors]
        systems.append(System(name, runs, sentence_scores={"errors": 25 * errors}))
    comparison = compare_translations(
        ["a b c d"] * 40,
        systems,
        TranslationScorer(),
        verdict_metric="errors",
        lower_is_better=["errors"],
    )
    scores = comparison.systems[1].scores
    assert scores["errors"].gain.model_dump() == pytest.approx(scores["TER"].gain.model_dump())
    assert comparison.verdict.better == ["good"]


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ({"bleu": [[1, 2]]}, "duplicate metric 'bleu'"),
        ({"COMET": [1, 2]}, "one list of 2 finite numbers for each run"),
        ({"COMET": [[1, np.inf]]}, "finite numbers"),
    ],
)
def test_invalid_sentence_scores_raise_input_error(scores, message):
    system = System("baseline", [["a", "b"]], sentence_scores=scores)
    with pytest.raises(InputError, match=message):
        compare_translations(["a", "b"], [system], TranslationScorer())
