"""Tests of `report.html` and `results.json`, on a synthetic experiment."""

import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import pytest
import sacrebleu

from fairseq_reorder.errors import InputError
from fairseq_reorder.workflow.report.inputs import CurvePoint, TestSetInfo, TrainedModel
from fairseq_reorder.workflow.report.results import print_results, read_results

from .synthetic_experiment import NAME_MARKUP, SOURCE_MARKUP, TARGET_MARKUP, WORDS

SECTIONS = (
    "verdict scores perplexity preordering time curves by-length by-reordering examples methods"
)


class ParsedPage(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report_directory(experiment, tmp_path_factory):
    systems = [
        ("oracle-osm", 0.01, "osm"),
        ("lex", 0.1, "lex"),
        ("baseline", 0.3, "baseline"),
        (NAME_MARKUP, 0.6, "lexreo"),
    ]
    runs = [
        experiment.build_run(name, seed, *args) for seed in (3, 1, 2) for name, *args in systems
    ]
    report_directory = tmp_path_factory.mktemp("out")
    experiment.build_report(runs, report_directory)
    return report_directory


def test_results_contain_verdict_and_per_seed_scores(experiment, report_directory):
    results = read_results(report_directory / "results.json")
    assert [system.name for system in results.systems] == [
        "baseline",
        "lex",
        NAME_MARKUP,
        "oracle-osm",
    ]
    assert (results.verdict.better, results.verdict.worse) == (["lex"], [NAME_MARKUP])
    lex = results.systems[1]
    assert [run.seed for run in lex.training] == [1, 2, 3]
    lines = experiment.build_run("lex", 2, 0.1).translations.read_text().splitlines()
    expected = sacrebleu.corpus_bleu(lines, [experiment.references], tokenize="none").score
    assert lex.primary_score.runs[1] == pytest.approx(expected)


def test_lowercased_reference_streams_get_maximum_scores(report_directory):
    results = read_results(report_directory / "results.json")
    assert results.systems[0].order is None
    for system in results.systems[1:]:
        assert list(dict(system.order).values()) == pytest.approx([100, 100, 1, 1, 1, 0.5])
    assert (results.unchanged_order.tau, results.unchanged_order.intact) == (0.5, 1)


def test_groups_partition_test_set(experiment, report_directory):
    results = read_results(report_directory / "results.json")
    assert sum(group.sentences for group in results.by_length) == 120
    assert len(results.by_length) == 4 and results.by_length[0].label.startswith("4–")
    monotone, reversed_group = results.by_reordering
    assert (monotone.label, reversed_group.label, reversed_group.sentences) == ("0%", "100%", 60)
    runs = [experiment.build_run("baseline", seed).translations.read_text() for seed in (1, 2, 3)]
    scores = [
        sacrebleu.corpus_bleu(
            run.splitlines()[1::2], [experiment.references[1::2]], tokenize="none"
        )
        for run in runs
    ]
    assert reversed_group.bleu["baseline"] == pytest.approx(
        sum(score.score for score in scores) / 3
    )


def test_examples_are_long_differ_in_word_order_and_are_aligned_without_stored_aligner(
    experiment, tmp_path
):
    assert not (experiment.directory / "data/aligner.model").exists()
    references = [line.split() for line in experiment.references]
    long_rows = [row for row, words in enumerate(references) if len(words) >= 7]
    short_row = next(row for row, words in enumerate(references) if len(words) == 4)
    baseline, system = list(references), list(references)
    # The largest gains are on a short sentence and on one without a difference in word order.
    baseline[short_row] = ["誤り" * 30, *references[short_row][::-1]]
    baseline[long_rows[0]] = ["誤り"]
    for row in long_rows[1:4]:
        baseline[row] = references[row][::-1]
    system[long_rows[4]] = references[long_rows[4]][:-2]
    runs = [
        replace(
            experiment.build_run(name),
            translations=experiment.write_lines(name, map(" ".join, hypotheses)),
        )
        for name, hypotheses in (("baseline", baseline), ("lex", system))
    ]
    examples = experiment.build_report(runs, tmp_path).examples
    expected_rows = sorted(
        long_rows[1:4],
        key=lambda row: (
            sacrebleu.sentence_chrf(" ".join(baseline[row]), [experiment.references[row]]).score
        ),
    )[:2]
    assert [(example.line - 1, example.reordered) for example in examples] == [
        *((row, True) for row in expected_rows),
        (long_rows[4], False),
    ]
    is_correct = [
        WORDS.get(example.source_words[i], TARGET_MARKUP) == example.translation.words[j]
        for example in examples
        for i, j in example.translation.links
    ]
    assert len(is_correct) > 10 and sum(is_correct) > 0.7 * len(is_correct)


def test_page_has_all_sections_and_escapes_markup(report_directory):
    page = ParsedPage((report_directory / "report.html").read_text())
    assert {("id", section) for section in SECTIONS.split()} <= page.attributes
    assert not page.tags & {"script", "img", "iframe", "gap"}
    assert {value for key, value in page.attributes if key in ("src", "href")} == {"data:,"}
    for text in (SOURCE_MARKUP, TARGET_MARKUP, r'"><iframe>[red]\x1b[2J', "not all comparable"):
        assert text in page.text
    assert "\x1b" not in page.text
    labelled_count = sum(map(page.text.count, ("oracle-osm oracle", "oracle-osm (oracle)")))
    assert page.text.count("oracle-osm") == labelled_count > 5


@pytest.mark.parametrize(
    ("names", "baseline", "expected_text"),
    [
        (["baseline"], "baseline", "nothing to compare"),
        (["oracle-lex", "oracle-osm"], None, "Only oracles"),
        (["oracle-lex", "osm"], "osm", "nothing to compare"),
        (["osm", "lex"], "osm", "No significant difference from osm for lex"),
    ],
)
def test_report_without_baseline_or_second_system(
    experiment, tmp_path, names, baseline, expected_text
):
    results = experiment.build_report([experiment.build_run(name) for name in names], tmp_path)
    assert results.baseline == baseline and expected_text in results.verdict.sentence
    assert results.verdict.sentence in ParsedPage((tmp_path / "report.html").read_text()).text


def test_page_omits_columns_and_notes_of_absent_systems(experiment, report_directory, tmp_path):
    experiment.build_report(list(map(experiment.build_run, ["baseline", "recommended"])), tmp_path)
    text, full_text = (
        ParsedPage((directory / "report.html").read_text()).text
        for directory in (tmp_path, report_directory)
    )
    for phrase in ("Preorderer", "Test set preordering", "lexreo", "two-stage", "with tags"):
        assert phrase in full_text and phrase not in text
    for phrase in ("Training set preordering", "rules insert", "by test set"):
        assert phrase not in full_text


def test_diverged_model_with_empty_output_is_reported(experiment, tmp_path):
    empty = experiment.write_lines("empty", [""] * 120)
    curve = [CurvePoint(1, 5, None), CurvePoint(2, math.inf, math.nan)]
    models = [
        TrainedModel("translator", 2, 0, math.inf, curve),
        TrainedModel("stage 1", None, 3, None, []),
    ]
    diverged_run = replace(
        experiment.build_run("osm"), translations=empty, preordered=empty, models=models
    )
    results = experiment.build_report([experiment.build_run("baseline"), diverged_run], tmp_path)
    assert results.verdict.worse == ["osm"] and results.systems[1].order.intact == 0
    assert results.systems[1].order.tau is None
    assert "0 of 120" in (tmp_path / "report.html").read_text()
    json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    assert not {"nan", "inf", "None"} & set(
        ParsedPage((tmp_path / "report.html").read_text()).text.split()
    )


def test_control_splits_the_gain_into_word_order_and_auxiliary_loss(
    experiment, report_directory, tmp_path, capfd
):
    error_rates = {"recommended": 0.1, "control": 0.3, "baseline": 0.3}
    runs = [
        experiment.build_run(name, seed, rate)
        for name, rate in error_rates.items()
        for seed in (1, 2, 3)
    ]
    results = experiment.build_report(runs, tmp_path)
    baseline, recommended, control = (system.primary_score for system in results.systems)
    word_order, auxiliary_loss = results.attribution.word_order, results.attribution.auxiliary_loss
    assert word_order.mean == pytest.approx(recommended.mean - control.mean)
    assert auxiliary_loss == control.gain
    assert auxiliary_loss.mean == pytest.approx(control.mean - baseline.mean)
    assert word_order.is_significant and not auxiliary_loss.is_significant
    assert word_order.corrected_p_value > word_order.p_value
    print_results(tmp_path / "results.json")
    for text in (capfd.readouterr().out, ParsedPage((tmp_path / "report.html").read_text()).text):
        assert f"Word order (recommended − control): {word_order.mean:+.1f} BLEU" in text
        assert "Any auxiliary loss (control − baseline): " in text and "not significant" in text
    assert read_results(report_directory / "results.json").attribution is None


def test_line_count_mismatch_raises_and_preserves_previous_report(experiment, report_directory):
    before = (report_directory / "report.html").read_bytes()
    run = replace(
        experiment.build_run("baseline"), translations=experiment.write_lines("short", ["a"])
    )
    with pytest.raises(InputError, match=r"short has 1 lines, but .* has 120"):
        experiment.build_report([run], report_directory)
    assert (report_directory / "report.html").read_bytes() == before


def test_print_results_uses_lazy_imports_and_escapes_control_characters(report_directory):
    program = (
        "import sys; from fairseq_reorder.workflow.report.results import print_results; "
        "print_results(sys.argv[1]); "
        "sys.exit(bool({'numba', 'torch', 'matplotlib', 'sacrebleu'} & set(sys.modules)))"
    )
    text = subprocess.check_output(
        [sys.executable, "-c", program, report_directory / "results.json"]
    ).decode()
    assert text.startswith("lex (+") and "oracle-osm (oracle)" in text and "\x1b" not in text


@pytest.mark.full
def test_page_renders_in_chromium(experiment, report_directory, tmp_path):
    from playwright.sync_api import sync_playwright

    names = ["baseline", "a-very-long-name-" * 4, *(f"system-{index}" for index in range(10))]
    names.append("recommended-with-rescoring")
    test_sets = [TestSetInfo(f"newstest-{year}", 30) for year in range(2020, 2024)]
    experiment.build_report(
        [experiment.build_run(name, stream="osm") for name in names], tmp_path, test_sets=test_sets
    )
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "install Chromium, and put it on PATH"
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        requests, page_events = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "dialog", "pageerror"):
            page.on(event, lambda page_event: page_events.append(page_event))
        urls = [(directory / "report.html").as_uri() for directory in (report_directory, tmp_path)]
        for index, url in enumerate(urls):
            page.goto(url)
            page.locator("summary").last.click()
            assert page.locator("details").last.locator("svg").first.is_visible()
            assert SOURCE_MARKUP in page.locator("#examples").inner_text()
            for width in (1280, 1024, 768, 360):
                page.set_viewport_size({"width": width, "height": 800})
                page.evaluate("scrollTo(0, 0)")
                assert page.evaluate("document.documentElement.scrollWidth") == width
                assert page.locator("#scores tbody tr").first.bounding_box()["y"] < 700
                if index and width >= 768:
                    heights = page.locator(f'th .name:text-is("{names[-1]}")').evaluate_all(
                        "elements => elements.map(element => element.offsetHeight)"
                    )
                    assert max(heights) < 30  # The height of one line.
                page.screenshot(path=tmp_path / f"report-{index}-{width}.png")
    assert (requests, page_events) == (urls, [])
