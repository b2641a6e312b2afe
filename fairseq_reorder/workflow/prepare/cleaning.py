"""The first step of `prepare`: tokenizes the corpus and filters the training pairs."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack

import numpy as np

from fairseq_reorder.alignment.links import check_links, format_links, parse_links
from fairseq_reorder.alignment.permutations import format_permutation, parse_permutation
from fairseq_reorder.data.layout import DatasetLayout
from fairseq_reorder.data.manifest import Manifest, SplitRecord
from fairseq_reorder.errors import InputError
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.text.format_detection import check_plain_text
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import (
    MAX_LINE_CHARACTERS,
    Block,
    check_line_lengths,
    check_segmentation,
    read_blocks,
)
from fairseq_reorder.text.tokenization.joiners import remove_marks
from fairseq_reorder.text.tokenization.parallel import tokenize_lines
from fairseq_reorder.text.tokenizer import TokenizerVersion
from fairseq_reorder.text.vocabulary import Vocabulary
from fairseq_reorder.text.writer import open_output
from fairseq_reorder.workflow.prepare.alignment_checks import check_tokenizer_version
from fairseq_reorder.workflow.prepare.boundaries import BoundaryReader
from fairseq_reorder.workflow.prepare.inputs import SplitFiles
from fairseq_reorder.workflow.prepare.overlap import HeldOutSources


class Cleaner:
    """Writes the tokenized text of each split, with user-supplied alignments and permutations.

    If `is_prepared`, the input is the text of another dataset, which is not tokenized again.
    """

    def __init__(
        self,
        manifest: Manifest,
        layout: DatasetLayout,
        pool: Executor,
        held_out: HeldOutSources,
        is_prepared: bool,
    ) -> None:
        self._is_prepared = is_prepared
        self._held_out = held_out
        self._settings = manifest.settings
        self._languages = manifest.source_language, manifest.target_language
        self._boundaries = BoundaryReader()
        self.spacing_votes: Counter[str] = Counter()  # Counted on the training targets.
        self._layout = layout
        self._pool = pool
        self._vocabulary = Vocabulary()
        self._counts = np.zeros(0, np.int64)
        self._pair_digests: set[bytes] = set()

    def get_training_word_counts(self) -> dict[str, int]:
        """Return the count of each word on both sides of the retained training pairs."""
        word_counts = zip(self._vocabulary.get_words(), self._counts.tolist(), strict=False)
        return {word: count for word, count in word_counts if count}

    def clean(self, split: str, files: SplitFiles) -> SplitRecord:
        """Tokenize and write `split`, and return its pair counts and input digests.

        Only training pairs are dropped. Raises `InputError` if an input is malformed, no pair
        remains, or more than half of the pairs are dropped.
        """
        layout, settings = self._layout, self._settings
        languages = settings.source, settings.target
        paths = [layout.get_text_path(split, language) for language in languages]
        if layout.has_joiners:
            paths += [layout.get_joiner_text_path(split, language) for language in languages]
        paths += [layout.get_alignment_path(split)] if files.links else []
        paths += [layout.get_permutations_path(split, name) for name in files.orders]
        pair_count = 0
        dropped: Counter[str] = Counter()
        tokenization_check = _TokenizationCheck()
        with ExitStack() as stack:
            outputs = [stack.enter_context(open_output(path)) for path in paths]
            dropped_lines_file = stack.enter_context(
                open_output(layout.get_dropped_lines_path(split))
            )
            advance = stack.enter_context(show_progress(f"Tokenizing {split}"))
            for block in read_blocks(*files.paths):
                texts, reasons = self._clean_block(
                    block, files, split == "train", tokenization_check
                )
                for output, text in zip(outputs, texts, strict=True):
                    output.write(text)
                dropped_lines_file.write_lines(
                    f"{block.first_line + row}\t{reasons[row]}" for row in reasons
                )
                dropped.update(reasons.values())
                pair_count += len(block.columns[0]) - len(reasons)
                advance(len(block.columns[0]))
        record = SplitRecord(pairs=pair_count, dropped=dropped, inputs=files.compute_digests())
        _check_dropped_fraction(record, files)
        if not pair_count:
            raise InputError(f"{files.source} and {files.target} contain no usable sentence pair")
        tokenization_check.raise_if_ambiguous(files.links)
        return record

    def _clean_block(
        self,
        block: Block,
        files: SplitFiles,
        is_training: bool,
        tokenization_check: _TokenizationCheck,
    ) -> tuple[list[bytes], dict[int, str]]:
        """Return the text for each output file of `clean`, and the reason for each dropped row."""
        first_line, raw = block.first_line, block.columns[:2]
        is_oversized = np.array(
            [max(map(len, pair)) > MAX_LINE_CHARACTERS for pair in zip(*raw, strict=True)]
        )
        if not is_training:
            check_line_lengths(raw[0], files.source, first_line)
            check_line_lengths(raw[1], files.target, first_line)
        raw = tuple(_clear_lines(lines, np.flatnonzero(is_oversized)) for lines in raw)
        if first_line == 1 and not self._is_prepared:
            check_plain_text(raw[0], files.source)
            check_plain_text(raw[1], files.target)
        is_raw = not (self._settings.tokenized or self._is_prepared)
        tokenized_sides = self._tokenize_sides(raw) if is_raw else list(raw)
        marked = tokenized_sides if self._layout.has_joiners else []
        if marked:
            tokenized_sides = [list(map(remove_marks, lines)) for lines in marked]
        elif self._layout.version >= 2:
            tokenized_sides = [
                [unicodedata.normalize("NFC", line) for line in lines] for lines in raw
            ]
        if first_line == 1:
            check_segmentation(tokenized_sides[0], files.source)
            check_segmentation(tokenized_sides[1], files.target)
        source, target = (self._vocabulary.encode(lines) for lines in tokenized_sides)
        reasons = (
            self._find_drop_reasons(raw[0], [source, target], is_oversized) if is_training else {}
        )
        kept_rows = np.delete(np.arange(len(source)), list(reasons))
        sides = source.take(kept_rows), target.take(kept_rows)
        if is_training:
            words = np.concatenate([side.values for side in sides])
            self._counts = self._vocabulary.update_counts(self._counts, words)
        texts = [self._vocabulary.decode(side) for side in sides]
        marked = [[lines[row] for row in kept_rows.tolist()] for lines in marked]
        texts += ["\n".join([*lines, ""]).encode() for lines in marked]
        if is_training and marked:
            self.spacing_votes.update(self._boundaries.count_votes(marked[1]))

        extra_columns = iter(block.columns[2:])
        if files.links:
            lines = _clear_lines(next(extra_columns), reasons)
            links = parse_links(lines, files.links, first_line, one_based=self._settings.one_based)
            if is_raw and marked and is_training and first_line == 1:
                check_tokenizer_version(raw, (source, target), links, self._settings, files.links)
            check_links(links, source.lengths, target.lengths, files.links, first_line)
            texts.append(format_links(links.take(kept_rows)))
            if is_raw:
                tokenization_check.record_block(raw, tokenized_sides, links)
        for path, lines in zip(files.orders.values(), extra_columns, strict=True):
            texts.append(_validate_permutations(lines, source.lengths, kept_rows, path, first_line))
        return texts, reasons

    def _tokenize_sides(self, sides: Sequence[list[str]]) -> list[list[str]]:
        version: TokenizerVersion = 1 if self._layout.version == 1 else 2
        pending_results = [
            tokenize_lines(self._pool, lines, language, self._settings.segmentation, version)
            for language, lines in zip(self._languages, sides, strict=True)
        ]
        return list(map(list, pending_results))

    def _find_drop_reasons(
        self, source_lines: list[str], sides: Sequence[Ragged], is_oversized: np.ndarray
    ) -> dict[int, str]:
        lengths = np.stack([side.lengths for side in sides])
        too_long = is_oversized | (lengths.max(0) > self._settings.max_length)
        rows = np.flatnonzero(too_long | (lengths.min(0) == 0)).tolist()
        reasons = {row: "too long" if too_long[row] else "empty" for row in rows}
        for row in self._held_out.find_overlap(source_lines, lengths[0].tolist()):
            reasons.setdefault(row, "overlap")
        for row in range(len(is_oversized)) if self._settings.deduplicate else ():
            pair = np.concatenate([sides[0][row], [-1], sides[1][row]])
            digest = hashlib.blake2b(pair.tobytes(), digest_size=16).digest()
            if digest in self._pair_digests:
                reasons.setdefault(row, "duplicate")
            self._pair_digests.add(digest)
        return dict(sorted(reasons.items()))


class _TokenizationCheck:
    """Detects alignments that index the raw text's space-separated words instead of its tokens."""

    def __init__(self) -> None:
        self._exceeds_raw_words = False
        self._tokenizations_differ = False

    def record_block(
        self, raw: Sequence[list[str]], tokenized_sides: list[list[str]], links: Ragged
    ) -> None:
        """Record which of the two tokenizations the `links` of a block can refer to."""
        for row, pair_links in enumerate(links):
            if self._exceeds_raw_words:
                return
            for side, max_index in enumerate(pair_links.max(0) if len(pair_links) else ()):
                words, tokens = raw[side][row].split(), tokenized_sides[side][row].split()
                self._exceeds_raw_words |= max_index >= len(words)
                self._tokenizations_differ |= words[:max_index] != tokens[:max_index]

    def raise_if_ambiguous(self, path: str | None) -> None:
        """Raise `InputError` if the tokenizations differ and every link fits the raw words."""
        if self._tokenizations_differ and not self._exceeds_raw_words:
            raise InputError(
                f"{path} matches the untokenized text, but tokenization splits some of its words.\n"
                "Pass --tokenized, with text that has the tokens that were aligned."
            )


def _check_dropped_fraction(record: SplitRecord, files: SplitFiles) -> None:
    """Raise `InputError` if more than half of the pairs are dropped, not counting duplicates."""
    dropped_count = sum(record.dropped.values())
    if dropped_count - record.dropped.get("duplicate", 0) > record.pairs:
        raise InputError(
            f"{dropped_count} of {dropped_count + record.pairs} training pairs in {files.source} "
            f"and {files.target} were dropped, which is more than half:\n{record.format_dropped()}"
        )


def _clear_lines(lines: list[str], rows: Iterable[int]) -> list[str]:
    lines = list(lines)
    for row in rows:
        lines[row] = ""
    return lines


def _validate_permutations(
    lines: list[str], lengths: np.ndarray, kept_rows: np.ndarray, path: str, first_line: int
) -> bytes:
    permutations = (
        parse_permutation(lines[row], lengths[row], f"{path}, line {first_line + row}")
        for row in kept_rows.tolist()
    )
    return "".join(format_permutation(permutation) + "\n" for permutation in permutations).encode()
