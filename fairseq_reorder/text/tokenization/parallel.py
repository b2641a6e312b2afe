"""Tokenizes lines in a process pool."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import batched, chain

from fairseq_reorder.text.tokenizer import Segmentation, TokenizerVersion, get_cached_tokenizer

_LINES_PER_TASK = 250


def tokenize_lines(
    pool: Executor,
    lines: list[str],
    language: str,
    segmentation: Segmentation,
    version: TokenizerVersion = 2,
) -> Iterator[str]:
    """Submit `lines` to `pool` immediately, and return an iterator of tokenized lines.

    The tokens of `version` 2 have joiner marks.
    """
    batches = batched(lines, _LINES_PER_TASK, strict=False)
    tokenize_batch = partial(_tokenize_batch, language, segmentation, version)
    return chain.from_iterable(pool.map(tokenize_batch, batches))


def _tokenize_batch(
    language: str, segmentation: Segmentation, version: TokenizerVersion, lines: Sequence[str]
) -> list[str]:
    tokenizer = get_cached_tokenizer(language, segmentation, version)
    tokenize = tokenizer.tokenize_with_joiners if version == 2 else tokenizer.tokenise
    return [" ".join(tokenize(line)) for line in lines]
