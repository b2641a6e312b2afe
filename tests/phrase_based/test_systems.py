"""The phrase-based systems of `run`, from raw text to the report and `translate`."""

import json
import subprocess
import sys
import tarfile
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest
from raw_corpus import write_raw_corpus

from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.phrase_based.engine import mask_sentences
from fairseq_reorder.phrase_based.masking import SPAN_MASK
from fairseq_reorder.text.vocabulary import Vocabulary
from fairseq_reorder.workflow.experiment.config import read_experiment
from fairseq_reorder.workflow.experiment.plan import Plan
from fairseq_reorder.workflow.experiment.runner import list_steps
from fairseq_reorder.workflow.experiment.snapshots import create_snapshots
from fairseq_reorder.workflow.experiment.steps import COMPLETION_MARKER, Step
from fairseq_reorder.workflow.translation.translator import Translator

HEADER = "source: en\ntarget: hi\ndata: {train: train, valid: valid, test: test}\n"
SYSTEMS = """
max_updates: 20
phrase: {pop_limit: 50, nbest_size: 20, tuning_iterations: 3, neural_epochs: 1, classes: 8}
systems:
  - {name: phrase, phrase: {monolingual: more.hi}}
  - phrase-osm-classes
  - {name: phrase-osm-pos, phrase: {target_tagger: [words.txt, tags.txt]}}
  - phrase-neural-osm
  - phrase-learned
  - phrase-rules-en-ja
"""
STORED_SYSTEM = Path(__file__).with_name("stored") / "phrase-system-3.tar.xz"


def plan_steps(directory, keys):
    (directory / "experiment.yaml").write_text(HEADER + keys)
    return Plan(*read_experiment(directory / "experiment.yaml"), False).steps


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("phrase")
    write_raw_corpus(directory, {"train": 400, "valid": 20, "test": 20})
    for language, line in [("en", "Ravi sees {}.\n"), ("hi", "रवि {} को देखता है।\n")]:
        with (directory / f"train.{language}").open("a") as file:
            file.writelines(line.format(f"user{index}@example.org") for index in range(10))
    (directory / "more.hi").write_text("शेर सोता है।\n")
    (directory / "words.txt").write_text("रवि शेर को देखता है\n")
    (directory / "tags.txt").write_text("N N P V V\n")
    return directory


@pytest.fixture(scope="module")
def output_directory(corpus):
    """Run every step in this process, which saves the startup time of Snakemake's workers."""
    steps, work_directory = plan_steps(corpus, SYSTEMS), corpus / "out/work"
    work_directory.mkdir(parents=True)
    create_snapshots((file for step in steps for file in step.inputs), work_directory)
    with chdir(work_directory):
        for step in steps:
            step.save(work_directory)
            Step.load(Path(step.directory)).job.run(Path(step.directory), 1)
            marker = json.dumps({"key": step.key, "seconds": 1})
            Path(step.directory, COMPLETION_MARKER).write_text(marker)
    assert all(step.is_finished(work_directory) for step in steps)
    return corpus / "out"


@pytest.fixture
def stored_system(tmp_path):
    with tarfile.open(STORED_SYSTEM) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_every_system_writes_raw_text_that_matches_most_references(corpus, output_directory):
    references = (corpus / "test.hi").read_text().splitlines()
    paths = list(output_directory.glob("systems/*/1/test.hyp"))
    assert len(paths) == 6
    for path in paths:
        translations = path.read_text().splitlines()
        assert sum(map(str.__eq__, translations, references, strict=True)) >= 15, path


def test_report_lists_the_methods(output_directory):
    page = (output_directory / "report.html").read_text()
    for text in ("k-best batch MIRA", "pop_limit 50", "word_classes 8", "monolingual_files 1"):
        assert text in page
    assert "Beam size" not in page


