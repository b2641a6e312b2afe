"""Detects the format of a corpus file from its extension and its first lines."""

import re
from itertools import islice
from pathlib import PurePath

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.formats.options import CorpusFormat
from fairseq_reorder.text.reader import StrPath, read_lines

COMPRESSION_EXTENSIONS = ("", ".gz", ".xz", ".bz2")

_FORMAT_BY_EXTENSION: dict[str, CorpusFormat] = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".tmx": "tmx",
    ".xlf": "xliff",
    ".xliff": "xliff",
    ".po": "po",
}
_SAMPLE_LINE_COUNT, _SAMPLE_LINE_LENGTH = 100, 2000
_ROOT_ELEMENT = re.compile(
    r"\s*(?:<[?!][^<>]*+>?[^<]*+)*+<(tmx|xliff|dataset|mteval|srcset|refset|tstset)[\s>]", re.I
)


def detect_format(path: StrPath) -> CorpusFormat:
    """Return the format of the corpus at `path`. Raises `InputError` if it has none."""
    extension = PurePath(re.sub(r"\.(gz|xz|bz2)$", "", str(path).lower())).suffix
    if extension in _FORMAT_BY_EXTENSION:
        return _FORMAT_BY_EXTENSION[extension]
    if root := find_root_element(path):
        return "tmx" if root == "tmx" else "xliff" if root == "xliff" else "xml"
    sample = _read_sample(path)
    if re.match(r'\s*\{\s*"', sample):
        return "jsonl"
    if extension == ".tsv" or 2 * sample.count("\t") > sample.count("\n") + 1:
        return "tsv"
    raise InputError(
        f"{path} is not TSV, CSV, JSON Lines, TMX, XLIFF, PO or WMT XML. Set `format`, or for "
        "one file per language give their common prefix or {source: FILE, target: FILE}."
    )


def find_root_element(path: StrPath) -> str | None:
    """Return the lowercase name of the root element, if it is that of a supported format."""
    match = _ROOT_ELEMENT.match(_read_sample(path))
    return match[1].lower() if match else None


def _read_sample(path: StrPath) -> str:
    lines = islice(filter(str.strip, read_lines(path)), _SAMPLE_LINE_COUNT)
    return "\n".join(line[:_SAMPLE_LINE_LENGTH] for line in lines)
