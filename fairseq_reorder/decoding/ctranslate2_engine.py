"""Beam search with CTranslate2, which needs neither torch nor fairseq."""

import ctypes
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_reorder.data.symbols import BOS, EOS, PAD, TAG_IDS, UNK_INSIDE_WORD
from fairseq_reorder.decoding.hypotheses import (
    MAX_LENGTH_OFFSET,
    MAX_LENGTH_RATIO,
    SubwordHypothesis,
)
from fairseq_reorder.errors import FormatError
from fairseq_reorder.runtime.device import select_device_type

if TYPE_CHECKING:
    from ctranslate2 import AsyncTranslationResult, TranslationResult

_MAX_OUTPUT_LENGTH = 1022  # The limit of fairseq's positional embeddings.
_LENGTH_BUCKET_SIZE = 8
_MAX_BATCH_TOKENS = 512


def has_ctranslate2() -> bool:
    """Return whether the ctranslate2 package is installed."""
    return find_spec("ctranslate2") is not None


def is_gpu_unsupported() -> bool:
    """Return whether there is a GPU that torch can use and CTranslate2 cannot."""
    import ctranslate2

    if not ctranslate2.get_cuda_device_count() or _has_cublas():
        return False
    return select_device_type() == "cuda" and not _has_cublas()  # torch may have loaded cuBLAS.


def _has_cublas() -> bool:
    """Return whether CUDA 12's cuBLAS loads. CTranslate2 needs it; torch ships CUDA 13's."""
    try:
        return bool(ctypes.CDLL("libcublas.so.12"))
    except OSError:
        return False


class CTranslate2Search:
    """A `SubwordSearch` with a converted model. Raises `FormatError` if it fails to load."""

    def __init__(self, model_directory: Path, beam_size: int, threads: int) -> None:
        import ctranslate2

        on_gpu = ctranslate2.get_cuda_device_count() > 0 and _has_cublas()
        try:
            # Loading limits OpenMP in the calling thread, which would restrict torch to one core.
            with ThreadPoolExecutor(1) as executor:
                self._model = executor.submit(
                    ctranslate2.Translator,
                    str(model_directory),
                    device="cuda" if on_gpu else "cpu",
                    inter_threads=1 if on_gpu else threads,
                    intra_threads=1,
                ).result()
        except (RuntimeError, ValueError) as error:
            raise FormatError(f"CTranslate2 cannot load {model_directory}: {error}") from None
        self._beam_size = beam_size

    def search(self, sources: Sequence[Sequence[int]]) -> list[list[SubwordHypothesis]]:
        """Return the beam of each source, without hypotheses that have only tags."""
        beams = self._search_batches(sources, [])
        # If every hypothesis had only tags, repeat the search with the tags suppressed.
        empty_rows = [row for row, beam in enumerate(beams) if not beam]
        retried_beams = self._search_batches([sources[row] for row in empty_rows], TAG_IDS)
        for row, beam in zip(empty_rows, retried_beams, strict=True):
            beams[row] = beam
        return beams

    def _search_batches(
        self, sources: Sequence[Sequence[int]], suppressed_ids: Sequence[int]
    ) -> list[list[SubwordHypothesis]]:
        def round_up_length(row: int) -> int:
            return -(-len(sources[row]) // _LENGTH_BUCKET_SIZE) * _LENGTH_BUCKET_SIZE

        pending: dict[int, AsyncTranslationResult] = {}
        # The length limit applies per batch, so sources are batched by their limit.
        for length, group in groupby(
            sorted(range(len(sources)), key=round_up_length), round_up_length
        ):
            rows = list(group)
            max_length = min(MAX_LENGTH_RATIO * length + MAX_LENGTH_OFFSET, _MAX_OUTPUT_LENGTH)
            results = self._model.translate_batch(
                [list(map(str, sources[row])) for row in rows],
                asynchronous=True,
                batch_type="tokens",
                max_batch_size=_MAX_BATCH_TOKENS,
                beam_size=self._beam_size,
                num_hypotheses=self._beam_size,
                max_decoding_length=max_length,
                disable_unk=True,
                suppress_sequences=[
                    [str(index)] for index in (BOS, PAD, UNK_INSIDE_WORD, *suppressed_ids)
                ],
                return_scores=True,
                return_end_token=True,
            )
            pending.update(zip(rows, results, strict=True))
        return [self._parse_result(pending[row].result()) for row in range(len(sources))]

    def _parse_result(self, result: TranslationResult) -> list[SubwordHypothesis]:
        beam = []
        for tokens, score in zip(result.hypotheses, result.scores, strict=True):
            ids = [index for index in map(int, tokens) if index != EOS]
            if any(index >= TAG_IDS.stop for index in ids):
                beam.append(SubwordHypothesis([*ids, EOS], score * len(tokens)))
        return beam
