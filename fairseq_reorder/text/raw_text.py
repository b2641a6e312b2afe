"""Reading and converting raw text for the commands that take a `--language` code."""

from collections.abc import Iterator

from fairseq_reorder.text.languages import resolve_language
from fairseq_reorder.text.reader import StrPath, read_sentence_batches
from fairseq_reorder.text.tokenization.joiners import join_tokens
from fairseq_reorder.text.tokenizer import Segmentation, TokenizerVersion, get_cached_tokenizer


def read_raw_batches(
    path: StrPath, language_code: str, tokenizer_version: TokenizerVersion
) -> Iterator[tuple[str, list[str]]]:
    """Yield `(language, lines)` for each batch of `path`. The language is the same for all.

    If `language_code` names no language, the script of the first batch decides. Tokenizer
    version 1 gets `language_code` unchanged, as in release 0.3.0.
    """
    language = language_code if tokenizer_version == 1 else None
    for lines in read_sentence_batches(path):
        language = language or resolve_language(language_code, lines)
        yield language, lines


def convert_line(
    language: str,
    segmentation: Segmentation,
    version: TokenizerVersion,
    joiners: bool,
    undo: bool,
    line: str,
) -> str:
    """Tokenize `line`, or detokenize it if `undo`. With `joiners` the tokens have joiner marks."""
    tokenizer = get_cached_tokenizer(language, segmentation, version)
    if undo:
        return (join_tokens if joiners else tokenizer.detokenise)(line.split())
    return " ".join((tokenizer.tokenize_with_joiners if joiners else tokenizer.tokenise)(line))
