"""Two-stage training and generation on the output of fairseq-preprocess."""

import shutil

import pytest
import torch
from upstream_fixtures import (
    MODEL_FLAGS,
    TASK,
    binarize_lines,
    read_text_lines,
    run_preprocess,
    set_up_task,
)

from fairseq_reorder.errors import InputError
from fairseq_reorder.streams.formatting import make_streams
from fairseq_reorder.text.escaping import strip_tags
from fairseq_reorder.workflow.upstream_alignment import add_alignments

GENERATION_FLAGS = ["--gen-subset", "valid", "--remove-bpe", "sentencepiece", "--beam", 2]


def decode_streams(task, split="train", subwords="sentencepiece"):
    sides = zip(task.read_binarized_pairs(split), (task.src_dict, task.tgt_dict), strict=True)
    return [[side.string(row, subwords) for row in rows.tolist()] for rows, side in sides]


def sort_words(lines):
    return [sorted(strip_tags(line).split()) for line in lines]


@pytest.fixture
def train_model(upstream_corpus, run_fairseq, tmp_path):
    def run_training(name, flags, updates=2, data=upstream_corpus / "bin"):
        model_flags = "" if "reorder_pairs" in flags else f"--arch reorder_small {MODEL_FLAGS}"
        flags = f"{model_flags} {flags} --warmup-updates 10 --max-update {updates}".split()
        run_fairseq("train", data, *TASK, *flags, "--save-dir", tmp_path / name)
        return tmp_path / name / "checkpoint_last.pt"

    return run_training


@pytest.mark.parametrize("kind", ["osm", "lexreo", "lex"])
def test_streams_match_those_of_the_words(upstream_corpus, kind):
    columns = (read_text_lines(upstream_corpus / f"valid.{name}") for name in ("en", "xx", "align"))
    expected = make_streams(*columns, kind)
    flags = ["--stream", kind, "--word-alignments", upstream_corpus / "{split}.align"]
    task = set_up_task(upstream_corpus / "original", *flags)
    assert decode_streams(task, "valid") == list(expected)
    stage1 = set_up_task(upstream_corpus / "original", *flags, "--task", "preordering")
    sources = read_text_lines(upstream_corpus / "valid.en")
    assert decode_streams(stage1, "valid") == [sources, expected.source]

    task = set_up_task(upstream_corpus / "bin", "--stream", kind)
    directory = upstream_corpus / "bin/reorder/en-xx"
    stored = [read_text_lines(directory / f"train.{kind}.{suffix}") for suffix in ("en", "xx")]
    assert decode_streams(task) == stored


@pytest.mark.parametrize("flags", [[], ["--joined-dictionary"]], ids=["separate", "joint"])
def test_tags_follow_the_dictionary_and_differ_from_text(tmp_path, flags):
    data = binarize_lines(tmp_path, ["a@@ b <gap>"], ["c d@@ e"], ["0-1 2-0"], flags)
    baseline, task = set_up_task(data), set_up_task(data, "--stream", "osm")
    for original, extended in zip(
        baseline.corpus.dictionaries, task.corpus.dictionaries, strict=True
    ):
        assert extended.indices == original.indices
        assert extended.tag_ids == range(len(original), len(extended))
    (source,), _ = task.read_binarized_pairs("train")
    gap, _, first_jump = task.src_dict.get_tag_ids("osm")[:3]
    a, b, text = map(baseline.src_dict.index, ["a@@", "b", "<gap>"])
    assert source.tolist() == [gap, text, first_jump, a, b, task.src_dict.eos()]


def test_attached_punctuation_moves_with_its_word(tmp_path):
    source, target = "\u2581I \u2581eat \u2581app les .", "\u2581i \u2581apples \u2581eat ."
    data = binarize_lines(tmp_path, [source, ""], [target, ""], ["0-0 1-2 2-1 4-3", ""])
    streams, _ = decode_streams(set_up_task(data, "--order", "gold"))
    assert streams == ["I apples. eat", ""]


