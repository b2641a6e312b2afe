"""A beam search whose output, without tags, is always a permutation of the input's words.

It selects source positions instead of dictionary entries, so it also copies unknown subwords.
fairseq's search is unsuitable, because it fails if the beam size exceeds the number of outputs.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch

from fairseq_reorder.data.symbols import EOS, PAD, UNK
from fairseq_reorder.plugins.generation.hypotheses import FairseqHypothesis, build_hypothesis
from fairseq_reorder.plugins.generation.incremental_decoder import (
    BeamDecoder,
    TransformerDecoder,
    select_unfinished,
)
from fairseq_reorder.plugins.generation.transformer_weights import TransformerWeights
from fairseq_reorder.streams.tags import StreamKind

if TYPE_CHECKING:
    from fairseq.models import BaseFairseqModel

# Without a limit, low-scoring hypotheses repeat tags indefinitely. The longest OSM sequence is a
# gap, a jump forward, a jump back and a gap.
_MAX_CONSECUTIVE_TAGS = {"osm": 4, "lexreo": 1, "lex": 0}
_MIN_LOG_PROBABILITY = -1e4  # Finite, so that an allowed choice always beats a forbidden one.


class PermutationDictionary(Protocol):
    """The part of `StreamDictionary` that the search uses."""

    def get_tag_ids(self, kind: StreamKind) -> list[int]:
        """Return the ids of the tags that the stream `kind` uses."""
        ...

    def find_word_continuations(self, ids: np.ndarray) -> np.ndarray:
        """Return a mask of the `ids`, padded sentences, that are non-final subwords."""
        ...

    def replace_extended_ids(self, ids: torch.Tensor) -> torch.Tensor:
        """Replace the ids that are not in the model's vocabulary."""
        ...


