import unicodedata
from itertools import pairwise

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.text.tokenization.joiners import (
    join_tokens,
    split_joiners,
    strip_joiners,
    unescape_text,
)
from fairseq_reorder.text.tokenizer import Tokeniser, get_cached_tokenizer

LANGUAGES = ["en", "fr", "tr", "ko", "ja", "zh", "th", "lo", "km", "my"]
FRAGMENTS = [
    *"   \t\xa0\u3000\0\x01\ufeff\u200b\u200c\u200d\u0301\u3099\ufe0f￭▁␣␛.,'’\"-()<>%{}@&;:/_1５as",
    *[
        "Mr",
        "U.S",
        "12",
        "私は",
        "北京",
        "。",
        "ｶﾞ",
        "한",
        "ฉันกิน",
        "ำ",
        "ກິນ",
        "ខ្ញុំ",
        "ကျွန်",
        "བོད་",
        "कि",
    ],
    *["👍", "🏽", "🇩", "𠮷", "%s", "{{ n }}", '<x id="1"/>', "http://a.b", "a@b.cd", "&amp;"],
]
lines = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=20).map("".join)


def normalize_line(line):
    return " ".join(unicodedata.normalize("NFC", line).split())


def get_tokenizer(language, segmentation="words"):
    return get_cached_tokenizer(language, segmentation, 2)


@pytest.mark.parametrize("language", LANGUAGES)
@given(line=lines, segmentation=st.sampled_from(["words", "characters"]))
def test_any_text_round_trips(language, line, segmentation):
    tokenizer = get_tokenizer(language, segmentation)
    marked, bare = tokenizer.tokenize_with_joiners(line), tokenizer.tokenise(line)
    assert join_tokens(marked) == normalize_line(line)
    assert strip_joiners(marked) == bare == " ".join(bare).split()
    assert [split_joiners(token)[1] for token in marked] == bare
    assert tokenizer.tokenise(unicodedata.normalize("NFD", line)) == bare
    assert "".join(tokenizer.detokenise(bare).split()) == "".join(normalize_line(line).split())


@pytest.mark.parametrize("language", ["en", "ja", "zh"])
@given(line=lines.map(lambda line: regex.sub(r"[\s\x1c-\x1f%<{@/]|www|WWW", "", line)))
def test_no_boundary_precedes_a_combining_mark_or_joiner(language, line):
    for left, right in pairwise(get_tokenizer(language).tokenise(line)):
        assert not regex.match(r"[\p{M}\u200c\u200d]", right)
        assert not (left[-1] in "\u200c\u200d" and right[0].isalpha())


def test_ntrex_round_trips(shared):
    paths = sorted((shared / "data/ntrex-sample").glob("*.txt"))
    assert paths
    for path in paths:
        tokenizer = get_tokenizer(path.stem)
        for line in read_lines(path):
            assert join_tokens(tokenizer.tokenize_with_joiners(line)) == normalize_line(line)


@pytest.mark.parametrize(
    ("language", "line", "expected"),
    [
        ("fr", "L’enfant voit l’arbre.", "L’￭ enfant voit l’￭ arbre ￭."),
        ("fra", "Il dit : « l'eau » !", "Il dit : « l'￭ eau » !"),
        ("tr", "Ankara'ya %50 gitti.", "Ankara ￭'ya %￭ 50 gitti ￭."),
        ("de", "Wie geht's am 3. Mai, z.B. „so“?", "Wie geht ￭'s am 3. Mai ￭, z.B. „￭ so ￭“ ￭?"),
        ("uk", "м'ясо", "м'ясо"),
        ("hi", "ठीक है।", "ठीक है ￭।"),
        ("ar", "نعم، شكرا", "نعم ￭، شكرا"),
        ("he", 'צה"ל', 'צה"ל'),
        ("fa", "می\u200cخواهم.", "می\u200cخواهم ￭."),
        ("si", "ශ්\u200dරී", "ශ්\u200dරී"),
        ("yo", "ọ̀rọ̀.", "ọ̀rọ̀ ￭."),
        ("kor_Hang", "나는 학생이다.", "나는 학생이다 ￭."),
        ("en", "Mr. O'Brien doesn’t, so do I.", "Mr. O'Brien doesn ￭’t ￭, so do I ￭."),
        ("en", "No. 5 is U.S.-made. No. Go.", "No. 5 is U.S.-made ￭. No ￭. Go ￭."),
        ("en", "At 10:30, 1,000 (3.14%)...", "At 10:30 ￭, 1,000 (￭ 3.14 ￭% ￭) ￭..."),
        ("en", "%s's file", "%s ￭'s file"),
        ("en", "AT&amp;T ||| [4] $5", "AT&amp;T ||| [￭ 4 ￭] $￭ 5"),
        ("en", '<b>Hi</b> "%s"', '<b>￭ Hi ￭</b> "￭ %s ￭"'),
        ("en", "👨\u200d👩\u200d👧 👍🏽 🇩🇪 1️⃣", "👨\u200d👩\u200d👧 👍🏽 🇩🇪 1️⃣"),
        ("ja", "私はNew Yorkに3.14回行った。", "私 は New York に 3.14 回 行っ た 。"),
        ("ja", "第15代将軍", "第 15 代 将軍"),
        ("zh-CN", "我们喜欢Łódź。", "我们 喜欢 Łódź 。"),
        ("tha", "ฉันกินข้าว 2 จาน", "ฉัน กิน ข้าว ▁2 ▁จาน"),
        ("lo", "ຂ້ອຍກິນເຂົ້າ", "ຂ້ອຍ ກິນເຂົ້າ"),
        ("km", "ខ្ញុំទៅផ្សារ។", "ខ្ញុំ ទៅ ផ្សារ ។"),
        ("my", "ထမင်းစားတယ်။", "ထမင်းစား တယ် ။"),
    ],
)
def test_tokens_joiners_and_heuristic_detokenization(language, line, expected):
    tokenizer = get_tokenizer(language)
    assert tokenizer.tokenize_with_joiners(line) == expected.split()
    assert tokenizer.detokenise(tokenizer.tokenise(line)) == line


@pytest.mark.parametrize(
    ("language", "line", "expected"),
    [
        ("ja", "私は1600年にNew Yorkへ", "私 は 1600 年 に New York へ"),
        ("ja", "葛\U000e0100城ｶﾞｽ", "葛\U000e0100 城 ｶﾞ ｽ"),
        ("th", "กินน้ำ", "กิ น น้ำ"),
    ],
)
def test_character_segmentation_keeps_grapheme_clusters(language, line, expected):
    assert get_tokenizer(language, "characters").tokenise(line) == expected.split()


def test_reserved_characters_are_escaped():
    line = "￭ ▁ ␣ ␛ \0 \ufeff"
    tokens = get_tokenizer("en").tokenise(line)
    assert tokens == ["␛1", "␛2", "␛3", "␛4", "␛0", "␛5"]
    assert unescape_text(" ".join(tokens)) == line


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [("￭a b￭", "a b"), ("a ￭ b", "ab"), ("a￭ ￭b", "ab"), ("a ▁ b", "a b"), ("▁私 ▁ は", "私 は")],
)
def test_join_tokens_accepts_misplaced_marks(tokens, expected):
    assert join_tokens(tokens.split()) == expected


def test_default_version_is_2():
    assert Tokeniser("en").tokenise("at 10:30") == ["at", "10:30"]
