import subprocess
import sys
import unicodedata

import pytest

from fairseq_reorder.text.languages import normalize_language_code, resolve_language

CODES = {
    "en": "en eng EN en_US en-GB eng_Latn en_XX",
    "fr": "fra fre",
    "ko": "kor kor_Hang",
    "th": "tha",
    "pt": "pt-BR por",
    "zh": "zh-Hant zho-CN zho_Hans cmn chi cn yue",
    "ja": "jpn jp jpn_Jpan",
    "ar": "arb",
    "fa": "fas pes",
    "he": "iw heb",
    "tl": "tl tgl fil",
    "my": "mya",
    "ceb": "ceb",
}


@pytest.mark.parametrize(("expected", "codes"), CODES.items())
def test_codes_normalize_to_two_letters(expected, codes):
    assert set(map(normalize_language_code, codes.split())) == {expected}


@pytest.mark.parametrize(
    "suffix",
    ["src", "tgt", "trg", "xx", "source", "in", "out", "txt", "und", "l1", "", "-", "日本"],
)
def test_non_language_suffix_normalizes_to_none(suffix):
    assert normalize_language_code(suffix) is None


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("私はNew Yorkに行った。", "ja"),
        ("我们喜欢北京。", "zh"),
        ("나는 학생이다.", "ko"),
        (unicodedata.normalize("NFD", "나는 학생이다."), "ko"),
        ("ฉันกินข้าว", "th"),
        ("ຂ້ອຍກິນເຂົ້າ", "lo"),
        ("ខ្ញុំញ៉ាំបាយ", "km"),
        ("ကျွန်တော်ထမင်းစားတယ်", "my"),
        ("The name is written 番茶 in Japanese.", "und"),
        ("Привет", "und"),
        ("", "und"),
    ],
)
def test_script_detection_applies_only_to_unknown_codes(line, expected):
    assert resolve_language("src", ["", line]) == expected
    assert resolve_language("deu", [line]) == "de"


def test_two_letter_code_does_not_import_langcodes():
    program = (
        "import sys; from fairseq_reorder.text.languages import normalize_language_code as f; "
        "print(f('pt-BR'), 'langcodes' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "pt False\n"