def test_models_hold_the_monolingual_words_and_no_protected_span(output_directory):
    directory = output_directory / "systems/phrase/1/phrase"
    assert "सोता".encode() in (directory / "language_model.model").read_bytes()
    assert not any(b"example.org" in path.read_bytes() for path in directory.iterdir())


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Mohan sees Ravi@Example.com.", "मोहन Ravi@Example.com को देखता है।"),
        ("Mohan sees <b>the lion</b>.", "मोहन <b>शेर</b> को देखता है।"),
        ('Yes: "the king" knows Amit.', 'हाँ: "राजा" अमित को जानता है।'),
        ("Amit sees the thief. Ravi calls Amit.", "अमित चोर को देखता है। रवि अमित को बुलाता है।"),
        ("Mohan sees Ωμέγα.", "मोहन Ωμέγα को देखता है।"),
        ("", ""),
    ],
)
def test_stored_system_translates_raw_text(stored_system, source, expected):
    assert Translator(stored_system).translate([source]) == [expected]


def test_unknown_words_fall_back_to_known_variants():
    table = SimpleNamespace(vocabulary=Vocabulary(["thief", "Ravi", "ravi", "it's"]))
    codec = SimpleNamespace(is_copied={"a@b.org", "<b>"}.__contains__)
    words = ["Thief", "Ravi", "it’s", "Zorro", "<b>", "a@b.org"]
    (masked,) = mask_sentences([words], table, codec, lowercase=False)
    assert masked == (["thief", "Ravi", "it's", "Zorro", SPAN_MASK], {4: "a@b.org"})


def test_translating_imports_neither_torch_nor_fairseq(stored_system):
    program = (
        "import sys; from fairseq_reorder.api import Translator; "
        "print(*Translator(sys.argv[1]).translate(['Ravi sees Amit.']), "
        "*{'torch', 'fairseq'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program, stored_system], text=True)
    assert output == "रवि अमित को देखता है।\n"


def test_beam_size_gives_distinct_ranked_candidates(stored_system):
    (translation,) = Translator(stored_system, beam=4).search(["Ravi sees Amit."])
    scores = [candidate.compute_score(0) for candidate in translation.candidates]
    assert len(scores) == 4
    assert scores == sorted(scores, reverse=True)
    assert "LanguageModel" in translation.candidates[0].features


def test_corrupt_table_and_ensemble_are_rejected(stored_system, output_directory):
    with pytest.raises(InputError, match="cannot join an ensemble"):
        Translator([stored_system, output_directory / "systems/phrase/1"])
    (stored_system / "phrase/phrase_table.model").write_bytes(b"corrupt")
    with pytest.raises(FormatError, match="phrase_table"):
        Translator(stored_system)


def test_seeds_and_search_limits_share_the_models(corpus):
    steps = plan_steps(
        corpus,
        "seeds: [1, 2]\nensemble: true\n"
        "systems: [phrase-neural-osm, {name: wide, system: phrase, phrase: {distortion_limit: 9}}]",
    )
    names = [step.directory.rpartition("-")[0] for step in steps if step.is_shared]
    assert sorted(names) == [
        "phrase-corpus",
        "phrase-neural-osm",
        "phrase-tables",
        *["phrase-weights"] * 4,
        "prepare",
    ]
    assert not any("ensemble" in step.directory for step in steps)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{name: phrase, rescore: osm}", "phrase-based; remove `rescore`"),
        ("{name: phrase, parser: bllip}", "takes no parser"),
        ("{name: phrase, encoder: org/model}", "has no learned preorderer"),
        ("{name: baseline, phrase: {pop_limit: 5}}", "not phrase-based"),
        ("{name: phrase, phrase: {distortion_limit: 33}}", "distortion_limit"),
        ("{name: phrase, phrase: {monolingual: missing.txt}}", "cannot find the file"),
        ("phrase-rules", "`system: phrase-rules` require each other"),
        ("phrase-osm-pos", "hi_core_news_sm is not installed"),
    ],
)
def test_invalid_entry_is_rejected_before_any_step(corpus, entry, message):
    (corpus / "invalid.yaml").write_text(f"{HEADER}systems: [{entry}]")
    with pytest.raises(InputError, match=message):
        list_steps(corpus / "invalid.yaml", corpus / "invalid")
