"""Validates and normalizes the flags for the output of `fairseq-preprocess`."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.upstream_corpus import UpstreamCorpus
from fairseq_reorder.plugins.options.table import Command
from fairseq_reorder.plugins.options.validation import validate_flags

# fairseq's own text handling applies, so these are passed to it unchecked.
_TEXT_FLAGS = {"bpe", "tokenizer", "post-process", "eval-bleu-remove-bpe", "replace-unk", "unkpen"}
_UNIMPLEMENTED_FLAGS = ("truncate-source", "upsample-primary", "combine-valid-subsets")


def validate_upstream_flags(command: Command, args: Namespace, flags: Mapping[str, Any]) -> None:
    """Apply `validate_flags` to all but the text handling flags."""
    for flag in _UNIMPLEMENTED_FLAGS:
        if flag in flags:
            raise InputError(f"--{flag} is not supported with --task {args.task}")
    validate_flags(
        command,
        Namespace(**vars(args) | {"unkpen": 0, "replace_unk": None}),
        {flag: value for flag, value in flags.items() if flag not in _TEXT_FLAGS},
    )


def normalize_upstream_flags(args: Namespace, flags: Mapping[str, Any]) -> None:
    """Fill in the languages, and adapt an architecture's recipe to separate dictionaries."""
    corpus = UpstreamCorpus(args.data, args.source_lang, args.target_lang)
    args.source_lang, args.target_lang = corpus.source, corpus.target
    args.required_batch_size_multiple = 1  # fairseq-validate builds upstream's task.
    shares_by_default = "share-all-embeddings" not in flags and getattr(
        args, "share_all_embeddings", False
    )
    # Both sides of stage 1 use the source dictionary.
    if shares_by_default and args.task != "preordering" and not corpus.has_joint_dictionary:
        args.share_all_embeddings, args.share_decoder_input_output_embed = False, True
