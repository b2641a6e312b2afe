"""Trains, applies, saves and loads the HMM word aligner."""

import logging
import os
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from random import Random

import numpy as np

from fairseq_reorder.alignment.hmm.batching import MAX_SENTENCE_LENGTH, WORDS, Batch, build_batches
from fairseq_reorder.alignment.hmm.link_weights import LinkWeighting
from fairseq_reorder.alignment.hmm.model import HmmModel, compute_expectations
from fairseq_reorder.alignment.hmm.model_file import load_model, save_model
from fairseq_reorder.alignment.hmm.training import EM_ITERATIONS, train_model
from fairseq_reorder.alignment.hmm.word_forms import FormVocabularies
from fairseq_reorder.alignment.pretrained.calibration import Calibration
from fairseq_reorder.alignment.pretrained.prior import LinkPrior, split_sides
from fairseq_reorder.alignment.pretrained.reference import DEFAULT_ENCODER_PAIRS, EncoderReference
from fairseq_reorder.alignment.pretrained.similarity import SentencePair, SimilarityScorer
from fairseq_reorder.alignment.symmetrization import FORWARD, REVERSE, symmetrize
from fairseq_reorder.alignment.symmetrization_methods import Symmetrization
from fairseq_reorder.errors import InputError
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.runtime.thread_pool import open_thread_map
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import StrPath

MAX_TRAINING_PAIRS = 500_000
MAX_TRAINING_WORDS = 30_000_000  # Summed over both sides.
_ESTIMATION_SAMPLE_SIZE = 1000  # The number of pairs sampled to estimate the word count.
_DECODING_WEIGHTING = LinkWeighting.from_threshold(agreement_weight=0.0, min_weight=0.4)

logger = logging.getLogger(__name__)


class Aligner:
    """An HMM word aligner, optionally with link priors from a pretrained encoder.

    Sentences are lines of tokenized text. `threads` defaults to the number of CPU cores.
    """

    def __init__(
        self, vocabularies: FormVocabularies, model: HmmModel, prior: LinkPrior | None = None
    ) -> None:
        self._vocabularies = vocabularies
        self._model = model
        self._prior = prior

    @property
    def encoder(self) -> EncoderReference | None:
        """The name, revision and layer of the pretrained encoder, if the aligner has one."""
        return self._prior.scorer.reference if self._prior else None

    @classmethod
    def train(
        cls,
        source: Sequence[str],
        target: Sequence[str],
        *,
        seed: int = 1,
        threads: int | None = None,
        encoder: StrPath | None = None,
        encoder_layer: int | None = None,
        encoder_pairs: int = DEFAULT_ENCODER_PAIRS,
    ) -> Aligner:
        """Train an aligner on the sentence pairs.

        A corpus that exceeds `MAX_TRAINING_PAIRS` or `MAX_TRAINING_WORDS` is sampled with `seed`.
        `encoder` is the Hugging Face Hub name or the directory of a pretrained encoder, which
        scores a sample of at most `encoder_pairs` pairs. Raises `InputError` if `source` and
        `target` differ in length, or if `encoder` cannot be loaded.
        """
        _check_line_counts(source, target)
        source, target = _limit_corpus_size(source, target, seed)
        vocabularies, prior = FormVocabularies(), None
        if encoder is not None:
            pairs = list(zip(source, target, strict=True))
            scorer = SimilarityScorer(EncoderReference(os.fspath(encoder), layer=encoder_layer))
            prior = _train_prior(scorer, pairs, encoder_pairs, seed, threads)
        if prior:
            batches, *_ = prior.build_batches(
                pairs, vocabularies, grow=True, encode=False, threads=threads
            )
        else:
            batches, _ = build_batches(source, target, vocabularies, grow=True)
        if skipped_count := sum(
            np.count_nonzero(np.diff(batch.offsets[0]) == 0) for batch in batches
        ):
            logger.info(
                "Pairs skipped in training because a side is empty or too long: %d", skipped_count
            )
        sizes = len(vocabularies.stems), len(vocabularies.words)
        with (
            open_thread_map(threads) as map_tasks,
            show_progress("Training the aligner", len(EM_ITERATIONS) * len(batches)) as advance,
        ):
            return cls(vocabularies, train_model(batches, sizes, map_tasks, advance), prior)

    def align(
        self,
        source: Sequence[str],
        target: Sequence[str],
        *,
        method: Symmetrization | str = Symmetrization.GROW_DIAG_FINAL_AND,
        threads: int | None = None,
        encode: bool = True,
    ) -> Ragged:
        """Return one row of links per pair, symmetrized with `method`.

        Each row depends only on its pair and the model. It is empty if a side is empty or has more
        than `MAX_SENTENCE_LENGTH` words. Without `encode`, the pretrained encoder is not run, and
        only the pairs that `train` encoded have link priors.
        """
        _check_line_counts(source, target)
        if self._prior:
            pairs = list(zip(source, target, strict=True))
            batches, too_long_count, rows = self._prior.build_batches(
                pairs, self._vocabularies, grow=False, encode=encode, threads=threads
            )
        else:
            batches, too_long_count = build_batches(source, target, self._vocabularies, grow=False)
        if too_long_count:
            logger.warning(
                "Unaligned pairs with a side of over %d words: %d",
                MAX_SENTENCE_LENGTH,
                too_long_count,
            )
        decode = partial(_decode_batch, self._model, Symmetrization(method))
        with open_thread_map(threads) as map_tasks:
            links = Ragged.concatenate(list(map_tasks(decode, batches)))
        return links.take(rows) if self._prior else links

    def check_language_direction(self, source: Sequence[str], target: Sequence[str]) -> None:
        """Raise `InputError` if the vocabulary indicates that `source` and `target` are swapped."""
        in_vocabulary = self._model.levels[WORDS].interpolation_weights > 0
        matching_count = swapped_count = 0
        for side, lines in enumerate((source, target)):
            rows, words, _ = self._vocabularies.encode(lines, grow=False)
            same_side, other_side = in_vocabulary[[side, 1 - side]].take(
                words[rows.values], axis=1, mode="clip"
            )
            matching_count += int(np.count_nonzero(same_side & ~other_side))
            swapped_count += int(np.count_nonzero(other_side & ~same_side))
        if swapped_count > 2 * matching_count + 2:
            raise InputError(
                "the source and target seem to be swapped: the words of each side occur "
                "in the model's vocabulary of the other side"
            )

    def save(self, path: StrPath, *, keep_encoder: bool = True) -> None:
        """Save the model to `path` as a versioned safetensors file.

        Without `keep_encoder`, the saved model aligns with the trained HMM alone.
        """
        save_model(path, self._vocabularies, self._model, self._prior if keep_encoder else None)

    @classmethod
    def load(cls, path: StrPath, *, encoder: StrPath | None = None) -> Aligner:
        """Load a model written by `save`. Raises `FormatError` if the file is invalid.

        `encoder` is the new location of an encoder directory, whose files must be the same.
        """
        vocabularies, model, prior = load_model(path)
        if encoder is not None:
            if prior is None:
                raise InputError(f"{path} was trained without an encoder; omit --encoder")
            prior.scorer.reference = prior.scorer.reference._replace(name=os.fspath(encoder))
        return cls(vocabularies, model, prior)


