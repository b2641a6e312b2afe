"""Tests the pair scorer and the rules as preorderers, in `prepare` and in the fairseq commands."""

import pytest
import sacrebleu

from fairseq_reorder.errors import ReorderError
from fairseq_reorder.text.escaping import strip_tags

TRANSLATION_FLAGS = ("--task", "reorder_translation")
SMALL_MODEL_FLAGS = (
    "--embedding-width",
    24,
    "--lstm-width",
    32,
    "--pair-width",
    16,
    "--max-tokens",
    400,
)


def compute_agreement(lines, expected_lines):
    return sum(
        line == expected for line, expected in zip(lines, expected_lines, strict=True)
    ) / len(lines)


@pytest.fixture(scope="module")
def pair_checkpoint(synthetic_corpus, run_fairseq, tmp_path_factory):
    save_directory = tmp_path_factory.mktemp("pairs")
    flags = "--task", "preordering", "--arch", "reorder_pairs", "--warmup-updates", 30
    flags += "--max-epoch", 3, "--num-workers", 0, "--save-dir", save_directory
    run_fairseq("train", synthetic_corpus.data, *flags, *SMALL_MODEL_FLAGS)
    return save_directory / "checkpoint_best.pt"


def test_fairseq_trains_the_pair_scorer(synthetic_corpus, run_fairseq, cli, pair_checkpoint):
    log = run_fairseq(
        "generate", synthetic_corpus.data, "--task", "preordering", "--path", pair_checkpoint
    )
    assert log.get_lines("T") == synthetic_corpus.read_lines("test.lex.en")
    assert [sorted(s.split()) for s in log.get_lines("H")] == [
        sorted(s.split()) for s in log.get_lines("S")
    ]
    aligned_words = [[s.replace("the ", "") for s in log.get_lines(kind)] for kind in "HT"]
    assert compute_agreement(*aligned_words) > 0.8
    applied = cli(
        "preorder", "apply", synthetic_corpus.root / "test.en", "--model", pair_checkpoint
    )
    assert compute_agreement(applied.stdout.splitlines(), log.get_lines("H")) > 0.95


def test_checkpoint_stores_training_sentences_only_with_memory_flag(
    synthetic_corpus, run_fairseq, pair_checkpoint, tmp_path
):
    from fairseq_reorder.plugins.preorderers import load_preorderer

    default = load_preorderer(str(pair_checkpoint))
    assert default.memory is None and default.fingerprints is None
    flags = "--task", "preordering", "--arch", "reorder_pairs", "--memory", "--max-update", 1
    run_fairseq("train", synthetic_corpus.data, *flags, *SMALL_MODEL_FLAGS, "--save-dir", tmp_path)
    with_memory = load_preorderer(str(tmp_path / "checkpoint_last.pt"))
    assert (
        with_memory.memory
        and with_memory.has_seen([synthetic_corpus.read_lines("train.en")[0].split()]).all()
    )


def test_checkpoint_and_exported_model_give_same_output(
    synthetic_corpus, run_fairseq, pair_checkpoint, tmp_path
):
    from fairseq_reorder.plugins.preorderers import load_preorderer

    load_preorderer(str(pair_checkpoint)).save(tmp_path / "model")
    flags = *TRANSLATION_FLAGS, "--path", synthetic_corpus.ordered(), "--preorderer"
    checkpoint_log, model_log = (
        run_fairseq("generate", synthetic_corpus.data, *flags, m)
        for m in (pair_checkpoint, tmp_path / "model")
    )
    assert checkpoint_log.get_lines("D") == model_log.get_lines("D")
    assert (
        sacrebleu.corpus_bleu(
            checkpoint_log.get_lines("D"), [synthetic_corpus.read_lines("test.xx")], force=True
        ).score
        > 40
    )

    data = synthetic_corpus.prepare_dataset("learned", orders={"learned": str(tmp_path / "model")})
    stored = run_fairseq(
        "generate",
        data,
        *TRANSLATION_FLAGS,
        "--path",
        synthetic_corpus.ordered(),
        "--order",
        "learned",
    )
    assert stored.get_lines("S") == checkpoint_log.get_lines("S")
    assert (
        data / "text/train.order.learned"
    ).read_text().splitlines() == synthetic_corpus.read_lines("train.order.gold")
    with pytest.raises(ReorderError, match="predicts permutations"):
        run_fairseq(
            "generate",
            synthetic_corpus.data,
            *TRANSLATION_FLAGS,
            "--path",
            synthetic_corpus.stage2(),
            "--preorderer",
            pair_checkpoint,
        )


def test_predicted_training_permutations_are_out_of_fold(tmp_path):
    """Random permutations can only be overfit, so out-of-fold predictions must be inaccurate."""
    from random import Random

    from fairseq_reorder.data.settings import Settings
    from fairseq_reorder.preorder.settings import NetworkSettings, TrainingSettings
    from fairseq_reorder.preorder.training import train_from_files
    from fairseq_reorder.workflow.prepare.pipeline import prepare

    random = Random(1)
    sentences = [[f"w{random.randrange(300)}" for _ in range(3)] for _ in range(150)]
    orders = [random.sample(range(3), 3) for _ in sentences]
    links = [[f"{i}-{j}" for j, i in enumerate(order)] for order in orders]
    for suffix, rows in (("en", sentences), ("xx", sentences), ("align", links)):
        (tmp_path / f"train.{suffix}").write_text("".join(" ".join(row) + "\n" for row in rows))
    training = TrainingSettings(NetworkSettings(8, 8, 1, 8), epochs=1, memory=True)
    model = train_from_files(tmp_path / "train.en", tmp_path / "train.align", training)
    model.save(tmp_path / "model")
    assert compute_agreement([list(r.permutation) for r in model.reorder(sentences)], orders) > 0.8

    settings = {"orders": {"learned": str(tmp_path / "model")}, "train_orders": "predicted"}
    settings = Settings(source="en", target="xx", tokenized=True, align_suffix="align", **settings)
    prepare(settings, tmp_path / "data", tmp_path / "train")
    stored = (tmp_path / "data/text/train.order.learned").read_text().splitlines()
    assert compute_agreement([list(map(int, line.split())) for line in stored], orders) < 0.4


def test_rules_read_cased_text_and_inserted_words_are_in_model_input(
    synthetic_corpus, run_fairseq, tmp_path
):
    from fairseq_reorder.data.settings import Settings
    from fairseq_reorder.workflow.prepare.pipeline import prepare

    for split in ("train", "valid", "test"):
        end = "!" if split == "train" else "."  # `prepare` drops training copies of test sources.
        (tmp_path / f"{split}.en").write_text(f"Mary has read the book{end}\nHe lives in Paris.\n")
        (tmp_path / f"{split}.xx").write_text("a b c\nd e f\n")
    settings = Settings(source="en", target="xx", lowercase=True, orders={"rules": "en-ja"})
    data = tmp_path / "data"
    prepare(settings, data, *(tmp_path / split for split in ("train", "valid", "test")))
    flags = "--order", "rules", "--stream", "osm", "--max-update", 1, "--save-dir", tmp_path
    run_fairseq("train", data, *TRANSLATION_FLAGS, *synthetic_corpus.tiny_model_flags, *flags)
    flags = *TRANSLATION_FLAGS, "--path", tmp_path / "checkpoint_last.pt", "--beam", 1
    stored = run_fairseq("generate", data, *flags).get_lines("S")
    assert stored == run_fairseq("generate", data, *flags, "--preorderer", "en-ja").get_lines("S")
    assert strip_tags(stored[0]) == "mary _ga the book read has ."
