"""Tests learned and user-supplied subword models against sentencepiece and subword-nmt."""

import io
from collections import Counter

import pytest
import sentencepiece
from subword_nmt.apply_bpe import BPE

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.bpe import join_subwords
from fairseq_reorder.text.subwords.model import import_subword_model, learn_subword_model

TEXT = "walk walked walking talk talked talking fish fishing fished 한국어 한국 हिन्दी हिन्दू"
SPECIAL_TEXT = (
    "▁ a▁b ▁▁a @@ walk@@ @@@ <unk> <unk>s </s> <gap> <gap>\\ ﬁshing ½ … Ａ a\u200db \u200b \0 "
    "<0x41> 😀😀 日本語 </w> " + "walk" * 80
)
WORDS, SPECIAL_WORDS = TEXT.split(), SPECIAL_TEXT.split()
COUNTS = Counter(WORDS * 5)


def train_user_model(path, **options):
    """Train a model with sentencepiece's default NFKC normalization."""
    with open(path, "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([TEXT] * 5),
            model_writer=file,
            hard_vocab_limit=False,
            num_threads=1,
            minloglevel=2,
            **options,
        )
    return import_subword_model(str(path))


def assert_round_trip(model):
    vocabulary = [subword for word in WORDS for subword in model.build_segmenter(False).split(word)]
    words = WORDS + SPECIAL_WORDS
    for segmenter in (model.build_segmenter(False), model.build_segmenter(False, vocabulary)):
        subwords = [subword for word in words for subword in segmenter.split(word)]
        assert join_subwords(subwords) == words
        assert not {"<unk>", "</s>", "<gap>"} & set(subwords)


@pytest.mark.parametrize("subword_type", ["bpe", "sentencepiece", "none"])
@pytest.mark.parametrize("counts", [COUNTS, Counter(SPECIAL_WORDS * 2) + COUNTS, {}])
def test_learned_model_preserves_text(subword_type, counts):
    assert_round_trip(learn_subword_model(subword_type, counts, 30, seed=1))


@pytest.mark.parametrize(
    "options",
    [
        {"vocab_size": 50},
        {"vocab_size": 320, "byte_fallback": True},
        {"vocab_size": 50, "model_type": "bpe"},
    ],
)
def test_user_sentencepiece_model_splits_as_sentencepiece_and_preserves_text(tmp_path, options):
    model = train_user_model(tmp_path / "user.model", **options)
    assert_round_trip(model)
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.content)
    for word in WORDS:
        expected = " ".join(processor.encode(word, return_type=str)).replace("▁", "").split()
        assert " ".join(model.build_segmenter(False).split(word)) == "@@ ".join(expected)


def test_sentencepiece_training_is_deterministic_and_silent(capfd):
    first, second = (learn_subword_model("sentencepiece", COUNTS, 30, seed=1) for _ in range(2))
    assert first == second
    assert capfd.readouterr() == ("", "")


def test_out_of_vocabulary_subword_is_split_into_in_vocabulary_subwords():
    model = learn_subword_model("sentencepiece", COUNTS + Counter(walking=1000), 30, seed=1)
    assert model.build_segmenter(lowercase=True).split("Walking") == ["walking"]
    segmenter = model.build_segmenter(False, ["walki@@", "wal@@", "k@@", "ing", "g"])
    assert segmenter.split("walking") == ["wal@@", "k@@", "ing"]


@pytest.mark.parametrize(
    "codes", ["#version: 0.2\na l\nal k</w>\ne d</w>\n", "a l\nk </w>\nal k</w>\ne d\n"]
)
def test_user_codes_split_as_subword_nmt(tmp_path, codes):
    (tmp_path / "codes").write_bytes(codes.replace("\n", "\r\n").encode("utf-8-sig"))
    segmenter = import_subword_model(str(tmp_path / "codes")).build_segmenter(False)
    subwords = [subword for word in WORDS for subword in segmenter.split(word)]
    assert subwords == BPE(io.StringIO(codes)).segment_tokens(WORDS)


def test_fastbpe_counts_are_removed(tmp_path):
    (tmp_path / "codes").write_text("a l 20\nal k</w> 10\n")
    model = import_subword_model(str(tmp_path / "codes"))
    assert model.content == b"#version: 0.2\na l\nal k</w>\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<unk>\t0\n", "line 1 is not a pair of symbols"),
        (b"the 10\nfox 5\n", "no merge ends in </w>"),
        (b"", "no merge ends in </w>"),
        (b"\n\x0e\n\x05<unk>\x15\0\0", "corrupt SentencePiece model"),
    ],
)
def test_other_files_are_rejected(tmp_path, content, message):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(InputError, match=message):
        import_subword_model(str(tmp_path / "model"))
