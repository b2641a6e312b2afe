"""Tests of the `evaluate translations` command and its input files."""

import csv
import gzip
import json
import random
import re

import pytest
import sacrebleu

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.comparison import System, compare_translations
from fairseq_reorder.evaluation.comparison_table import format_comparison
from fairseq_reorder.evaluation.paper_tables import render_comparison
from fairseq_reorder.evaluation.system_files import (
    compare_translation_files,
    parse_systems,
    read_systems,
)
from fairseq_reorder.evaluation.translation_scores import TranslationScorer

RNG = random.Random(1)
REFERENCES = [" ".join(RNG.choices("ABCDEFGHIJ", k=9)) + "." for _ in range(80)]


def perturb_references(error_rate, seed):
    rng = random.Random(seed)
    return [
        " ".join("x" if rng.random() < error_rate else word for word in line.split())
        for line in REFERENCES
    ]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"ref": REFERENCES}
    for name, error_rate in (("base", 0.4), ("good", 0.1)):
        files |= {
            f"{name}{seed}": perturb_references(error_rate, f"{name}{seed}") for seed in (1, 2, 3)
        }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    return tmp_path


def test_command_scores_seeds_and_oracles(cli, working_directory):
    windows_text = "\ufeff" + "\r\n".join(REFERENCES).lower()
    (working_directory / "ref.gz").write_bytes(gzip.compress(windows_text.encode()))
    systems = (
        "baseline=base1,base2,base3",
        "good=good?",
        "upper-bound=ref",
        "--oracle",
        "upper-bound",
    )
    result = cli(
        "evaluate", "translations", "ref.gz", *systems, "-l", "en", "--lowercase", "--json"
    )
    report = json.loads(result.stdout)
    assert report["verdict"]["better"] == ["good"] and report["verdict"]["compares"] == "methods"
    baseline, _, oracle = report["systems"]
    assert baseline["scores"]["BLEU"]["runs"] == pytest.approx(
        [
            sacrebleu.corpus_bleu(perturb_references(0.4, f"base{seed}"), [REFERENCES]).score
            for seed in (1, 2, 3)
        ]
    )
    assert oracle["oracle"] and oracle["scores"]["BLEU"]["mean"] == pytest.approx(100)


def test_command_reads_stdin_and_does_not_overwrite_inputs(cli, working_directory):
    result = cli("evaluate", "translations", "ref", "good1", "-", stdin="\n" * len(REFERENCES))
    assert result.stdout.startswith("No system outperforms good1: standard input")
    assert "single runs, not methods" in result.stdout and "|tok:13a|" in result.stdout
    result = cli("evaluate", "translations", "ref", "a=good1", "-o", "good1", fails=True)
    assert "also an input" in result.stderr


def test_file_names_may_contain_separators(working_directory):
    for name in ("lr=0.1", "a,b[1]"):
        (working_directory / name).touch()
    assert parse_systems(["lr=0.1", "x=lr=0.1", "oracle-y=a,b[1]"]) == [
        ("lr=0.1", ["lr=0.1"], False),
        ("x", ["lr=0.1"], False),
        ("oracle-y", ["a,b[1]"], True),
    ]


@pytest.mark.parametrize(
    ("arguments", "oracles", "message"),
    [
        (["a=base1", "a=base2"], [], "duplicate system 'a'"),
        (["a=base1,base?"], [], "duplicate file"),
        (["a=base1,"], [], "expected NAME=FILE"),
        (["a=nothing*"], [], r"cannot read nothing\*"),
        (["base1"], ["b"], "unknown system 'b'"),
        (["short"], [], "ref has 80, short has 1"),
        (["huge"], [], "huge, line 80: longer than the limit"),
        (["segments"], [], "segments is SGML or XML"),
        (["columns"], [], "columns has tab-separated columns"),
        (["japanese"], [], "japanese appears to be unsegmented Japanese"),
    ],
)
def test_invalid_systems_raise_input_error(working_directory, arguments, oracles, message):
    segments = "".join(f'<seg id="1">{line}</seg>\n' for line in REFERENCES)
    (working_directory / "segments").write_text(segments)
    (working_directory / "columns").write_text("".join(f"{line}\t{line}\n" for line in REFERENCES))
    (working_directory / "short").write_text("a\n")
    (working_directory / "huge").write_text("a\n" * 79 + "a " * 200_000)
    (working_directory / "japanese").write_text("私は昨日その本を読みました。\n" * 80)
    with pytest.raises(InputError, match=message):
        read_systems(["ref"], parse_systems(arguments, oracles), lambda _: TranslationScorer())


