"""Reads a directory that `fairseq-preprocess` wrote: dictionaries, binaries and alignments."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.links import check_links
from fairseq_reorder.data.layout import MANIFEST_FILE_NAME
from fairseq_reorder.data.symbols import UNK
from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.plugins.datasets.binarization import read_binary, read_links
from fairseq_reorder.plugins.datasets.upstream_dictionary import load_dictionary
from fairseq_reorder.plugins.datasets.word_boundaries import Granularity, WordBoundaries
from fairseq_reorder.text.ragged import Ragged
from fairseq_reorder.text.reader import BLOCK_LINES

logger = logging.getLogger(__name__)

# The number of aligned pairs with split words that suffices to recognize word-level indices.
_MIN_SEGMENTED_PAIR_COUNT = 50
_SPLIT_FIELD = "{split}"


class UpstreamAlignments(NamedTuple):
    """Sentence pairs and their links, which index the units that `unit_end_finders` delimit."""

    sides: tuple[Ragged, Ragged]
    links: Ragged
    unit_end_finders: Sequence[Callable[[Ragged], Ragged]]


def is_upstream_dataset(data: str | None) -> bool:
    """Return whether the first directory of `data` has fairseq dictionaries and no manifest."""
    directory = Path(str(data).split(os.pathsep)[0])
    return any(directory.glob("dict.*.txt")) and not (directory / MANIFEST_FILE_NAME).exists()


class UpstreamCorpus:
    """One language direction of `data`, a colon-separated list of directories (shards).

    `source` and `target` default to the languages in the names of the binaries.
    `word_alignments` is the path of the word-level links of `train_split`, or of every split if it
    contains `{split}`. Such a file takes precedence over the alignment binaries.
    """

    def __init__(
        self,
        data: str,
        source: str | None,
        target: str | None,
        train_split: str | None = "train",
        word_alignments: str | None = None,
    ) -> None:
        self._train_split, self._word_alignments = train_split, word_alignments
        self.directories = [Path(directory) for directory in data.split(os.pathsep)]
        if word_alignments and len(self.directories) > 1:
            raise InputError("--word-alignments requires a single data directory, not shards")
        self.source, self.target = self._resolve_languages(source, target)
        self.dictionaries = [
            load_dictionary(self.directories[0] / f"dict.{language}.txt")
            for language in (self.source, self.target)
        ]

    def _resolve_languages(self, source: str | None, target: str | None) -> tuple[str, str]:
        if source and target:
            return source, target
        names = (path.name.split(".") for path in self.directories[0].glob("*.*-*.*.idx"))
        pairs = {tuple(parts[1].split("-")) for parts in names if parts[1].count("-") == 1}
        candidates = [
            pair for pair in pairs if source in (None, pair[0]) and target in (None, pair[1])
        ]
        if len(candidates) != 1:
            raise InputError(
                f"cannot infer the language pair of {self.directories[0]}; "
                "pass --source-lang and --target-lang"
            )
        return candidates[0][0], candidates[0][1]

    @property
    def has_joint_dictionary(self) -> bool:
        """Whether both languages have the same symbols with the same ids."""
        return bool(self.dictionaries[0] == self.dictionaries[1])

    def find_direction(self, split: str, shard: int = 0) -> str | None:
        """Return the `xx-yy` in the file names of `split`, which may be the reverse direction."""
        directions = f"{self.source}-{self.target}", f"{self.target}-{self.source}"
        for direction in directions:
            if (self.directories[shard] / f"{split}.{direction}.{self.source}.idx").is_file():
                return direction
        return None

    def find_numbered_parts(self, split: str, shard: int = 0) -> list[str]:
        """Return those of `split`, `split1`, `split2` and so on that exist."""
        names = (f"{split}{index or ''}" for index in count())
        return list(takewhile(lambda name: self.find_direction(name, shard), names))

    def list_parts(self, split: str, shard: int = 0) -> list[str]:
        """Return the parts of `split`. As in fairseq, only the training split has several."""
        parts = self.find_numbered_parts(split, shard)[: None if split == self._train_split else 1]
        if not parts:
            raise InputError(
                f"{self.directories[shard]} has no {split} split for {self.source}-{self.target}"
            )
        return parts

    def _get_binary_prefix(self, part: str, language: str, shard: int = 0) -> str:
        direction = self.find_direction(part, shard)
        return str(self.directories[shard] / f"{part}.{direction}.{language}")

    def has_target(self, split: str) -> bool:
        """Return whether `split` was binarized without `--only-source`."""
        return os.path.isfile(f"{self._get_binary_prefix(split, self.target)}.idx")

    def read_side(self, split: str, language: str, shard: int = 0) -> Ragged:
        """Return the ids of all parts of `split` in `language`. A single part is memory-mapped."""
        parts = [
            _read_rows(self._get_binary_prefix(part, language, shard))
            for part in self.list_parts(split, shard)
        ]
        rows = parts[0] if len(parts) == 1 else Ragged.concatenate(parts)
        symbol_count = len(self.dictionaries[language != self.source].file_symbols)
        if (max_id := rows.values.max(initial=0)) >= symbol_count:
            raise InputError(
                f"the {split} split of {self.directories[shard]} has the id {max_id}, but "
                f"dict.{language}.txt has {symbol_count} symbols; binarize it with that dictionary"
            )
        return rows

    def read_pairs(self, split: str, shard: int = 0) -> tuple[Ragged, Ragged]:
        """Return the source and target ids of all parts of `split`."""
        source, target = (self.read_side(split, side, shard) for side in (self.source, self.target))
        if len(source) != len(target):
            raise InputError(
                f"the {split} split of {self.directories[shard]} has {len(source)} source and "
                f"{len(target)} target sentences"
            )
        return source, target

    def get_text_path(self, part: str, suffix: str, shard: int = 0) -> Path:
        """Return the path of a text file that `add-alignments` writes for `part`."""
        directory = self.directories[shard] / "reorder" / f"{self.source}-{self.target}"
        return directory / f"{part}.{suffix}"

    def get_alignment_prefix(self, part: str, shard: int = 0) -> str:
        """Return the prefix of the binary that `--align-suffix` writes for `part`."""
        return str(self.directories[shard] / f"{part}.align.{self.find_direction(part, shard)}")

    def orient_links(self, links: Ragged, part: str, shard: int = 0) -> Ragged:
        """Swap the two indices of each link if `part` was binarized in the reverse direction."""
        if self.find_direction(part, shard) == f"{self.source}-{self.target}":
            return links
        return Ragged(np.ascontiguousarray(links.values[:, ::-1]), links.offsets)

    def has_alignments(self, split: str) -> bool:
        """Return whether `read_alignments` has a file to read for `split`."""
        if path := self._get_word_alignment_path(split):
            return os.path.isfile(path)
        return os.path.isfile(f"{self.get_alignment_prefix(split)}.idx")

    def _get_word_alignment_path(self, split: str) -> str | None:
        pattern = self._word_alignments
        if pattern and (_SPLIT_FIELD in pattern or split == self._train_split):
            return pattern.replace(_SPLIT_FIELD, split)
        return None

    def read_alignments(self, split: str, shard: int = 0) -> UpstreamAlignments:
        """Return the pairs of `split` and their validated links."""
        alignments = self._read_links(split, shard)
        if split == self._train_split and not len(alignments.links.values):
            raise InputError(f"the alignments of the {split} split have no usable links")
        return alignments

    def _read_links(self, split: str, shard: int) -> UpstreamAlignments:
        sides = self.read_pairs(split, shard)
        if path := self._get_word_alignment_path(split):
            links = self._select_word_links(read_links(path), sides, path)
            finders = [side.find_word_ends for side in self.get_word_boundaries()]
            return UpstreamAlignments(sides, links, finders)
        parts = []
        for part in self.list_parts(split, shard):
            prefix = self.get_alignment_prefix(part, shard)
            if not os.path.isfile(f"{prefix}.idx"):
                raise InputError(
                    f"these flags require the alignments of {part}, and {prefix}.idx is missing.\n"
                    f"Run `fairseq-reorder add-alignments {self.directories[shard]}`, "
                    f"or pass --word-alignments DIRECTORY/{_SPLIT_FIELD}.align."
                )
            rows = _read_rows(prefix)
            links = Ragged(rows.values.astype(np.int32).reshape(-1, 2), rows.offsets // 2)
            parts.append(self.orient_links(links, part, shard))
        links, name = Ragged.concatenate(parts), self.get_alignment_prefix(split, shard)
        _validate_links(links, [side.lengths - 1 for side in sides], name)
        self._reject_word_indices(links, sides, name)
        return UpstreamAlignments(sides, links, [_mark_all_subwords] * 2)

    def get_word_boundaries(self, granularity: Granularity = "spaces") -> list[WordBoundaries]:
        """Return the `WordBoundaries` of the source and of the target."""
        return [WordBoundaries(side.file_symbols, granularity) for side in self.dictionaries]

    def _count_words(self, sides: tuple[Ragged, Ragged]) -> list[np.ndarray]:
        return list(map(WordBoundaries.count_words, self.get_word_boundaries(), sides, strict=True))

    def _reject_word_indices(self, links: Ragged, sides: tuple[Ragged, Ragged], name: str) -> None:
        """Raise `InputError` if `links` count words, which is never out of range for subwords."""
        word_counts = np.column_stack(self._count_words(sides))
        subword_counts = np.column_stack([side.lengths - 1 for side in sides])
        is_segmented = (subword_counts > word_counts).any(1) & (links.lengths > 0)
        if (
            is_segmented.sum() >= _MIN_SEGMENTED_PAIR_COUNT
            and (links.values < word_counts[links.compute_row_indices()]).all()
        ):
            raise InputError(
                f"the indices in {name} count words, but --align-suffix requires subword indices.\n"
                "Pass the text file of these alignments as --word-alignments."
            )

    def _select_word_links(self, links: Ragged, sides: tuple[Ragged, Ragged], name: str) -> Ragged:
        """Validate the word-level `links` of `sides`, and drop those of ambiguous pairs.

        An <unk> subword has lost its marker, so the word indices of its sentence are unknown.
        """
        if len(links) == len(sides[0]):
            is_ambiguous = np.zeros(len(links), np.bool_)
            for boundaries, side in zip(self.get_word_boundaries(), sides, strict=True):
                if boundaries.has_subwords:
                    offsets = np.flatnonzero(side.values == UNK)
                    is_ambiguous[np.searchsorted(side.offsets, offsets, "right") - 1] = True
            if is_ambiguous.any():
                logger.warning(
                    f"ignoring the alignments of {is_ambiguous.sum()} of {len(links)} pairs, "
                    "in which <unk> hides a word boundary"
                )
                links = links.filter_values(~is_ambiguous[links.compute_row_indices()])
        _validate_links(links, self._count_words(sides), name)
        return links


def iterate_block_indices(row_count: int) -> Iterator[np.ndarray]:
    """Yield the row indices of each block of at most `BLOCK_LINES` rows."""
    for start in range(0, row_count, BLOCK_LINES):
        yield np.arange(start, min(start + BLOCK_LINES, row_count))


def _mark_all_subwords(rows: Ragged) -> Ragged:
    """Treat each subword as a word, for links that already have subword indices."""
    return Ragged(rows.values >= 0, rows.offsets)


def _read_rows(prefix: str) -> Ragged:
    try:
        rows = read_binary(prefix)
    except (AssertionError, ValueError) as error:
        raise FormatError(
            f"{prefix}.idx is corrupt, or was not binarized with --dataset-impl mmap"
        ) from error
    if len(rows.values) != rows.offsets[-1]:
        raise FormatError(f"the size of {prefix}.bin does not match its index")
    return rows


def _validate_links(links: Ragged, lengths: list[np.ndarray], name: str) -> None:
    try:
        check_links(links, lengths[0], lengths[1], name)
    except InputError as error:  # The fairseq commands have no --one-based.
        raise InputError(str(error).replace(": pass --one-based", " instead of 0")) from None
