"""Translate a prepared split, and tune the decoding parameters on the validation split."""

from pathlib import Path

import numpy as np
from sacrebleu.metrics import BLEU

from fairseq_reorder.data.layout import DatasetLayout
from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.decoding.candidates import Translation
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.workflow.translation.system_directory import SystemRecord, open_system
from fairseq_reorder.workflow.translation.translator import Translator

_MAX_TUNING_LINES = 1000
_LENGTH_PENALTIES = (1.0, 1.2, 0.8, 1.5, 0.6, 2.0)  # Ties resolve to the earlier value.


def load_translator(system_directory: Path, threads: int) -> Translator:
    """Load a system that this run built. Its parser is trusted, since the user selected it."""
    record = open_system(system_directory)[0]
    parser = record.parser if record.uses_parser else None
    return Translator(system_directory, threads=threads, parser=parser)


def translate_split(
    translator: Translator,
    layout: DatasetLayout,
    split: str,
    stream: str,
    max_lines: int | None = None,
) -> list[Translation]:
    """Translate `split`, or an evenly spaced sample of `max_lines` of its lines.

    Only an oracle reads the stored `stream`, which derives from the reference.
    """
    sources = _sample_evenly(layout.read_sentences(split, layout.source), max_lines)
    if translator.record.is_oracle:
        streams = _read_token_sample(layout.get_text_path(split, layout.source, stream), max_lines)
        return translator.search_streams(sources, streams)
    return translator.search_tokens(sources)


def tune_decoding(
    system_directory: Path, dataset_directory: str, stream: str, threads: int
) -> SystemRecord:
    """Return the system's record with a tuned length penalty and tuned rescoring weights.

    A length penalty that the experiment sets is kept.
    """
    record, manifest, _ = open_system(system_directory)
    penalty = record.decoding.lenpen
    if penalty is not None and not record.rescoring_models:
        return record
    layout = open_prepared_dataset(dataset_directory)[1]
    translator = load_translator(system_directory, threads)
    translations = translate_split(translator, layout, "valid", stream, _MAX_TUNING_LINES)
    references = list(
        map(
            " ".join,
            _read_token_sample(layout.get_text_path("valid", layout.target), _MAX_TUNING_LINES),
        )
    )
    if penalty is None:
        penalty = _select_length_penalty(translations, references, manifest.settings.lowercase)
    weights = {}
    if record.rescoring_models:
        from fairseq_reorder.workflow.translation.reranking import Reranker

        reranker = Reranker(system_directory, record.rescoring_models, None, penalty, threads)
        weights = reranker.tune(translations, references)
    decoding = record.decoding.model_copy(update={"lenpen": penalty})
    return record.model_copy(update={"decoding": decoding, "rescoring_weights": weights})


def _select_length_penalty(
    translations: list[Translation], references: list[str], lowercase: bool
) -> float:
    """Return the length penalty with the highest BLEU.

    The penalty only ranks finished candidates, so one search serves every value.
    """
    bleu = BLEU(lowercase=lowercase, tokenize="none", force=True, references=[references])

    def compute_bleu(penalty: float) -> float:
        best = (
            max(translation.candidates, key=lambda candidate: candidate.compute_score(penalty))
            for translation in translations
        )
        return bleu.corpus_score([" ".join(candidate.tokens) for candidate in best], None).score

    return max(_LENGTH_PENALTIES, key=compute_bleu)


def _read_token_sample(path: Path, max_lines: int | None) -> list[list[str]]:
    return [line.split() for line in _sample_evenly(list(read_lines(path)), max_lines)]


def _sample_evenly[Item](items: list[Item], max_count: int | None) -> list[Item]:
    count = min(max_count or len(items), len(items))
    return [items[row] for row in np.arange(count) * len(items) // count]
