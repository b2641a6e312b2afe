"""Converts word similarities to link priors for the HMM, weighted by the encoder's reliability.

The similarities of aligned and of unaligned word pairs are modeled as Gaussians with one variance.
Their log-likelihood ratio is linear in the similarity, and is zero if the two means are equal, as
they are for a language that the encoder does not know.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_reorder.text.ragged import Ragged

# A separation is the distance between the two means, in standard deviations. The estimate is
# smoothed toward a typical value, because the HMM's links are unreliable in a tiny corpus.
_TYPICAL_SEPARATION = 4.0
_SEPARATION_PSEUDO_COUNT = 200
_MIN_DEVIATION = 0.05
_ENCODER_WEIGHT = 0.75  # The exponent of the likelihood ratio.
# Where the ratio is 1, from 0 at the unaligned mean to 1 at the aligned mean. The Gaussian model
# gives 0.5, but aligned function words have low similarities.
_THRESHOLD_FRACTION = 0.4
_PRIOR_FLOOR = 0.1  # Lets the translation table align words that the encoder does not know.
_MAX_LOG_PRIOR = 16.0  # Keeps the forward-backward algorithm within the range of float32.


class Calibration(NamedTuple):
    """The parameters of the link prior. The field names are stored as metadata keys."""

    scale: float
    threshold: float  # The similarity at which the likelihood ratio is 1.

    @classmethod
    def estimate(cls, similarities: Sequence[np.ndarray], links: Ragged) -> Calibration:
        """Fit the parameters to each pair's `similarities` and its `links` from the plain HMM."""
        cells = np.concatenate(similarities, axis=None)
        masks = [np.zeros(matrix.shape, bool) for matrix in similarities]
        for mask, row in zip(masks, links, strict=True):
            mask[*row.T] = True
        is_aligned = np.concatenate(masks, axis=None)
        aligned, unaligned = cells[is_aligned], cells[~is_aligned]
        mean, deviation = (unaligned.mean(), unaligned.std()) if len(unaligned) else (0, 0)
        deviation = max(deviation, _MIN_DEVIATION)
        total = (aligned - mean).sum() / deviation + _SEPARATION_PSEUDO_COUNT * _TYPICAL_SEPARATION
        separation = max(total / (len(aligned) + _SEPARATION_PSEUDO_COUNT), 0)
        return cls(
            scale=float(_ENCODER_WEIGHT * separation / deviation),
            threshold=float(mean + _THRESHOLD_FRACTION * separation * deviation),
        )

    def compute_priors(self, similarities: np.ndarray) -> np.ndarray:
        """Return the factor by which each similarity multiplies the score of its link."""
        log_ratios = self.scale * (similarities - self.threshold)
        return _PRIOR_FLOOR + np.exp(log_ratios.clip(max=_MAX_LOG_PRIOR))