def sample_pairs[Pair](pairs: Iterable[Pair], seed: int = 1) -> list[Pair]:
    """Return a reservoir sample of at most `MAX_TRAINING_PAIRS` of the `pairs`."""
    remaining, random = iter(pairs), Random(seed)
    sample = list(islice(remaining, MAX_TRAINING_PAIRS))
    for pair_count, pair in enumerate(remaining, len(sample) + 1):
        if (index := random.randrange(pair_count)) < len(sample):
            sample[index] = pair
    return sample


def _check_line_counts(source: Sequence[str], target: Sequence[str]) -> None:
    if len(source) != len(target):
        raise InputError(f"there are {len(source)} source and {len(target)} target sentences")


def _train_prior(
    scorer: SimilarityScorer,
    pairs: list[SentencePair],
    max_pairs: int,
    seed: int,
    threads: int | None,
) -> LinkPrior | None:
    """Encode a sample of `pairs`, and calibrate the prior. Return None if none can be aligned."""
    if max_pairs < 1:
        raise InputError(f"encoder_pairs must be at least 1, got {max_pairs}")
    if max_pairs < len(pairs):
        logger.info("Encoding a sample of %d of the %d pairs", max_pairs, len(pairs))
    # The scorer estimates its means from the first pairs, so a small corpus is shuffled too.
    sample = Random(seed).sample(pairs, min(max_pairs, len(pairs)))
    if not (similarities := scorer.score_pairs(sample, threads)):
        return None
    sides = split_sides(list(similarities))
    links = Aligner.train(*sides, seed=seed, threads=threads).align(*sides, threads=threads)
    return LinkPrior(scorer, Calibration.estimate(list(similarities.values()), links), similarities)


def _limit_corpus_size(
    source: Sequence[str], target: Sequence[str], seed: int
) -> tuple[Sequence[str], Sequence[str]]:
    """Return the corpus, or a random sample if it exceeds the training limits."""
    sample_rows = Random(seed).sample
    rows = range(len(source))
    sampled_lines = [
        side[row]
        for row in sample_rows(rows, min(len(rows), _ESTIMATION_SAMPLE_SIZE))
        for side in (source, target)
    ]
    word_count = sum(len(line.split(maxsplit=MAX_SENTENCE_LENGTH)) for line in sampled_lines)
    sample_size = min(
        MAX_TRAINING_PAIRS, MAX_TRAINING_WORDS * len(sampled_lines) // max(2 * word_count, 1)
    )
    if sample_size >= len(source):
        return source, target
    logger.info("Training the aligner on a sample of %d pairs", sample_size)
    selected_rows = sorted(sample_rows(rows, sample_size))
    return [source[row] for row in selected_rows], [target[row] for row in selected_rows]


def _decode_batch(model: HmmModel, method: Symmetrization, batch: Batch) -> Ragged:
    """Select the argmax link of each generated word in both directions, and symmetrize."""
    counts, targets, weights = compute_expectations(model, batch, _DECODING_WEIGHTING).links
    sources = np.repeat(np.arange(len(counts)), counts)
    directions = FORWARD * _compute_argmax_mask(targets, weights) + REVERSE * _compute_argmax_mask(
        sources, weights
    )
    offsets = np.searchsorted(sources, batch.offsets[0])
    sentence_starts = np.column_stack(batch.offsets)[:-1].repeat(np.diff(offsets), axis=0)
    links = Ragged(
        (np.column_stack([sources, targets]) - sentence_starts).astype(np.int32), offsets
    )
    return symmetrize(links.filter_values(directions > 0), directions[directions > 0], method)


def _compute_argmax_mask(tokens: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a mask of each token's link with the maximum weight. The last link wins a tie."""
    # Positive floats have the same order as their bit patterns.
    keys = weights.view(np.int32).astype(np.int64) << 32 | np.arange(len(tokens))
    max_keys = np.zeros(tokens.max(initial=0) + 1, np.int64)
    np.maximum.at(max_keys, tokens, keys)
    return max_keys[tokens] == keys
