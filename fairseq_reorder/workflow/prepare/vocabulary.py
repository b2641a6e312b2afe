"""The step of `prepare` that builds or reuses the dictionary and the subword model."""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from fairseq_reorder.data.codec import ASCII_PUNCTUATION
from fairseq_reorder.data.digests import compute_fingerprint
from fairseq_reorder.data.layout import DatasetLayout
from fairseq_reorder.data.manifest import Manifest
from fairseq_reorder.data.symbols import count_symbols
from fairseq_reorder.text.bpe import join_subwords
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.text.subwords.model import SubwordModel
from fairseq_reorder.text.tokenization.spacing import SpacingTable
from fairseq_reorder.text.writer import open_output

logger = logging.getLogger(__name__)

_UNKNOWN_EXAMPLE_COUNT = 10


class SubwordVocabulary(NamedTuple):
    """What binarization needs: the dictionary's symbols, a segmenter and the default spacing."""

    symbols: Iterable[str]
    split_word: Callable[[str], list[str]]
    spacing: SpacingTable
    is_reused: bool = False  # Whether training words can have subwords outside `symbols`.


def write_vocabulary(
    manifest: Manifest,
    layout: DatasetLayout,
    model: SubwordModel,
    counts: Mapping[str, int],
    spacing: SpacingTable,
) -> SubwordVocabulary:
    """Write `model`, `spacing` and the dictionary of word `counts`, and set the fingerprint."""
    lowercase = manifest.settings.lowercase
    segmenter = model.build_segmenter(lowercase)
    word_subwords = {word: segmenter.split(word) for word in counts}
    symbols = count_symbols(counts, word_subwords, layout.has_joiners)
    if layout.subword_model_path:
        with open_output(layout.subword_model_path) as file:
            file.write(model.content)
    for language in (layout.source, layout.target):
        with open_output(layout.get_dictionary_path(language)) as file:
            file.write_lines(f"{symbol} {count}" for symbol, count in symbols.items())
    if layout.has_joiners:
        with open_output(layout.spacing) as file:
            file.write_lines(spacing.lines)
    manifest.fingerprint = compute_fingerprint(
        [*model.get_fingerprint_lines(), *symbols, *spacing.lines]
    )
    logger.info("subwords: %s, %d symbols", model.type, len(symbols))
    restricted_segmenter = model.build_segmenter(lowercase, symbols)

    def split_word(word: str) -> list[str]:
        return word_subwords.pop(word, None) or restricted_segmenter.split(word)

    return SubwordVocabulary(symbols, split_word, spacing)


def copy_vocabulary(
    manifest: Manifest, layout: DatasetLayout, origin: DatasetLayout, counts: Mapping[str, int]
) -> SubwordVocabulary:
    """Copy the vocabulary files of `origin`, and record how many training tokens they lack."""
    for path in origin.vocabulary_paths:
        shutil.copyfile(path, layout.root / path.name)
    symbols = dict.fromkeys(origin.read_symbols(origin.source))
    segmenter = origin.read_subword_model().build_segmenter(manifest.settings.lowercase, symbols)

    def find_unknown(subwords: list[str]) -> list[str]:
        return [subword for subword in subwords if subword not in symbols]

    def split_word(word: str) -> list[str]:
        subwords = segmenter.split(word)
        if layout.has_joiners and find_unknown(subwords):  # As in `Codec.encode_word`.
            ascii_subwords = segmenter.split(word.translate(ASCII_PUNCTUATION))
            return subwords if find_unknown(ascii_subwords) else ascii_subwords
        return subwords

    unknown_counts: Counter[str] = Counter()
    for word, count in counts.items():
        unknown = find_unknown(split_word(word))
        manifest.unknown_token_count += count * bool(unknown)
        for subword in unknown:
            unknown_counts["".join(join_subwords([subword]))] += count
    logger.info("subwords: %d symbols from %s", len(symbols), origin.root)
    if unknown_counts:
        logger.warning(
            "%d of %d training tokens contain a symbol that the reused dictionary lacks. "
            "The most frequent of %d such symbols: %s",
            manifest.unknown_token_count,
            sum(counts.values()),
            len(unknown_counts),
            ", ".join(
                f"{symbol!r} ({count})"
                for symbol, count in unknown_counts.most_common(_UNKNOWN_EXAMPLE_COUNT)
            ),
        )
    spacing = SpacingTable(read_lines(origin.spacing) if origin.has_joiners else [])
    return SubwordVocabulary(symbols, split_word, spacing, is_reused=True)
