"""The common base class of both tasks on a prepared dataset: text input and output."""

import copy
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from fairseq.models import BaseFairseqModel

from fairseq_reorder.data.layout import BASELINE_STREAM
from fairseq_reorder.decoding.hypotheses import MAX_LENGTH_OFFSET, MAX_LENGTH_RATIO
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.dictionary import StreamText
from fairseq_reorder.plugins.fairseq_types import FairseqArgs
from fairseq_reorder.plugins.generation.attention_alignment import AlignmentGenerator
from fairseq_reorder.plugins.generation.copying_generator import SourceRegistry
from fairseq_reorder.plugins.generation.generators import (
    FairseqGenerator,
    NonEmptyGenerator,
)
from fairseq_reorder.plugins.options.search import validate_search_options
from fairseq_reorder.plugins.tasks.dataset_task import DatasetTask
from fairseq_reorder.plugins.tasks.split_task import SplitTask
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.text.tokenizer import Tokeniser

_UPSTREAM_LENGTH_LIMIT = (0, 200)
RAW_TEXT_CONFLICT = (
    "requires a dataset from `prepare --tokenized`; this dataset includes a tokenizer"
)


class PreparedTask(DatasetTask, SplitTask):
    """Adds model construction, text input and output, and generation to `DatasetTask`."""

    def __init__(self, cfg: FairseqArgs) -> None:
        super().__init__(cfg)
        self._has_read_input = False
        self.source_registry = SourceRegistry(self.src_dict.codec)

    # Hooks for subclasses.

    def encode_sources(self, sentences: list[list[str]]) -> list[torch.Tensor]:
        """Return the model's input ids for tokenized `sentences`."""
        return self.src_dict.encode_sentences(sentences)

    def load_sources(self, split: str) -> list[torch.Tensor]:
        """Return the model's input ids for generating `split`."""
        return self.encode_sources(self.read_tokens(split, self.layout.source))

    def detokenize_output(self, line: str) -> str:
        """Convert a `line` of output tokens to raw text."""
        return line

    def wrap_generator(self, generator: FairseqGenerator, args: FairseqArgs) -> FairseqGenerator:
        """Return `generator` with any processing that this task adds around the search."""
        return generator

    # Datasets.

    def read_tokens(
        self, split: str, language: str, stream: str = BASELINE_STREAM
    ) -> list[list[str]]:
        """Return the tokens of each line of `split` in `language` and `stream`."""
        return [
            line.split() for line in read_lines(self.layout.get_text_path(split, language, stream))
        ]

    def load_dataset(self, split: str, epoch: int | None = None, **kwargs: Any) -> None:
        """Load `split`. Raises `InputError` if the dataset lacks it."""
        if split not in self.manifest.splits:
            raise InputError(f"{self.cfg.data} has no {split} split; `prepare` takes --{split}pref")
        super().load_dataset(split, epoch, **kwargs)

    def register_sources(self, split: str, sources: list[torch.Tensor]) -> None:
        """Record the sentence of each of `sources`, for the restoration of copied words."""
        sentences = self.layout.read_sentences(split, self.layout.source)
        self.source_registry.register(sources, sentences)

    def get_interactive_tokens_and_lengths(
        self, lines: Sequence[str], encode_fn: Callable[[str], str]
    ) -> tuple[list[torch.Tensor], list[int]]:
        """Tokenize and encode `lines`. `encode_fn` applies only to a pretokenized dataset."""
        settings = self.manifest.settings
        if not self._has_read_input:
            self.manifest.check_source_script(lines, "the input")
            self._has_read_input = True
        if settings.tokenized:
            lines = list(map(encode_fn, lines))
        sentences = list(map(self.manifest.tokenize_source, lines))
        sources = self.encode_sources([sentence.words for sentence in sentences])
        self.source_registry.register(sources, sentences)
        return sources, [len(source) for source in sources]

    # Model construction.

    def build_model(self, cfg: FairseqArgs, from_checkpoint: bool = False) -> BaseFairseqModel:
        """Build the model for training, or for inference if `from_checkpoint` is true.

        Subclasses extend `initialize_model_state` and `validate_training_model`, not this method.
        """
        if not from_checkpoint:
            self._validate_bleu_detokenizer()
        model = super().build_model(cfg, from_checkpoint)
        self._select_bleu_detokenizer()
        return model

    def _validate_bleu_detokenizer(self) -> None:
        if self.reads_raw_text and self.cfg.eval_bleu_detok != "space":
            raise InputError(f"--eval-bleu-detok {RAW_TEXT_CONFLICT}")

    def _select_bleu_detokenizer(self) -> None:
        if not self.reads_raw_text:
            return
        # The tokenizer of --eval-bleu would treat a detokenized Japanese sentence as one word.
        scores_tokens = (
            self.cfg.eval_tokenized_bleu or self.get_tokenizer(self.layout.target).is_unspaced
        )
        self.tokenizer = None if scores_tokens else self.build_tokenizer(None)

    # Generation.

    @property
    def reads_raw_text(self) -> bool:
        """Whether the dataset was prepared from untokenized text."""
        return not self.manifest.settings.tokenized

    def get_tokenizer(self, language: str) -> Tokeniser:
        """Return the dataset's tokenizer for `language`."""
        return self.manifest.get_tokenizer("source" if language == self.layout.source else "target")

    def build_tokenizer(self, args: FairseqArgs | None) -> Namespace | None:
        """Return the dataset's tokenizer, or that of `--tokenizer` for a pretokenized dataset."""
        if self.reads_raw_text:
            return Namespace(encode=self.tokenize_constraint, decode=self.detokenize_output)
        if (tokenizer := super().build_tokenizer(args)) is None:
            return None
        return Namespace(encode=tokenizer.encode, decode=partial(_detokenize_target, tokenizer))

    def tokenize_constraint(self, text: str) -> str:
        """Tokenize a raw phrase of the output language, for `--constraints`."""
        return " ".join(self.get_tokenizer(self.layout.source).tokenise(text))

    def build_bpe(self, args: FairseqArgs) -> None:
        """Return None, because the dictionary applies and removes BPE."""

    def build_generator(
        self, models: list[BaseFairseqModel], args: FairseqArgs, **kwargs: Any
    ) -> FairseqGenerator:
        """Validate the search options in `args`, and return the generator."""
        validate_search_options(args)
        return self.build_search(models, args, **kwargs)

    def build_search(
        self, models: list[BaseFairseqModel], args: FairseqArgs, **kwargs: Any
    ) -> FairseqGenerator:
        """Return the generator without validating `args`, for callers that encode the input."""
        args = copy.deepcopy(args)
        length_limit = getattr(args, "max_len_a", 0), getattr(args, "max_len_b", 200)
        if length_limit == _UPSTREAM_LENGTH_LIMIT:  # It would truncate long outputs.
            args.max_len_a = MAX_LENGTH_RATIO
            args.max_len_b = max(MAX_LENGTH_OFFSET, getattr(args, "min_len", 1))
        alignment_format = getattr(args, "print_alignment", None)
        args.print_alignment = None
        generator: FairseqGenerator = NonEmptyGenerator(
            super().build_generator(models, args, **kwargs), self.src_dict
        )
        generator = self.wrap_generator(generator, args)
        if not alignment_format:
            return generator
        return AlignmentGenerator(
            generator,
            self.src_dict,
            self.tgt_dict,
            is_soft=alignment_format == "soft",
            scores_reference=getattr(args, "score_reference", False),
        )


def _detokenize_target(tokenizer: Any, line: str) -> str:
    return line if isinstance(line, StreamText) else tokenizer.decode(line)
