"""Runs a Transformer preorderer from its checkpoint, without the seconds of importing fairseq."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.data.manifest import MAX_JUMP_DEPTH
from fairseq_reorder.data.symbols import PAD
from fairseq_reorder.plugins.datasets.extended_ids import replace_extended_ids
from fairseq_reorder.plugins.generation.permutation_search import PermutationGenerator
from fairseq_reorder.plugins.generation.transformer_weights import ACTIVATIONS, TransformerWeights
from fairseq_reorder.plugins.models.recipes import ARCHITECTURES, has_standard_options
from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint
from fairseq_reorder.plugins.tasks.task_state import TrainingRecord
from fairseq_reorder.preorder.batching import batch_by_length
from fairseq_reorder.runtime.device import select_device_type
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.streams.tags import StreamKind, get_stream_tags

_BATCH_TOKENS_ON_CPU, _BATCH_TOKENS_ON_GPU = 2000, 12_000


class TransformerPreorderer:
    """Generates the same streams as `SequencePreorderer`. On a GPU, it runs in float16."""

    def __init__(
        self, state: dict[str, Any], stream: StreamKind, codec: Codec, beam_size: int
    ) -> None:
        self._codec, self._device = codec, select_device_type()
        args, dtype = state["cfg"]["model"], torch.half if self._device == "cuda" else torch.float
        tensors = {
            name: tensor.to(self._device, dtype, copy=True)
            for name, tensor in state["model"].items()
        }
        models = [TransformerWeights(tensors, args)]
        self._generator = PermutationGenerator(models, _Dictionary(codec), stream, beam_size, 1)
        self._max_length = min(args.max_source_positions, args.max_target_positions)

    @classmethod
    def load(
        cls, checkpoint_path: str, fingerprint: str, codec: Codec, beam_size: int
    ) -> TransformerPreorderer | None:
        """Load a standard Transformer that was trained as stage 1 on the dataset `fingerprint`.

        Returns None for any other checkpoint, which `SequencePreorderer` runs or rejects.
        """
        state = read_checkpoint(checkpoint_path)
        record = TrainingRecord.from_state(state.get("task_state", {}))
        if not (record and record.task == "preordering" and record.fingerprint == fingerprint):
            return None
        args = state["cfg"]["model"]
        architecture = ARCHITECTURES.get(getattr(args, "arch", ""))
        is_supported = (
            architecture is not None
            and architecture.model == "transformer"
            and has_standard_options(args)
            and args.activation_fn in ACTIVATIONS
            and not any(name.startswith("decoder.project_") for name in state["model"])
        )
        return cls(state, record.kind, codec, beam_size) if is_supported else None

    @torch.inference_mode()
    def generate_streams(self, sentences: Sequence[Sequence[str]]) -> list[list[int]]:
        """Return the best stream of each tokenized sentence, as dictionary ids.

        A sentence that is too long for the model keeps its order.
        """
        streams = self._codec.encode(sentences)
        lengths = np.array(list(map(len, streams)), np.int64)
        indices = np.flatnonzero(lengths <= self._max_length)
        batch_tokens = _BATCH_TOKENS_ON_GPU if self._device == "cuda" else _BATCH_TOKENS_ON_CPU
        with show_progress("Searching", len(indices)) as advance:
            for batch in batch_by_length(lengths[indices], batch_tokens):
                rows = indices[batch].tolist()
                sources = [torch.tensor(streams[row]) for row in rows]
                padded = pad_sequence(sources, True, PAD, "left").to(self._device)
                beams = self._generator.generate(None, {"net_input": {"src_tokens": padded}})
                for row, beam in zip(rows, beams, strict=True):
                    streams[row] = beam[0]["tokens"].tolist() if beam else streams[row]
                advance(len(rows))
        return streams


class _Dictionary:
    """A `PermutationDictionary` that needs only the codec."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec

    def get_tag_ids(self, kind: StreamKind) -> list[int]:
        return list(map(self._codec.get_token_id, get_stream_tags(kind, MAX_JUMP_DEPTH)))

    def find_word_continuations(self, ids: np.ndarray) -> np.ndarray:
        return self._codec.continues_word(ids)

    def replace_extended_ids(self, ids: torch.Tensor) -> torch.Tensor:
        return replace_extended_ids(self._codec, ids)
