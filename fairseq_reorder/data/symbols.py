"""The joint dictionary of both languages and all tags, and its reserved ids."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from fairseq_reorder.data.manifest import MAX_JUMP_DEPTH
from fairseq_reorder.streams.tags import get_tag_tokens
from fairseq_reorder.text.bpe import JOINER
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.tokenization import joiners

# fairseq assigns the first ids to four special symbols, which the dictionary file omits.
BOS, PAD, EOS, UNK = range(4)
UNK_INSIDE_WORD = 4  # Keeps the word boundaries of text with unknown characters.
TAG_IDS = range(5, 5 + len(get_tag_tokens(MAX_JUMP_DEPTH)))
_RESERVED = ["<unk>" + JOINER, *get_tag_tokens(MAX_JUMP_DEPTH)]
# A dataset of raw text also has these. A spacing mark is the first subword of a target word whose
# left boundary differs from the default. No bare token contains their characters.
JOIN_ID, SPACE_ID = TAG_IDS.stop, TAG_IDS.stop + 1
PLACEHOLDER_IDS = range(SPACE_ID + 1, SPACE_ID + 5)
_RESERVED_FOR_RAW_TEXT = [
    joiners.JOINER + JOINER,
    joiners.SPACER + JOINER,
    *(f"{joiners.JOINER}copy{number}" for number in range(len(PLACEHOLDER_IDS))),
]


def count_symbols(
    word_counts: Mapping[str, int], word_subwords: Mapping[str, list[str]], has_joiners: bool
) -> dict[str, int]:
    """Return the dictionary entries: the reserved symbols, then subwords by descending count."""
    subword_counts: Counter[str] = Counter()
    for word, count in word_counts.items():
        for subword in word_subwords[word]:
            subword_counts[subword] += count
    ranked = sorted(subword_counts.items(), key=lambda entry: (-entry[1], entry[0]))
    reserved = _RESERVED + (_RESERVED_FOR_RAW_TEXT if has_joiners else [])
    return dict.fromkeys(reserved, 1) | dict(ranked)


def assign_symbol_ids(symbols: Iterable[str]) -> dict[str, int]:
    """Map the `symbols` of a dictionary file to their ids, which follow fairseq's special ids."""
    return {symbol: index for index, symbol in enumerate(symbols, UNK + 1)}


def get_subword_id(subword: str, ids: Mapping[str, int]) -> int:
    """Return the id of `subword`, or else the unknown id for a final or non-final subword."""
    return ids.get(subword, UNK_INSIDE_WORD if subword.endswith(JOINER) else UNK)


def expand_to_subword_ids(
    stream: Ragged, word_subword_ids: Ragged, tag_ids: range = TAG_IDS
) -> Ragged:
    """Convert rows of word ids and negative tag ids to rows of dictionary ids that end in EOS."""
    word_count = len(word_subword_ids)
    special_ids = np.array([EOS, *tag_ids], np.int32)
    table = Ragged.concatenate(
        [word_subword_ids, Ragged(special_ids, np.arange(len(special_ids) + 1))]
    )
    rows = np.where(
        stream.values < 0, word_count + np.minimum(-stream.values, len(TAG_IDS)), stream.values
    )
    terminated_rows = np.insert(rows, stream.offsets[1:], word_count)
    return Ragged(terminated_rows, stream.offsets + np.arange(len(stream.offsets))).expand(table)