def test_two_stages(upstream_corpus, train_model, run_fairseq, tmp_path):
    data, sources = upstream_corpus / "bin", read_text_lines(upstream_corpus / "valid.en")
    stage1 = train_model("stage1", "--task preordering --stream osm", 20)
    stage2 = train_model("stage2", "--stream osm", 20)
    flags = ["--task", "preordering", "--path", stage1, *GENERATION_FLAGS]
    output = run_fairseq("generate", data, *flags)
    streams = output.get_lines("D")
    assert sort_words(streams) == sort_words(sources)
    assert output.get_lines("T") == read_text_lines(data / "reorder/en-xx/valid.osm.en")

    flags = [*TASK, "--path", stage2, "--max-len-b", 12]
    with pytest.raises(InputError, match="derives from the reference"):
        run_fairseq("generate", data, *flags, *GENERATION_FLAGS)
    oracle = run_fairseq("generate", data, *flags, *GENERATION_FLAGS, "--oracle")
    assert oracle.get_lines("S") == output.get_lines("T")

    flags += ["--preorderer", stage1, "--preorderer-beam", 2]
    output = run_fairseq("generate", data, *flags, *GENERATION_FLAGS, "--print-alignment")
    assert output.get_lines("S") == streams
    assert output.get_lines("T") == read_text_lines(upstream_corpus / "valid.xx")
    assert "<" not in "".join(output.get_lines("D"))

    # Without references and alignments, the output is the same.
    dictionaries = ["--srcdict", data / "dict.en.txt", "--only-source"]
    source_only = tmp_path / "source_only"
    run_preprocess(source_only, ["--validpref", upstream_corpus / "valid.sp", *dictionaries])
    shutil.copy(data / "dict.xx.txt", source_only)
    blind = run_fairseq("generate", source_only, *flags, *GENERATION_FLAGS)
    assert blind.get_lines("D") == output.get_lines("D")
    flags += [*GENERATION_FLAGS[2:], "--input", upstream_corpus / "valid.sp.en"]
    interactive = run_fairseq("interactive", data, *flags, "--buffer-size", 9, "--batch-size", 9)
    assert interactive.get_lines("S") == streams

    with pytest.raises(InputError, match="trained with --task preordering --stream osm"):
        run_fairseq("generate", data, *TASK, "--path", stage1, *GENERATION_FLAGS)


def test_pair_scorer_and_stored_order(upstream_corpus, train_model, run_fairseq, tmp_path):
    data = shutil.copytree(upstream_corpus / "bin", tmp_path / "bin")
    stage1 = train_model("stage1", "--task preordering --arch reorder_pairs", 5)
    flags = ["--task", "preordering", "--path", stage1, *GENERATION_FLAGS]
    expected = run_fairseq("generate", data, *flags).get_lines("D")
    assert sort_words(expected) == sort_words(read_text_lines(upstream_corpus / "valid.en"))

    add_alignments(str(data), orders={"pairs": str(stage1)}, threads=1)
    flags = [*TASK, "--path", train_model("stage2", "--order pairs", data=data), *GENERATION_FLAGS]
    for input_flags in ([], ["--preorderer", stage1]):
        output = run_fairseq("generate", data, *flags, *input_flags, "--max-len-b", 3)
        assert output.get_lines("S") == expected
    with pytest.raises(InputError, match="derives from the reference"):
        run_fairseq("generate", data, *flags, "--order", "gold")
    path = data / "reorder/en-xx/valid.order.pairs"
    path.write_text(path.read_text() + "0\n")
    with pytest.raises(InputError, match="10 lines for 9 sentences"):
        run_fairseq("generate", data, *flags)


def test_fine_tuning_appends_tag_embeddings(train_model):
    initial = train_model("initial", "")
    with pytest.raises(InputError, match="use a different --save-dir"):
        train_model("initial", "--stream osm", 3)
    tuned = train_model("tuned", f"--stream osm --finetune-from-model {initial} --lr 0.00001", 1)
    for key in ("encoder.embed_tokens.weight", "decoder.output_projection.weight"):
        before, after = (torch.load(path)["model"][key] for path in (initial, tuned))
        assert len(after) > len(before)
        torch.testing.assert_close(after[: len(before)], before, atol=1e-4, rtol=0)
