"""The `reorder_translation` task: stage 2, which translates a source stream, or the baseline."""

from functools import cached_property
from typing import Any

import torch
from fairseq.models import BaseFairseqModel
from fairseq.tasks import register_task

from fairseq_reorder.data.layout import BASELINE_STREAM
from fairseq_reorder.data.settings import GOLD_ORDER
from fairseq_reorder.decoding.coverage import Lexicon
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.aligned_dataset import AlignedDataset
from fairseq_reorder.plugins.datasets.binarization import read_binary
from fairseq_reorder.plugins.datasets.dictionary import StreamText
from fairseq_reorder.plugins.datasets.preordered_dataset import PreorderedDataset
from fairseq_reorder.plugins.datasets.upstream_corpus import is_upstream_dataset
from fairseq_reorder.plugins.fairseq_types import FairseqArgs
from fairseq_reorder.plugins.generation.copying_generator import CopyingGenerator
from fairseq_reorder.plugins.generation.generators import FairseqGenerator
from fairseq_reorder.plugins.generation.preorderer_runner import SourceEncoder, load_source_encoder
from fairseq_reorder.plugins.tasks.generation_task import PreparedTask
from fairseq_reorder.plugins.tasks.stage_two_task import StageTwoTask
from fairseq_reorder.plugins.tasks.translation_config import ReorderTranslationConfig
from fairseq_reorder.plugins.tasks.upstream.translation_task import UpstreamTranslationTask
from fairseq_reorder.text.ragged import Ragged


@register_task("reorder_translation", dataclass=ReorderTranslationConfig)
class ReorderTranslationTask(StageTwoTask, PreparedTask):
    """Stage 2 on a prepared dataset."""

    def __init__(self, cfg: FairseqArgs) -> None:
        super().__init__(cfg)
        self.tgt_dict = self.src_dict.copy_without_tags()

    @classmethod
    def setup_task(cls, cfg: FairseqArgs, **kwargs: Any) -> StageTwoTask:
        """Construct this task, or `UpstreamTranslationTask` for fairseq-preprocess output."""
        return UpstreamTranslationTask(cfg) if is_upstream_dataset(cfg.data) else cls(cfg)

    def read_binarized_pairs(self, split: str) -> tuple[Ragged, Ragged]:
        """Return the source and target streams of `split`, with `--order` applied to the source."""
        layout = self.layout
        target = read_binary(
            layout.get_binary_prefix(split, layout.target, self.get_stream("target"))
        )
        if not self.record.order:
            return read_binary(
                layout.get_binary_prefix(split, layout.source, self.get_stream("source"))
            ), target
        sources = read_binary(layout.get_binary_prefix(split, layout.source))
        return self._build_preordered_dataset(sources, split).rows, target

    def load_aligned_dataset(self, split: str) -> AlignedDataset:
        """Return the pairs of `split` with their word alignments."""
        layout = self.layout
        sides = (
            read_binary(layout.get_binary_prefix(split, language))
            for language in (layout.source, layout.target)
        )
        return AlignedDataset(
            layout.get_alignment_path(split), split, *sides, self.src_dict, self.cfg
        )

    @cached_property
    def lexicon(self) -> Lexicon:
        """The lexicon that a system directory stores, or else one from the training alignments."""
        if self.layout.lexicon_path.name in self.manifest.files:
            return Lexicon.load(self.layout.lexicon_path)
        if "train" not in self.manifest.splits:
            raise InputError(
                f"--coverage requires a lexicon or a train split; {self.cfg.data} has neither"
            )
        return self.load_aligned_dataset("train").estimate_lexicon()

    def _build_preordered_dataset(
        self, sources: Ragged | list[torch.Tensor], split: str, order: str | None = None
    ) -> PreorderedDataset:
        order = order or self.cfg.order or self.record.order
        inserted_words = {GOLD_ORDER: [], **self.manifest.inserted_words}
        if order not in inserted_words:
            raise InputError(
                f"{self.cfg.data} has no order {order}, only {', '.join(inserted_words)}; "
                "`prepare --order` stores one"
            )
        orders = read_binary(self.layout.get_order_binary_prefix(split, order))
        return PreorderedDataset(
            sources, orders, inserted_words[order], self.record.kind, self.src_dict
        )

    def encode_sources(self, sentences: list[list[str]]) -> list[torch.Tensor]:
        """Encode `sentences`, through `--preorderer` if the model reads reordered input."""
        if self.record.stream == BASELINE_STREAM:
            return super().encode_sources(sentences)
        self.require_preorderer()
        return self._encode_preordered(sentences)

    def load_sources(self, split: str) -> list[torch.Tensor]:
        """Return the input ids of `split`.

        Raises `InputError` if they would derive from the references without `--oracle`.
        """
        if self.record.stream == BASELINE_STREAM or self.cfg.preorderer:
            return super().load_sources(split)
        self.validate_stored_input()
        if self.record.order:
            sources = self.src_dict.encode_sentences(self.read_tokens(split, self.layout.source))
            return self._build_preordered_dataset(
                sources, split, GOLD_ORDER if self.cfg.oracle else None
            ).to_tensors()
        streams = self.read_tokens(split, self.layout.source, self.get_stream("source"))
        return self.src_dict.encode_sentences(streams, tagged=True)

    @cached_property
    def _encode_preordered(self) -> SourceEncoder:
        self.validate_preorderer_parser()
        return load_source_encoder(self, self.get_stream("source"))

    def load_references(self, split: str) -> list[torch.Tensor]:
        """Return the ids of the reference translations of `split`."""
        return self.tgt_dict.encode_targets(self.layout.read_sentences(split, self.layout.target))

    def tokenize_constraint(self, text: str) -> str:
        """Tokenize a raw phrase of the target language, for `--constraints`."""
        return " ".join(self.get_tokenizer(self.layout.target).tokenise(text))

    def detokenize_output(self, line: str) -> str:
        """Detokenize a target `line`. A source stream is returned unchanged."""
        if isinstance(line, StreamText):
            return line
        return self.manifest.detokenize_target(self.tgt_dict.get_sentence(line))

    def wrap_generator(self, generator: FairseqGenerator, args: FairseqArgs) -> FairseqGenerator:
        """Add the restoration of copied words to `generator`."""
        if getattr(args, "score_reference", False):
            return generator
        return CopyingGenerator(generator, self.source_registry, lambda: self.lexicon)

    def build_generator(
        self, models: list[BaseFairseqModel], args: FairseqArgs, **kwargs: Any
    ) -> FairseqGenerator:
        """Return the generator, with coverage reranking if `--coverage` is set."""
        self.validate_generation_flags(args)
        if self.cfg.preorderer:
            self._encode_preordered([[]])
        return self.add_coverage(super().build_generator(models, args, **kwargs), args)
