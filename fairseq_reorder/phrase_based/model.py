"""Loads a phrase-based model from its directory, and decodes tokenized sentences with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from fairseq_reorder.alignment.links import format_links
from fairseq_reorder.phrase_based.model_directory import read_model_record
from fairseq_reorder.text.reader import StrPath

if TYPE_CHECKING:
    from fairseq_reorder.phrase_based.search.decoder import NBestList


class PhraseBasedModel:
    """The model in `directory`. An untuned model has the decoder's default weights.

    `search_overrides` replace fields of its `SearchSettings`. Raises `InputError` if a file is
    missing, and `FormatError` if one is corrupt.
    """

    def __init__(
        self, directory: StrPath, *, threads: int | None = None, **search_overrides: int
    ) -> None:
        from fairseq_reorder.phrase_based.search.decoder import Decoder

        self.record = read_model_record(directory)
        search = replace(self.record.search, **search_overrides)
        self.models = self.record.load_models(self.record.locate_components(directory))
        self._decoder = Decoder(self.models, search, threads)
        self.weights = self.record.weights or self._decoder.default_weights
        self.feature_names = self._decoder.feature_names
        # In an n-best list, a name with an underscore would denote a sparse feature.
        self.feature_labels = [name.title().replace("_", "") for name in self.feature_names]

    def decode(self, sentences: Sequence[Sequence[str]], nbest_size: int = 1) -> list[NBestList]:
        """Return up to `nbest_size` distinct translations of each sentence of words."""
        return self._decoder.decode(sentences, self.weights, nbest_size)

    def format_nbest(self, sentence_id: int, nbest: NBestList) -> Iterator[str]:
        """Yield the lines of a Moses n-best list, with unweighted features and word alignments."""
        link_lines = format_links(nbest.links).decode().splitlines()
        for words, values, score, links in zip(
            nbest.translations, nbest.features.tolist(), nbest.scores, link_lines, strict=True
        ):
            pairs = zip(self.feature_labels, values, strict=True)
            features = " ".join(f"{label}= {value:.6g}" for label, value in pairs)
            yield f"{sentence_id} ||| {' '.join(words)} ||| {features} ||| {score:.6g} ||| {links}"
