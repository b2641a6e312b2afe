"""Translates sentences with a phrase-based model, on several threads."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from more_itertools import chunked, constrained_batches

from fairseq_reorder.errors import InputError
from fairseq_reorder.phrase_based.features.feature_set import (
    DecoderModels,
    FeatureSet,
)
from fairseq_reorder.phrase_based.features.ngrams import NgramModels
from fairseq_reorder.phrase_based.features.operations import TAG_ROW_COUNT
from fairseq_reorder.phrase_based.search.derivations import (
    COUNT_FIELDS,
    NBestList,
    build_nbest_lists,
    copy_derivations,
)
from fairseq_reorder.phrase_based.search.future_costs import compute_gap_scores
from fairseq_reorder.phrase_based.search.nbest import extract_paths
from fairseq_reorder.phrase_based.search.options import BatchOptions, build_options, select_pairs
from fairseq_reorder.phrase_based.search.phrase_pairs import BatchPairs, look_up_pairs
from fairseq_reorder.phrase_based.search.records import PARAMETERS, Sentence
from fairseq_reorder.phrase_based.search.settings import SearchSettings
from fairseq_reorder.phrase_based.search.stack_search import search_stacks
from fairseq_reorder.phrase_based.search.workspace import (
    MAX_HYPOTHESIS_COUNT,
    Workspace,
    create_workspace,
)
from fairseq_reorder.runtime.cpu import get_core_count
from fairseq_reorder.streams.operations import MAX_ALIGNED_WORDS

__all__ = ["Decoder", "DecoderModels", "NBestList"]

_BATCH_WORD_COUNT = 20_000  # The sentences of a batch share their translation options.
_MAX_TASK_SIZE = 16


class Decoder:
    """A phrase-based stack decoder. Its output does not depend on `threads`."""

    def __init__(
        self,
        models: DecoderModels,
        settings: SearchSettings | None = None,
        threads: int | None = None,
    ) -> None:
        self.settings = settings or SearchSettings()
        self._models = models
        self._features = FeatureSet(models)
        self._thread_count = get_core_count(threads)
        self.default_weights = dict(self._features.default_weights)
        self.feature_names = list(self.default_weights)

    def decode(
        self, sentences: Sequence[Sequence[str]], weights: Mapping[str, float], nbest_size: int = 1
    ) -> list[NBestList]:
        """Return up to `nbest_size` translations of each sentence of words.

        A word that is not a source phrase by itself may be copied. The pop limit is lowered for a
        sentence that would exceed `MAX_HYPOTHESIS_COUNT`. Raises `InputError` for invalid
        `weights`, or if a sentence has more than `MAX_ALIGNED_WORDS` words.
        """
        self._features.check_weights(weights)
        if nbest_size < 1:
            raise InputError(f"nbest_size ({nbest_size}) must be at least 1")
        if (length := max(map(len, sentences), default=0)) > MAX_ALIGNED_WORDS:
            raise InputError(
                f"a source line has {length} words; the limit is {MAX_ALIGNED_WORDS}. "
                "Split the text into sentences."
            )
        batches = constrained_batches(
            sentences, _BATCH_WORD_COUNT, get_len=lambda words: len(words) + 1
        )
        return [
            nbest for batch in batches for nbest in self._decode_batch(batch, weights, nbest_size)
        ]

    def _decode_batch(
        self, sentences: Sequence[Sequence[str]], weights: Mapping[str, float], nbest_size: int
    ) -> Iterator[NBestList]:
        features = self._features
        pairs = look_up_pairs(self._models.phrase_table, sentences)
        pairs = select_pairs(pairs, self._models.language_model, weights, self.settings.table_limit)
        options = build_options(pairs, features, weights)
        words = np.array(pairs.vocabulary.get_words(), object)
        ordered_weights = {name: weights[name] for name in self.feature_names}
        ngram_models, thread_state = features.ngram_models, threading.local()

        def decode_sentences(indices: Sequence[int]) -> list[NBestList]:
            if not hasattr(thread_state, "workspace"):
                thread_state.workspace = create_workspace(
                    options.table, ngram_models, features.networks, self.settings.pop_limit
                )
            workspace, derivations = thread_state.workspace, []
            for index in indices:
                goal = self._search_sentence(
                    pairs, options, index, weights, ngram_models, workspace
                )
                paths = extract_paths(
                    workspace.hypotheses, goal, options.target, len(sentences[index]), nbest_size
                )
                derivations.append(copy_derivations(workspace, paths))
            return build_nbest_lists(
                derivations, options, words, features.sequence_names, ordered_weights
            )

        # A task builds its lists together, which shortens the time that it holds the GIL.
        task_size = min(_MAX_TASK_SIZE, len(sentences) // (8 * self._thread_count) + 1)
        with ThreadPoolExecutor(self._thread_count) as pool:
            for lists in pool.map(decode_sentences, chunked(range(len(sentences)), task_size)):
                yield from lists

    def _search_sentence(
        self,
        pairs: BatchPairs,
        options: BatchOptions,
        index: int,
        weights: Mapping[str, float],
        ngram_models: NgramModels,
        workspace: Workspace,
    ) -> int:
        features, settings = self._features, self.settings
        start, end = pairs.sentences.offsets[index : index + 2].tolist()
        phrases, stack_count = pairs.span_phrases[start:end], end - start + 1
        sentence = Sentence(
            phrases,
            compute_gap_scores(options.table, phrases, settings.distortion_limit),
            options.deletion_estimates[start:end],
            TAG_ROW_COUNT + 1 + start,
        )
        parameters = (
            *(weights.get(name, 0.0) for name in ("distortion", *COUNT_FIELDS)),
            options.gap_estimate,
            settings.distortion_limit,
            min(settings.pop_limit, (MAX_HYPOTHESIS_COUNT - 1) // stack_count),
            settings.stack_size,
            settings.neural_limit,
            features.uses_operations,
            features.uses_orientations,
        )
        return search_stacks(
            sentence,
            options.table,
            ngram_models,
            features.networks,
            np.array([weights[name] for name in features.sequence_names], np.float64),
            np.array([parameters], PARAMETERS)[0],
            workspace,
            np.empty(stack_count, np.int64),
        )
