"""Adapts a beam search over subword ids to the `TranslationEngine` interface."""

from collections.abc import Sequence

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.decoding.candidates import (
    COVERAGE_FEATURE,
    MODEL_FEATURE,
    PLACEHOLDER_FEATURE,
    Candidate,
)
from fairseq_reorder.decoding.copying import MaskedSource
from fairseq_reorder.decoding.coverage import CoverageScorer
from fairseq_reorder.decoding.hypotheses import SubwordHypothesis, SubwordSearch


class SubwordEngine:
    """A `TranslationEngine` that encodes words as subword ids and masks copied words."""

    def __init__(self, search: SubwordSearch, codec: Codec, coverage: CoverageScorer) -> None:
        self._search, self._codec, self._coverage = search, codec, coverage

    def search(self, sources: Sequence[Sequence[str]]) -> list[list[Candidate]]:
        """Return the candidates for each source stream, in the order of the beam."""
        encoded_sources = self._codec.encode(sources, tagged=True)
        masked_sources = [MaskedSource(self._codec, ids) for ids in encoded_sources]
        beams = self._search.search([source.ids for source in masked_sources])
        return list(map(self._decode_beam, masked_sources, beams, strict=True))

    def _decode_beam(self, source: MaskedSource, beam: list[SubwordHypothesis]) -> list[Candidate]:
        coverage_scores = self._coverage.compute_scores(source.ids, [ids for ids, _ in beam])
        candidates = []
        for (ids, log_probability), coverage_score in zip(beam, coverage_scores, strict=True):
            target = self._codec.decode_sentence(source.unmask(ids))
            features = {
                MODEL_FEATURE: log_probability,
                COVERAGE_FEATURE: coverage_score,
                PLACEHOLDER_FEATURE: -source.compute_penalty(ids),
            }
            candidates.append(Candidate(target.words, features, len(ids), target.joined))
        return candidates
