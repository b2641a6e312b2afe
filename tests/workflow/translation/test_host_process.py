"""A `Translator` changes no setting of the process that hosts it."""

import json
import subprocess
import sys

import pytest

SETTINGS_PROGRAM = """
import ctypes, gc, os, sys
import torch

allocator_calls = []

class RecordingLibrary(ctypes.CDLL):
    def mallopt(self, *args):
        allocator_calls.append(args)

ctypes.CDLL = RecordingLibrary

def get_settings():
    return {
        "exception hook": sys.excepthook,
        "thread count": torch.get_num_threads(),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "allocator calls": list(allocator_calls),
        **os.environ,
    }

torch.set_num_threads(3)
expected = get_settings()
from fairseq_reorder.api import Translator

for directory in sys.argv[1:]:
    for fast in (True, False):
        assert Translator(directory, threads=1, fast=fast).translate(["the fox sees the owl ."])[0]
        actual = get_settings()
        changed = [name for name in actual | expected if actual.get(name) != expected.get(name)]
        assert not changed, (directory, fast, changed)
"""
IMPORTS_PROGRAM = """
import sys
from fairseq_reorder.cli.commands.translate import command

command(sys.argv[1], sys.argv[2], output=sys.argv[3])
assert not set(sys.argv[4:]) & set(sys.modules)
"""


def copy_system(system, name, **overrides):
    directory = system.copy(system.with_name(f"{system.name}-{name}"))
    path = directory / "system.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | overrides))
    return directory


def test_translator_leaves_process_settings_unchanged(system):
    from fairseq_reorder.preorder.settings import NetworkSettings, TrainingSettings
    from fairseq_reorder.preorder.training import train_from_files

    rules = copy_system(system, "rules", preordering="rules")
    (rules / "rules.tsurgeon").write_text("X=x\n\ndelete x")
    learned = copy_system(system, "learned", preordering="learned")
    (learned / "train.en").write_text("the fox sees\n" * 20)
    (learned / "train.align").write_text("0-0 1-2 2-1\n" * 20)
    training = TrainingSettings(NetworkSettings(8, 8, 1, 8), epochs=1)
    model = train_from_files(learned / "train.en", learned / "train.align", training)
    model.save(learned / "preorderer.model")
    baseline = copy_system(system, "baseline", preordering="none")
    directories = baseline, rules, learned, system
    subprocess.run([sys.executable, "-c", SETTINGS_PROGRAM, *directories], check=True)


@pytest.mark.parametrize("system", [3], indirect=True)
def test_translate_with_ctranslate2_imports_neither_torch_nor_fairseq(system):
    paths = system, system / "test.source", system / "output"
    subprocess.run([sys.executable, "-c", IMPORTS_PROGRAM, *paths, "torch", "fairseq"], check=True)
    assert (system / "output").read_text().strip()


def test_transformer_preorderer_matches_fairseq_without_importing_it(system):
    from fairseq_reorder.api import Translator

    program = """
import json, sys
from fairseq_reorder.api import Translator
from fairseq_reorder.workflow.translation import translator

translator.load_engine = lambda system: None
print(json.dumps(Translator(sys.argv[1])._build_streams(json.loads(sys.argv[2]))))
assert "fairseq" not in sys.modules
"""
    lines = ["the fox sees the owl .", "the Zürich owl sees the 猫 .", "owl", "owl " * 1100]
    sentences = [line.split() for line in lines]
    output = subprocess.check_output([sys.executable, "-c", program, system, json.dumps(sentences)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "fairseq_reorder.plugins.generation.transformer_preorderer.TransformerPreorderer.load",
            lambda *args: None,
        )
        assert json.loads(output) == Translator(system)._build_streams(sentences)
