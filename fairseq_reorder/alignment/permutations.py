"""Parses and formats permutations, whose k-th entry is the source index of output word k."""

from collections.abc import Iterable, Sequence

from fairseq_reorder.errors import InputError


def parse_permutation(line: str, length: int, location: str = "permutation") -> list[int]:
    """Parse the permutation of a sentence of `length` words.

    Raises `InputError`, prefixed with `location`, if `line` is not a zero-based permutation.
    """
    fields = line.split()
    for field in fields:
        if not (field.isascii() and field.isdigit() and len(field) < 10):
            raise InputError(f"{location}: expected a word index, got {field[:40]!r}")
    permutation = list(map(int, fields))
    if len(permutation) != length:
        raise InputError(f"{location}: {len(permutation)} indices for a sentence of {length} words")
    sorted_indices = sorted(permutation)
    if sorted_indices != list(range(length)):
        is_one_based = sorted_indices == list(range(1, length + 1))
        cause = "the indices start from 1" if is_one_based else "an index is repeated or too large"
        raise InputError(f"{location}: not a permutation of 0 to {length - 1}; {cause}")
    return permutation


def parse_permutations(
    lines: Sequence[str], lengths: Iterable[int], name: str, first_line: int = 1
) -> list[list[int]]:
    """Parse one permutation per line. `name` and `first_line` give the location of an error."""
    return [
        parse_permutation(line, length, f"{name}, line {line_number}")
        for line_number, (line, length) in enumerate(zip(lines, lengths, strict=True), first_line)
    ]


def format_permutation(permutation: Iterable[int]) -> str:
    """Format `permutation` as space-separated indices."""
    return " ".join(map(str, permutation))
