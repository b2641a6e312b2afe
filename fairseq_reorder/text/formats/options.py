"""The options that all corpus readers take."""

from typing import Literal, NamedTuple

CorpusFormat = Literal["tsv", "csv", "jsonl", "tmx", "xliff", "po", "xml"]
SentencePair = tuple[str, str]


class ReaderOptions(NamedTuple):
    """The languages to read, and the user's overrides. None selects detection."""

    source: str
    target: str
    columns: tuple[int | str, int | str] | None = None  # 1-based indices, or names.
    header: bool | None = None
    quoted: bool | None = None
    translator: str | None = None
