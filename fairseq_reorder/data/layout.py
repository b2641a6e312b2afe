"""The paths of the files in a prepared dataset."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fairseq_reorder.data.digests import (
    build_corruption_error,
    compute_file_digest,
)
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.text.subwords.model import SubwordModel, SubwordType
from fairseq_reorder.text.tokenization.spacing import Sentence

FORMAT_VERSION = 2  # Version 1 has no digests, and keeps version 1 of the tokenizer.
MANIFEST_FILE_NAME = "manifest.json"
BASELINE_STREAM = "baseline"
_SUBWORD_MODEL_FILES = {"bpe": "subwords.codes", "sentencepiece": "subwords.model"}


@dataclass(frozen=True)
class DatasetLayout:
    """The paths in a dataset. A file in `digests` is verified when its path is first requested."""

    root: Path
    source: str
    target: str
    version: int = FORMAT_VERSION
    has_joiners: bool = False
    digests: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    subword_type: SubwordType = "bpe"
    _verified: set[str] = field(default_factory=set, init=False, compare=False, repr=False)

    def verify_files(self, names: Iterable[str] | None = None) -> None:
        """Raise `FormatError` if a file in `names` (by default, any) differs from its digest."""
        for name in self.digests if names is None else names:
            if name in self.digests and name not in self._verified:
                if compute_file_digest(self.root / name) != self.digests[name]:
                    reason = f"its SHA-256 differs from the one in {MANIFEST_FILE_NAME}"
                    raise build_corruption_error(self.root / name, reason)
                self._verified.add(name)

    def _get_path(self, name: str) -> Path:
        self.verify_files([name])
        return self.root / name

    def _verify_binary_prefix(self, name: str) -> str:
        self.verify_files([f"{name}.bin", f"{name}.idx"])
        return str(self.root / name)

    @property
    def subword_model_path(self) -> Path | None:
        """The path of the BPE codes or the SentencePiece model, or None for whole words."""
        name = _SUBWORD_MODEL_FILES.get(self.subword_type)
        return self._get_path(name) if name else None

    @property
    def vocabulary_paths(self) -> list[Path]:
        """The paths of the subword model, the dictionaries and the spacing table, if they apply."""
        dictionaries = map(self.get_dictionary_path, (self.source, self.target))
        spacing = self.spacing if self.has_joiners else None
        return [path for path in (self.subword_model_path, *dictionaries, spacing) if path]

    def read_subword_model(self) -> SubwordModel:
        """Read the dataset's subword model."""
        path = self.subword_model_path
        return SubwordModel(self.subword_type, path.read_bytes() if path else b"")

    def read_symbols(self, language: str) -> list[str]:
        """Read the symbols of the dictionary for `language`, without their counts."""
        entries = read_lines(self.get_dictionary_path(language))
        return [entry.rpartition(" ")[0] for entry in entries]

    @property
    def aligner_path(self) -> Path:
        """The path of the word alignment model."""
        return self._get_path("aligner.model")

    @property
    def lexicon_path(self) -> Path:
        """The path of the lexicon."""
        return self._get_path("lexicon.model")

    @property
    def spacing(self) -> Path:
        """The path of the default spacing table."""
        return self._get_path("spacing.txt")

    def get_joiner_text_path(self, split: str, language: str) -> Path:
        """Return the path of the tokens with joiner marks, which exist only if `has_joiners`."""
        return self._get_path(f"text/{split}.joiners.{language}")

    def read_sentences(self, split: str, language: str) -> list[Sentence]:
        """Read one side of `split`, with its spacing if the dataset records that."""
        if self.has_joiners:
            lines = read_lines(self.get_joiner_text_path(split, language))
            return [Sentence.from_joiners(line.split()) for line in lines]
        return [
            Sentence.from_words(line.split())
            for line in read_lines(self.get_text_path(split, language))
        ]

    def get_dictionary_path(self, language: str) -> Path:
        """Return the path of the fairseq dictionary for `language`."""
        return self._get_path(f"dict.{language}.txt")

    def get_text_path(self, split: str, language: str, stream: str = BASELINE_STREAM) -> Path:
        """Return the path of the tokenized text of one side of `stream`."""
        return self._get_path(f"text/{_get_file_stem(split, stream)}.{language}")

    def get_alignment_path(self, split: str) -> Path:
        """Return the path of the word alignments of `split`."""
        return self._get_path(f"text/{split}.align")

    def get_dropped_lines_path(self, split: str) -> Path:
        """Return the path of the list of lines that cleaning dropped from `split`."""
        return self._get_path(f"text/{split}.dropped")

    def get_permutations_path(self, split: str, order: str) -> Path:
        """Return the path of the source permutations for `order`."""
        return self._get_path(f"text/{split}.order.{order}")

    def get_insertions_path(self, split: str, order: str) -> Path:
        """Return the path of the words that `order` inserts."""
        return self._get_path(f"text/{split}.inserted.{order}")

    def get_binary_prefix(self, split: str, language: str, stream: str = BASELINE_STREAM) -> str:
        """Return the prefix of a `.bin` and `.idx` pair, for the baseline as in fairseq."""
        name = f"{_get_file_stem(split, stream)}.{self.source}-{self.target}.{language}"
        return self._verify_binary_prefix(name if stream == BASELINE_STREAM else f"streams/{name}")

    def get_order_binary_prefix(self, split: str, order: str) -> str:
        """Return the prefix of the `.bin` and `.idx` pair with the reorderings for `order`."""
        return self._verify_binary_prefix(f"orders/{split}.{order}")


def _get_file_stem(split: str, stream: str) -> str:
    return split if stream == BASELINE_STREAM else f"{split}.{stream}"
