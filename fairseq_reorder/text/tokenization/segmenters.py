"""Word segmenters for scripts without spaces. Each returns its input with spaces inserted."""

import logging
import os
from collections.abc import Callable
from functools import cache
from typing import Literal

from fairseq_reorder.errors import MissingExtraError
from fairseq_reorder.runtime.cache_directory import find_cache_directory

Segmentation = Literal["words", "characters"]
Segmenter = Callable[[str], str]


def load_japanese_segmenter() -> Segmenter:
    """Load MeCab with unidic-lite. Raises `MissingExtraError` without the `ja` extra."""
    try:
        import fugashi
        import unidic_lite
    except ImportError:
        raise MissingExtraError("Segmenting Japanese into words", "ja") from None
    # The path is explicit, so that another installed dictionary cannot change the segmentation.
    directory = unidic_lite.DICDIR
    return fugashi.GenericTagger(f'-Owakati -r "{directory}/mecabrc" -d "{directory}"').parse


@cache
def load_chinese_segmenter() -> Segmenter:
    """Load jieba. Raises `MissingExtraError` without the `zh` extra."""
    try:
        import jieba
    except ImportError:
        raise MissingExtraError("Segmenting Chinese into words", "zh") from None
    jieba.setLogLevel(logging.CRITICAL)  # A failure to write its cache is logged as an error.
    segmenter = jieba.Tokenizer()
    # By default all users share one cache file in /tmp. Without a directory there is no cache.
    segmenter.tmp_dir = find_cache_directory() or os.devnull
    return lambda text: " ".join(segmenter.cut(text))


@cache
def load_icu_segmenter() -> Segmenter:
    """Load ICU's word breaker, which has dictionaries for Thai, Lao, Khmer and Burmese."""
    from icu4py.breakers import WordBreaker

    return lambda text: " ".join(WordBreaker(text, "und"))
