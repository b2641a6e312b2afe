"""Computes contextual word embeddings with a frozen pretrained encoder."""

import platform
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from fairseq_reorder.alignment.pretrained.loading import load_pretrained
from fairseq_reorder.alignment.pretrained.quantization import quantize_linear_layers
from fairseq_reorder.alignment.pretrained.reference import EncoderReference
from fairseq_reorder.errors import FormatError
from fairseq_reorder.runtime.cpu import limit_torch_threads
from fairseq_reorder.runtime.device import select_device_type
from fairseq_reorder.runtime.thread_pool import open_thread_map
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.vocabulary import Vocabulary

_MAX_WORD_CHARACTERS = 48  # The rest of a longer word is not encoded.
_MAX_WINDOW_LENGTH = 256  # In subwords. Attention takes quadratic time.
_BATCH_SUBWORD_COUNTS = {"cpu": 384, "cuda": 16_384}


class _Window(NamedTuple):
    """A sentence, or a span of a long one."""

    subword_ids: np.ndarray
    word_indices: np.ndarray  # The word of each subword, counted across all sentences.


class WordEncoder:
    """A pretrained encoder, truncated after one layer. It runs on a GPU if there is one.

    Raises `InputError` if `reference` cannot be loaded, and `MissingExtraError` without
    transformers.
    """

    def __init__(self, reference: EncoderReference) -> None:
        self.reference, self._tokenizer, self._model = load_pretrained(reference)
        config = self._model.config
        self.embed_dim: int = config.hidden_size
        # Two positions hold the special tokens, and RoBERTa reserves another two.
        self._window_length = min(_MAX_WINDOW_LENGTH, config.max_position_embeddings - 4)
        self._start_id, self._end_id = self._tokenizer.encode("").ids
        self._device = select_device_type()
        if self._device == "cuda":
            self._model.to("cuda", torch.float16)
        elif platform.machine() in ("x86_64", "AMD64"):
            quantize_linear_layers(self._model)

    def embed_words(self, lines: Sequence[str], threads: int | None = None) -> Ragged:
        """Return one float32 vector per word of the tokenized `lines`: the mean of its subwords.

        The vector is zero if the tokenizer discards all characters of the word.
        """
        types = Vocabulary()
        words = types.encode(lines)
        subwords = self._split_words(types.get_words())
        sums = torch.zeros(len(words.values), self.embed_dim)
        counts = np.zeros(len(words.values), np.float32)
        batches = list(self._build_batches(self._build_windows(words, subwords)))
        # Batches run in parallel, which scales better than parallel operators.
        thread_count = 1 if self._device == "cuda" else threads
        with limit_torch_threads(1), open_thread_map(thread_count) as map_tasks:
            for batch, states in zip(batches, map_tasks(self._encode_batch, batches), strict=True):
                word_indices = np.concatenate([window.word_indices for window in batch])
                sums.index_add_(0, torch.from_numpy(word_indices), states)
                np.add.at(counts, word_indices, 1)
        embeddings = sums.numpy()
        embeddings /= counts.clip(min=1)[:, None]
        return Ragged(embeddings, words.offsets)

    def _split_words(self, words: Sequence[str]) -> Ragged:
        """Return the subword ids of each word."""
        encode = self._tokenizer.encode
        return Ragged.from_rows(
            [encode(word[:_MAX_WORD_CHARACTERS], add_special_tokens=False).ids for word in words]
        )

    def _build_windows(self, words: Ragged, subwords: Ragged) -> list[_Window]:
        """Split each sentence into windows that overlap by a quarter or more."""
        sentences = words.expand(subwords)
        word_indices = np.repeat(np.arange(len(words.values)), subwords.lengths[words.values])
        windows = []
        for start, stop in zip(sentences.offsets[:-1], sentences.offsets[1:], strict=True):
            if length := min(stop - start, self._window_length):
                stride = max(3 * length // 4, 1)
                for first in (*range(start, stop - length, stride), stop - length):
                    span = slice(first, first + length)
                    windows.append(_Window(sentences.values[span], word_indices[span]))
        return windows

    def _build_batches(self, windows: list[_Window]) -> Iterator[list[_Window]]:
        """Batch windows of equal length. Padding would make a result depend on its batch."""
        by_length: dict[int, list[_Window]] = {}
        for window in windows:
            by_length.setdefault(len(window.subword_ids), []).append(window)
        for length, group in sorted(by_length.items(), reverse=True):
            size = max(_BATCH_SUBWORD_COUNTS[self._device] // (length + 2), 1)
            yield from (group[start : start + size] for start in range(0, len(group), size))

    @torch.inference_mode()
    def _encode_batch(self, batch: list[_Window]) -> Any:
        """Return the states of all subwords of `batch`, without the special tokens."""
        ids = torch.tensor(
            [[self._start_id, *window.subword_ids.tolist(), self._end_id] for window in batch]
        )
        states = self._model(input_ids=ids.to(self._device)).last_hidden_state
        return states[:, 1:-1].flatten(end_dim=1).cpu().float()


def load_matching_encoder(
    reference: EncoderReference, statistics: np.ndarray | None, model_name: str
) -> WordEncoder:
    """Load the encoder of a model whose stored `statistics`, if any, are two embedding vectors.

    Raises `FormatError`, which mentions `model_name`, if their size is not the encoder's.
    """
    encoder = WordEncoder(reference)
    if statistics is not None and statistics.shape != (2, encoder.embed_dim):
        raise FormatError(f"the {model_name} does not match its encoder {reference.name}")
    return encoder
