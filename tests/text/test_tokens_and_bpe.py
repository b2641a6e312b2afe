import io
from collections import Counter
from random import Random

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from subword_nmt.learn_bpe import learn_bpe

from fairseq_reorder.text.bpe import BpeSegmenter, join_subwords, learn_bpe_codes
from fairseq_reorder.text.escaping import escape_word, is_tag_token, strip_tags

FRAGMENTS = [
    "@@",
    "@",
    "\\",
    "<gap>",
    "<jb1>",
    "<unk>",
    "<pad>",
    "</s>",
    "</w>",
    "|||",
    "a",
    "b",
    "猫",
]
WORD_LISTS = st.lists(
    st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=4).map("".join), max_size=8
)


@given(WORD_LISTS)
def test_escaped_words_survive_tag_removal(sentence):
    assert strip_tags(" <jf> ".join(map(escape_word, sentence))).split() == sentence


@given(WORD_LISTS, WORD_LISTS)
@example(["@</w></w>@@"], ["@@"])
def test_subwords_round_trip_and_never_equal_special_symbols(training, sentence):
    codes = learn_bpe_codes(Counter(training * 2), 40)
    vocabulary = [subword for word in training for subword in BpeSegmenter(codes).split(word)]
    segmenter = BpeSegmenter(codes, vocabulary)
    subwords = [subword for word in training + sentence for subword in segmenter.split(word)]
    assert join_subwords(subwords) == training + sentence
    assert not any(
        is_tag_token(subword) or subword in ("<unk>", "<pad>", "</s>") for subword in subwords
    )


@pytest.mark.parametrize("seed", range(10))
def test_codes_match_subword_nmt(seed):
    random = Random(seed)
    words = ("".join(random.choices("aabcé日\\\0", k=random.randint(2, 9))) for _ in range(400))
    counts, expected = {word: random.choice([1, 1, 2, 30]) for word in words}, io.StringIO()
    learn_bpe([f"{word} {count}" for word, count in counts.items()], expected, 600, is_dict=True)
    assert learn_bpe_codes(counts, 600) == expected.getvalue().split("\n")[:-1]


def test_out_of_vocabulary_merge_is_reversed():
    codes = learn_bpe_codes({"abc": 9, "a": 1}, 10)
    assert BpeSegmenter(codes).split("bc") == ["bc"]
    assert BpeSegmenter(codes, ["abc", "b@@", "c"]).split("bc") == ["b@@", "c"]
