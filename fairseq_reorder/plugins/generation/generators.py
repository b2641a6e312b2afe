"""Wrappers for fairseq's generators, which suppress empty or unknown output and add coverage."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import torch
from fairseq.search import DiverseBeamSearch
from fairseq.sequence_generator import SequenceGenerator

from fairseq_reorder.data.symbols import (
    BOS,
    EOS,
    PAD,
    PLACEHOLDER_IDS,
    TAG_IDS,
    UNK,
    UNK_INSIDE_WORD,
)
from fairseq_reorder.decoding.candidates import normalize_score
from fairseq_reorder.decoding.coverage import CoverageScorer, Lexicon
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.dictionary import WordDictionary
from fairseq_reorder.plugins.generation.beam_search import install_optimized_search
from fairseq_reorder.plugins.generation.hypotheses import (
    FairseqHypothesis,
    build_hypothesis,
    sort_beam,
)


class FairseqGenerator(Protocol):
    """The interface that fairseq's commands require of a generator."""

    def generate(
        self, models: Any, sample: dict[str, Any], **options: Any
    ) -> list[list[FairseqHypothesis]]:
        """Return the beam of each sentence in `sample`, best first."""
        ...


def compute_tag_mask(ids: torch.Tensor) -> torch.Tensor:
    """Return a mask of the `ids` that are reordering tags."""
    return (ids >= TAG_IDS.start) & (ids < TAG_IDS.stop)


class NonEmptyGenerator:
    """Wraps a fairseq generator, so that an output is empty only if its source is empty."""

    eos = EOS

    def __init__(self, generator: SequenceGenerator, dictionary: WordDictionary) -> None:
        self._generator = generator
        self._dictionary = dictionary
        self._prefix_length = 0
        self._search = getattr(generator, "search", None)  # None with --score-reference.
        if self._search:
            self._search.step = partial(self._run_search_step, self._search.step)
            # Otherwise it fails an assertion if no beam can end at the maximum length.
            self._search.stop_on_max_len = True
            patch_ngram_blocker(generator)
            install_optimized_search(generator, _require_word)

    def generate(
        self, models: Any, sample: dict[str, Any], **options: Any
    ) -> list[list[FairseqHypothesis]]:
        """Return the beam of each sentence. Raises `InputError` if a beam is empty."""
        source = sample["net_input"]["src_tokens"]
        self._validate_constraints(options.get("constraints"))
        prefixes = options.get("prefix_tokens")
        self._prefix_length = 0 if prefixes is None else prefixes.size(1)
        if prefixes is not None:  # The search never ends on an empty prefix, so none is forced.
            options["prefix_tokens"] = prefixes.masked_fill(prefixes[:, :1].eq(EOS), PAD)
        model_input = self._replace_unknown_ids(sample, "target")
        if isinstance(self._search, DiverseBeamSearch):
            model_input.pop(
                "id", None
            )  # It takes these dataset indices for indices into the batch.
        model_input["net_input"] = self._replace_unknown_ids(
            sample["net_input"], "src_tokens", "prev_output_tokens"
        )
        results = self._generator.generate(
            models, model_input, **self._replace_unknown_ids(options, "prefix_tokens")
        )
        if prefixes is not None:
            _restore_prefixes(results, prefixes)
        for row in (source.ne(PAD).sum(1) == 1).nonzero().flatten().tolist():
            results[row] = [
                build_hypothesis(torch.tensor([EOS]), torch.zeros(1), torch.tensor(0.0))
            ]
        if not all(results):
            raise InputError(
                "no hypothesis satisfies the search flags within the length limit; "
                "raise --max-len-a or --max-len-b"
            )
        return results

    def _validate_constraints(self, constraints: torch.Tensor | None) -> None:
        if constraints is None:
            return
        unknown = [UNK, *(PLACEHOLDER_IDS if self._dictionary.codec.spacing else ())]
        # The first column holds the number of constraints.
        if torch.isin(constraints[:, 1:], constraints.new_tensor(unknown)).any():
            raise InputError("a phrase of --constraints has a word that is not in the dictionary")

    def _run_search_step(
        self,
        original: Callable[..., tuple[torch.Tensor, ...]],
        step: int,
        lprobs: torch.Tensor,
        scores: torch.Tensor | None,
        tokens: torch.Tensor,
        *args: object,
    ) -> tuple[torch.Tensor, ...]:
        if step >= self._prefix_length:
            _require_word(step, lprobs, tokens[:, -1])
        else:  # Where a forced prefix leaves no alternative, it takes precedence.
            masked = lprobs.clone()
            _require_word(step, masked, tokens[:, -1])
            lprobs = torch.where(masked.isfinite().any(-1, keepdim=True), masked, lprobs)
        return original(step, lprobs, scores, tokens, *args)

    def _replace_unknown_ids(self, values: dict[str, Any], *keys: str) -> dict[str, Any]:
        """Replace the extended-vocabulary ids in the tensors at `keys` by <unk>."""
        present = (key for key in keys if values.get(key) is not None)
        return values | {key: self._dictionary.replace_extended_ids(values[key]) for key in present}


