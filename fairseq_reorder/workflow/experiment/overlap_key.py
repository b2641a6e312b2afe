"""Determine how the validation and test sources affect the training data, for the step keys."""

from collections.abc import Mapping

from fairseq_reorder.data.manifest import Manifest
from fairseq_reorder.data.settings import Settings
from fairseq_reorder.text.languages import resolve_language
from fairseq_reorder.text.reader import read_blocks, read_lines
from fairseq_reorder.workflow.prepare.inputs import SplitFiles
from fairseq_reorder.workflow.prepare.overlap import MAX_SHARED_TOKENS, HeldOutSources

_MAX_TOKENIZED_CHARACTERS = 1000  # A longer line is assumed to exceed `MAX_SHARED_TOKENS`.


def find_overlapping_lines(inputs: Mapping[str, SplitFiles], settings: Settings) -> list[int]:
    """Return the numbers of the training lines whose source `prepare` finds in valid or test."""
    if settings.keep_overlap:
        return []
    held_out = HeldOutSources([inputs["valid"].source, inputs["test"].source], settings.lowercase)
    source = inputs["train"].source
    language = resolve_language(settings.source_language or settings.source, read_lines(source))
    manifest = Manifest(settings=settings, source_language=language)
    line_numbers = []
    for first_line, (lines,) in read_blocks(source):
        # Match first, so that only the few matching lines are tokenized.
        rows = held_out.find_overlap(lines, [MAX_SHARED_TOKENS + 1] * len(lines))
        line_numbers += [first_line + row for row in rows if not _is_short(lines[row], manifest)]
    return line_numbers


def _is_short(line: str, manifest: Manifest) -> bool:
    if len(line) > _MAX_TOKENIZED_CHARACTERS:
        return False
    tokenize = (
        str.split if manifest.settings.tokenized else manifest.get_tokenizer("source").tokenise
    )
    return len(tokenize(line)) <= MAX_SHARED_TOKENS
