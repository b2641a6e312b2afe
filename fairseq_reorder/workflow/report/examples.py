"""Select and align sentences on which a system's word order differs from the baseline's."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from fairseq_reorder.alignment.aligner import Aligner
from fairseq_reorder.alignment.hmm.batching import MAX_SENTENCE_LENGTH
from fairseq_reorder.evaluation.translation_scores import (
    NGRAM_COLUMNS,
    REFERENCE_LENGTH_COLUMN,
    compute_chrf,
)
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.workflow.report.inputs import TestSetInfo
from fairseq_reorder.workflow.report.reference_data import ReferenceData
from fairseq_reorder.workflow.report.results import AlignedText, Example

EXAMPLES_PER_DIRECTION = 2
# The preferred length range. Punctuation counts toward the maximum, which bounds the plot's size.
_MIN_WORDS, _MAX_TOKENS = 6, 25
_MAX_CANDIDATES = 200  # For each system and direction; each requires two word alignments.
_ALIGNER_TRAINING_PAIRS = 10_000


class ExampleRun(NamedTuple):
    """The hypotheses and sufficient statistics of the run that examples are taken from."""

    name: str
    seed: int
    translations: Sequence[str]
    counts: np.ndarray
    preordered: Sequence[str] | None


def _have_different_word_order(first: AlignedText, second: AlignedText) -> bool:
    """Return whether two shared words, or the translations of two source words, are inverted."""
    first_positions, second_positions = map(_get_word_positions, (first, second))
    pairs = sorted(
        (position, second_positions[word])
        for word, position in first_positions.items()
        if word in second_positions
    )
    return any(left[1] > right[1] for left, right in pairwise(pairs))


def _get_word_positions(text: AlignedText) -> dict[str | int, int]:
    """Map each word that occurs once, and each aligned source index, to its first target index."""
    words = [word.casefold() for word in text.words]
    counts = Counter(_remove_punctuation(words))
    positions: dict[str | int, int] = {
        word: index for index, word in enumerate(words) if counts[word] == 1
    }
    for source_index, target_index in sorted(text.links):
        if counts[words[target_index]] == 1:
            positions.setdefault(source_index, target_index)
    return positions


def _remove_punctuation(tokens: Sequence[str]) -> list[str]:
    return [token for token in tokens if any(map(str.isalnum, token))]


class ExampleFinder:
    """Select example sentences. `sources` and `references` are the original test lines."""

    def __init__(
        self,
        reference_data: ReferenceData,
        sources: Sequence[str],
        references: Sequence[str],
        test_sets: Sequence[TestSetInfo],
    ) -> None:
        self._reference_data = reference_data
        self._sources = sources
        self._references = references
        self._test_sets = test_sets
        self._word_counts = np.array(
            [len(_remove_punctuation(line.split())) for line in reference_data.sources]
        )

    def find_examples(self, run: ExampleRun, baseline: ExampleRun) -> list[Example]:
        """Return the sentences with the largest chrF gains over `baseline`, then the largest
        losses.

        Sentences of the preferred length whose hypotheses differ in word order have priority,
        followed by others of that length.
        """
        gains = compute_chrf(run.counts) - compute_chrf(baseline.counts)
        lengths = np.array(self._reference_data.lengths)
        hypothesis_lengths = [
            system_run.counts[:, NGRAM_COLUMNS.start] for system_run in (run, baseline)
        ]
        max_lengths = np.max(
            [*hypothesis_lengths, run.counts[:, REFERENCE_LENGTH_COLUMN], lengths], axis=0
        )
        has_preferred_length = (self._word_counts >= _MIN_WORDS) & (max_lengths <= _MAX_TOKENS)
        examples = []
        for signed_gains in (gains, -gains):
            ranked = np.argsort(-signed_gains, kind="stable")
            ranked = ranked[
                (signed_gains[ranked] > 0) & (max_lengths[ranked] <= MAX_SENTENCE_LENGTH)
            ]
            preferred = ranked[has_preferred_length[ranked]].tolist()
            candidates = (
                self._build_example(run, baseline, row) for row in preferred[:_MAX_CANDIDATES]
            )
            reordered = (example for example in candidates if example.reordered)
            examples += list(islice(reordered, EXAMPLES_PER_DIRECTION)) or [
                self._build_example(run, baseline, row)
                for row in (preferred or ranked.tolist())[:EXAMPLES_PER_DIRECTION]
            ]
        return examples

    def _tokenize(self, text: str) -> list[str]:
        manifest = self._reference_data.manifest
        if manifest.settings.tokenized:
            return normalize("NFC", text).split()
        return manifest.get_tokenizer("target").tokenise(text)

    def _locate_row(self, row: int) -> tuple[str | None, int]:
        """Return the name of the test set of `row`, if there are several, and its line number."""
        for test_set in self._test_sets if len(self._test_sets) > 1 else ():
            if row < test_set.line_count:
                return test_set.name, row + 1
            row -= test_set.line_count
        return None, row + 1

    def _build_example(self, run: ExampleRun, baseline: ExampleRun, row: int) -> Example:
        reference_data = self._reference_data
        test_set, line_number = self._locate_row(row)
        baseline_text, translation = (
            self._align_hypothesis(system_run, row) for system_run in (baseline, run)
        )
        return Example(
            system=run.name,
            seed=run.seed,
            line=line_number,
            test_set=test_set,
            reordered=_have_different_word_order(baseline_text, translation),
            source=self._sources[row],
            source_words=reference_data.sources[row].split(),
            preordered=run.preordered[row] if run.preordered else None,
            reference=AlignedText(
                text=self._references[row],
                words=reference_data.references[row].split(),
                links=reference_data.links[row].tolist(),
            ),
            baseline=baseline_text,
            translation=translation,
        )

    def _align_hypothesis(self, run: ExampleRun, row: int) -> AlignedText:
        text = run.translations[row]
        words = self._tokenize(text)
        links = self._aligner.align(
            [self._reference_data.sources[row]], [" ".join(words)], threads=1
        )
        return AlignedText(
            text=text,
            words=words,
            links=links[0].tolist(),
            chrf=float(compute_chrf(run.counts[row])),
        )

    @cached_property
    def _aligner(self) -> Aligner:
        """The prepared dataset's aligner, or a small one trained for the plots if it has none."""
        reference_data, layout = self._reference_data, self._reference_data.layout
        if layout.aligner_path.name in reference_data.manifest.files:
            return Aligner.load(layout.aligner_path)
        source, target = (
            [
                *islice(
                    read_lines(layout.get_text_path("train", language)), _ALIGNER_TRAINING_PAIRS
                ),
                *lines,
            ]
            for language, lines in (
                (layout.source, reference_data.sources),
                (layout.target, reference_data.references),
            )
        )
        return Aligner.train(source, target)
