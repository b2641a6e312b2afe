"""fairseq's beam search on the optimized decoder, with the same hypotheses and scores.

Shapes: B sentences, K hypotheses for each sentence, S source positions, V vocabulary entries.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from fairseq.search import BeamSearch
from fairseq.sequence_generator import SequenceGenerator
from torch import Tensor

from fairseq_reorder.plugins.generation.fairseq_decoder import extract_weights
from fairseq_reorder.plugins.generation.hypotheses import (
    FairseqHypothesis,
    build_hypothesis,
)
from fairseq_reorder.plugins.generation.incremental_decoder import (
    TransformerDecoder,
    select_unfinished,
)
from fairseq_reorder.plugins.generation.transformer_weights import VOCABULARY_BLOCK_SIZE

# Masks log-probabilities (B, K, V) in place, given the step and the previous tokens (B, K).
type ScoreMask = Callable[[int, Tensor, Tensor], None]


def install_optimized_search(generator: Any, mask_scores: ScoreMask | None = None) -> None:
    """Make fairseq's `generator` use `TransformerDecoder` whenever that gives the same result.

    Other search strategies, n-gram blocking, prefixes, language models and other architectures
    still use fairseq's search. `mask_scores` applies only to the optimized search.
    """
    if not _is_plain_beam_search(generator):
        return
    original_generate = generator.generate

    @torch.no_grad()
    def generate(
        models: Any, sample: dict[str, Any], **options: Any
    ) -> list[list[FairseqHypothesis]]:
        has_options = any(value is not None for value in options.values())
        # The weights are read for each batch, since they change between validations.
        if has_options or not (weights := extract_weights(generator.model.models)):
            return original_generate(models, sample, **options)
        source = sample["net_input"]["src_tokens"]
        decoder = TransformerDecoder(
            weights,
            source,
            generator.beam_size,
            temperature=generator.temperature,
            needs_attention=True,
        )
        return _BeamSearch(generator, mask_scores, decoder, source).run()

    generator.generate = generate


def _is_plain_beam_search(generator: Any) -> bool:
    return (
        type(generator) is SequenceGenerator
        and type(generator.search) is BeamSearch
        and generator.repeat_ngram_blocker is None
        and generator.lm_model is None
        and generator.token_indices_to_suppress is None
        and not generator.match_source_len
        and generator.vocab_size > 2 * generator.beam_size
    )


class _Step(NamedTuple):
    """The hypotheses that end with one step. Each tensor has one row for each of them."""

    parents: Tensor  # Rows of the previous step.
    tokens: Tensor
    scores: Tensor  # Cumulative.
    attention: Tensor


class _BeamSearch:
    """The search of one batch, with the settings of `generator`."""

    def __init__(
        self,
        generator: SequenceGenerator,
        mask_scores: ScoreMask | None,
        decoder: TransformerDecoder,
        source: Tensor,
    ) -> None:
        self._generator, self._mask_scores, self._decoder = generator, mask_scores, decoder
        self._source = source
        length_limit = int(generator.max_len_a * source.size(1) + generator.max_len_b)
        self._max_length = min(length_limit, generator.max_len - 1)
        self._steps: list[_Step] = []
        # For each step, the sentence indices and the last step of its finished hypotheses.
        self._finished: list[tuple[Tensor, _Step]] = []

    def run(self) -> list[list[FairseqHypothesis]]:
        """Return the beam of each sentence, best first."""
        beam_size, eos = self._generator.beam_size, self._generator.eos
        sentences = torch.arange(len(self._source), device=self._source.device)
        finished_counts = torch.zeros_like(sentences)
        tokens = torch.full_like(sentences, eos)[:, None]
        scores = torch.zeros_like(tokens, dtype=torch.float32)
        for step in range(self._max_length + 1):
            width = tokens.size(1)
            scores, parents, tokens = self._find_candidates(step, tokens, scores)
            attention = self._decoder.get_attention().flatten(0, 1)
            rows = parents + width * torch.arange(len(parents), device=parents.device)[:, None]

            is_eos = tokens.eq(eos) & scores.ne(-math.inf)
            ends = is_eos[:, :beam_size]
            ends = ends & (finished_counts[:, None] + ends.cumsum(1) <= beam_size)
            finished_counts += ends.sum(1)
            ended = ends.nonzero(as_tuple=True)
            last_step = _Step(rows[ended], tokens[ended], scores[ended], attention[rows[ended]])
            self._finished.append((sentences[ended[0]], last_step))

            is_finished = finished_counts == beam_size
            finished_count = int(is_finished.sum())
            if finished_count == len(sentences) or step == self._max_length:
                break
            # At most K of the 2K candidates end, so the best K of the others continue.
            columns = is_eos.byte().argsort(dim=1, stable=True)[:, :beam_size]
            kept = select_unfinished(is_finished) if finished_count else None
            scores, parents, tokens, rows = (
                values.gather(1, columns)[slice(None) if kept is None else kept]
                for values in (scores, parents, tokens, rows)
            )
            if kept is not None:
                sentences, finished_counts = sentences[kept], finished_counts[kept]
            self._decoder.reorder_beams(parents, kept)
            rows = rows.flatten()
            self._steps.append(_Step(rows, tokens.flatten(), scores.flatten(), attention[rows]))
        return self._collect_hypotheses()

    def _find_candidates(self, step: int, tokens: Tensor, scores: Tensor) -> list[Tensor]:
        """Return the scores, parents and tokens of each sentence's best 2K continuations."""
        chunks = []
        for chunk, lprobs in self._decoder.run_step(tokens):
            self._apply_constraints(step, lprobs, tokens[chunk])
            chunks.append(find_top_scores(lprobs, scores[chunk], 2 * self._generator.beam_size))
        scores, parents, tokens = map(torch.cat, zip(*chunks, strict=True))
        # A candidate with a score of minus infinity may be in the padding of the vocabulary.
        return [scores, parents, tokens.clamp_(max=self._generator.vocab_size - 1)]

    def _apply_constraints(self, step: int, lprobs: Tensor, tokens: Tensor) -> None:
        generator = self._generator
        lprobs[..., generator.pad] = -math.inf
        if generator.unk_penalty:
            lprobs[..., generator.unk] -= generator.unk_penalty
        if step >= self._max_length:
            lprobs[..., : generator.eos] = lprobs[..., generator.eos + 1 :] = -math.inf
        if step < generator.min_len:
            lprobs[..., generator.eos] = -math.inf
        if self._mask_scores:
            self._mask_scores(step, lprobs, tokens)

    def _collect_hypotheses(self) -> list[list[FairseqHypothesis]]:
        """Follow the back pointers of all finished hypotheses together, longest first."""
        sentences = torch.cat([indices for indices, _ in reversed(self._finished)]).tolist()
        max_length = len(self._finished)
        tokens = self._source.new_empty(len(sentences), max_length)
        scores = torch.zeros_like(tokens, dtype=torch.float32)
        attention = scores.new_empty(*scores.shape, self._source.size(1))
        rows, lengths = tokens.new_empty(0), []
        for position in reversed(range(max_length)):
            step = self._finished[position][1]
            lengths += [position + 1] * len(step.tokens)
            if len(rows):
                pairs = zip(self._steps[position], step, strict=True)
                step = _Step(*(torch.cat([active[rows], ended]) for active, ended in pairs))
            rows, count = step.parents, len(step.parents)
            tokens[:count, position], scores[:count, position] = step.tokens, step.scores
            attention[:count, position] = step.attention

        length_tensor = tokens.new_tensor(lengths)
        totals = scores.gather(1, length_tensor[:, None] - 1).flatten()
        if self._generator.normalize_scores:
            totals /= length_tensor.double() ** self._generator.len_penalty
        scores, attention = scores.diff(prepend=scores.new_zeros(len(scores), 1)), attention.mT
        beams: list[list[FairseqHypothesis]] = [[] for _ in self._source]
        total_values = totals.tolist()
        for row in sorted(range(len(lengths)), key=lambda row: (-total_values[row], lengths[row])):
            end = lengths[row]
            beams[sentences[row]].append(
                build_hypothesis(
                    tokens[row, :end], scores[row, :end], totals[row], attention[row, :, :end]
                )
            )
        return beams


