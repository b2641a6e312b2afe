"""Default spacing, and the insertion of copied words and tags into a translation."""

from collections import Counter
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.decoding.word_insertion import insert_copied_words
from fairseq_reorder.text.markup import find_tag_spans, parse_tag
from fairseq_reorder.text.protected_spans import is_protected
from fairseq_reorder.text.tokenization.joiners import join_tokens
from fairseq_reorder.text.tokenization.spacing import Sentence, SpacingTable
from fairseq_reorder.text.tokenizer import get_cached_tokenizer


def tokenize_line(line):
    return get_cached_tokenizer("en", "words", 2).tokenize_with_joiners(line)


def insert_words(source, translation):
    """Insert the copied words of `source`, aligning each word to its uppercase form."""
    source, translation = (
        Sentence.from_joiners(tokenize_line(line)) for line in (source, translation)
    )
    is_copied = [is_protected(word) or word in "🍣«»" for word in source.words]
    scores = np.array([[s.upper() == t for t in translation.words] for s in source.words], float)
    return insert_copied_words(source, is_copied, translation, scores, SpacingTable())


@given(st.text("ab 1.,'\"(<>/%s{}￭▁字はไ🍣", max_size=30))
def test_sentence_joins_as_the_tokenizer_does(line):
    tokens = tokenize_line(line)
    assert Sentence.from_joiners(tokens).format_text() == join_tokens(tokens)


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("a <b>b c</b> d.", "D C B A.", "D <b>C B</b> A."),
        ("a <b>b</b>.", "B A.", "<b>B</b> A."),
        ("<p>a <i>b</i></p>", "X B A Y", "<p>X <i>B</i> A Y</p>"),
        ("<b>a</b> <i>b</i>", "B A", "<i>B</i> <b>A</b>"),
        ("a b c <b>a d</b>", "A D A B C", "<b>A D</b> A B C"),
        ("a <b>b</b> c", "A X C", "A <b>X</b> C"),
        ("a.<br>b.", "A. B.", "A.<br>B."),
        ("a %s, b.", "B A.", "B A %s."),
        ("a %s b", "%s A %s B %s", "%s A B"),
        ("a b! 🍣", "B A!", "B A! 🍣"),
        ("a «b» c", "C B A", "C «B» A"),
        ("a %d/%d", "%d / %d A", "%d/%d A"),
        ("%s: a", "%s : A", "%s : A"),
    ],
)
def test_insertion_follows_the_alignment(source, translation, expected):
    assert insert_words(source, translation).format_text() == expected


def test_url_is_not_joined_to_a_word():
    source = Sentence.from_words(["a", "http://x.org/y", "b"])
    translation = Sentence(["http://x.org/y", "A"], [False, True])
    result = insert_copied_words(source, [False, True, False], translation, np.eye(3, 2), None)
    assert result.format_text() == "http://x.org/y A"


def get_tag_pairs(words):
    spans = find_tag_spans(list(map(parse_tag, words)))
    return Counter((words[first], words[last]) for first, last in spans if first < last)


@pytest.mark.parametrize("seed", range(20))
def test_any_translation_gets_each_copy_once_and_keeps_tag_pairs(seed):
    random = Random(seed)
    copies = ["%s", "{n}", "🍣", "<b>", "</b>", "<i>", "</i>", "<br>", "<x/>"]
    for _ in range(30):
        words = random.choices([*"abcdef", *copies], k=random.randrange(1, 16))
        translation = random.choices([*"ABCDXY", "%s"], k=random.randrange(8))
        result = insert_words(" ".join(words), " ".join(translation)).words
        for word in set(words) & set(copies):
            assert result.count(word) == words.count(word)
        assert list(filter(str.isupper, result)) == list(filter(str.isupper, translation))
        assert get_tag_pairs(result) == get_tag_pairs(words), words
