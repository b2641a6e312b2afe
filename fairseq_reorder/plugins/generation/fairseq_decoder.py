"""Selects the decoder for fairseq models: the optimized one, or else the models' own."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from fairseq.models import BaseFairseqModel
from fairseq.modules.fairseq_dropout import FairseqDropout
from fairseq.sequence_generator import EnsembleModel
from torch import Tensor

from fairseq_reorder.data.symbols import PAD
from fairseq_reorder.plugins.generation.incremental_decoder import BeamDecoder, TransformerDecoder
from fairseq_reorder.plugins.generation.transformer_weights import ACTIVATIONS, TransformerWeights
from fairseq_reorder.plugins.training.transformer import is_standard_transformer


def extract_weights(models: Sequence[BaseFairseqModel]) -> list[TransformerWeights] | None:
    """Return the current weights of `models`, or None if `TransformerDecoder` cannot run one."""
    if not all(map(_is_supported, models)):
        return None
    return [TransformerWeights(model.state_dict(), model.args) for model in models]


def _is_supported(model: BaseFairseqModel) -> bool:
    return (
        is_standard_transformer(model)
        and model.args.activation_fn in ACTIVATIONS
        # Layer counts differ after pruning with `encoder_layers_to_keep`.
        and len(model.encoder.layers) == model.args.encoder_layers
        and len(model.decoder.layers) == model.args.decoder_layers > 0
        and model.encoder.padding_idx == model.decoder.padding_idx == PAD
        and not any(map(_applies_dropout, model.modules()))
    )


def _applies_dropout(module: torch.nn.Module) -> bool:
    return isinstance(module, FairseqDropout) and (module.training or module.apply_during_inference)


def build_decoder(
    models: Sequence[BaseFairseqModel], source: Tensor, beam_size: int
) -> BeamDecoder:
    """Return a decoder for `source`, whose every step has `beam_size` hypotheses per sentence."""
    if weights := extract_weights(models):
        return TransformerDecoder(weights, source, beam_size)
    return FairseqDecoder(models, source, beam_size)


class FairseqDecoder:
    """A `BeamDecoder` that calls the models, for any architecture and a constant beam size."""

    def __init__(self, models: Sequence[BaseFairseqModel], source: Tensor, beam_size: int) -> None:
        self._model = EnsembleModel(models)
        inputs = {"src_tokens": source, "src_lengths": source.ne(PAD).sum(1)}
        rows = torch.arange(len(source), device=source.device).repeat_interleave(beam_size)
        self._encoded = self._model.reorder_encoder_out(self._model.forward_encoder(inputs), rows)
        self._states: list[dict[str, Any]] = [{} for _ in models]
        self._tokens = source.new_empty(len(rows), 0)

    def run_step(
        self, tokens: Tensor, is_active: Tensor | None = None
    ) -> Iterator[tuple[slice, Tensor]]:
        """Append `tokens`, and yield the log-probabilities in one chunk."""
        self._tokens = torch.cat([self._tokens, tokens.reshape(-1, 1)], 1)
        lprobs, _ = self._model.forward_decoder(self._tokens, self._encoded, self._states)
        lprobs = lprobs.float().unflatten(0, tokens.shape)
        yield slice(None), lprobs if is_active is None else lprobs[is_active]

    def reorder_beams(self, parents: Tensor, sentences: Tensor | None) -> None:
        """Continue the hypotheses `parents` of `sentences`."""
        kept = torch.arange(len(parents), device=parents.device) if sentences is None else sentences
        rows = (kept[:, None] * parents.size(1) + parents).flatten()
        self._tokens = self._tokens[rows]
        self._model.reorder_incremental_state(self._states, rows)
        if sentences is not None:
            self._encoded = self._model.reorder_encoder_out(self._encoded, rows)
