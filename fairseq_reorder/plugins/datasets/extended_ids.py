"""Maps extended-vocabulary ids into a model's vocabulary. It does not import fairseq."""

import torch

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.data.symbols import PLACEHOLDER_IDS, UNK


def replace_extended_ids(codec: Codec, ids: torch.Tensor) -> torch.Tensor:
    """Replace extended-vocabulary ids: by a placeholder for a copied word, or else by UNK."""
    is_extended = ids >= codec.size
    if not (codec.spacing and codec.copied_words):
        return ids.masked_fill(is_extended, UNK)
    replacements = [
        PLACEHOLDER_IDS[0] if index in codec.copied_words else UNK
        for index in ids[is_extended].tolist()
    ]
    return ids.masked_scatter(is_extended, ids.new_tensor(replacements))
