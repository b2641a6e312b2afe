"""Reranks n-best lists by a weighted sum of decoder scores and reordering model scores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np
from more_itertools import constrained_batches

from fairseq_reorder.alignment.aligner import Aligner
from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.translation_scores import compute_bleu_statistics
from fairseq_reorder.lm.hypotheses import NBestList
from fairseq_reorder.lm.model import ReorderingModel
from fairseq_reorder.lm.nbest.features import (
    SCORE,
    Features,
    collect_decoder_features,
    compute_rescoring_features,
)
from fairseq_reorder.lm.nbest.weight_tuning import tune_weights
from fairseq_reorder.text.ragged import compute_offsets
from fairseq_reorder.text.reader import check_segmentation
from fairseq_reorder.text.vocabulary import Vocabulary

_HYPOTHESIS_BATCH_SIZE = 20_000


class Ranking(NamedTuple):
    """The ranking of one n-best list. `scores` and `features` are in the input order."""

    order: list[int]  # Hypothesis indices, best first. Ties keep the input order.
    scores: list[float]
    features: Features  # The features that rescoring added.


@dataclass
class Rescorer:
    """Reranks tokenized n-best lists. Without `models`, it uses only decoder scores and length."""

    models: Sequence[ReorderingModel] = ()
    aligner: Aligner | None = None  # Aligns the hypotheses that have no word alignments.
    weights: Mapping[str, float] | None = None
    threads: int | None = None  # For the aligner. The models use torch's thread count.

    def tune(
        self,
        sources: Sequence[str],
        lists: Iterable[NBestList],
        references: Sequence[str],
        *,
        seed: int = 1,
    ) -> dict[str, float]:
        """Tune `weights` to maximize expected BLEU against `references`, and return them.

        Raises `InputError` unless there is one n-best list and one reference for each source.
        """
        if len(sources) != len(references):
            raise InputError(
                f"expected one reference for each of the {len(sources)} sources, "
                f"got {len(references)}"
            )
        check_segmentation(references, "the reference")
        batch_features, targets, list_sizes = [], [], []
        for batch in batch_by_hypothesis_count(_zip_with_sources(sources, lists)):
            decoder_features, rescoring_features = self._compute_features(batch)
            batch_features.append(decoder_features | rescoring_features)
            targets += [hypothesis.tokens for hypotheses, _ in batch for hypothesis in hypotheses]
            list_sizes += [len(hypotheses) for hypotheses, _ in batch]
        if not targets:
            raise InputError("cannot tune the weights: all n-best lists are empty")
        names = list(dict.fromkeys(name for batch in batch_features for name in batch))
        values = np.concatenate([_stack_features(batch, names) for batch in batch_features])
        weights = tune_weights(
            values,
            _compute_bleu_counts(targets, list_sizes, references),
            np.array(list_sizes),
            seed,
        )
        self.weights = dict(zip(names, weights.tolist(), strict=True))
        return dict(self.weights)

    def rank(self, sources: Sequence[str], lists: Iterable[NBestList]) -> list[Ranking]:
        """Return the ranking of each n-best list in `lists`, which has one for each source.

        Raises `InputError` if `weights` is unset or was tuned for other features.
        """
        return [
            ranking
            for batch in batch_by_hypothesis_count(_zip_with_sources(sources, lists))
            for ranking in self._rank_batch(batch)
        ]

    def _rank_batch(self, batch: Sequence[tuple[NBestList, str]]) -> Iterator[Ranking]:
        if self.weights is None:
            raise InputError("the rescorer has no weights; call tune() or pass weights")
        decoder_features, rescoring_features = self._compute_features(batch)
        features = decoder_features | rescoring_features
        missing_names = self.weights.keys() - features.keys()
        unweighted_names = rescoring_features.keys() - self.weights.keys() if self.models else set()
        if len(features[SCORE]) and (mismatched_names := sorted(missing_names | unweighted_names)):
            raise InputError(
                "the weights were tuned with other models or another n-best format: the feature "
                f"{mismatched_names[0]!r} is missing from the weights or from the hypotheses"
            )
        scores = _stack_features(features, list(self.weights)) @ np.array(
            list(self.weights.values())
        )
        for start, stop in pairwise(compute_offsets([len(hypotheses) for hypotheses, _ in batch])):
            list_scores = scores[start:stop]
            list_features = {
                name: values[start:stop] for name, values in rescoring_features.items()
            }
            yield Ranking(
                np.argsort(-list_scores, kind="stable").tolist(),
                list_scores.tolist(),
                list_features,
            )

    def _compute_features(
        self, batch: Sequence[tuple[NBestList, str]]
    ) -> tuple[Features, Features]:
        sources = [source for hypotheses, source in batch for _ in hypotheses]
        all_hypotheses = [hypothesis for hypotheses, _ in batch for hypothesis in hypotheses]
        decoder_features = collect_decoder_features(all_hypotheses)
        if not all(np.isfinite(values).all() for values in decoder_features.values()):
            raise InputError("a hypothesis has a score that is not finite")
        return decoder_features, compute_rescoring_features(
            sources, all_hypotheses, self.models, self.aligner, self.threads
        )


def batch_by_hypothesis_count[Context](
    items: Iterable[tuple[NBestList, Context]],
) -> Iterator[Sequence[tuple[NBestList, Context]]]:
    """Batch (n-best list, context) items up to `_HYPOTHESIS_BATCH_SIZE` hypotheses.

    A longer n-best list forms a batch by itself.
    """
    return constrained_batches(
        items, _HYPOTHESIS_BATCH_SIZE, get_len=lambda item: len(item[0]), strict=False
    )


def _zip_with_sources(
    sources: Sequence[str], lists: Iterable[NBestList]
) -> Iterator[tuple[NBestList, str]]:
    for hypotheses, source in zip_longest(lists, sources):
        if hypotheses is None or source is None:
            raise InputError(f"expected one n-best list for each of the {len(sources)} sources")
        yield hypotheses, source


def _stack_features(features: Features, names: Sequence[str]) -> np.ndarray:
    zeros = np.zeros(len(features[SCORE]))
    return np.column_stack([features.get(name, zeros) for name in names])


def _compute_bleu_counts(
    targets: list[str], list_sizes: list[int], references: Sequence[str]
) -> np.ndarray:
    if all(target == target.lower() for target in targets):  # The system's output is lowercased.
        references = [reference.lower() for reference in references]
    vocabulary = Vocabulary()
    encoded_references = vocabulary.encode(references).take(
        np.repeat(np.arange(len(list_sizes)), list_sizes)
    )
    return compute_bleu_statistics(vocabulary.encode(targets), encoded_references)
