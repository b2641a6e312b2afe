"""The part of `--task preordering` that is independent of the dataset format."""

from typing import Any

import torch
from fairseq.data import FairseqDataset
from fairseq.models import ARCH_MODEL_NAME_REGISTRY, BaseFairseqModel

from fairseq_reorder.data.layout import BASELINE_STREAM
from fairseq_reorder.data.settings import GOLD_ORDER
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.pair_dataset import PairDataset
from fairseq_reorder.plugins.fairseq_types import FairseqArgs
from fairseq_reorder.plugins.generation.generators import FairseqGenerator
from fairseq_reorder.plugins.generation.pair_generator import PairGenerator
from fairseq_reorder.plugins.generation.permutation_search import PermutationGenerator
from fairseq_reorder.plugins.models import pair_scorer
from fairseq_reorder.plugins.models.preorderer_state import (
    deserialize_preorderer,
    serialize_preorderer,
)
from fairseq_reorder.plugins.models.recipes import PAIR_SCORER
from fairseq_reorder.plugins.options.search import get_length_penalty, reject_other_search_flags
from fairseq_reorder.plugins.tasks.split_task import SplitTask
from fairseq_reorder.plugins.tasks.task_state import TrainingRecord
from fairseq_reorder.preorder.learned import LearnedPreorderer
from fairseq_reorder.text.ragged import Ragged


class StageOneTask(SplitTask):
    """Trains and runs a sequence-to-sequence preorderer or the pair scorer."""

    name = "preordering"
    preorderer: LearnedPreorderer | None = None  # Set if the model is the pair scorer.

    def read_aligned_sources(self, split: str) -> tuple[list[list[str]], Ragged]:
        """Return the source sentences of `split` and their word alignments."""
        raise NotImplementedError

    def build_record_from_flags(self) -> TrainingRecord:
        """Return the record for `--stream`, which defaults to `lex`."""
        if self.cfg.stream == BASELINE_STREAM:
            raise InputError(
                "--task preordering requires --stream lex, lexreo or osm, not baseline"
            )
        return self.create_record(stream=self.cfg.stream or "lex")

    def initialize_model_state(self, cfg: FairseqArgs) -> None:
        """Create the pair scorer's preorderer, unless a checkpoint has supplied it."""
        model_name = ARCH_MODEL_NAME_REGISTRY.get(getattr(cfg, "arch", None))
        if model_name == PAIR_SCORER and self.preorderer is None:
            self.record = self.record.model_copy(update={"order": GOLD_ORDER})
            self.preorderer = pair_scorer.build_preorderer(
                *self.read_aligned_sources(self.cfg.train_subset), cfg
            )

    def state_dict(self) -> dict[str, Any]:
        """Return the task state, including the pair scorer's preorderer."""
        preorderer_entries = serialize_preorderer(self.preorderer) if self.preorderer else {}
        return super().state_dict() | preorderer_entries

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Adopt a checkpoint's record, and its preorderer if it is a pair scorer."""
        if self.preorderer:
            raise InputError("pair scorers cannot form an ensemble; pass one checkpoint as --path")
        super().load_state_dict(state_dict)
        if self.record.order:
            self.preorderer = deserialize_preorderer(state_dict, "the checkpoint")

    def build_loss_dataset(self, split: str) -> FairseqDataset:
        """Return the loss dataset of `split` for the current model type."""
        if self.preorderer:
            return PairDataset(split, *self.read_aligned_sources(split), self.preorderer.featurizer)
        return super().build_loss_dataset(split)

    def build_search(
        self, models: list[BaseFairseqModel], args: FairseqArgs, **kwargs: Any
    ) -> FairseqGenerator:
        """Return a search over permutations, or an unconstrained one for `--free-running`."""
        if self.preorderer:
            if next(models[0].parameters()).dtype != torch.float32:
                raise InputError("the pair scorer runs in float32, without --fp16 or --bf16")
            reject_other_search_flags(args, (), "has no effect on the pair scorer's exact search")
            return PairGenerator(self.preorderer, self.record.kind, self.src_dict)
        if self.cfg.free_running or getattr(args, "score_reference", False):
            return super().build_search(models, args, **kwargs)
        supported = "nbest", "lenpen", "unnormalized", "retain-dropout"
        reject_other_search_flags(args, supported, "requires --free-running in stage 1")
        return PermutationGenerator(
            models,
            self.src_dict,
            self.record.kind,
            getattr(args, "beam", 5),
            get_length_penalty(args),
        )
