"""Runs a system's preorderer, to produce the streams that its engine reads."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.errors import InputError
from fairseq_reorder.preorder.protocol import Preorderer
from fairseq_reorder.runtime.cpu import limit_torch_threads
from fairseq_reorder.syntax.parsers.protocol import is_trusted_parser
from fairseq_reorder.text.escaping import escape_word
from fairseq_reorder.workflow.translation.engines import SystemContext

# Maps tokenized sentences to their source streams, as escaped words and reordering tags.
type StreamBuilder = Callable[[Sequence[Sequence[str]]], list[list[str]]]


def load_stream_builder(system: SystemContext, parser: str | None) -> StreamBuilder:
    """Load the preorderer of `system`. Without a preorderer, streams keep the source order.

    `parser` overrides the system's parser. Raises `InputError` if the system uses no parser, or if
    `parser` is None and the system's parser is not trusted.
    """
    record, kind = system.record, system.record.preorderer_kind
    if parser and not record.uses_parser:
        raise InputError(f"--parser requires a system with rules, and {system.directory} has none")
    if kind is None:
        return lambda sentences: [list(map(escape_word, words)) for words in sentences]
    if kind.uses_parser and not (parser or is_trusted_parser(record.parser)):
        raise InputError(
            f"{system.directory} would send the input text to the parser {record.parser!r}.\n"
            "If you trust that parser, name it with --parser."
        )
    path = system.directory / kind.file_name
    limit_threads = limit_torch_threads if kind.uses_torch else nullcontext
    with limit_threads(system.thread_count):
        if kind.writes_streams:
            build_streams = _load_sequence_preorderer(system, path)
        else:
            preorderer = kind.load(str(path), parser or record.parser, system.thread_count)
            build_streams = partial(_apply_preorderer, preorderer)

    def build_with_thread_limit(sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        with limit_threads(system.thread_count):
            return build_streams(sentences)

    return build_with_thread_limit


def _apply_preorderer(
    preorderer: Preorderer, sentences: Sequence[Sequence[str]]
) -> list[list[str]]:
    return [
        list(map(escape_word, reordering.apply(words)))
        for words, reordering in zip(sentences, preorderer.reorder(sentences), strict=True)
    ]


def _load_sequence_preorderer(system: SystemContext, path: Path) -> StreamBuilder:
    from fairseq_reorder.plugins.generation.transformer_preorderer import TransformerPreorderer

    codec, decoding = system.codec, system.record.decoding
    preorderer: TransformerPreorderer | SequencePreorderer | None = None
    if not decoding.free_running:
        fingerprint = open_prepared_dataset(system.directory)[0].fingerprint
        preorderer = TransformerPreorderer.load(str(path), fingerprint, codec, decoding.stage1_beam)
    if preorderer is None:
        from fairseq_reorder.plugins import registry  # noqa: F401
        from fairseq_reorder.plugins.generation.sequence_preorderer import SequencePreorderer

        preorderer = SequencePreorderer(
            str(path),
            codec,
            decoding.stage1_beam,
            data=str(system.directory),
            free_running=decoding.free_running,
        )
    return lambda sentences: list(map(codec.decode_stream, preorderer.generate_streams(sentences)))
