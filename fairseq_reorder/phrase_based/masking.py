"""Replaces the words that a translation must copy by one token, in training and in decoding.

The tables then hold no URL or address, and learn where a copied word goes.
"""

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.text.markup import parse_tag
from fairseq_reorder.text.protected_spans import is_protected
from fairseq_reorder.text.tokenization.joiners import split_joiners

# Unicode noncharacters, which are reserved for internal use.
SPAN_MASK, TAG_MASK = "\ufdd0", "\ufdd1"


def mask_training_token(token: str, codec: Codec, lowercase: bool) -> str:
    """Return the form of `token` in the tables. With a spacing table, it may have joiner marks."""
    prefix, word, suffix = split_joiners(token) if codec.spacing else ("", token, "")
    if is_protected(word) and codec.is_copied(word):
        return TAG_MASK if parse_tag(word) else prefix + SPAN_MASK + suffix
    return token.lower() if lowercase else token
