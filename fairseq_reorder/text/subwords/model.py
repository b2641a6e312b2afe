"""A subword model of any type: learned from a corpus, read from a user's file, or stored."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.bpe import (
    HEADER,
    VERSION_1_HEADER,
    BpeSegmenter,
    format_subword,
    learn_bpe_codes,
)
from fairseq_reorder.text.reader import read_lines

SubwordType = Literal["bpe", "sentencepiece", "none"]

_MERGE_LINE = re.compile(r"([^ \t]+ [^ \t]+)(?: [0-9]+)?")  # fastBPE appends a count.
_SIGNATURE_BYTES = 256


class SubwordSegmenter(Protocol):
    """Splits words into subwords, of which all but the last end in `@@`."""

    def split(self, word: str) -> list[str]:
        """Return the subwords of `word`, from which `join_subwords` restores it."""


class WholeWordSegmenter(NamedTuple):
    """Keeps each word as one dictionary entry."""

    lowercase: bool

    def split(self, word: str) -> list[str]:
        """Return `word` alone, escaped if it resembles a special symbol."""
        return [format_subword(word.lower() if self.lowercase else word, is_final=True)]


class SubwordModel(NamedTuple):
    """The type of a subword model and the content of its file, which is empty for `none`."""

    type: SubwordType
    content: bytes = b""

    @classmethod
    def from_codes(cls, codes: Iterable[str]) -> SubwordModel:
        """Build a BPE model from the lines of a codes file."""
        return cls("bpe", "".join(f"{line}\n" for line in codes).encode())

    def get_fingerprint_lines(self) -> list[str]:
        """Return the lines that identify this model in a dataset's fingerprint."""
        if self.type == "bpe":
            return self._get_codes()
        return [self.type, hashlib.sha256(self.content).hexdigest()]

    def build_segmenter(self, lowercase: bool, vocabulary: Iterable[str] = ()) -> SubwordSegmenter:
        """Return a segmenter that avoids subwords outside `vocabulary`, if that is not empty."""
        if self.type == "bpe":
            return BpeSegmenter(self._get_codes(), vocabulary, lowercase)
        if self.type == "none":
            return WholeWordSegmenter(lowercase)
        from fairseq_reorder.text.subwords.sentencepiece_model import SentencePieceSegmenter

        return SentencePieceSegmenter(self.content, vocabulary, lowercase)

    def _get_codes(self) -> list[str]:
        return self.content.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n").split("\n")


def learn_subword_model(
    subword_type: SubwordType, counts: Mapping[str, int], size: int, seed: int
) -> SubwordModel:
    """Learn a model from word `counts`, with up to `size` merges or multi-character subwords."""
    if subword_type == "bpe":
        return SubwordModel.from_codes(learn_bpe_codes(counts, size))
    if subword_type == "none":
        return SubwordModel("none")
    from fairseq_reorder.text.subwords.sentencepiece_model import train_sentencepiece_model

    return SubwordModel("sentencepiece", train_sentencepiece_model(counts, size, seed))


def import_subword_model(path: str) -> SubwordModel:
    """Read a user's SentencePiece model or BPE codes. Raises `InputError` for any other file."""
    if not Path(path).is_file():
        raise InputError(
            f"subwords must be bpe, sentencepiece, none or a model file; cannot find {path}"
        )
    with open(path, "rb") as file:
        signature = file.read(_SIGNATURE_BYTES)
    # The protobuf starts with the tag of its first piece, a length, and the tag of that text.
    if not (signature[:3:2] == b"\n\n" and b"\0" in signature):
        return SubwordModel.from_codes(_read_user_codes(path))
    model = SubwordModel("sentencepiece", Path(path).read_bytes())
    try:
        model.build_segmenter(lowercase=False)
    except RuntimeError:
        raise InputError(f"{path} is a truncated or corrupt SentencePiece model") from None
    return model


def _read_user_codes(path: str) -> list[str]:
    """Return the merges of a subword-nmt or fastBPE file, after a header with their version."""
    error_prefix = f"{path} is neither a SentencePiece .model nor a file of BPE codes"
    merges = []
    for line_number, line in enumerate(read_lines(path), 1):
        line = line.strip(" \t")
        if line and not (line_number == 1 and line in (HEADER, VERSION_1_HEADER)):
            if not (match := _MERGE_LINE.fullmatch(line)) or line.startswith("#version: "):
                raise InputError(f"{error_prefix}: line {line_number} is not a pair of symbols")
            merges.append(match[1])
    word_final_merges = [merge for merge in merges if merge.endswith("</w>")]
    if not word_final_merges:
        raise InputError(f"{error_prefix}: no merge ends in </w>")
    # In version 0.1, the end-of-word marker starts as a separate symbol.
    is_version_1 = word_final_merges[0].endswith(" </w>")
    return [VERSION_1_HEADER if is_version_1 else HEADER, *merges]