def test_command_detects_thai_and_reports_spacing_errors(cli, tmp_path):
    reference = "ฉันอ่านหนังสือ เขากินข้าวที่บ้าน\n"
    files = {"ref": reference, "good": reference, "spaced": " ".join(reference)}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    systems = (f"{name}={tmp_path / name}" for name in ("good", "spaced"))
    result = cli("evaluate", "translations", tmp_path / "ref", *systems, "-l", "xx", "--json")
    report = json.loads(result.stdout)
    good, spaced = (system["scores"] for system in report["systems"])
    assert spaced["BLEU"]["mean"] == good["chrF with spaces"]["mean"] == pytest.approx(100)
    assert spaced["chrF with spaces"]["mean"] < 30
    assert report["verdict"]["caveats"][-1].startswith("The spacing of spaced differs")


def test_sgml_and_xml_files_score_as_plain_files(working_directory):
    def format_segments(lines):
        return "".join(f'<seg id="{index}">{line}</seg>\n' for index, line in enumerate(lines, 1))

    references, hypotheses = map(format_segments, (REFERENCES, perturb_references(0.1, "good1")))
    (working_directory / "ref.sgm").write_text(
        f'<refset><doc docid="d">{references}</doc></refset>'
    )
    (working_directory / "wmt.xml").write_text(
        f'<dataset><doc id="d"><ref>{references}</ref><hyp>{hypotheses}</hyp></doc></dataset>'
    )
    expected = compare_translation_files(["ref"], parse_systems(["a=good1"]))
    assert compare_translation_files(["ref.sgm"], parse_systems(["a=good1"])) == expected
    assert compare_translation_files(["wmt.xml"], parse_systems(["a=wmt.xml"])) == expected


def test_blank_reference_raises_input_error():
    with pytest.raises(InputError, match="only blank lines"):
        compare_translations(["", " "], [System("a", [["a", "b"]])], TranslationScorer())


def test_table_escapes_control_characters_in_system_names():
    names = "基準", "\x1b[2J[bold]\nx", "upper-bound"
    systems = [
        System(name, [perturb_references(0.2, name)], name == "upper-bound") for name in names
    ]
    lines = format_comparison(compare_translations(REFERENCES, systems, TranslationScorer()))
    assert all(line.isprintable() for line in lines)
    assert r"\x1b[2J[bold]\nx" in lines[0]
    assert [line.split()[:2] for line in lines if "upper-bound" in line] == [
        ["upper-bound", "(oracle)"]
    ] * 2


def test_command_writes_csv_with_extra_references_and_sentence_scores(cli, working_directory):
    for name, score in (("base1", 0.75), ("good1", 0.5)):
        (working_directory / f"{name}.comet").write_text(f"{score}\n" * len(REFERENCES))
    result = cli(
        *("evaluate", "translations", "ref", "base1", "@good=good1", "--reference", "base2"),
        *("--scores", "COMET={}.comet", "--metric", "comet", "--format", "csv"),
    )
    _, row = csv.DictReader(result.stdout.splitlines())
    expected_bleu = sacrebleu.corpus_bleu(
        perturb_references(0.1, "good1"), [REFERENCES, perturb_references(0.4, "base2")]
    )
    assert float(row["BLEU"]) == pytest.approx(expected_bleu.score)
    assert (row["system"], row["COMET difference"]) == ("'@good", "-0.25")


@pytest.mark.parametrize("table_format", ["text", "markdown", "latex"])
def test_verdict_uses_the_selected_metric(working_directory, table_format):
    systems = parse_systems(["base1", "good1"])
    comparison = compare_translation_files(["ref", "base2"], systems, verdict_metric="ter")
    output = "\n".join(render_comparison(comparison, table_format))
    assert re.search(r"good1 \(−\d+\.\d TER\) is significantly better than base1", output)
    assert output.count("nrefs:2") == 5
    with pytest.raises(InputError, match="unknown metric 'comet'; expected one of BLEU, chrF"):
        compare_translation_files(["ref"], systems, verdict_metric="comet")
