"""`--task reorder_translation` on the output of `fairseq-preprocess`."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cached_property, partial
from typing import Any, cast

import torch
from fairseq.data import FairseqDataset
from fairseq.models import ARCH_MODEL_NAME_REGISTRY, BaseFairseqModel
from fairseq.tasks.translation import TranslationConfig, TranslationTask

from fairseq_reorder.data.layout import BASELINE_STREAM
from fairseq_reorder.data.settings import GOLD_ORDER
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.aligned_dataset import ProjectedAlignmentDataset
from fairseq_reorder.plugins.datasets.preordered_dataset import PreorderedDataset, apply_reorderings
from fairseq_reorder.plugins.datasets.upstream_dictionary import UpstreamDictionary
from fairseq_reorder.plugins.datasets.upstream_streams import build_streams, read_permutations
from fairseq_reorder.plugins.fairseq_types import FairseqArgs
from fairseq_reorder.plugins.generation.fairseq_engine import FairseqSearch, build_task_args
from fairseq_reorder.plugins.generation.generators import FairseqGenerator
from fairseq_reorder.plugins.generation.preorderer_runner import validate_preorderer
from fairseq_reorder.plugins.models.recipes import ARCHITECTURES
from fairseq_reorder.plugins.preorderers import load_preorderer
from fairseq_reorder.plugins.tasks.dataset_task import PreparedTaskConfig
from fairseq_reorder.plugins.tasks.stage_two_task import StageTwoTask
from fairseq_reorder.plugins.tasks.upstream.base_task import UpstreamTask, convert_to_tensors
from fairseq_reorder.plugins.tasks.upstream.preordering_task import UpstreamPreorderingTask
from fairseq_reorder.plugins.tasks.upstream.tag_removal import TagRemovingGenerator
from fairseq_reorder.preorder.protocol import Preorderer, Reordering
from fairseq_reorder.streams.tags import TagSides
from fairseq_reorder.text.ragged import Ragged

_STAGE_ONE_OPTIONS = "data", "source_lang", "target_lang", "cpu", "free_running", "left_pad_source"


class UpstreamTranslationTask(StageTwoTask, UpstreamTask):
    """Stage 2, or a model with guided alignment, on the user's dictionaries."""

    def get_output_dictionary(self) -> UpstreamDictionary:
        """Return the target dictionary."""
        return self.corpus.dictionaries[1]

    # Datasets.

    def load_dataset(self, split: str, epoch: int | None = None, **kwargs: Any) -> None:
        """Load `split`. For a baseline model, only the training dataset differs from upstream's."""
        is_training_split = epoch is not None and split == self.cfg.train_subset
        if self.record.stream == BASELINE_STREAM and not is_training_split:
            TranslationTask.load_dataset(self, split, epoch or 1, **kwargs)
        else:
            super().load_dataset(split, epoch, **kwargs)

    def read_binarized_pairs(self, split: str) -> tuple[Ragged, Ragged]:
        """Return the source and target streams of `split`, with `--order` applied to the source."""
        record, shard = self.record, self.get_shard(split)
        if record.stream == BASELINE_STREAM:
            return self.corpus.read_pairs(split, shard)
        if record.order:
            _, target = self.corpus.read_pairs(split, shard)
            return self._apply_order(split, self.cfg.order or record.order), target
        return build_streams(self.corpus, split, record.kind, cast(TagSides, record.tags), shard)

    def _apply_order(self, split: str, order: str) -> Ragged:
        orders = read_permutations(self.corpus, split, order, self.get_shard(split))
        sources = self.read_sources(split)
        return PreorderedDataset(sources, orders, [], self.record.kind, self.src_dict).rows

    def load_aligned_dataset(self, split: str) -> ProjectedAlignmentDataset:
        """Return the pairs of `split` with their alignments."""
        sides, links, finders = self.corpus.read_alignments(split, self.get_shard(split))
        return ProjectedAlignmentDataset(links, finders, split, *sides, self.src_dict, self.cfg)

    def load_sources(self, split: str) -> list[torch.Tensor]:
        """Return the input ids of `split`.

        Raises `InputError` if they would derive from the references without `--oracle`.
        """
        if self.record.stream == BASELINE_STREAM:
            return convert_to_tensors(self.read_sources(split))
        if self.cfg.preorderer:
            return self._preorder_sources(convert_to_tensors(self.read_sources(split)))
        self.validate_stored_input()
        if not self.record.order:
            return convert_to_tensors(self.read_binarized_pairs(split)[0])
        order = GOLD_ORDER if self.cfg.oracle else self.cfg.order or self.record.order
        return convert_to_tensors(self._apply_order(split, order))

    def load_references(self, split: str) -> list[torch.Tensor] | None:
        """Return the ids of the reference translations of `split`, if it has any."""
        if not self.corpus.has_target(split):
            return None
        return convert_to_tensors(self.corpus.read_pairs(split, self.get_shard(split))[1])

    def build_dataset_for_inference(
        self, src_tokens: Sequence[torch.Tensor], src_lengths: Sequence[int], **kwargs: Any
    ) -> FairseqDataset:
        """Return the dataset of interactive or hub input, which is preordered if necessary."""
        if self.record.stream != BASELINE_STREAM:
            self.require_preorderer()
            src_tokens = self._preorder_sources(src_tokens)
            src_lengths = [len(source) for source in src_tokens]
        return super().build_dataset_for_inference(src_tokens, src_lengths, **kwargs)

    @cached_property
    def _preorder_sources(self) -> Callable[[Sequence[torch.Tensor]], list[torch.Tensor]]:
        cfg = self.cfg
        self.validate_preorderer_parser()
        if not validate_preorderer(self, self.get_stream("source")):
            preorderer = load_preorderer(cfg.preorderer, cfg.preorderer_parser)
            return partial(self._permute_sources, preorderer)
        options = {name: getattr(cfg, name) for name in _STAGE_ONE_OPTIONS}
        task = UpstreamPreorderingTask(build_task_args(PreparedTaskConfig, **options))
        return partial(
            _generate_streams, FairseqSearch(task, [cfg.preorderer], cfg.preorderer_beam)
        )

    def _permute_sources(
        self, preorderer: Preorderer, sources: Sequence[torch.Tensor]
    ) -> list[torch.Tensor]:
        # The words that rules insert are omitted, because the dictionary lacks them.
        reorderings = (
            Reordering(reordering.permutation)
            for reordering in preorderer.reorder(map(self.src_dict.decode_words, sources))
        )
        return apply_reorderings(reorderings, self.record.kind, self.src_dict, sources)

    # Training and checkpoints.

    def validate_training_model(self, model: BaseFairseqModel) -> None:
        """Also raise `InputError` if the training flags do not apply to the dictionaries."""
        if self.cfg.bidirectional_updates and not self.corpus.has_joint_dictionary:
            raise InputError(
                "--bidirectional-updates requires `fairseq-preprocess --joined-dictionary`"
            )
        super().validate_training_model(model)

    def convert_checkpoint_config(self, cfg: dict[str, Any]) -> None:
        """Rewrite a checkpoint's `cfg` in place, so that it loads without `--user-dir`.

        A model of reordered input keeps its task, since upstream's would not preorder the input.
        """
        if self.record.stream != BASELINE_STREAM:
            return
        names = (field.name for field in fields(TranslationConfig))
        cfg["task"] = {name: cfg["task"][name] for name in names} | {"_name": "translation"}
        cfg["common"]["user_dir"] = None
        if isinstance(cfg["model"], Namespace):
            model_args = vars(cfg["model"]) | {"task": "translation", "user_dir": None}
            if (name := model_args["arch"]) in ARCHITECTURES:
                model_args["arch"] = model_args["_name"] = ARCH_MODEL_NAME_REGISTRY[name]
            cfg["model"] = Namespace(**model_args)

    # Generation.

    def build_generator(
        self, models: list[BaseFairseqModel], args: FairseqArgs, **kwargs: Any
    ) -> FairseqGenerator:
        """Return fairseq's generator, with coverage reranking and without tags in its output."""
        self.validate_generation_flags(args)
        if self.cfg.preorderer:
            self._preorder_sources([torch.tensor([self.src_dict.eos()])])
        generator = self.add_coverage(self.build_search(models, args, **kwargs), args)
        tag_ids = self.tgt_dict.tag_ids
        return TagRemovingGenerator(generator, tag_ids) if tag_ids else generator


def _generate_streams(search: FairseqSearch, sources: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Return the best stream of each source. One that is too long for stage 1 keeps its order."""
    beams = search.search([source.tolist() for source in sources])
    return [
        torch.tensor(beam[0].ids) if beam else source
        for source, beam in zip(sources, beams, strict=True)
    ]
