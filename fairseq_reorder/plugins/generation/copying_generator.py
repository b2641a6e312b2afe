"""Copies protected and unknown words to the output of fairseq's generation commands."""

from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any

import torch
from fairseq.utils import apply_to_sample

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.data.symbols import EOS, PAD
from fairseq_reorder.decoding.copying import MaskedSource, complete_translation
from fairseq_reorder.decoding.coverage import Lexicon
from fairseq_reorder.plugins.generation.generators import (
    FairseqGenerator,
    FairseqHypothesis,
    sort_beam,
)
from fairseq_reorder.text.tokenization.spacing import Sentence


class SourceRegistry:
    """Maps a model input back to its source, whose word order and spacing the ids have lost."""

    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self._sentences: dict[tuple[int, ...], Sentence] = {}

    def register(self, inputs: Iterable[torch.Tensor], sentences: Iterable[Sentence]) -> None:
        """Store each of `sentences` that has a copied word, keyed by its ids in `inputs`."""
        for ids, sentence in zip(inputs, sentences, strict=True):
            if any(map(self.codec.is_copied, sentence.words)):
                self._sentences[tuple(ids.tolist())] = sentence

    def get_sentence(self, ids: Sequence[int]) -> Sentence:
        """Return the source that was registered for `ids`, or else the decoded `ids`."""
        return self._sentences.get(tuple(ids)) or self.codec.decode_sentence(ids)


class CopyingGenerator:
    """Wraps a generator, so that each hypothesis has every copied word of its source once."""

    eos = EOS

    def __init__(
        self,
        generator: FairseqGenerator,
        sources: SourceRegistry,
        get_lexicon: Callable[[], Lexicon],
    ) -> None:
        self._generator, self._sources, self._get_lexicon = generator, sources, get_lexicon
        self._codec = sources.codec

    def generate(
        self, models: Any, sample: dict[str, Any], **options: Any
    ) -> list[list[FairseqHypothesis]]:
        """Decode the masked sources of each length together, so that none needs padding."""
        padded = sample["net_input"]["src_tokens"]
        sources = [[index for index in row if index != PAD] for row in padded.tolist()]
        if all(self._codec.copied_words.keys().isdisjoint(ids) for ids in sources):
            return self._generator.generate(models, sample, **options)
        masked = [MaskedSource(self._codec, ids) for ids in sources]
        results: list[list[FairseqHypothesis]] = [[] for _ in sources]
        for length in {len(source.ids) for source in masked}:
            rows = [row for row, source in enumerate(masked) if len(source.ids) == length]
            batch, batch_options = (select_rows(values, rows) for values in (sample, options))
            batch["net_input"]["src_tokens"] = padded.new_tensor([masked[row].ids for row in rows])
            batch["net_input"]["src_lengths"] = padded.new_full([len(rows)], length)
            beams = self._generator.generate(models, batch, **batch_options)
            for row, beam in zip(rows, beams, strict=True):
                results[row] = [
                    self._restore_copies(entry, sources[row], masked[row]) for entry in beam
                ]
                sort_beam(results[row])
        return results

    def _restore_copies(
        self, hypothesis: FairseqHypothesis, source_ids: list[int], masked: MaskedSource
    ) -> FairseqHypothesis:
        codec, tokens = self._codec, hypothesis["tokens"]
        old_ids = masked.unmask(tokens.tolist())
        translation = complete_translation(
            codec,
            self._get_lexicon(),
            self._sources.get_sentence(source_ids),
            codec.decode_sentence(old_ids),
        )
        new_ids = codec.encode_sentence(translation)
        # Retained subwords keep their scores and attention. Inserted subwords get zeros.
        position_map = torch.zeros(len(old_ids), len(new_ids))
        matcher = SequenceMatcher(None, old_ids, new_ids, autojunk=False)
        for old, new, size in matcher.get_matching_blocks():
            position_map[old : old + size, new : new + size] = torch.eye(size)
        attention = hypothesis["attention"]
        if attention is not None and attention.numel():
            mapped_attention = attention.float().cpu() @ position_map
            attention = torch.zeros(len(source_ids), len(new_ids))
            attention[masked.positions] = mapped_attention
        return hypothesis | {
            "tokens": tokens.new_tensor(new_ids),
            "score": hypothesis["score"] - masked.compute_penalty(tokens.tolist()) / len(tokens),
            "positional_scores": hypothesis["positional_scores"].float().cpu() @ position_map,
            "attention": attention,
        }


def select_rows(values: dict[str, Any], rows: list[int] | torch.Tensor) -> dict[str, Any]:
    """Return `values` with only the given `rows` of each tensor in it."""
    return dict(apply_to_sample(lambda tensor: tensor[rows], values))
