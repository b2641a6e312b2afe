"""The token boundaries of version 2 within text that has no white space and no protected span."""

import re
from collections.abc import Callable
from functools import cached_property

import regex

from fairseq_reorder.text.scripts import CJK, HAN, SOUTHEAST_ASIAN, UNSPACED
from fairseq_reorder.text.tokenization import segmenters
from fairseq_reorder.text.tokenization.joiners import ESCAPE, has_unspaced_script
from fairseq_reorder.text.tokenization.segmenters import Segmentation, Segmenter

_ELISION_LANGUAGES = frozenset({"fr", "it", "ca", "oc"})  # l’ arbre
_SUFFIX_LANGUAGES = frozenset({"tr", "az"})  # Ankara 'ya
_CLITIC = r"(?i:s|t|m|d|re|ve|ll)"  # After an apostrophe, in all other languages: it 's

_CJK_SEGMENTER_LOADERS: dict[str, Callable[[], Segmenter]] = {
    "ja": segmenters.load_japanese_segmenter,
    "zh": segmenters.load_chinese_segmenter,
}
# Characters that extend the preceding one: combining marks, format characters such as ZWJ and
# ZWNJ, skin tones, the Thai and Lao vowel AM, and half-width voicing marks.
_EXTENDER = r"[\p{M}\p{Cf}\U0001f3fb-\U0001f3ff\u0e33\u0eb3\uff9e\uff9f]"
_ENTITY = r"&\#?[A-Za-z0-9]{1,30};"
# A segmenter's boundary must be next to an unspaced script, because it gets no joiner. It must not
# precede an extender, or follow ZWNJ, ZWJ or the Khmer and Burmese signs that stack a consonant.
_INVALID_BOUNDARY = regex.compile(
    rf" (?:(?={_EXTENDER})|(?<=[\u200c\u200d\u17d2\u1039] )|(?<![{UNSPACED}] )(?![{UNSPACED}]))"
)
_SOUTHEAST_ASIAN_CHARACTER = re.compile(f"[{SOUTHEAST_ASIAN}]")
_CJK_CHARACTER = re.compile(f"[{CJK}]")
# Most Japanese and Chinese sentences are one run without extenders, and skip the slower patterns.
_PLAIN_CJK_RUN = re.compile(f"[0-9]*+(?!$)[0-9{HAN}ぁ-ゖァ-ヿ、。々〈-】〜！-～]++")
_NUMBER = re.compile("[0-9][0-9]")
_BOUNDARY_IN_NUMBER = re.compile(" (?=[0-9])(?<=[0-9] )")


class WordRules:
    """Splits off punctuation by one regular expression, and segments scripts without spaces."""

    def __init__(self, language: str, segmentation: Segmentation) -> None:
        self._language, self._segmentation = language, segmentation
        self._pattern = _compile_token_pattern(language)

    def split_text(self, text: str) -> list[str]:
        """Split `text` into tokens. A run of an unspaced script is one item, with spaces in it."""
        if segmented := self.segment_plain_run(text):
            return [segmented]
        items = self._pattern.findall(text)
        return list(map(self._segment_run, items)) if has_unspaced_script(text) else items

    def segment_plain_run(self, text: str) -> str | None:
        """Segment `text` if it has only common CJK characters and digits, else return None."""
        if not _PLAIN_CJK_RUN.fullmatch(text):
            return None
        segmented = self._cjk_segmenter(text)
        return _BOUNDARY_IN_NUMBER.sub("", segmented) if _NUMBER.search(text) else segmented

    def _segment_run(self, text: str) -> str:
        if segmented := self.segment_plain_run(text):
            return segmented
        if _SOUTHEAST_ASIAN_CHARACTER.search(text):
            return _INVALID_BOUNDARY.sub("", self._southeast_asian_segmenter(text))
        if _CJK_CHARACTER.search(text):
            return _INVALID_BOUNDARY.sub("", self._cjk_segmenter(text))
        return text

    @cached_property
    def _southeast_asian_segmenter(self) -> Segmenter:
        return " ".join if self._segmentation == "characters" else segmenters.load_icu_segmenter()

    @cached_property
    def _cjk_segmenter(self) -> Segmenter:
        if self._segmentation == "characters" or self._language not in _CJK_SEGMENTER_LOADERS:
            return " ".join
        return _CJK_SEGMENTER_LOADERS[self._language]()


def _compile_token_pattern(language: str) -> regex.Pattern[str]:
    letter = rf"[[\p{{L}}\p{{N}}]--[{SOUTHEAST_ASIAN}{CJK}]]"
    stem = f"{letter}[{letter}{_EXTENDER}]*+"
    clitic = f"{_CLITIC}(?![{letter}{_EXTENDER}])"
    if language in _ELISION_LANGUAGES:
        inner, final, initial = "(?!)", rf"(?<!\d)['’](?={letter})", "(?!)"
    elif language in _SUFFIX_LANGUAGES:
        inner, final, initial = "(?!)", "(?!)", rf"(?<=[{letter}\p{{M}}])['’]{stem}"
    else:
        inner, final, initial = f"['’](?!{clitic})", "(?!)", rf"(?<=[\w.]|^)['’]{clitic}"
    word = rf"""
        {stem}
        (?: (?: \.?[\-\u2010\u2011] | _++ | {inner} | {_ENTITY}
              | \.(?=[\p{{Cased}}\d])  # example.com, 3.14
              | (?<=\d)[,:\u066b\u066c](?=\d)  # 1,000 and 10:30
              | (?<=[lL])·(?=[lL]) | (?<=\p{{Hebrew}})["\u05f3\u05f4](?=\p{{Hebrew}})
            ) {stem}
        )*+
        (?: (?<=(?<!{letter})\p{{Cased}}{{1,2}}\.\p{{Cased}}{{1,2}}) \.(?!\.)  # U.S.
          | -(?!-) | {final} | \u0f0b  # The Tibetan syllable delimiter.
        )?
    """
    # Integers stay in a CJK run, because the segmenter needs them to recognize counters.
    run = rf"""
        (?: [0-9]*+ [{CJK}] [{CJK}{_EXTENDER}]*+ )++
        | [{SOUTHEAST_ASIAN}] [{SOUTHEAST_ASIAN}{_EXTENDER}]*+
    """
    symbol = rf"""
        {_ENTITY} | {ESCAPE}\d | [\U0001f1e6-\U0001f1ff]{{2}}  # A flag.
        | \.++ | -++ | _++ | \|++ | @++ | `++ | '' | .
    """
    unit = f"(?: {run} | {word} | {initial} | {symbol} ) {_EXTENDER}*+"
    joined = r"(?<=[\u200c\u200d]) (?=[\p{L}\p{N}\p{So}\p{Extended_Pictographic}])"
    return regex.compile(
        f"{_EXTENDER}* {unit} (?: {joined} {unit} )*+",
        regex.VERBOSE | regex.VERSION1 | regex.DOTALL,
    )
