"""Read the input of rule-based preordering: trees, raw text or tokenized text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fairseq_reorder.errors import InputError

if TYPE_CHECKING:
    from fairseq_reorder.text.tokenizer import TokenizerVersion


def read_sentences(
    path: str, trees: bool, raw_language: str | None = None, tokenizer_version: TokenizerVersion = 2
) -> Iterator[list[str] | str]:
    """Yield the text of each tree if `trees` is set, otherwise the tokens of each line."""
    from fairseq_reorder.syntax.tree_reader import read_trees
    from fairseq_reorder.text.raw_text import read_raw_batches
    from fairseq_reorder.text.reader import read_blocks
    from fairseq_reorder.text.tokenizer import get_cached_tokenizer

    if trees and raw_language:
        raise InputError("--trees and --raw are mutually exclusive")
    if trees:
        yield from (text for _, text in read_trees(path))
    elif raw_language:
        for language, lines in read_raw_batches(path, raw_language, tokenizer_version):
            yield from map(
                get_cached_tokenizer(language, "words", tokenizer_version).tokenise, lines
            )
    else:
        for _, (lines,) in read_blocks(path, tokenized=1):
            yield from map(str.split, lines)
