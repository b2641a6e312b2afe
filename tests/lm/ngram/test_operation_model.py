"""Tests the count-based operation sequence models."""

from pathlib import Path

import numpy as np
import pytest

from fairseq_reorder.alignment.corpus import encode_aligned_block
from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.lm.ngram.automaton import SPECIAL_TOKENS
from fairseq_reorder.lm.ngram.operation_model import NO_TOKEN, OperationModel, train_operation_model
from fairseq_reorder.lm.word_tags import select_frequent_tags
from fairseq_reorder.streams.extraction import build_target_order_sequences
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.vocabulary import Vocabulary

STORED = Path(__file__).parent / "stored"
PAIRS = [
    ("die katze schläft ja", "the cat is asleep", "0-0 1-1 2-2 2-3"),
    ("dann stirbt Tom", "then Tom will die", "0-0 1-3 2-1"),
    ("er macht es auf", "he opens it", "0-0 1-1 3-1 2-2"),
]
TAGS = (["D N V R", "R V N", "P V P R"], ["d n v j", "r n v v", "p v p"])


def encode_pairs(pairs):
    vocabulary = Vocabulary()
    source, target, links = zip(*pairs, strict=True)
    return encode_aligned_block(source, target, parse_links(links), vocabulary), vocabulary


def train_model(use_tags):
    corpus, vocabulary = encode_pairs(PAIRS)
    classes = []
    for sentences, lines in zip(corpus, TAGS, strict=False):
        labels = Vocabulary()
        tag_ids = labels.encode(lines).values
        classes.append(select_frequent_tags(sentences, vocabulary, tag_ids, labels))
    return train_operation_model(corpus, vocabulary, 3, tuple(classes) if use_tags else None)


def encode_operations(model, pairs):
    corpus, vocabulary = encode_pairs(pairs)
    sequences = build_target_order_sequences(corpus, vocabulary)
    tokens = model.encode_operations(sequences, vocabulary)
    return Ragged(tokens, sequences.offsets).filter_values(tokens != NO_TOKEN)


def format_operations(model, pair):
    names = [*SPECIAL_TOKENS, *model.ngram_model.vocabulary.get_words()]
    return " ".join(names[token] for token in encode_operations(model, [pair]).values)


@pytest.mark.parametrize(
    ("use_tags", "pair", "expected"),
    [
        (False, PAIRS[0], "_TRANS_the_TO_die _TRANS_cat_TO_katze _TRANS_is^_^asleep_TO_schläft "
         "_INS_ja"),
        (False, PAIRS[1], "_TRANS_then_TO_dann _INS_GAP_ _TRANS_SLF_ _DEL_will _JMP_BCK_1 "
         "_TRANS_die_TO_stirbt"),
        (False, ("Ann es", "Ann cat", "0-0 1-1"), "_TRANS_SLF_ <unk>"),
        (True, ("die stirbt", "the die", "0-0 1-1"), "_TRANS_d_TO_D _TRANS_v_TO_V"),
        (True, PAIRS[2], "_TRANS_p_TO_P _TRANS_v_TO_V^_^R _INS_GAP_ _CONT_CEPT_ _JMP_BCK_1 "
         "_TRANS_p_TO_P"),
        (True, ("", "unseen", ""), "_DEL_v"),
    ],
)  # fmt: skip
def test_operations_are_encoded_with_any_vocabulary(use_tags, pair, expected):
    assert format_operations(train_model(use_tags), pair) == expected


@pytest.mark.parametrize(("use_tags", "name"), [(False, "osm-1"), (True, "tag-osm-1")])
def test_stored_model_matches_new_model(use_tags, name, tmp_path):
    model = train_model(use_tags)
    model.save(tmp_path / name)
    expected = model.ngram_model.score_sentences(encode_operations(model, PAIRS))
    for path in (STORED / name, tmp_path / name):
        stored = OperationModel.load(path)
        scores = stored.ngram_model.score_sentences(encode_operations(stored, PAIRS))
        np.testing.assert_allclose(scores, expected, rtol=1e-5)