class CoverageGenerator:
    """Wraps a generator, and reranks its hypotheses with their coverage scores added."""

    eos = EOS

    def __init__(
        self, generator: FairseqGenerator, lexicon: Lexicon, weight: float, length_penalty: float
    ) -> None:
        self._generator, self._length_penalty = generator, length_penalty
        self._coverage = CoverageScorer(lexicon, weight)

    def generate(
        self, models: Any, sample: dict[str, Any], **options: Any
    ) -> list[list[FairseqHypothesis]]:
        """Return the reranked beam of each sentence in `sample`."""
        results = self._generator.generate(models, sample, **options)
        for source, beam in zip(sample["net_input"]["src_tokens"], results, strict=True):
            rows = [entry["tokens"].tolist() for entry in beam]
            scores = self._coverage.compute_scores(source[source.ne(PAD)].tolist(), rows)
            for entry, ids, score in zip(beam, rows, scores, strict=True):
                coverage = normalize_score(score, len(ids), self._length_penalty)
                entry["score"] = entry["score"] + coverage
            sort_beam(beam)
        return results


def patch_ngram_blocker(generator: Any) -> None:
    """Make `--no-repeat-ngram-size` take effect in fairseq's `generator`."""
    if generator.repeat_ngram_blocker:
        generator.repeat_ngram_blocker.register_forward_pre_hook(_trim_token_buffer)


def _trim_token_buffer(blocker: torch.nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Remove the buffer's padding, which fairseq's blocker would read as the last n-gram."""
    tokens, lprobs, batch_size, beam_size, step = args
    return tokens[:, : step + 1].contiguous(), lprobs, batch_size, beam_size, step


def _restore_prefixes(results: list[list[FairseqHypothesis]], prefixes: torch.Tensor) -> None:
    """Write the out-of-vocabulary subwords of each forced prefix over their <unk>."""
    for beam, prefix in zip(results, prefixes, strict=True):
        for candidate in beam:
            start = candidate["tokens"][: len(prefix)]
            start.copy_(torch.where(start.eq(UNK), prefix[: len(start)], start))


def _require_word(step: int, lprobs: torch.Tensor, last_tokens: torch.Tensor) -> None:
    """Mask `lprobs` to force a word by step 1, since no stream starts with two tags."""
    lprobs[..., [BOS, UNK, UNK_INSIDE_WORD]] = -math.inf
    if step == 0:
        lprobs[..., EOS] = -math.inf
    elif step == 1:
        starts_with_tag = compute_tag_mask(last_tokens).view(*lprobs.shape[:2], 1)
        lprobs[..., EOS : TAG_IDS.stop].masked_fill_(starts_with_tag, -math.inf)