def find_top_scores(lprobs: Tensor, scores: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the `count` largest sums of `lprobs`, (B, K, V), and `scores`, (B, K), per sentence.

    The results are the sums, their indices into K and their indices into V. The best entries are in
    the blocks of V with the largest maxima, so `topk`, which is slow, reads only those blocks.
    """
    blocks = lprobs.unflatten(2, (-1, VOCABULARY_BLOCK_SIZE))
    maxima = _replace_nan(blocks.amax(3) + scores[..., None]).flatten(1)
    best_blocks = maxima.topk(min(count, maxima.size(1)), sorted=False).indices
    parents = best_blocks // blocks.size(2)
    entries = blocks.flatten(1, 2).take_along_dim(best_blocks[..., None], 1)
    sums = _replace_nan(entries + scores.gather(1, parents)[..., None])
    top_sums, indices = sums.flatten(1).topk(count)
    top_blocks = best_blocks.gather(1, indices // VOCABULARY_BLOCK_SIZE)
    tokens = top_blocks % blocks.size(2) * VOCABULARY_BLOCK_SIZE + indices % VOCABULARY_BLOCK_SIZE
    return top_sums, top_blocks // blocks.size(2), tokens


def _replace_nan(scores: Tensor) -> Tensor:
    return scores.nan_to_num_(-math.inf, math.inf, -math.inf)