class PermutationGenerator:
    """A fairseq generator that is constrained to permutations of the source words, plus tags.

    If `models` are `TransformerWeights`, the search does not import fairseq.
    """

    eos = EOS

    def __init__(
        self,
        models: Sequence[BaseFairseqModel] | Sequence[TransformerWeights],
        dictionary: PermutationDictionary,
        stream: StreamKind,
        beam: int,
        length_penalty: float,
    ) -> None:
        self._models: list[Any] = list(models)
        for model in models:
            if not isinstance(model, TransformerWeights):
                model.eval()  # It returns None after `make_generation_fast_`.
        self._max_length = min(model.max_decoder_positions() for model in models)
        self._dictionary = dictionary
        self._tags = dictionary.get_tag_ids(stream)
        self._max_consecutive_tags = _MAX_CONSECUTIVE_TAGS[stream]
        self._beam_size = beam
        self._length_penalty = length_penalty

    @torch.no_grad()
    def generate(
        self, models: Any, sample: dict[str, Any], **kwargs: Any
    ) -> list[list[FairseqHypothesis]]:
        """Return the beam of each sentence in `sample`, best first.

        In the shape comments, B is the number of unfinished sentences, K the beam size, and C the
        number of choices.
        """
        source = sample["net_input"]["src_tokens"]
        (batch, source_length), beam, device = source.shape, self._beam_size, source.device
        # The choices are the source positions, then the tags, then EOS.
        special_ids = torch.tensor([*self._tags, EOS], device=device).expand(batch, -1)
        choices = torch.cat([source, special_ids], 1)  # (B, C)
        choice_ids = self._dictionary.replace_extended_ids(choices)
        choice_count = choices.size(1)
        decoder = self._build_decoder(choice_ids[:, :source_length])
        continues, starts, duplicates = (tensor.to(device) for tensor in self._find_words(source))
        # An empty line stays empty.
        max_tags = (self._max_length - source.ne(PAD).sum(1)) * starts.any(1)

        sentences = torch.arange(batch, device=device)
        unused_words = starts[:, None].expand(-1, beam, -1)
        remaining_tags = max_tags[:, None].expand(-1, beam)
        consecutive_tags = torch.zeros_like(remaining_tags)
        next_subword = torch.full_like(remaining_tags, -1)  # The forced position inside a word.
        last_ids = torch.full_like(remaining_tags, EOS)
        tokens = source.new_empty(batch, beam, 0)
        scores = torch.zeros(batch, beam, 1, device=device)  # Cumulative, (B, K, steps + 1).
        scores[:, 1:] = -math.inf
        finished = scores[..., 0].isinf()
        positions = torch.arange(source_length, device=device)
        results: dict[int, list[FairseqHypothesis]] = {}

        while len(sentences):
            between_words = (next_subword < 0)[..., None]
            # Allow only the first unused duplicate of a word, to keep hypotheses distinct.
            is_repeated = unused_words.take_along_dim(duplicates[:, None], 2)
            allowed_words = unused_words & ~(is_repeated & (duplicates != positions)[:, None])
            may_tag = (remaining_tags > 0) & (consecutive_tags < self._max_consecutive_tags)
            allowed = torch.cat(
                [
                    torch.where(between_words, allowed_words, positions == next_subword[..., None]),
                    (between_words & may_tag[..., None]).expand(-1, -1, len(self._tags)),
                    between_words & ~unused_words.any(2, keepdim=True),
                ],
                2,
            )
            step_scores = _score_choices(decoder, last_ids, ~finished, choice_ids)
            step_scores.masked_fill_(~allowed | finished[..., None], -math.inf)
            step_scores[..., -1].masked_fill_(finished, 0)
            totals, best = (scores[..., -1:] + step_scores).flatten(1).topk(beam)
            finished = (best % choice_count == choice_count - 1) | totals.isinf()
            parents, choice = best // choice_count, best % choice_count
            rows = torch.arange(len(sentences), device=device)[:, None]
            tokens = torch.cat([tokens[rows, parents], choices.gather(1, choice)[..., None]], 2)
            scores = torch.cat([scores[rows, parents], totals[..., None]], 2)

            kept = None
            if (is_done := finished.all(1)).any():
                beams = self._rank_hypotheses(tokens[is_done].cpu(), scores[is_done].cpu())
                results.update(zip(sentences[is_done].tolist(), beams, strict=True))
                kept = select_unfinished(is_done)
                rows, sentences, finished = kept[:, None], sentences[kept], finished[kept]
                parents, choice, tokens, scores = (
                    x[kept] for x in (parents, choice, tokens, scores)
                )
                choices, choice_ids = choices[kept], choice_ids[kept]
                continues, duplicates = continues[kept], duplicates[kept]
            if len(sentences):
                decoder.reorder_beams(parents, kept)
            chosen, is_tag = positions == choice[..., None], choice >= source_length
            unused_words = unused_words[rows, parents] & ~chosen
            next_subword = torch.where((continues[:, None] & chosen).any(2), choice + 1, -1)
            remaining_tags = remaining_tags[rows, parents] - is_tag.long()
            consecutive_tags = torch.where(is_tag, consecutive_tags[rows, parents] + 1, 0)
            last_ids = choice_ids.gather(1, choice)
        return [results[sentence] for sentence in range(batch)]

    def _build_decoder(self, source: torch.Tensor) -> BeamDecoder:
        if isinstance(self._models[0], TransformerWeights):
            return TransformerDecoder(self._models, source, self._beam_size)
        from fairseq_reorder.plugins.generation.fairseq_decoder import build_decoder

        return build_decoder(self._models, source, self._beam_size)

    def _find_words(self, source: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return a mask of word-internal subwords, a mask of word starts, and duplicate positions.

        The last holds the start of the previous identical word, or else the position itself.
        """
        continues = self._dictionary.find_word_continuations(source.cpu().numpy())
        starts = torch.zeros(source.shape, dtype=torch.bool).numpy()
        duplicates = torch.arange(source.size(1)).repeat(len(source), 1).numpy()
        for row, subwords in enumerate(source.tolist()):
            last_starts: dict[tuple[int, ...], int] = {}
            start = 0
            for position, subword in enumerate(subwords):
                if continues[row, position]:
                    continue
                if subword not in (PAD, EOS):
                    word = tuple(subwords[start : position + 1])
                    starts[row, start] = True
                    duplicates[row, start] = last_starts.get(word, start)
                    last_starts[word] = start
                start = position + 1
        return torch.from_numpy(continues), torch.from_numpy(starts), torch.from_numpy(duplicates)

    def _rank_hypotheses(
        self, tokens: torch.Tensor, scores: torch.Tensor
    ) -> list[list[FairseqHypothesis]]:
        tokens, scores = tokens.flatten(0, 1), scores.flatten(0, 1)
        lengths = tokens.eq(EOS).int().argmax(1) + 1
        normalized = scores[:, -1] / lengths**self._length_penalty
        step_scores = scores.diff(dim=1)
        is_valid = normalized.isfinite().tolist()
        order = normalized.view(-1, self._beam_size).argsort(dim=1, descending=True, stable=True)
        rows = order + torch.arange(0, len(tokens), self._beam_size)[:, None]
        ends = lengths.tolist()
        return [
            [
                build_hypothesis(
                    tokens[row, : ends[row]], step_scores[row, : ends[row]], normalized[row]
                )
                for row in ranked
                if is_valid[row]
            ]
            for ranked in rows.tolist()
        ]


def _score_choices(
    decoder: BeamDecoder, last_ids: torch.Tensor, is_active: torch.Tensor, choice_ids: torch.Tensor
) -> torch.Tensor:
    """Run one step on `last_ids`, (B, K), and return the scores of `choice_ids`, as (B, K, C).

    Hypotheses outside the mask `is_active` get zeros.
    """
    ids = choice_ids[is_active.nonzero()[:, 0]]
    has_unknown = ids.eq(UNK).any(1)
    chunks = []
    for chunk, lprobs in decoder.run_step(last_ids, is_active):
        if len(rows := has_unknown[chunk].nonzero().flatten()):
            # <unk> is rarely a training target, so add the probability of all non-source tokens.
            other_lprobs = lprobs[rows].scatter_(1, ids[chunk][rows], -math.inf)
            lprobs[rows, UNK] = other_lprobs.logsumexp(1).logaddexp(lprobs[rows, UNK])
        chunks.append(lprobs.gather(1, ids[chunk]))
    scores = chunks[0].new_zeros(*is_active.shape, ids.size(1))
    scores[is_active] = torch.cat(chunks)
    return scores.nan_to_num_(_MIN_LOG_PROBABILITY).clamp_(_MIN_LOG_PROBABILITY)
