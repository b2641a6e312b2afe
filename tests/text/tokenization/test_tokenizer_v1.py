from random import Random

import pytest
from sacremoses import MosesTokenizer

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.tokenizer import Tokeniser


@pytest.mark.parametrize(
    ("language", "segmentation", "line", "tokens"),
    [
        ("en", "words", "It's Tom & AT&amp;T [4].", "It 's Tom & AT&amp;T [ 4 ] ."),
        ("de", "words", "Ja, ||| Wort@@ <unk> </s> <gap>.", "Ja , ||| Wort@@ <unk> </s> <gap> ."),
        ("cs", "words", "V roce 1990 „jich“ bylo 5.", "V roce 1990 „ jich “ bylo 5 ."),
        ("ja", "words", "私はNew Yorkに行った。", "私 は New York に 行っ た 。"),
        ("ja", "characters", "私はNew Yorkに<unk>。", "私 は New York に <unk> 。"),
        ("zh-CN", "words", "我们喜欢北京。", "我们 喜欢 北京 。"),
    ],
)
def test_tokenization_round_trips(language, segmentation, line, tokens):
    tokenizer = Tokeniser(language, segmentation, version=1)
    assert tokenizer.tokenise(line) == tokens.split()
    assert tokenizer.detokenise(tokens.split()) == line


@pytest.mark.parametrize("language", ["en", "fr", "de", "ko"])
def test_tokens_match_sacremoses(language):
    random, tokenizer, reference_tokenizer = (
        Random(1),
        Tokeniser(language, version=1),
        MosesTokenizer(language),
    )
    parts = [*"   ,.'`(-\x01asB1é한𝐀", "..", "Mr", "No", "word", "15"]
    for _ in range(2000):
        line = "".join(random.choices(parts, k=random.randint(0, 16)))
        assert tokenizer.tokenise(line) == reference_tokenizer.tokenize(line, escape=False), line


def test_a_combining_accent_stays_in_its_word():
    assert Tokeniser("de", version=1).tokenise("Ha\u0308user.") == ["Häuser", "."]


@pytest.mark.parametrize(
    ("language", "line", "expected"),
    [
        ("fr", "L’enfant à 10:30", "L ’ enfant à 10 : 30"),
        ("fra", "l'arbre", "l ' arbre"),
        ("en", "https://example.com/a_b %(num)d", "https : / / example.com / a _ b % ( num ) d"),
    ],
)
def test_tokens_match_release_0_3_0(language, line, expected):
    assert Tokeniser(language, version=1).tokenise(line) == expected.split()


def test_joiners_require_version_2():
    with pytest.raises(InputError, match="version=2"):
        Tokeniser("en", version=1).tokenize_with_joiners("a.")


def test_unknown_version_is_rejected():
    with pytest.raises(InputError, match="1 or 2, not 3"):
        Tokeniser("en", version=3)
