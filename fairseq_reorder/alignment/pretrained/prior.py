"""The link prior of an aligner that uses a pretrained encoder, and its stored form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fairseq_reorder.alignment.hmm.batching import Batch, build_batches
from fairseq_reorder.alignment.hmm.word_forms import FormVocabularies
from fairseq_reorder.alignment.pretrained.calibration import Calibration
from fairseq_reorder.alignment.pretrained.reference import EncoderReference
from fairseq_reorder.alignment.pretrained.similarity import SentencePair, SimilarityScorer

_MEANS_ARRAY = "encoder.means"


@dataclass(eq=False)
class LinkPrior:
    """Attaches link priors to the batches of the HMM."""

    scorer: SimilarityScorer
    calibration: Calibration
    # The similarities of the pairs that were encoded in training. They are not stored.
    cache: dict[SentencePair, np.ndarray] = field(default_factory=dict)

    def build_batches(
        self,
        pairs: Sequence[SentencePair],
        vocabularies: FormVocabularies,
        *,
        grow: bool,
        encode: bool,
        threads: int | None,
    ) -> tuple[list[Batch], int, np.ndarray]:
        """Return the result of `build_batches`, and the index of each pair across the batches.

        The pairs in `cache` get priors, and with `encode` all others do.
        """
        new_pairs = [pair for pair in pairs if encode and pair not in self.cache]
        similarities = self.cache | self.scorer.score_pairs(new_pairs, threads)
        encoded = [pair for pair in pairs if pair in similarities]
        remaining = [pair for pair in pairs if pair not in similarities]
        priors = [self.calibration.compute_priors(similarities[pair]) for pair in encoded]
        batches, _ = build_batches(*split_sides(encoded), vocabularies, grow=grow, priors=priors)
        plain, too_long_count = build_batches(*split_sides(remaining), vocabularies, grow=grow)
        order = np.argsort([pair not in similarities for pair in pairs], kind="stable")
        return batches + plain, too_long_count, np.argsort(order)

    def export_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the metadata and the arrays that a model file stores."""
        assert self.scorer.means is not None
        metadata = {
            "encoder": self.scorer.reference._asdict(),
            "calibration": self.calibration._asdict(),
        }
        return metadata, {_MEANS_ARRAY: self.scorer.means}

    @classmethod
    def from_state(cls, metadata: dict[str, Any], arrays: dict[str, np.ndarray]) -> LinkPrior:
        """Invert `export_state`. Corrupt input raises `KeyError`, `TypeError` or `ValueError`."""
        reference = EncoderReference.from_json(metadata["encoder"])
        calibration = Calibration._make(map(float, Calibration(**metadata["calibration"])))
        means = arrays[_MEANS_ARRAY].astype(np.float32)
        if not np.isfinite(np.append(means, calibration)).all():
            raise ValueError("calibration")
        return cls(SimilarityScorer(reference, means), calibration)


def split_sides(pairs: Sequence[SentencePair]) -> tuple[list[str], list[str]]:
    """Return the source lines and the target lines of `pairs`."""
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
