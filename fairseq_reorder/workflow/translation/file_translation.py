"""Translates a file or standard input with a trained system."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence

from fairseq_reorder.data.layout import MANIFEST_FILE_NAME
from fairseq_reorder.decoding.candidates import Translation
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.text.reader import get_display_name, read_available_batches
from fairseq_reorder.text.writer import check_output_paths, open_output
from fairseq_reorder.workflow.translation.ensemble import find_systems
from fairseq_reorder.workflow.translation.system_directory import open_system
from fairseq_reorder.workflow.translation.translator import Translator

_BATCH_LINE_COUNT = 5000
_SCRIPT_SAMPLE_LINE_COUNT = 20  # Fewer lines may be atypical, such as a quoted title.


def translate_file(
    system_directories: str | Sequence[str],
    input_path: str,
    output_path: str | None,
    *,
    nbest: int | None = None,
    beam: int | None = None,
    threads: int | None = None,
    fast: bool = True,
    parser: str | None = None,
    split_sentences: bool = True,
) -> None:
    """Write the translation of each input line, or with `nbest` a Moses n-best list.

    An `input_path` of "-" is standard input, and an `output_path` of None is standard output.
    Lines from a pipe are answered as they arrive. With `nbest`, the beam size is at least `nbest`
    and lines are not split into sentences. The other options are those of `Translator`.
    """
    directories = find_systems(system_directories)
    systems = list(map(open_system, directories))
    system_paths = (
        layout.root / name
        for _, manifest, layout in systems
        for name in (MANIFEST_FILE_NAME, *manifest.files)
    )
    check_output_paths([output_path], [input_path, *system_paths])
    record, manifest, _ = systems[0]
    if nbest:
        beam = max(nbest, beam or record.decoding.beam)
    translator = Translator(directories, beam=beam, threads=threads, fast=fast, parser=parser)
    is_interactive = input_path == "-" and sys.stdin.isatty()
    first_line, input_name = 1, get_display_name(input_path)
    script_sample: list[str] = []
    with (
        open_output(output_path) as output,
        show_progress("Translating", enabled=not is_interactive) as advance,
    ):
        for lines in read_available_batches(input_path, _BATCH_LINE_COUNT):
            if len(script_sample) < _SCRIPT_SAMPLE_LINE_COUNT:
                script_sample += filter(str.strip, lines)
                # A regular file's first batch is all that there is to sample.
                if len(script_sample) >= _SCRIPT_SAMPLE_LINE_COUNT or os.path.isfile(input_path):
                    manifest.check_source_script(script_sample, input_name)
            if nbest:
                translations = translator.search(lines, first_line)
                output.write_lines(
                    _format_nbest(translations, first_line - 1, nbest, translator.length_penalty)
                )
            else:
                output.write_lines(
                    translator.translate(lines, first_line, split_sentences=split_sentences)
                )
            output.flush()
            first_line += len(lines)
            advance(len(lines))
        if len(script_sample) < _SCRIPT_SAMPLE_LINE_COUNT:  # An error discards the output file.
            manifest.check_source_script(script_sample, input_name)


def _format_nbest(
    translations: Iterable[Translation], first_index: int, nbest: int, length_penalty: float
) -> Iterator[str]:
    for index, translation in enumerate(translations, first_index):
        for candidate in translation.candidates[:nbest]:
            features = candidate.get_model_features().items()
            feature_text = " ".join(f"{name}= {score:.4f}" for name, score in features)
            total = candidate.compute_score(length_penalty)
            yield f"{index} ||| {' '.join(candidate.tokens)} ||| {feature_text} ||| {total:.4f}"
