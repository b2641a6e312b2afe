"""Tests of translating from a pipe, of paragraphs, and of ensembles."""

import json
import os
import select
import subprocess
import sys

import pytest

from fairseq_reorder.cli.commands.translate import command
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint, write_checkpoint
from fairseq_reorder.text.reader import read_available_batches
from fairseq_reorder.workflow.translation import file_translation
from fairseq_reorder.workflow.translation.ensemble import find_systems
from fairseq_reorder.workflow.translation.translator import Translator

RAW_SYSTEM = pytest.mark.parametrize("system", [3], indirect=True)
TIMEOUT_SECONDS = 60
PROGRAM = (
    "import sys; from fairseq_reorder.cli.commands.translate import command as c; c(sys.argv[1])"
)


def read_examples(system):
    return [(system / f"test.{suffix}").read_text().splitlines() for suffix in ("source", "hyp")]


def copy_seeds(system, directory, seeds=(1, 2)):
    directory.mkdir()
    return [system.copy(directory / str(seed)) for seed in seeds]


@pytest.fixture
def parent(tmp_path_factory):
    return tmp_path_factory.mktemp("systems") / "name"


@RAW_SYSTEM
def test_pipe_gets_each_translation_before_the_next_line_is_complete(system):
    sources, expected = read_examples(system)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    exchanges = [
        ("\n", ""),
        (f"{sources[0]}\n{sources[1][:5]}", expected[0]),
        (f"{sources[1][5:]}\n", expected[1]),
    ]
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM, system], env=environment, **pipes
    ) as child:
        for request, response in exchanges:
            child.stdin.write(request.encode())
            assert select.select([child.stdout], [], [], TIMEOUT_SECONDS)[0], request
            assert child.stdout.readline().decode() == f"{response}\n"
        assert child.communicate(timeout=TIMEOUT_SECONDS)[0] == b""
    assert child.returncode == 0


@RAW_SYSTEM
def test_script_check_reads_past_the_first_batch_of_a_pipe(system, monkeypatch, capsys):
    def translate_batches(*batches):
        monkeypatch.setattr(file_translation, "read_available_batches", lambda *args: batches)
        file_translation.translate_file(str(system), "-", None)

    title = "吾輩は猫である。名前はまだ無い。"
    translate_batches([title], read_examples(system)[0][:3])
    assert len(capsys.readouterr().out.splitlines()) == 4
    with pytest.raises(InputError):
        translate_batches([title], [title])


def test_lines_waiting_in_a_pipe_are_batched():
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor, "rb"), open(write_descriptor, "wb", buffering=0) as pipe:
        pipe.write(b"a\nb\nc\nd\ne\nf")
        batches = read_available_batches(f"/dev/fd/{read_descriptor}", 3)
        assert [next(batches), next(batches)] == [["a", "b", "c"], ["d", "e"]]
        pipe.close()
        assert list(batches) == [["f"]]


@RAW_SYSTEM
def test_paragraph_is_translated_by_sentence(system):
    sources, expected = (lines[::2][:3] for lines in read_examples(system))
    paragraph, input_path, output_path = " ".join(sources), system / "input", system / "output"
    input_path.write_text(f"{paragraph}\n\n{sources[0]}\n")

    def translate(**options):
        command(str(system), str(input_path), output=str(output_path), **options)
        return output_path.read_text().splitlines()

    assert translate() == [" ".join(expected), "", expected[0]]
    translator = Translator(system)
    unsplit = translator.detokenize(translator.search([paragraph])[0].candidates[0])
    assert translate(split_sentences=False)[0] == unsplit != " ".join(expected)
    assert [line.split()[0] for line in translate(nbest=2)] == ["0", "0", "1", "2", "2"]


@RAW_SYSTEM
def test_ensemble_averages_probabilities(system, parent):
    first, second = copy_seeds(system, parent)
    state = read_checkpoint(str(second / "translator.pt"))
    for name in ("decoder.layer_norm.weight", "decoder.layer_norm.bias"):
        state["model"][name] = state["model"][name] * 0  # The output distribution is uniform.
    write_checkpoint(state, second / "translator.pt")
    manifest = json.loads((second / "manifest.json").read_text())
    del manifest["digests"]["translator.pt"]
    (second / "manifest.json").write_text(json.dumps(manifest))
    source = read_examples(system)[0][:1]
    single, ensemble = (
        Translator(path, fast=fast, beam=1).search(source)[0].candidates[0]
        for path, fast in ((first, False), (parent, True))
    )
    assert ensemble.tokens == single.tokens
    log_ratio = ensemble.features["Translator0"] - single.features["Translator0"]
    assert log_ratio / single.length == pytest.approx(-0.693, abs=0.03)


def test_parent_directory_expands_to_its_seeds(system, parent):
    seeds = copy_seeds(system, parent, (2, 10, ".backup"))
    assert find_systems(parent) == seeds[:2]
    with pytest.raises(InputError, match="duplicate system"):
        find_systems([parent, seeds[0]])


@RAW_SYSTEM
@pytest.mark.parametrize(
    ("file_name", "overrides", "difference"),
    [
        ("manifest.json", {"fingerprint": "0"}, "vocabulary"),
        ("system.json", {"preordering": "learned"}, "input order"),
    ],
)
def test_incompatible_ensemble_is_rejected(system, parent, file_name, overrides, difference):
    first, second = copy_seeds(system, parent)
    path = second / file_name
    path.write_text(json.dumps(json.loads(path.read_text()) | overrides))
    with pytest.raises(InputError, match=f"cannot form an ensemble: they differ in {difference}"):
        command(str(first), ensemble=[str(second)])
