"""The format of fairseq's hypotheses. Importing this module does not load fairseq."""

from typing import Any

import torch

# A hypothesis as fairseq's generators return it, with the keys that `build_hypothesis` sets.
type FairseqHypothesis = dict[str, Any]

_EMPTY = torch.empty(0)


def build_hypothesis(
    tokens: torch.Tensor,
    positional_scores: torch.Tensor,
    score: torch.Tensor,
    attention: torch.Tensor = _EMPTY,
) -> FairseqHypothesis:
    """Return a hypothesis without an alignment. `attention` is (source length, target length)."""
    return {
        "tokens": tokens,
        "score": score,
        "positional_scores": positional_scores,
        "attention": attention,
        "alignment": _EMPTY,
    }


def sort_beam(beam: list[FairseqHypothesis]) -> None:
    """Sort `beam` in place by descending score. Ties keep their order."""
    beam.sort(key=lambda entry: -float(entry["score"]))
