"""Converts corpora in any supported format to two plain parallel files."""

import logging
from collections.abc import Iterator, Sequence

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.format_detection import check_plain_text
from fairseq_reorder.text.formats import gettext, segments, tables, translation_memories
from fairseq_reorder.text.formats.detection import detect_format
from fairseq_reorder.text.formats.options import ReaderOptions, SentencePair
from fairseq_reorder.text.reader import StrPath, read_lines
from fairseq_reorder.text.writer import check_output_paths, open_outputs
from fairseq_reorder.workflow.corpus.spec import CorpusSpec

logger = logging.getLogger(__name__)

_READERS = {
    "tsv": tables.read_tsv_pairs,
    "csv": tables.read_csv_pairs,
    "jsonl": tables.read_jsonl_pairs,
    "tmx": translation_memories.read_tmx_pairs,
    "xliff": translation_memories.read_xliff_pairs,
    "po": gettext.read_po_pairs,
    "xml": segments.read_wmt_pairs,
}


def write_plain_corpus(
    specs: Sequence[CorpusSpec], source: str, target: str, prefix: StrPath
) -> list[int]:
    """Concatenate `specs` into `prefix`.`source` and `prefix`.`target`, one sentence per line.

    Returns the pair count of each corpus. Raises `InputError` for a malformed, ambiguous or empty
    corpus, and then writes neither file.
    """
    output_paths = f"{prefix}.{source}", f"{prefix}.{target}"
    input_paths = [spec.find_files(source, target) for spec in specs]
    check_output_paths(output_paths, (path for paths in input_paths for path in paths))
    pair_counts = []
    with open_outputs(*output_paths) as (source_output, target_output):
        for spec, paths in zip(specs, input_paths, strict=True):
            name, pair_count, has_translation = " and ".join(paths), 0, False
            try:
                for source_text, target_text in read_pairs(spec, source, target):
                    pair_count += 1
                    has_translation = has_translation or bool(source_text and target_text)
                    source_output.write(_format_line(source_text))
                    target_output.write(_format_line(target_text))
            except UnicodeEncodeError:
                raise InputError(f"{name}, pair {pair_count}: unpaired surrogate") from None
            if not has_translation:
                raise InputError(f"found no translated sentence pairs in {name}")
            logger.info("%s: %d pairs", name, pair_count)
            pair_counts.append(pair_count)
    return pair_counts


def read_pairs(spec: CorpusSpec, source: str, target: str) -> Iterator[SentencePair]:
    """Yield the (source, target) pairs of `spec`. A sentence may contain line breaks."""
    paths = spec.find_files(source, target)
    if len(paths) == 2:
        return _read_parallel_files(*paths)
    languages = spec.languages or (source, target)
    options = ReaderOptions(*languages, spec.columns, spec.header, spec.quoted, spec.translator)
    return _READERS[spec.format or detect_format(paths[0])](paths[0], options)


def _format_line(text: str) -> str:
    """Replace line breaks and tabs with spaces, which separate tokens in the same way."""
    return text.replace("\r", " ").replace("\n", " ").replace("\t", " ").strip() + "\n"


def _read_parallel_files(source_path: str, target_path: str) -> Iterator[SentencePair]:
    paths = source_path, target_path
    for path in paths:
        if not segments.is_segment_file(path):
            check_plain_text(read_lines(path), path)
    rows = segments.read_parallel_segments(paths, ("src", "ref"))
    return ((source, target) for source, target in rows)
