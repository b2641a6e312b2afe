import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.examples import (
    BOUNDARY,
    END,
    build_ngram_examples,
    build_operation_sequences,
)
from fairseq_reorder.lm.model import encode_pairs
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.lm.symbols import TAG_COUNT, UNKNOWN_TARGET, SymbolTable
from fairseq_reorder.streams import operations as op
from fairseq_reorder.streams.tags import STREAM_KINDS, get_tag_tokens
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.vocabulary import Vocabulary

PAPER_EXAMPLE = (
    ["noch weiter gehen zu wollen , wäre ebenso unverantwortlich"],
    ["it would be just as irresponsible to wish to go further"],
    ["6-1 6-2 7-3 7-4 8-5 3-6 4-7 2-8 2-9 0-10 1-10"],
)


@st.composite
def draw_sentence_pair(draw):
    """Draw an aligned sentence pair from a small shared vocabulary that includes tag-like words."""
    words = st.lists(st.sampled_from(["a", "b", "c", "<gap>", "</s>"]), min_size=1, max_size=9)
    source, target = draw(words), draw(words)
    link_strategy = st.tuples(st.integers(0, len(source) - 1), st.integers(0, len(target) - 1))
    links = " ".join(f"{i}-{j}" for i, j in draw(st.lists(link_strategy, max_size=9)))
    return " ".join(source), " ".join(target), links


def encode_ngrams(sequences, vocabulary, settings):
    symbols = SymbolTable(vocabulary.get_words(), vocabulary.get_words(), lowercase=False)
    examples = symbols.encode(build_ngram_examples(sequences, settings.kind), vocabulary)
    return examples.get_ngrams(np.arange(len(examples.target_ids)), settings), symbols


def format_ngrams(pair, settings):
    block, vocabulary = encode_pairs(*pair)
    sequences = build_operation_sequences(block, vocabulary, settings.reverse)
    ngrams, _ = encode_ngrams(sequences, vocabulary, settings)
    names = ["#", *get_tag_tokens(16), *["?", *vocabulary.get_words()] * 2]
    return [" ".join(names[symbol] for symbol in row) for row in ngrams]


def test_ngrams_match_paper_example():
    assert format_ngrams(PAPER_EXAMPLE, ModelSettings(source_window=3, target_context=1)) == [
        "# # # # it",
        "# # # it <gap>",
        "# <gap> wäre <gap> would",
        "# <gap> wäre would be",
        "<gap> wäre ebenso be just",
        "<gap> wäre ebenso just as",
        "wäre ebenso unverantwortlich as irresponsible",
        "wäre ebenso unverantwortlich irresponsible <jb1>",
        "ebenso unverantwortlich <jb1> <jb1> <gap>",
        "<jb1> <gap> zu <gap> to",
        "<gap> zu wollen to wish",
        "zu wollen , wish <jb1>",
        "wollen , <jb1> <jb1> <gap>",
        "<jb1> <gap> gehen <gap> to",
        "<jb1> <gap> gehen to go",
        "<jb1> <gap> gehen go <jb1>",
        "<jb1> noch weiter <jb1> further",
        "<jb1> noch weiter further #",
    ]


@pytest.mark.parametrize("kind", STREAM_KINDS)
@given(draw_sentence_pair())
def test_context_is_independent_of_label(kind, pair):
    """Changing a label, on both streams if it is a tag, must not change its context."""
    settings = ModelSettings(kind)
    block, vocabulary = encode_pairs(*([field] for field in pair))
    vocabulary.encode(["other"])
    sequences = build_operation_sequences(block, vocabulary, False)
    before, _ = encode_ngrams(sequences, vocabulary, settings)
    tags = {"osm": [op.MOVE], "lexreo": [op.ORIENTATION], "lex": []}[kind]
    target_operations = [op.FIRST_TARGET, op.FURTHER_TARGET, op.TARGET_ONLY, *tags]
    entries = np.flatnonzero(np.isin(sequences.values[:, 0], target_operations))
    assert len(entries) + 1 == len(before)
    for example, entry in enumerate(entries):
        changed = sequences.values.copy()
        changed[entry, 1] = -TAG_COUNT if changed[entry, 0] in tags else len(vocabulary) - 1
        after, _ = encode_ngrams(Ragged(changed, sequences.offsets), vocabulary, settings)
        assert after[example, -1] != before[example, -1]
        assert np.array_equal(after[example, :-1], before[example, :-1])


@given(st.lists(draw_sentence_pair(), min_size=2, max_size=4))
def test_context_does_not_cross_sentence_pairs(sentence_pairs):
    settings = ModelSettings()
    expected = [
        row
        for pair in sentence_pairs
        for row in format_ngrams([[field] for field in pair], settings)
    ]
    assert format_ngrams(list(zip(*sentence_pairs, strict=True)), settings) == expected


def test_reverse_swaps_source_and_target():
    flipped = [" ".join("-".join(link.split("-")[::-1]) for link in PAPER_EXAMPLE[2][0].split())]
    expected = format_ngrams((PAPER_EXAMPLE[1], PAPER_EXAMPLE[0], flipped), ModelSettings())
    assert format_ngrams(PAPER_EXAMPLE, ModelSettings(reverse=True)) == expected


def test_symbol_table_keeps_most_frequent_words():
    block, vocabulary = encode_pairs(["b A a b c b"], ["x y y z z z"], [""])
    examples = build_ngram_examples(build_operation_sequences(block, vocabulary, False), "lex")
    symbols = SymbolTable.from_most_frequent(
        examples, vocabulary, ModelSettings(target_vocabulary=1, lowercase=True)
    )
    assert (symbols.source.get_words(), symbols.target.get_words()) == (["b", "a"], ["z"])
    labels = symbols.encode(examples, vocabulary).target_ids.tolist()
    assert labels == [UNKNOWN_TARGET] * 3 + [UNKNOWN_TARGET + 1] * 3 + [BOUNDARY]


def test_deep_jumps_share_the_last_tag_symbol():
    order = [*range(1, 60, 2), 0]
    links = " ".join(f"{i}-{j}" for j, i in enumerate(order))
    even_word_links = " ".join(f"{i}-{len(order) + i // 2}" for i in range(2, 60, 2))
    block, vocabulary = encode_pairs(["w " * 60], ["t " * 62], [f"{links} {even_word_links}"])
    examples = build_ngram_examples(build_operation_sequences(block, vocabulary, False), "osm")
    is_deep_jump = (examples.target_ids < -TAG_COUNT) & (examples.target_ids != END)
    encoded = SymbolTable([], [], lowercase=False).encode(examples, vocabulary).target_ids
    assert is_deep_jump.any()
    assert set(encoded[is_deep_jump]) == {TAG_COUNT}


@pytest.mark.parametrize("reverse", [False, True])
def test_source_in_another_language_raises_input_error(reverse):
    source_words, target_words, foreign_words = (
        [f"{prefix}{k}" for k in range(1000)] for prefix in "stf"
    )
    symbols = SymbolTable(
        *([target_words, source_words] if reverse else [source_words, target_words]),
        lowercase=False,
    )

    def validate_words(words):
        vocabulary = Vocabulary()
        symbols.validate_source_language(vocabulary.encode(words), vocabulary, reverse)

    validate_words(source_words[:500] + foreign_words[:500])
    # One out-of-vocabulary sentence, repeated as in an n-best list.
    validate_words(foreign_words[:10] * 100)
    for words in (foreign_words, target_words[:600] + source_words[:350]):
        with pytest.raises(InputError, match="another source language"):
            validate_words(words)
