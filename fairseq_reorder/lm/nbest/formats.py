"""Parses and formats n-best lists in the Moses and `fairseq-generate` formats."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.hypotheses import Hypothesis
from fairseq_reorder.text.reader import StrPath, get_display_name, read_lines

_SEPARATOR = "|||"
_MOSES_LINE_PREFIX = re.compile(r"\s*[0-9]{1,12}\s*\|\|\|")
_LINKS = re.compile(r"\s*(?:[0-9]+-[0-9]+(?:\s+|$))*")
_SEGMENTATION_MARKER = re.compile(r"\|[0-9]+-[0-9]+\|\s*$")
_FAIRSEQ_LINE = re.compile(r"([A-Z])-([0-9]{1,12})(?:\t|$)(.*)", re.DOTALL)
_NATS_PER_BIT = math.log(2)

NumberedLines = Iterable[tuple[int, str]]


class MosesEntry(NamedTuple):
    """One line of a Moses n-best list. `translate --nbest` writes the same format."""

    hypothesis: Hypothesis
    fields: list[str]  # The id, the tokens, the features, the total, and any others.

    @property
    def translation(self) -> str:
        """The hypothesis tokens, separated by single spaces."""
        return " ".join(self.hypothesis.tokens.split())

    def format_lines(self, score: float, added_features: Mapping[str, float]) -> list[str]:
        """Format the entry with `score` as its total, and with `added_features` appended."""
        sentence_id, tokens, features, _, *extra_fields = self.fields
        features += "".join(f"{name}= {value:.6g} " for name, value in added_features.items())
        total = f" {score:.6g}{' ' if extra_fields else ''}"
        return [_SEPARATOR.join([sentence_id, tokens, features, total, *extra_fields])]


@dataclass
class FairseqEntry:
    """An `H-` line of `fairseq-generate` and the lines that follow it."""

    sentence_id: int
    hypothesis: Hypothesis
    translation: str
    following_lines: list[tuple[str, str]] = field(default_factory=list)  # (line type, text)

    def format_lines(self, score: float, added_features: Mapping[str, float]) -> list[str]:
        """Format the entry with `score` in base 2. This format cannot hold `added_features`."""
        score_prefixes = dict.fromkeys("HD", f"{score / _NATS_PER_BIT:.6g}\t")
        return [
            f"{line_type}-{self.sentence_id}\t{score_prefixes.get(line_type, '')}{text}"
            for line_type, text in [("H", self.hypothesis.tokens), *self.following_lines]
        ]


class ParsedNBestList(NamedTuple):
    """The entries of an n-best file for one source sentence."""

    line_index: int  # 0-based.
    header_lines: list[str]  # fairseq's source and reference lines.
    entries: list[MosesEntry] | list[FairseqEntry]


def read_nbest(path: StrPath) -> Iterator[ParsedNBestList]:
    """Yield the n-best lists of `path` in sentence order, detecting the format.

    The Moses format is streamed. fairseq's is unsorted, so it is read into memory. Raises
    `InputError` if a line is malformed.
    """
    lines = (
        (line_number, line) for line_number, line in enumerate(read_lines(path), 1) if line.strip()
    )
    if first := next(lines, None):
        read = _read_moses if _MOSES_LINE_PREFIX.match(first[1]) else _read_fairseq
        yield from read(chain([first], lines), get_display_name(path))


def _read_moses(lines: NumberedLines, file_name: str) -> Iterator[ParsedNBestList]:
    def parse_entries() -> Iterator[tuple[int, MosesEntry]]:
        previous_id = 0
        for line_number, line in lines:
            entry = _parse_moses_entry(line, f"{file_name}, line {line_number}")
            if (sentence_id := int(entry.fields[0])) < previous_id:
                raise InputError(
                    f"{file_name}, line {line_number}: sentence {sentence_id} "
                    f"follows {previous_id}; ids must be in ascending order"
                )
            yield (previous_id := sentence_id), entry

    for sentence_id, group in groupby(parse_entries(), itemgetter(0)):
        yield ParsedNBestList(sentence_id, [], [entry for _, entry in group])


def _parse_moses_entry(line: str, location: str) -> MosesEntry:
    """Parse a line, finding the total from the right because tokens can contain the separator."""
    fields = line.split(_SEPARATOR) if _MOSES_LINE_PREFIX.match(line) else []
    for total_index in range(len(fields) - 1, 2, -1):
        try:
            score, features = (
                _parse_finite_float(fields[total_index]),
                _parse_moses_features(fields[total_index - 1]),
            )
        except ValueError:
            continue
        tokens = _SEPARATOR.join(fields[1 : total_index - 1])
        if "WordPenalty0" in features and _SEGMENTATION_MARKER.search(tokens):
            raise InputError(
                f"{location}: contains segmentation markers; run Moses without -report-segmentation"
            )
        links = next(filter(_LINKS.fullmatch, reversed(fields[total_index + 1 :])), None)
        entry_fields = [
            fields[0],
            tokens,
            fields[total_index - 1].rstrip() + " ",
            *fields[total_index:],
        ]
        return MosesEntry(Hypothesis(tokens, score, features, links), entry_fields)
    raise InputError(
        f"{location}: expected `id ||| tokens ||| features ||| total`, with finite scores"
    )


def _parse_moses_features(text: str) -> dict[str, float]:
    """Parse `LM0= -3 TM0= -1 -2` into LM0, TM0 and TM0.2, skipping sparse features."""
    features, label, value_count = {}, "Feature", 0
    for token in text.split():
        if token[-1] in "=:":
            label, value_count = token[:-1], 0
        else:
            value, value_count = _parse_finite_float(token), value_count + 1
            if "_" not in label:
                features[label if value_count == 1 else f"{label}.{value_count}"] = value
    return features


def _read_fairseq(lines: NumberedLines, file_name: str) -> Iterator[ParsedNBestList]:
    """Parse the output of `fairseq-generate`, skipping its log lines."""
    header_lines: dict[int, list[str]] = defaultdict(list)
    entries: dict[int, list[FairseqEntry]] = defaultdict(list)
    for line_number, line in lines:
        if not (match := _FAIRSEQ_LINE.fullmatch(line)):
            continue
        line_type, sentence_id, text = match[1], int(match[2]), match[3]
        if line_type != "H" and sentence_id not in entries:
            header_lines[sentence_id].append(line)
        elif line_type == "S":
            raise InputError(
                f"{file_name}, line {line_number}: duplicate sentence id {sentence_id}"
            )
        else:
            try:
                _add_fairseq_line(entries[sentence_id], sentence_id, line_type, text)
            except ValueError:
                raise InputError(
                    f"{file_name}, line {line_number}: expected a finite score"
                ) from None
    if not entries:
        raise InputError(
            f"{file_name} is neither a Moses n-best list nor fairseq-generate's output"
        )
    for sentence_id in sorted(entries):
        yield ParsedNBestList(sentence_id, header_lines[sentence_id], entries[sentence_id])


def _add_fairseq_line(
    entries: list[FairseqEntry], sentence_id: int, line_type: str, text: str
) -> None:
    """Add a line to `entries`, with the log base and feature name that `translate` uses.

    The same weights then apply to both formats.
    """
    if line_type == "H":
        score, _, tokens = text.partition("\t")
        hypothesis = Hypothesis(tokens, _parse_finite_float(score) * _NATS_PER_BIT)
        entries.append(FairseqEntry(sentence_id, hypothesis, tokens))
        return
    entry = entries[-1]
    if line_type == "D":
        entry.translation = text = text.partition("\t")[2]
    elif line_type == "P":
        total = sum(map(_parse_finite_float, text.split())) * _NATS_PER_BIT
        entry.hypothesis = entry.hypothesis._replace(features={"Translator0": total})
    entry.following_lines.append((line_type, text))


def _parse_finite_float(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value
