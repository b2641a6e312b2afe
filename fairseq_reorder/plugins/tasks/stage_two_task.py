"""The part of `--task reorder_translation` that is independent of the dataset format."""

import logging
from functools import cached_property

from fairseq.data import FairseqDataset
from fairseq.models import BaseFairseqModel
from fairseq.models.transformer import TransformerModel

from fairseq_reorder.data.layout import BASELINE_STREAM
from fairseq_reorder.data.settings import GOLD_ORDER
from fairseq_reorder.decoding.coverage import Lexicon
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.aligned_dataset import ProjectedAlignmentDataset
from fairseq_reorder.plugins.fairseq_types import FairseqArgs
from fairseq_reorder.plugins.generation.generators import CoverageGenerator, FairseqGenerator
from fairseq_reorder.plugins.options.search import get_length_penalty
from fairseq_reorder.plugins.patches.stored_parser import validate_parser_trust
from fairseq_reorder.plugins.preorderers import PREORDERER_KINDS, detect_preorderer_kind
from fairseq_reorder.plugins.tasks.split_task import SplitTask
from fairseq_reorder.plugins.tasks.task_state import TrainingRecord
from fairseq_reorder.plugins.training.guided_alignment import (
    GuidedLossWeights,
    validate_guided_model,
)

logger = logging.getLogger(__name__)


class StageTwoTask(SplitTask):
    """Trains and runs a translation model on original or preordered source text."""

    name = "reorder_translation"

    def __init__(self, cfg: FairseqArgs) -> None:
        if cfg.coverage < 0:
            raise InputError(f"--coverage ({cfg.coverage}) must not be negative")
        if cfg.oracle and cfg.preorderer:
            raise InputError("--preorderer cannot be combined with --oracle")
        self.guided_losses = GuidedLossWeights(
            cfg.guide_attention, cfg.guide_order, cfg.guide_words
        )
        if min(self.guided_losses) < 0:
            raise InputError("the --guide-* weights must not be negative")
        if cfg.diagonal_alignments and not any(self.guided_losses):
            raise InputError("--diagonal-alignments requires a positive --guide-* weight")
        super().__init__(cfg)

    def build_record_from_flags(self) -> TrainingRecord:
        """Return the record for `--stream`, `--tags` and `--order`."""
        cfg = self.cfg
        stream = cfg.stream or BASELINE_STREAM
        if cfg.tags not in (None, "both", "source", "target"):
            raise InputError(f"--tags must be both, source or target, not {cfg.tags}")
        if not cfg.order:
            return self.create_record(stream=stream, tags=cfg.tags or "both")
        if cfg.tags not in (None, "source"):
            raise InputError(f"--order requires --tags source, not {cfg.tags}")
        stream = "lex" if stream == BASELINE_STREAM else stream
        return self.create_record(stream=stream, tags="source", order=cfg.order)

    def conflicts_with_flags(self, stored: TrainingRecord) -> bool:
        """Also compare `stored` with `--tags` and `--order`."""
        return (
            super().conflicts_with_flags(stored)
            or bool(self.cfg.tags and self.cfg.tags != stored.tags)
            or bool(self.cfg.order and not stored.order)
        )

    def get_stream(self, side: str) -> str:
        """Return the stream of `side`, "source" or "target". A side without tags uses `lex`."""
        record = self.record
        return (
            record.stream
            if record.stream == BASELINE_STREAM or record.tags in ("both", side)
            else "lex"
        )

    # Guided alignment and coverage.

    def load_aligned_dataset(self, split: str) -> ProjectedAlignmentDataset:
        """Return the pairs of `split` with their word alignments."""
        raise NotImplementedError

    def validate_training_model(self, model: BaseFairseqModel) -> None:
        """Also raise `InputError` if `model` or the stream does not support the guided losses."""
        super().validate_training_model(model)
        if any(self.guided_losses):
            if not (isinstance(model, TransformerModel) and self.record.stream == BASELINE_STREAM):
                raise InputError("--guide-* requires a Transformer and --stream baseline")
            validate_guided_model(model.args, self.guided_losses)

    def build_loss_dataset(self, split: str) -> FairseqDataset:
        """Return the dataset of `split`, with word alignments if the guided losses need them."""
        if not (any(self.guided_losses) and split == self.cfg.train_subset):
            return super().build_loss_dataset(split)
        dataset = self.load_aligned_dataset(split)
        dataset.use_diagonal_alignments = self.cfg.diagonal_alignments
        return dataset

    @cached_property
    def lexicon(self) -> Lexicon:
        """The lexicon that is estimated from the training alignments."""
        return self.load_aligned_dataset(self.cfg.train_subset).estimate_lexicon()

    def add_coverage(self, generator: FairseqGenerator, args: FairseqArgs) -> FairseqGenerator:
        """Return `generator`, with coverage reranking if `--coverage` is set."""
        if not self.cfg.coverage or getattr(args, "score_reference", False):
            return generator
        return CoverageGenerator(
            generator, self.lexicon, self.cfg.coverage, get_length_penalty(args)
        )

    # The input of generation.

    @property
    def has_target_tags(self) -> bool:
        """Whether the model outputs reordering tags."""
        return self.get_stream("target") in ("osm", "lexreo")

    def validate_generation_flags(self, args: FairseqArgs) -> None:
        """Raise `InputError` if the flags give the model no valid input.

        `build_generator` calls this, so that `--eval-bleu` fails before training starts.
        """
        if self.record.stream == BASELINE_STREAM:
            if self.cfg.preorderer:
                raise InputError("--preorderer cannot be combined with a --stream baseline model")
        elif not self.cfg.preorderer:
            self._validate_no_reference_leakage()
        if getattr(args, "score_reference", False) and self.has_target_tags:
            raise InputError(
                "--score-reference requires a model without target tags; use fairseq-validate"
            )

    def require_preorderer(self) -> None:
        """Raise `InputError` unless `--preorderer` is set, since new text has no stored order."""
        if not self.cfg.preorderer:
            raise InputError(
                "the model was trained on reordered input, so it requires --preorderer"
            )

    def validate_preorderer_parser(self) -> None:
        """Raise `InputError` if `--preorderer` would use a parser that only a checkpoint names."""
        if PREORDERER_KINDS[detect_preorderer_kind(self.cfg.preorderer)].uses_parser:
            validate_parser_trust(self.cfg.preorderer_parser)

    def validate_stored_input(self) -> None:
        """Raise `InputError` if the stored input derives from the reference without `--oracle`."""
        self._validate_no_reference_leakage()
        if self.cfg.oracle:
            logger.warning(
                "ORACLE: the input derives from the reference; the score is an upper bound"
            )

    def _validate_no_reference_leakage(self) -> None:
        if not self.cfg.oracle and (self.cfg.order or self.record.order) in (None, GOLD_ORDER):
            raise InputError(
                f"the stored {self.record.stream} input derives from the reference translation.\n"
                "Pass --preorderer STAGE1, or --oracle to compute an upper bound on the score."
            )
