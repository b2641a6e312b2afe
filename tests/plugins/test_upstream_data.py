"""The tasks and `add-alignments` on the output of fairseq-preprocess."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from upstream_fixtures import (
    GUIDE_FLAGS,
    MODEL_FLAGS,
    TASK,
    binarize_lines,
    read_text_lines,
    set_up_task,
)

from fairseq_reorder.data.symbols import EOS
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.binarization import open_binary_writer
from fairseq_reorder.plugins.datasets.upstream_corpus import UpstreamCorpus
from fairseq_reorder.plugins.datasets.word_boundaries import WordBoundaries
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.workflow.upstream_alignment import add_alignments


def load_training_links(data, *flags):
    task = set_up_task(data, "--guide-attention", 1, *flags)
    task.load_dataset("train", epoch=1)
    dataset = task.dataset("train")
    links = dataset.get_aligned_pairs(torch.arange(len(dataset)).numpy())[2]
    return [sorted(map(tuple, row)) for row in links.tolist()]


def test_add_alignments_keeps_files_and_recovers_words_and_links(upstream_corpus):
    for path in (upstream_corpus / "original").iterdir():
        assert path.read_bytes() == (upstream_corpus / "bin" / path.name).read_bytes()
    directory = upstream_corpus / "bin/reorder/en-xx"
    assert read_text_lines(directory / "train.xx") == read_text_lines(upstream_corpus / "train.xx")
    assert read_text_lines(directory / "train.lex.en") != read_text_lines(
        upstream_corpus / "train.en"
    )
    actual, expected = (
        {(row, link) for row, links in enumerate(rows) for link in links}
        for rows in (
            load_training_links(upstream_corpus / "bin"),
            load_training_links(
                upstream_corpus / "original", "--word-alignments", upstream_corpus / "train.align"
            ),
        )
    )
    assert len(actual & expected) > 0.7 * len(expected)


def test_guided_training_and_generation(upstream_corpus, run_fairseq, tmp_path):
    data, checkpoint = upstream_corpus / "bin", tmp_path / "checkpoint_last.pt"
    flags = f"--arch reorder_muon {MODEL_FLAGS} {GUIDE_FLAGS} --warmup-updates 10 --max-update 40"
    run_fairseq("train", data, *TASK, *flags.split(), "--save-dir", tmp_path)
    flags = [*TASK, "--path", checkpoint, "--gen-subset", "valid", "--max-len-b", 30]
    flags += ["--remove-bpe", "sentencepiece"]
    plain = run_fairseq("generate", data, *flags)
    reranked = run_fairseq("generate", data, *flags, "--coverage", 0.25)
    assert plain.get_lines("T") == read_text_lines(upstream_corpus / "valid.xx")
    assert len(reranked.get_lines("D")) == 9
    assert all(line and "\u2581" not in line for line in reranked.get_lines("D"))
    assert reranked.stdout.partition("\nH-")[2][:20] != plain.stdout.partition("\nH-")[2][:20]

    # This process has registered the plugins, so another one must load the checkpoint.
    program = (
        "import sys; from fairseq.models.transformer import TransformerModel as Model;"
        "hub = Model.from_pretrained(sys.argv[1], 'checkpoint_last.pt', sys.argv[2]);"
        "print(type(hub.task).__name__, 'fairseq_reorder' in sys.modules)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path, data],
        env=os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"},
        text=True,
    )
    assert output.splitlines()[-1] == "TranslationTask False"


def test_post_norm_upstream_checkpoint_is_fine_tuned(upstream_corpus, run_fairseq, tmp_path):
    flags = (
        f"--arch transformer_iwslt_de_en {MODEL_FLAGS} --optimizer adam --lr 0.0001 "
        "--criterion label_smoothed_cross_entropy --max-update 2"
    ).split()
    initial, tuned = (tmp_path / name / "checkpoint_last.pt" for name in ("initial", "tuned"))
    run_fairseq("train", upstream_corpus / "original", *flags, "--save-dir", initial.parent)
    flags += [*TASK, "--finetune-from-model", initial, "--seed", 2]
    run_fairseq(
        "train", upstream_corpus / "bin", *flags, *GUIDE_FLAGS.split(), "--save-dir", tuned.parent
    )
    before, after = (torch.load(path)["model"] for path in (initial, tuned))
    assert before.keys() == after.keys()
    key = "decoder.layers.1.encoder_attn.q_proj.weight"
    assert 0 < (before[key] - after[key]).abs().max() < 0.001

    other_data = binarize_lines(tmp_path, ["a b"], ["c d"])
    with pytest.raises(InputError, match="Binarize with that model's dictionaries"):
        run_fairseq("train", other_data, *flags, "--save-dir", tmp_path / "other")


@pytest.mark.parametrize(
    ("source", "target"),
    [("a@@ b c", "d e@@ f"), ("\u2581a b \u2581c", "\u2581d \u2581 f")],
    ids=["subword-nmt", "sentencepiece"],
)
def test_word_alignments_are_projected(tmp_path, source, target):
    data = binarize_lines(tmp_path, [source], [target])
    (path := tmp_path / "words").write_bytes(b"\xef\xbb\xbf0-1 1-0\r\n")
    expected = [(0, 1), (0, 2), (1, 1), (1, 2), (2, 0)]
    assert load_training_links(data, "--word-alignments", path) == [expected]
    path.write_text("2-0\n")
    with pytest.raises(InputError, match="line 1: link 2-0 is out of range"):
        load_training_links(data, "--word-alignments", path)


def test_word_alignments_of_pairs_with_unknown_subwords_are_dropped(tmp_path):
    sources = ["a@@ b", "a@@ b", "rare@@ b"]
    data = binarize_lines(tmp_path, sources, ["c"] * 3, flags=["--thresholdsrc", 2])
    (tmp_path / "words").write_text("0-0\n" * 3)
    links = load_training_links(data, "--word-alignments", tmp_path / "words")
    assert links == [[(0, 0), (1, 0)], [(0, 0), (1, 0)], []]


def test_alignment_binaries_are_read_in_both_directions_and_kept(tmp_path):
    data = binarize_lines(tmp_path, ["a@@ b c", "c"], ["d e", "d"], ["0-1 2-0", "0-0"])
    add_alignments(str(data), threads=1)
    assert load_training_links(data) == [[(0, 1), (2, 0)], [(0, 0)]]
    assert load_training_links(data, "-s", "xx", "-t", "en") == [[(0, 2), (1, 0)], [(0, 0)]]
    for path in list(data.glob("train.*")):
        shutil.copy(path, data / path.name.replace("train", "train1"))
    assert len(UpstreamCorpus(str(data), None, None).read_alignments("train").links) == 4


def test_truncated_dictionary_is_rejected(tmp_path):
    data = binarize_lines(tmp_path, ["a b"], ["c d"])
    (data / "dict.xx.txt").write_text("c 1\n")
    with pytest.raises(InputError, match=r"has the id 5, but dict\.xx\.txt has 5 symbols"):
        add_alignments(str(data), threads=1)


def test_word_indices_in_alignment_binaries_are_rejected(tmp_path):
    data = binarize_lines(tmp_path, ["a@@ b c"] * 60, ["d e"] * 60, ["0-0 1-1"] * 60)
    with pytest.raises(InputError, match="count words, but --align-suffix requires subword"):
        load_training_links(data)


@pytest.mark.parametrize("vocabulary_size", [None, 65_499, 65_500])
def test_binary_writer_matches_fairseq(tmp_path, vocabulary_size):
    from fairseq.data import indexed_dataset

    rows = [[7, 65_000, EOS], [], [EOS]]
    builder = indexed_dataset.make_builder(tmp_path / "expected.bin", "mmap", vocabulary_size)
    for row in rows:
        builder.add_item(torch.tensor(row))
    builder.finalize(tmp_path / "expected.idx")
    with open_binary_writer(str(tmp_path / "actual"), vocabulary_size) as append_rows:
        append_rows(Ragged.from_rows(rows))
    for suffix in ("bin", "idx"):
        actual, expected = (tmp_path / f"{name}.{suffix}" for name in ("actual", "expected"))
        assert actual.read_bytes() == expected.read_bytes()


def test_untokenized_sentencepiece_text_is_split_for_the_aligner():
    subwords = ["\u2581", "猫", "が", "\u2581घ", "र", "।", "\u2581x"]
    symbols = ["<s>", "<pad>", "</s>", "<unk>", *subwords]
    rows = Ragged.from_rows([[4, 5, 6, 7, 8, 9, EOS], [EOS]])
    assert WordBoundaries(symbols).decode_lines(rows) == ["猫が घर।", ""]
    assert WordBoundaries(symbols, "tokens").decode_lines(rows) == ["猫 が घर ।", ""]
    assert WordBoundaries(symbols, "words").decode_lines(rows) == ["猫 が घर।", ""]
    segmented_symbols = [*symbols, "\u2581東京", "\u2581は"]
    assert WordBoundaries(segmented_symbols, "words").decode_lines(rows) == ["猫が घर।", ""]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--guide-attention 0.2", "Run `fairseq-reorder add-alignments"),
        ("--order gold", "Run `fairseq-reorder add-alignments"),
        ("--order mine", "--order mine requires .*order.mine"),
        ("--stream osm", "require the alignments of "),
        ("--task preordering", "Run `fairseq-reorder add-alignments"),
        ("--bidirectional-updates 5", "--joined-dictionary"),
        ("--share-all-embeddings", "requires a joined dictionary"),
    ],
)
def test_unusable_flags_are_rejected(upstream_corpus, run_fairseq, tmp_path, flags, message):
    flags = f"--arch reorder_small {MODEL_FLAGS} --max-update 1 {flags}".split()
    with pytest.raises(InputError, match=message):
        run_fairseq("train", upstream_corpus / "original", *TASK, *flags, "--save-dir", tmp_path)
