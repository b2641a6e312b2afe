"""Implements `--print-alignment` over the tokens that the `S-` and `H-` lines print."""

from itertools import pairwise
from typing import Any

import torch
from fairseq.utils import strip_pad

from fairseq_reorder.data.symbols import EOS, PAD
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.dictionary import WordDictionary
from fairseq_reorder.plugins.generation.copying_generator import select_rows
from fairseq_reorder.plugins.generation.generators import (
    FairseqGenerator,
    FairseqHypothesis,
    compute_tag_mask,
)


class AlignmentGenerator:
    """Wraps a generator, and derives each hypothesis's `alignment` from its attention."""

    eos = EOS

    def __init__(
        self,
        generator: FairseqGenerator,
        source_dictionary: WordDictionary,
        target_dictionary: WordDictionary,
        *,
        is_soft: bool,
        scores_reference: bool,
    ) -> None:
        self._generator = generator
        self._source_dictionary, self._target_dictionary = source_dictionary, target_dictionary
        self._is_soft, self._scores_reference = is_soft, scores_reference

    def generate(
        self, models: Any, sample: dict[str, Any], **options: Any
    ) -> list[list[FairseqHypothesis]]:
        """Decode the sources of each length separately, so that no source is padded.

        An LSTM moves the padding to the other side, which would shift its attention.
        """
        sources = sample["net_input"]["src_tokens"]
        lengths = sources.ne(PAD).sum(1)
        results: list[list[FairseqHypothesis]] = [[] for _ in sources]
        for length in lengths.unique():
            rows = lengths.eq(length).nonzero().flatten()
            batch, batch_options = select_rows(sample, rows), select_rows(options, rows)
            unpadded = strip_pad(sources[rows], PAD).view(len(rows), -1)
            batch["net_input"]["src_tokens"] = unpadded
            beams = self._generator.generate(models, batch, **batch_options)
            for row, source, beam in zip(rows.tolist(), unpadded.cpu(), beams, strict=True):
                groups = _group_subwords(source, self._source_dictionary)
                for hypothesis in beam:
                    hypothesis["alignment"] = self._compute_alignment(source, groups, hypothesis)
                results[row] = beam
        return results

    def _compute_alignment(
        self, source: torch.Tensor, source_groups: torch.Tensor, hypothesis: FairseqHypothesis
    ) -> list[tuple[int, int]] | list[list[str]]:
        """Return (source index, target index) pairs, or a row of weights for each target token."""
        target, attention = hypothesis["tokens"].cpu(), hypothesis["attention"]
        if len(source) == 1 or len(target) == 1:  # Only EOS.
            return []
        if attention is None or not attention.numel():
            raise InputError("--print-alignment requires a model that returns its attention")
        attention = attention.float().cpu()
        attention = attention[: len(target)] if self._scores_reference else attention.T
        # A copied word may have been inserted after the search, without attention.
        copies = target[:, None].eq(source) & source.ge(len(self._source_dictionary))
        attention = torch.where(attention.any(1, keepdim=True), attention, copies.float())
        target_groups = _group_subwords(target, self._target_dictionary)
        weights = target_groups.T @ (attention + torch.finfo().tiny) @ source_groups
        weights /= weights.sum(1, keepdim=True)
        if self._is_soft:
            return [[f"{weight:.6f}" for weight in row] for row in weights.tolist()]
        weights[:, source_groups[compute_tag_mask(source)].any(0)] = -1
        is_word = ~target_groups[compute_tag_mask(target)].any(0)
        best = weights.argmax(1).tolist()
        return [(best[index], index) for index in is_word.nonzero().flatten().tolist()]


def _group_subwords(ids: torch.Tensor, dictionary: WordDictionary) -> torch.Tensor:
    """Return a (subwords, printed tokens) matrix of memberships, as 0 or 1."""
    prefixes = [dictionary.string(ids[:end]) for end in range(len(ids) + 1)]
    counts = [len(prefix.split()) for prefix in prefixes[1:]]
    is_printed = torch.tensor([before != after for before, after in pairwise(prefixes)])
    membership = torch.tensor(counts)[:, None] == torch.arange(1, counts[-1] + 1)
    return (membership & is_printed[:, None]).float()
