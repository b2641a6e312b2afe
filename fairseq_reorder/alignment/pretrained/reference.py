"""Identifies a pretrained encoder. Importing this module loads neither torch nor transformers."""

from typing import Any, NamedTuple

RECOMMENDED_ENCODER = "sentence-transformers/LaBSE"
DEFAULT_ENCODER_PAIRS = 20_000  # A larger corpus is sampled.


class EncoderReference(NamedTuple):
    """The encoder of a stored model. The field names are stored as metadata keys."""

    name: str  # A Hugging Face Hub name, or the absolute path of a directory.
    revision: str | None = None  # The Hub commit, or the SHA-256 digest of a directory's files.
    layer: int | None = None  # The layer whose output is used, counted from 1.

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> EncoderReference:
        """Invert `_asdict`. Raises `TypeError` or `ValueError` if `stored` is corrupt."""
        name, revision, layer = cls(**stored)
        return cls(str(name), str(revision), int(str(layer)))
