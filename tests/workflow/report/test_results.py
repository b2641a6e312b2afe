"""Tests of the contents and versioning of `results.json`."""

import json
from pathlib import Path

import pytest

from fairseq_reorder.data.settings import Settings
from fairseq_reorder.errors import FormatError
from fairseq_reorder.workflow.prepare.pipeline import prepare
from fairseq_reorder.workflow.report.builder import write_report
from fairseq_reorder.workflow.report.inputs import SystemRun
from fairseq_reorder.workflow.report.page import render_page
from fairseq_reorder.workflow.report.results import print_results, read_results

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "stored"


def test_report_includes_languages_dropped_pairs_and_unaligned_fraction(tmp_path, capfd):
    rows = [
        ("a b.", "ฉัน อ่าน", "0-0 1-1"),
        ("c d.", "ฉัน กิน", "0-1 1-0 2-1"),
        ("e f", "เขา กิน", "0-0 1-1"),
    ]
    for split, split_rows in (("train", [*rows, ("g", "", "")]), ("test", rows)):
        for suffix, lines in zip(
            ("eng", "tgt", "align"), zip(*split_rows, strict=True), strict=True
        ):
            (tmp_path / f"{split}.{suffix}").write_text("".join(f"{line}\n" for line in lines))
    settings = Settings(source="eng", target="tgt", align_suffix="align")
    prepare(settings, tmp_path / "data", tmp_path / "train", test=tmp_path / "test", threads=1)
    references, inserted = tmp_path / "test.tgt", tmp_path / "inserted"
    inserted.write_text("a _ga b .\nd c .\ne f\n")
    run = SystemRun("rules", 1, "", False, references, "lex", inserted, [], 0, 0, 0, True)
    write_report(tmp_path / "data", tmp_path / "test.eng", references, [run], tmp_path)

    results = read_results(tmp_path / "results.json")
    assert (results.version, results.source_language, results.target_language) == (2, "en", "th")
    assert "tok:char" in results.signatures["BLEU"]
    assert results.dropped_training_pairs == {"empty": 1}
    assert (results.unaligned_fraction, results.systems[0].order.intact) == (1 / 8, 1)
    assert [(group.label, group.sentences) for group in results.by_reordering] == [
        ("0–34%", 2),
        ("unknown", 1),
    ]
    print_results(tmp_path / "results.json")
    page = (tmp_path / "report.html").read_text()
    assert "en → th" in page and "12.5% of the source words are unaligned" in page
    for text in (capfd.readouterr().out, page):
        assert "Dropped 1 of 4 training pairs: 1 empty" in text


def test_version_1_results_print_and_render(capfd):
    print_results(FIXTURE_DIRECTORY / "results-1.json")
    assert capfd.readouterr().out == (FIXTURE_DIRECTORY / "results-1.txt").read_text()
    assert "Learning curves" in render_page(read_results(FIXTURE_DIRECTORY / "results-1.json"))


def test_newer_or_malformed_results_raise_format_error(tmp_path):
    stored = json.loads((FIXTURE_DIRECTORY / "results-1.json").read_text())
    for content, message in ((stored | {"version": 99}, "Upgrade"), ([], "corrupt")):
        (tmp_path / "results.json").write_text(json.dumps(content))
        with pytest.raises(FormatError, match=message):
            read_results(tmp_path / "results.json")
