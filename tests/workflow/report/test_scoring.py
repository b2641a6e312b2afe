"""Tests of a report's test sets, references, metrics and table files."""

import csv
from statistics import fmean

import pytest
import sacrebleu

from fairseq_reorder.errors import InputError
from fairseq_reorder.workflow.report.inputs import TestSetInfo
from fairseq_reorder.workflow.report.results import print_results

from .synthetic_experiment import NAME_MARKUP


@pytest.fixture(scope="module")
def runs(experiment):
    return [experiment.build_run("baseline"), experiment.build_run("=lex_1", error_rate=0.1)]


def read_csv_rows(directory):
    return list(csv.DictReader((directory / "results.csv").read_text().splitlines()))


def test_each_test_set_has_sacrebleu_scores_and_a_table_column(experiment, runs, tmp_path, capfd):
    references = experiment.references
    second_reference = experiment.build_run("reference").translations.read_text().splitlines()[50:]
    path = experiment.write_lines("second-reference", second_reference)
    test_sets = [TestSetInfo("tst2012", 50), TestSetInfo(NAME_MARKUP, 70, (str(path),))]
    results = experiment.build_report(runs, tmp_path, test_sets=test_sets)

    hypotheses = runs[1].translations.read_text().splitlines()
    expected = [
        sacrebleu.corpus_bleu(hypotheses[:50], [references[:50]], tokenize="none").score,
        sacrebleu.corpus_bleu(
            hypotheses[50:], [references[50:], second_reference], tokenize="none"
        ).score,
    ]
    scores = [test_set.systems[1].primary_score for test_set in results.test_sets]
    assert [score.mean for score in scores] == pytest.approx(expected)
    assert all(score.gain.is_significant for score in scores)
    pooled = sacrebleu.corpus_bleu(
        hypotheses, [references, [None] * 50 + second_reference], tokenize="none"
    )
    assert results.systems[1].primary_score.mean == pytest.approx(pooled.score)
    assert [
        comparison.signatures["BLEU"].partition("|")[0]
        for comparison in (*results.test_sets, results)
    ] == ["nrefs:1", "nrefs:2", "nrefs:var"]
    for example in results.examples:
        offset = {"tst2012": 0, NAME_MARKUP: 50}[example.test_set]
        assert example.reference.text == references[offset + example.line - 1]

    row = read_csv_rows(tmp_path)[1]
    assert row["system"] == "'=lex_1"
    assert [float(row["tst2012"]), float(row["mean"])] == pytest.approx(
        [expected[0], fmean(expected)]
    )
    assert r"=lex\_1 & $" in (tmp_path / "results.tex").read_text()
    print_results(tmp_path / "results.json")
    files = [(tmp_path / name).read_text() for name in ("report.html", "results.md")]
    for text in (capfd.readouterr().out, *files):
        assert "tst2012" in text and f"{fmean(expected):.1f}" in text and "\x1b" not in text
    assert not any("<iframe" in text for text in files)


def test_sentence_scores_decide_the_verdict(experiment, runs, tmp_path):
    paths = {
        run.name: [str(experiment.write_lines(f"{run.name}.scores", scores))]
        for run, scores in zip(runs, ([0.25, 0.35] * 60, [0.5, 0.7] * 60), strict=True)
    }
    results = experiment.build_report(
        runs,
        tmp_path,
        test_sets=[TestSetInfo("test", 120)],
        metric="metricx",
        sentence_scores={"MetricX": paths},
        lower_is_better=["MetricX"],
    )
    assert (results.metric, results.verdict.worse, results.test_sets) == ("MetricX", ["=lex_1"], [])
    assert results.systems[1].primary_score.gain.mean > 0
    assert [float(row["MetricX"]) for row in read_csv_rows(tmp_path)] == [0.3, 0.6]
    page = (tmp_path / "report.html").read_text()
    assert "MetricX↓" in page and 'class="gain worse"' in page and "+0.3000" in page


def test_inconsistent_test_sets_and_score_files_raise(experiment, runs, tmp_path):
    path = str(experiment.write_lines("one-line", ["1"]))
    for options, message in (
        ({"test_sets": [TestSetInfo("a", 119)]}, "119 lines in total"),
        ({"test_sets": [TestSetInfo("a", 120, (path,))]}, "one-line has 1 lines"),
        ({"sentence_scores": {"COMET": {"baseline": [path]}}}, "has 1 scores"),
        ({"sentence_scores": {"COMET": {}}}, "no COMET file for the system baseline"),
    ):
        with pytest.raises(InputError, match=message):
            experiment.build_report(runs, tmp_path, **options)
    assert not list(tmp_path.iterdir())
