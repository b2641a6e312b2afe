"""The step of `prepare` that writes a permutation of every source line, for each `--order`."""

import logging
from collections.abc import Iterator
from itertools import batched
from typing import TYPE_CHECKING, cast

from fairseq_reorder.alignment.corpus import read_aligned_blocks
from fairseq_reorder.alignment.permutations import format_permutation
from fairseq_reorder.alignment.source_corpus import read_aligned_source_corpus
from fairseq_reorder.data.layout import DatasetLayout
from fairseq_reorder.data.manifest import Manifest
from fairseq_reorder.data.order_encoding import encode_reordering
from fairseq_reorder.data.settings import Settings
from fairseq_reorder.plugins.preorderers import (
    PREORDERER_KINDS,
    detect_preorderer_kind,
    load_preorderer,
)
from fairseq_reorder.preorder.protocol import Preorderer, Reordering
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.streams.extraction import compute_reference_permutations
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import BLOCK_LINES, read_lines
from fairseq_reorder.text.vocabulary import Vocabulary
from fairseq_reorder.text.writer import open_output
from fairseq_reorder.workflow.prepare.inputs import SplitFiles

if TYPE_CHECKING:
    from fairseq_reorder.preorder.learned import LearnedPreorderer

logger = logging.getLogger(__name__)


def load_preorderers(settings: Settings, train: SplitFiles) -> dict[str, Preorderer]:
    """Load the preorderer of each order that has no user-supplied permutation file."""
    return {
        name: load_preorderer(value, settings.parser)
        for name, value in settings.orders.items()
        if name not in train.orders
    }


def write_order(
    layout: DatasetLayout, name: str, preorderer: Preorderer | None, manifest: Manifest
) -> list[str]:
    """Write the order `name` for every split, and return the words that `preorderer` inserted.

    If `preorderer` is None, the user-supplied permutations must already be in the dataset.
    """
    from fairseq_reorder.plugins.datasets.binarization import open_binary_writer

    inserted_words: list[str] = []
    for split, record in manifest.splits.items():
        reorderings = _iterate_reorderings(layout, split, name, preorderer, manifest.settings)
        with (
            open_binary_writer(layout.get_order_binary_prefix(split, name)) as append,
            open_output(layout.get_permutations_path(split, name)) as permutations,
            open_output(layout.get_insertions_path(split, name)) as insertions,
            show_progress(f"Ordering {split} as {name}", record.pairs) as advance,
        ):
            for block in batched(reorderings, BLOCK_LINES, strict=False):
                append(
                    Ragged.from_rows([encode_reordering(entry, inserted_words) for entry in block])
                )
                permutations.write_lines(format_permutation(entry.permutation) for entry in block)
                insertions.write_lines(
                    " ".join(f"{position}:{word}" for position, word in entry.insertions)
                    for entry in block
                )
                advance(len(block))
    if summary := getattr(preorderer, "summary", None):  # Rules count the skipped sentences.
        logger.info("%s: %s", name, summary)
    return inserted_words


def _iterate_reorderings(
    layout: DatasetLayout, split: str, name: str, preorderer: Preorderer | None, settings: Settings
) -> Iterator[Reordering]:
    if preorderer is None:
        lines = read_lines(layout.get_permutations_path(split, name))
        return (Reordering(list(map(int, line.split()))) for line in lines)
    kind = PREORDERER_KINDS[detect_preorderer_kind(settings.orders[name])]
    if split == "train" and kind.is_pair_scorer:
        return _iterate_training_orders(layout, cast("LearnedPreorderer", preorderer), settings)
    return preorderer.reorder(
        line.split() for line in read_lines(layout.get_text_path(split, layout.source))
    )


def _iterate_training_orders(
    layout: DatasetLayout, model: LearnedPreorderer, settings: Settings
) -> Iterator[Reordering]:
    """Yield reference or out-of-fold permutations, since `model` overfits its training text."""
    source, target = (
        layout.get_text_path("train", language) for language in (layout.source, layout.target)
    )
    links = layout.get_alignment_path("train")
    if settings.train_orders == "predicted":
        from fairseq_reorder.preorder.cross_validation import predict_out_of_fold

        yield from predict_out_of_fold(model, *read_aligned_source_corpus(source, links))
        return
    vocabulary = Vocabulary()
    for block in read_aligned_blocks(source, target, links, vocabulary):
        yield from map(Reordering, compute_reference_permutations(block, vocabulary).tolist())
