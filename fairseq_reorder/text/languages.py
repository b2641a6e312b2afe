"""Normalizes language codes, and detects the language by script if a code is unknown."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import islice

from fairseq_reorder.text import scripts

UNDETERMINED = "und"
UNSPACED_LANGUAGES = frozenset({"ja", "zh", "th", "lo", "km", "my"})

# ISO 639-1. Listed here so that the usual codes do not import langcodes.
_TWO_LETTER_CODES = frozenset(
    re.findall(
        r"\w+",
        """aa ab ae af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv
        cy da de dv dz ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr
        ht hu hy hz ia id ie ig ii ik io is it iu ja jv ka kg ki kj kk kl km kn ko kr ks ku kv kw
        ky la lb lg li ln lo lt lu lv mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl nn no nr nv
        ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr
        ss st su sv sw ta te tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi
        yo za zh zu""",
    )
)
# Country codes in common use, and languages that langcodes does not map to a two-letter code.
_ALIASES = {"jp": "ja", "cn": "zh", "yue": "zh", "lzh": "zh", "wuu": "zh", "fil": "tl"}
# File suffixes that are registered language codes by coincidence.
_ROLE_SUFFIXES = frozenset(
    {"src", "tgt", "trg", "tar", "dst", "ref", "hyp", "sys", "in", "inp", "out", "txt", "raw"}
    | {"tok", "bpe", "dev", "und", "mul", "mis", "zxx"}
)
_SCRIPT_BY_LANGUAGE = {
    "zh": scripts.HAN + scripts.KANA,
    "ko": scripts.HANGUL,
    "th": scripts.THAI,
    "lo": scripts.LAO,
    "km": scripts.KHMER,
    "my": scripts.MYANMAR,
}
_SAMPLE_LINE_COUNT, _SAMPLE_LINE_LENGTH = 200, 1000
_MIN_SCRIPT_FRACTION = 0.3  # Of all letters. Low, because Latin words have more letters each.
_MIN_KANA_FRACTION = 0.05  # Of Han and kana characters, for Japanese.


def normalize_language_code(code: str) -> str | None:
    """Return the two-letter form of a language code, or None if `code` names no language.

    `eng`, `pt-BR`, `kor_Hang` and `cmn` give `en`, `pt`, `ko` and `zh`. A language without a
    two-letter code keeps its three letters. `src`, `tgt` and `xx` give None.
    """
    subtag = re.split("[-_.@]", code.strip().lower())[0]
    subtag = _ALIASES.get(subtag, subtag)
    if subtag in _TWO_LETTER_CODES:
        return subtag
    if subtag in _ROLE_SUFFIXES or not re.fullmatch("[a-z]{2,3}", subtag):
        return None
    from langcodes import Language
    from langcodes.data_dicts import LIKELY_SUBTAGS

    language = Language.get(subtag).prefer_macrolanguage().language
    # Almost half of all three-letter strings are valid codes, so require that CLDR has data.
    return _ALIASES.get(language, language) if language and language in LIKELY_SUBTAGS else None


def resolve_language(code: str, sample_lines: Iterable[str]) -> str:
    """Return the normalized `code`, or the language that the script of `sample_lines` implies.

    The first 200 non-empty lines are read, and only if `code` names no language. The result is
    then `ja`, `zh`, `ko`, `th`, `lo`, `km` or `my`, or `und` for any other script.
    """
    return normalize_language_code(code) or _detect_language(sample_lines)


def _detect_language(lines: Iterable[str]) -> str:
    sample = islice(filter(str.strip, lines), _SAMPLE_LINE_COUNT)
    text = unicodedata.normalize("NFC", "".join(line[:_SAMPLE_LINE_LENGTH] for line in sample))
    letters = "".join(filter(str.isalpha, text))

    def count_letters(script: str) -> int:
        return len(re.findall(f"[{script}]", letters))

    count, language = max(
        (count_letters(script), language) for language, script in _SCRIPT_BY_LANGUAGE.items()
    )
    if count <= _MIN_SCRIPT_FRACTION * len(letters):
        return UNDETERMINED
    if language == "zh" and count_letters(scripts.KANA) > _MIN_KANA_FRACTION * count:
        return "ja"
    return language
