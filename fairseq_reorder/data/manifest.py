"""The manifest of a prepared dataset, which `prepare` writes and the fairseq tasks read."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self, cast

from pydantic import BaseModel, model_validator

from fairseq_reorder.data.digests import (
    build_corruption_error,
    compute_fingerprint,
)
from fairseq_reorder.data.layout import FORMAT_VERSION, MANIFEST_FILE_NAME, DatasetLayout
from fairseq_reorder.data.settings import Settings
from fairseq_reorder.errors import InputError
from fairseq_reorder.serialization import read_versioned_json
from fairseq_reorder.text.reader import StrPath, read_lines
from fairseq_reorder.text.subwords.model import SubwordType
from fairseq_reorder.text.tokenization.spacing import Sentence
from fairseq_reorder.text.tokenizer import Tokeniser, get_cached_tokenizer

MAX_JUMP_DEPTH = 64  # In a model's dictionary, deeper jumps share the tag of this depth.

DROP_REASONS = {
    "empty": "a side has no tokens",
    "too long": "a side has more than max_length tokens",
    "duplicate": "an earlier pair has the same tokens",
    "overlap": "the source is also in valid or test; keep_overlap keeps these",
}


class SplitRecord(BaseModel):
    """The sentence pair counts and input digests of one split."""

    pairs: int
    dropped: dict[str, int]  # By reason.
    inputs: dict[str, str]  # The SHA-256 of each file.

    def format_dropped(self) -> str:
        """Return the count and explanation of each reason, the most frequent first."""
        counts = sorted(self.dropped.items(), key=lambda entry: -entry[1])
        return ", ".join(f"{count} {reason} ({DROP_REASONS[reason]})" for reason, count in counts)


class Manifest(BaseModel):
    """The contents of `manifest.json`. The field names are its JSON keys."""

    format: Literal["fairseq-reorder prepared data"] = "fairseq-reorder prepared data"
    version: int = FORMAT_VERSION
    complete: bool = False
    settings: Settings
    source_language: str = ""  # Resolved from `settings` and the text.
    target_language: str = ""
    splits: dict[str, SplitRecord] = {}
    inserted_words: dict[str, list[str]] = {}  # By order.
    fingerprint: str = ""  # The SHA-256 of the subword model and the dictionary.
    unknown_token_count: int = 0  # Training tokens with a symbol that a reused dictionary lacks.
    encoder: dict[str, str | int] = {}  # The `EncoderReference` of the word alignments, if any.
    files: list[str] = []  # The files that `prepare` wrote, and may therefore replace.
    digests: dict[str, str] = {}  # The SHA-256 of each of `files`.

    @model_validator(mode="after")
    def _default_languages_to_suffixes(self) -> Self:
        settings = self.settings
        self.source_language = self.source_language or settings.source_language or settings.source
        self.target_language = self.target_language or settings.target_language or settings.target
        return self

    @property
    def subword_type(self) -> SubwordType:
        """The type of the subword model, which replaces a user's path in `settings.subwords`."""
        return cast(SubwordType, self.settings.subwords or "bpe")

    def get_tokenizer(self, side: Literal["source", "target"]) -> Tokeniser:
        """Return the tokenizer that this dataset uses for raw text on `side`."""
        language = self.source_language if side == "source" else self.target_language
        return get_cached_tokenizer(language, self.settings.segmentation, min(self.version, 2))

    @property
    def has_joiners(self) -> bool:
        """Whether the dataset records the spacing of its raw text, for models to learn."""
        return self.version >= 2 and not self.settings.tokenized

    def check_source_script(self, lines: Sequence[str], name: str) -> None:
        """Raise `InputError` if `lines` need a word segmenter that this dataset does not use."""
        settings = self.settings.model_copy(update={"source_language": self.source_language})
        settings.check_source_script(lines, name)

    def tokenize_source(self, line: str) -> Sentence:
        """Split a new source `line` as the dataset's source sentences were split."""
        if self.has_joiners:
            return Sentence.from_joiners(self.get_tokenizer("source").tokenize_with_joiners(line))
        if not self.settings.tokenized:
            return Sentence.from_words(self.get_tokenizer("source").tokenise(line))
        normalized = unicodedata.normalize("NFC", line) if self.version >= 2 else line
        return Sentence.from_words(normalized.split())

    def detokenize_target(self, sentence: Sentence) -> str:
        """Return a translation as raw text, or as tokens if the dataset was given as tokens."""
        if self.has_joiners:
            return sentence.format_text()
        if self.settings.tokenized:
            return " ".join(sentence.words)
        return self.get_tokenizer("target").detokenise(sentence.words)

    def build_layout(self, root: StrPath) -> DatasetLayout:
        """Return the paths of this dataset in the directory `root`."""
        suffixes = self.settings.source, self.settings.target
        return DatasetLayout(
            Path(root), *suffixes, self.version, self.has_joiners, self.digests, self.subword_type
        )


def read_manifest(directory: StrPath) -> Manifest:
    """Read the manifest in `directory`. Raises `InputError` if it is missing."""
    path = Path(directory) / MANIFEST_FILE_NAME
    if not path.is_file():
        raise InputError(
            f"{directory} has no {MANIFEST_FILE_NAME}; create it with `fairseq-reorder prepare`"
        )
    return read_versioned_json(path, Manifest, "prepare")


def open_prepared_dataset(directory: StrPath) -> tuple[Manifest, DatasetLayout]:
    """Return the manifest and the file layout of the prepared dataset in `directory`.

    Raises `InputError` if the dataset is incomplete, and `FormatError` if its subword model or
    dictionaries are corrupt.
    """
    manifest = read_manifest(directory)
    if not manifest.complete or not all(
        (Path(directory) / name).exists() for name in manifest.files
    ):
        raise InputError(f"{directory} is incomplete; run `fairseq-reorder prepare` again")
    layout = manifest.build_layout(directory)
    _verify_vocabulary(manifest, layout)
    return manifest, layout


def _verify_vocabulary(manifest: Manifest, layout: DatasetLayout) -> None:
    """Check the vocabulary files: by their digests, or in version 1 by the fingerprint."""
    layout.verify_files(path.name for path in layout.vocabulary_paths)
    codes = layout.subword_model_path
    if manifest.version > 1 or codes is None:
        return
    for language in (layout.source, layout.target):
        lines = [*read_lines(codes), *layout.read_symbols(language)]
        if compute_fingerprint(lines) != manifest.fingerprint:
            reason = f"they do not match the fingerprint in {MANIFEST_FILE_NAME}"
            dictionary = layout.get_dictionary_path(language)
            raise build_corruption_error(f"{codes} or {dictionary}", reason)
