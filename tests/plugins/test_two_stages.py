"""Tests a preorderer and a translation model together, through the fairseq commands."""

import re
import shutil

import pytest
import sacrebleu
import torch

from fairseq_reorder.text.escaping import is_tag_token, strip_tags

TRANSLATION_FLAGS = ("--task", "reorder_translation")
EDGE_CASE_LINES = [
    "the Zürich owl sees the 猫 .",
    "<gap> <unk> </s> <pad> word@@ @@ ||| <jb1>\\",
    "",
    "owl",
    "the the the the",
    "the\rfox\u2028sees\x85the\fking .",
]


def compute_bleu(hypotheses, references):
    assert len(hypotheses) == len(references)
    return sacrebleu.corpus_bleu(hypotheses, [references], tokenize="none", force=True).score


@pytest.fixture(scope="module")
def translations(synthetic_corpus, run_fairseq_subprocess):
    flags = (
        "--stream",
        "osm",
        "--path",
        synthetic_corpus.stage2(),
        "--preorderer",
        synthetic_corpus.stage1(),
    )
    return run_fairseq_subprocess("generate", synthetic_corpus.data, *TRANSLATION_FLAGS, *flags)


def test_preorderer_learns_source_stream(synthetic_corpus, run_fairseq):
    log = run_fairseq(
        "generate",
        synthetic_corpus.data,
        "--task",
        "preordering",
        "--path",
        synthetic_corpus.stage1(),
    )
    assert log.get_lines("T") == synthetic_corpus.read_lines("test.osm.en")
    assert (
        compute_bleu(log.get_lines("H"), log.get_lines("T"))
        > 80
        > 30
        > compute_bleu(log.get_lines("S"), log.get_lines("T"))
    )


def test_preorderer_and_translation_model_learn_to_translate(synthetic_corpus, translations):
    assert compute_bleu(translations.get_lines("D"), synthetic_corpus.read_lines("test.xx")) > 70
    assert translations.get_lines("T") == synthetic_corpus.read_lines("test.xx")
    assert any("<gap>" in line for line in translations.get_lines("S"))
    assert not any(
        is_tag_token(token) for line in translations.get_lines("H") for token in line.split()
    )


def test_translations_are_independent_of_references(
    synthetic_corpus, run_fairseq, translations, tmp_path
):
    for suffix in ("en", "backwards"):
        shutil.copy(synthetic_corpus.root / f"test.{suffix}", tmp_path)
    (tmp_path / "test.xx").write_text(
        "\n".join(synthetic_corpus.read_lines("test.xx")[::-1]) + " neu\n"
    )
    data = synthetic_corpus.prepare_dataset("other references", tmp_path / "test")
    assert (data / "text/test.osm.en").read_text().splitlines() != synthetic_corpus.read_lines(
        "test.osm.en"
    )
    log = run_fairseq(
        "generate",
        data,
        *TRANSLATION_FLAGS,
        "--path",
        synthetic_corpus.stage2(),
        "--preorderer",
        synthetic_corpus.stage1(),
    )
    assert log.get_lines("S") == translations.get_lines("S")
    assert log.get_lines("D") == translations.get_lines("D")


def test_interactive_runs_preorderer_and_preserves_every_line(
    synthetic_corpus, run_fairseq_subprocess, cli, translations
):
    lines = synthetic_corpus.read_lines("test.en")[:5] + EDGE_CASE_LINES
    flags = (
        "--path",
        synthetic_corpus.stage2(),
        "--preorderer",
        synthetic_corpus.stage1(),
        "--buffer-size",
        4,
        "--remove-bpe",
    )
    log = run_fairseq_subprocess(
        "interactive",
        synthetic_corpus.data,
        *TRANSLATION_FLAGS,
        *flags,
        stdin="\ufeff" + "\r\n".join(lines),
        user_dir=cli("user-dir").stdout.strip(),
    )
    assert log.get_lines("D")[:5] == translations.get_lines("D")[:5]
    assert [bool(line) for line in log.get_lines("D")] == [bool(line) for line in lines]
    assert [sorted(strip_tags(s).split()) for s in log.get_lines("S")] == [
        sorted(s.split()) for s in lines
    ]


@pytest.mark.parametrize("beam", [1, 5])
@pytest.mark.parametrize("arch", ["reorder_small", "reorder_lstm --encoder-embed-dim 16"])
def test_untrained_preorderer_outputs_permutations(
    synthetic_corpus, run_fairseq, tmp_path, arch, beam
):
    flags = "--task", "preordering", "--stream", "lexreo"
    run_fairseq(
        "train",
        synthetic_corpus.data,
        *flags,
        "--arch",
        *arch.split(),
        "--max-update",
        1,
        "--save-dir",
        tmp_path,
    )
    lines = EDGE_CASE_LINES + synthetic_corpus.read_lines("test.en")[:10]
    (tmp_path / "input").write_text("\n".join(line.replace("\r", " ") for line in lines) + "\n")
    flags += "--path", tmp_path / "checkpoint_last.pt", "--input", tmp_path / "input"
    log = run_fairseq(
        "interactive",
        synthetic_corpus.data,
        *flags,
        "--beam",
        beam,
        "--buffer-size",
        99,
        "--batch-size",
        99,
    )
    assert [sorted(strip_tags(s).split()) for s in log.get_lines("H")] == [
        sorted(s.split()) for s in lines
    ]
    assert log.get_lines("H")[lines.index("")] == ""
    assert {t for line in log.get_lines("H") for t in line.split() if is_tag_token(t)} <= {
        "<fd>",
        "<bd>",
        "<sw>",
    }


