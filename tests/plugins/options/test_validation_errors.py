"""Incompatible checkpoints, datasets and flags must be rejected with a short error message."""

import pytest
import torch

from fairseq_reorder.errors import ReorderError

TASK_FLAGS = ("--task", "reorder_translation")


def test_oracle_stream_is_rejected_without_traceback(synthetic_corpus, run_fairseq_subprocess):
    log = run_fairseq_subprocess(
        "generate",
        synthetic_corpus.data,
        *TASK_FLAGS,
        "--stream",
        "osm",
        "--path",
        synthetic_corpus.stage2(),
        fails=True,
    )
    assert "error: the stored osm input derives from the reference" in log.stderr
    assert not log.get_lines("H")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--path ordered", "derives from the reference"),
        ("--path ordered --order gold", "derives from the reference"),
        ("--path ordered --order absent", "has no order absent"),
        ("--path stage2 --stream=baseline", "trained with --task reorder_translation --stream osm"),
        ("--path stage2 --order mine", "trained with"),
        ("--path stage1", "trained with --task preordering"),
        ("--path stage2 --preorderer stage2", "was not trained with --task preordering"),
        ("--path stage2 --preorderer absent.pt", "neither a file nor a rule set"),
        ("--path stage2 --preorderer en-ja", "predicts permutations"),
        ("--path ordered --preorderer stage1", "trained on permutations"),
        ("--path baseline --preorderer stage1", "--preorderer cannot be combined"),
        ("--path baseline -s xx -t en", "contains en-xx, not xx-en"),
        ("--path baseline --gen-subset dev", "has no dev split"),
        ("--path baseline --max-source-positions 8", r"line \d+ has \d+ subwords"),
    ],
)
def test_generation_rejects_incompatible_flags(synthetic_corpus, run_fairseq, flags, message):
    models = ("baseline", "stage1", "stage2", "ordered")
    flags = [
        getattr(synthetic_corpus, flag)() if flag in models else flag for flag in flags.split()
    ]
    with pytest.raises(ReorderError, match=message):
        run_fairseq("generate", synthetic_corpus.data, *TASK_FLAGS, *flags)


def test_checkpoint_from_another_dataset_is_rejected(synthetic_corpus, run_fairseq):
    other_dataset = synthetic_corpus.prepare_dataset("other subwords", merges=20)
    with pytest.raises(ReorderError, match="another prepared dataset"):
        run_fairseq("generate", other_dataset, *TASK_FLAGS, "--path", synthetic_corpus.baseline())


def test_eval_bleu_on_oracle_stream_is_rejected_before_training(
    synthetic_corpus, run_fairseq, tmp_path
):
    flags = "--stream", "lex", "--eval-bleu", "--save-dir", tmp_path
    with pytest.raises(ReorderError, match="derives from the reference"):
        run_fairseq(
            "train", synthetic_corpus.data, *TASK_FLAGS, *synthetic_corpus.tiny_model_flags, *flags
        )


def test_stage_two_does_not_resume_from_stage_one(synthetic_corpus, run_fairseq):
    flags = "--stream", "osm", "--save-dir", synthetic_corpus.stage1().parent
    with pytest.raises(ReorderError, match="a different --save-dir"):
        run_fairseq(
            "train", synthetic_corpus.data, *TASK_FLAGS, *synthetic_corpus.tiny_model_flags, *flags
        )


def test_checkpoint_options_cannot_execute_code(synthetic_corpus, run_fairseq, tmp_path):
    from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint

    state = read_checkpoint(str(synthetic_corpus.baseline()))
    state["cfg"]["model"].adaptive_softmax_cutoff = f"open({str(tmp_path / 'ran')!r}, 'w') and [9]"
    torch.save(state, tmp_path / "malformed.pt")
    with pytest.raises(ReorderError, match="contains code"):
        run_fairseq(
            "generate", synthetic_corpus.data, *TASK_FLAGS, "--path", tmp_path / "malformed.pt"
        )
    assert not (tmp_path / "ran").exists()
