"""Detects user-supplied word alignments that index a different tokenization."""

from collections.abc import Sequence

from fairseq_reorder.data.settings import Settings
from fairseq_reorder.errors import InputError
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.tokenizer import get_cached_tokenizer

_SAMPLE_LINE_COUNT = 2000
_MIN_VOTE_COUNT = 3


def check_tokenizer_version(
    raw_sides: Sequence[list[str]],
    token_sides: Sequence[Ragged],
    links: Ragged,
    settings: Settings,
    path: str,
) -> None:
    """Raise `InputError` if `links` fit the version 1 tokens of `raw_sides`, not `token_sides`.

    The last token of a sentence is usually aligned. Each sentence whose token count differs between
    the versions votes for the version in which its highest index is the last token.
    """
    old_votes = new_votes = 0
    for side, suffix in enumerate((settings.source, settings.target)):
        tokenizer = get_cached_tokenizer(suffix, settings.segmentation, 1)
        for row, new_count in enumerate(token_sides[side].lengths[:_SAMPLE_LINE_COUNT].tolist()):
            if not len(links[row]):
                continue
            old_count = len(tokenizer.tokenise(raw_sides[side][row]))
            aligned_count = links[row][:, side].max() + 1
            if new_count < aligned_count <= old_count:  # Out of range in version 2 only.
                old_votes += _MIN_VOTE_COUNT
            elif old_count != new_count:
                old_votes += aligned_count == old_count
                new_votes += aligned_count == new_count
    if old_votes >= _MIN_VOTE_COUNT and old_votes > 2 * new_votes:
        raise InputError(
            f"{path} indexes the tokens of release 0.3.0, which differ from the current ones.\n"
            "Align the output of `fairseq-reorder tokenize` again, or pass the text that was "
            "aligned with --tokenized."
        )
