"""A new preorderer or engine is one class and one table row, as docs/architecture.md describes."""

import json
from pathlib import Path

import pytest

from fairseq_reorder import api
from fairseq_reorder.decoding.candidates import Candidate
from fairseq_reorder.errors import FormatError
from fairseq_reorder.plugins.preorderers import PREORDERER_KINDS, PreordererKind
from fairseq_reorder.workflow.translation import engines
from fairseq_reorder.workflow.translation.file_translation import translate_file

BASELINE_SYSTEM = pytest.mark.parametrize("system", [2], indirect=True)


class RotationPreorderer:
    def __init__(self, offset):
        self.offset = offset

    def reorder(self, sentences):
        for words in sentences:
            yield api.Reordering([(i + self.offset) % len(words) for i in range(len(words))])


class RotationKind(PreordererKind):
    file_name = "preorderer.rotation"

    def matches_file(self, path):
        return path.endswith(".rotation")

    def load(self, path, parser, threads):
        return RotationPreorderer(int(Path(path).read_text()))


class UppercaseEngine:
    @staticmethod
    def supports_system(system):
        return True

    def __init__(self, system):
        pass

    def search(self, sources):
        return [
            [
                Candidate(list(words), {"Case0": -2.0, "Length0": -1.0}),
                Candidate([word.upper() for word in words], {"Case0": 0.0, "Length0": -1.0}),
            ]
            for words in sources
        ]


def set_preordering(system, preordering):
    path = system / "system.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"preordering": preordering}))


@BASELINE_SYSTEM
def test_registered_preorderer_is_detected_and_runs_in_a_system(system, monkeypatch):
    expected = api.Translator(system).translate(["the fox sees the owl ."])
    monkeypatch.setitem(PREORDERER_KINDS, "rotation", RotationKind())
    path = system / RotationKind.file_name
    path.write_text("1")
    (reordering,) = api.load_preorderer(str(path)).reorder([["a", "b", "c"]])
    assert reordering.permutation == [1, 2, 0]

    set_preordering(system, "rotation")
    assert api.Translator(system).translate([". the fox sees the owl"]) == expected


def test_unregistered_preorderer_raises_format_error(system):
    set_preordering(system, "rotation")
    with pytest.raises(FormatError):
        api.Translator(system)


@BASELINE_SYSTEM
def test_registered_engine_is_ranked_and_exported_by_its_features(system, monkeypatch):
    monkeypatch.setattr(engines, "ENGINES", [UppercaseEngine, *engines.ENGINES])
    (system / "input").write_text("the fox\n")
    translate_file(str(system), str(system / "input"), str(system / "nbest"), nbest=2)
    assert (system / "nbest").read_text().splitlines() == [
        "0 ||| THE FOX ||| Case0= 0.0000 Length0= -1.0000 ||| -1.0000",
        "0 ||| the fox ||| Case0= -2.0000 Length0= -1.0000 ||| -3.0000",
    ]


@BASELINE_SYSTEM
def test_source_without_candidates_is_copied(system, monkeypatch):
    monkeypatch.setattr(engines, "ENGINES", [UppercaseEngine])
    monkeypatch.setattr(UppercaseEngine, "search", lambda self, sources: [[] for _ in sources])
    assert api.Translator(system).translate(["the fox"]) == ["the fox"]


def test_sequence_preorderer_keeps_the_order_on_an_empty_beam(system, monkeypatch):
    translator = api.Translator(system)
    monkeypatch.setattr(
        "fairseq_reorder.plugins.generation.permutation_search.PermutationGenerator.generate",
        lambda self, models, sample, **options: [[] for _ in sample["net_input"]["src_tokens"]],
    )
    (translation,) = translator.search(["the fox sees the owl ."])
    assert translation.stream == translation.source
