"""Reranks a system's candidates with the reordering models in its directory."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fairseq_reorder.alignment.aligner import Aligner
from fairseq_reorder.decoding.candidates import Translation
from fairseq_reorder.lm.hypotheses import Hypothesis
from fairseq_reorder.lm.model import ReorderingModel
from fairseq_reorder.lm.rescoring import Rescorer
from fairseq_reorder.runtime.cpu import limit_torch_threads
from fairseq_reorder.workflow.translation.system_directory import (
    ALIGNER_FILE,
    get_reordering_model_file,
)


class Reranker:
    """Applies a `Rescorer` to translations. If `weights` is None, call `tune` first."""

    def __init__(
        self,
        system_directory: Path,
        model_names: Sequence[str],
        weights: Mapping[str, float] | None,
        length_penalty: float,
        threads: int,
    ) -> None:
        model_paths = (system_directory / get_reordering_model_file(name) for name in model_names)
        with limit_torch_threads(threads):
            models = list(map(ReorderingModel.load, model_paths))
        aligner = Aligner.load(system_directory / ALIGNER_FILE)
        self._rescorer = Rescorer(models, aligner, weights, threads)
        self._length_penalty, self._thread_count = length_penalty, threads

    def tune(
        self, translations: Sequence[Translation], references: Sequence[str]
    ) -> dict[str, float]:
        """Tune the feature weights for BLEU against tokenized `references`, and return them."""
        with limit_torch_threads(self._thread_count):
            return self._rescorer.tune(*self._build_nbest_lists(translations), references)

    def rerank(self, translations: Sequence[Translation]) -> list[Translation]:
        """Return `translations` with their candidates in the rescorer's order."""
        with limit_torch_threads(self._thread_count):
            rankings = self._rescorer.rank(*self._build_nbest_lists(translations))
        return [
            translation._replace(candidates=[translation.candidates[i] for i in ranking.order])
            for translation, ranking in zip(translations, rankings, strict=True)
        ]

    def _build_nbest_lists(
        self, translations: Sequence[Translation]
    ) -> tuple[list[str], list[list[Hypothesis]]]:
        """Return the source lines and their n-best lists."""
        return [" ".join(translation.source) for translation in translations], [
            [
                Hypothesis(
                    " ".join(candidate.tokens),
                    candidate.compute_score(self._length_penalty),
                    candidate.get_model_features(),
                )
                for candidate in translation.candidates
            ]
            for translation in translations
        ]