def test_free_running_decoder_is_unconstrained(synthetic_corpus, run_fairseq, tmp_path):
    (tmp_path / "input").write_text("the 猫 sees the owl .\n")
    flags = (
        "--task",
        "preordering",
        "--path",
        synthetic_corpus.stage1(),
        "--input",
        tmp_path / "input",
    )
    assert "猫" in run_fairseq("interactive", synthetic_corpus.data, *flags).get_lines("H")[0]
    (output,) = run_fairseq(
        "interactive", synthetic_corpus.data, *flags, "--free-running"
    ).get_lines("H")
    assert "sees" in output
    assert "猫" not in output


def test_model_biased_to_tags_and_eos_outputs_a_word(synthetic_corpus, run_fairseq, tmp_path):
    from fairseq_reorder.data.symbols import EOS, TAG_IDS

    state = torch.load(synthetic_corpus.stage2(), weights_only=False)
    state["model"]["decoder.layer_norm.bias"][0] = 50
    state["model"]["decoder.output_projection.weight"][[EOS, *TAG_IDS], 0] = 5
    torch.save(state, tmp_path / "wordless.pt")
    log = run_fairseq(
        "generate",
        synthetic_corpus.data,
        *TRANSLATION_FLAGS,
        "--oracle",
        "--path",
        tmp_path / "wordless.pt",
    )
    assert {len(line.split()) for line in log.get_lines("D")} == {1}


def test_validation_bleu_uses_preorderer_output(synthetic_corpus, run_fairseq, tmp_path):
    """An untrained preorderer must lower validation BLEU, which the oracle stream would not."""
    flags = "--task", "preordering", "--stream", "osm", "--max-update", 1, "--save-dir", tmp_path
    run_fairseq("train", synthetic_corpus.data, *synthetic_corpus.tiny_model_flags, *flags)

    def compute_validation_bleu(preorderer, directory_name):
        flags = (
            "--stream",
            "osm",
            "--finetune-from-model",
            synthetic_corpus.stage2(),
            "--max-update",
            1,
        )
        flags += "--eval-bleu", "--preorderer", preorderer, "--save-dir", tmp_path / directory_name
        flags += "--best-checkpoint-metric", "bleu", *synthetic_corpus.tiny_model_flags
        run_fairseq("train", synthetic_corpus.data, *TRANSLATION_FLAGS, *flags)
        state = torch.load(tmp_path / directory_name / "checkpoint_last.pt")
        return state["extra_state"]["val_loss"]

    assert (
        compute_validation_bleu(synthetic_corpus.stage1(), "good")
        > 70
        > 40
        > compute_validation_bleu(tmp_path / "checkpoint_last.pt", "bad")
    )


def test_validate_reports_the_loss(synthetic_corpus, run_fairseq_subprocess):
    log = run_fairseq_subprocess(
        "validate",
        synthetic_corpus.data,
        *TRANSLATION_FLAGS,
        "--path",
        synthetic_corpus.stage2(),
        "--max-tokens",
        999,
    )
    assert float(re.search(r"ppl ([\d.]+)", log.stdout + log.stderr)[1]) < 1.5


def test_model_trained_on_permutations_learns_to_translate(synthetic_corpus, run_fairseq):
    log = run_fairseq(
        "generate",
        synthetic_corpus.data,
        *TRANSLATION_FLAGS,
        "--path",
        synthetic_corpus.ordered(),
        "--oracle",
    )
    assert compute_bleu(log.get_lines("D"), synthetic_corpus.read_lines("test.xx")) > 60


def test_stored_order_requires_no_preorderer(synthetic_corpus, run_fairseq):
    log = run_fairseq(
        "generate",
        synthetic_corpus.data,
        *TRANSLATION_FLAGS,
        "--path",
        synthetic_corpus.ordered(),
        "--order",
        "mine",
    )
    for stream, source in zip(
        log.get_lines("S"), synthetic_corpus.read_lines("test.en"), strict=True
    ):
        assert stream == "<fd> " + " <sw> ".join(source.split()[::-1])


def test_upstream_translation_checkpoint_loads_as_baseline(synthetic_corpus, run_fairseq, tmp_path):
    flags = "--task", "translation", "--max-update", 1, "--save-dir", tmp_path
    run_fairseq("train", synthetic_corpus.data, *synthetic_corpus.tiny_model_flags, *flags)
    flags = "--path", tmp_path / "checkpoint_last.pt", "--beam", 1, "--max-len-b", 3
    assert run_fairseq("generate", synthetic_corpus.data, *TRANSLATION_FLAGS, *flags).get_lines(
        "S"
    ) == synthetic_corpus.read_lines("test.en")
