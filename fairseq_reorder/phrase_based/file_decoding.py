"""Decodes a tokenized file or standard input with a phrase-based model."""

from collections.abc import Mapping

from fairseq_reorder.phrase_based.model import PhraseBasedModel
from fairseq_reorder.phrase_based.model_directory import read_model_record
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.text.reader import (
    check_line_lengths,
    check_segmentation,
    get_display_name,
    read_available_batches,
)
from fairseq_reorder.text.writer import check_output_paths, open_output

_BATCH_LINE_COUNT = 2000


def decode_file(
    directory: str,
    input_path: str,
    output_path: str | None,
    nbest_size: int | None,
    threads: int | None,
    search_overrides: Mapping[str, int],
) -> None:
    """Write the best translation of each line, or with `nbest_size` a Moses n-best list."""
    model_paths = read_model_record(directory).list_files(directory)
    check_output_paths([output_path], [input_path, *model_paths])
    model = PhraseBasedModel(directory, threads=threads, **search_overrides)
    name, line_count = get_display_name(input_path), 0
    with open_output(output_path) as output, show_progress("Decoding") as advance:
        for lines in read_available_batches(input_path, _BATCH_LINE_COUNT):
            check_line_lengths(lines, name, line_count + 1)
            if not line_count:
                check_segmentation(lines, name)
            nbest_lists = model.decode([line.split() for line in lines], nbest_size or 1)
            if nbest_size:
                for sentence_id, nbest in enumerate(nbest_lists, line_count):
                    output.write_lines(model.format_nbest(sentence_id, nbest))
            else:
                output.write_lines(" ".join(nbest.translations[0]) for nbest in nbest_lists)
            output.flush()
            line_count += len(lines)
            advance(len(lines))
