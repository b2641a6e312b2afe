"""Splits a plain corpus into training and held-out sets, in constant memory."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.reader import StrPath, read_blocks
from fairseq_reorder.text.writer import check_output_paths, open_outputs

MAX_HELD_OUT_PAIRS = 2000

_SMALL_CORPUS_HELD_OUT_PAIRS = 500
_MAX_CANDIDATE_GROUPS = 10 * MAX_HELD_OUT_PAIRS
_MAX_HELD_OUT_CHARACTERS = 2000
_NON_ALPHANUMERIC = re.compile(r"\W+")


def compute_held_out_size(pair_count: int) -> int:
    """Return 10% of `pair_count` up to 500 pairs, and then 5% up to `MAX_HELD_OUT_PAIRS`."""
    small_corpus_size = min(pair_count // 10, _SMALL_CORPUS_HELD_OUT_PAIRS)
    return min(max(pair_count // 20, small_corpus_size), MAX_HELD_OUT_PAIRS)


def split_corpus(
    prefix: StrPath,
    source: str,
    target: str,
    output_directory: StrPath,
    seed: int = 1,
    splits: Sequence[str] = ("valid", "test"),
) -> dict[str, int]:
    """Split the files of `prefix` into `train` and `splits`, and return the pair count of each.

    Pairs whose sources differ only in case, spacing or punctuation go to the same split. Raises
    `InputError` if there are too few distinct sources.
    """
    input_paths = f"{prefix}.{source}", f"{prefix}.{target}"
    names = ["train", *splits]
    output_paths = [
        Path(output_directory, f"{name}.{suffix}") for name in names for suffix in (source, target)
    ]
    check_output_paths(output_paths, input_paths)
    split_indices = _assign_groups(input_paths, seed, len(splits))
    pair_counts = dict.fromkeys(names, 0)
    with open_outputs(*output_paths) as outputs:
        for group_hash, source_line, target_line in _hash_pairs(input_paths, seed):
            index = split_indices.get(group_hash, 0)
            if index and not _is_eligible(source_line, target_line):
                continue  # In the training set, it would leak a held-out source.
            outputs[2 * index].write(f"{source_line}\n")
            outputs[2 * index + 1].write(f"{target_line}\n")
            pair_counts[names[index]] += 1
        if not all(pair_counts.values()):
            raise InputError(
                f"cannot split a corpus of {sum(pair_counts.values())} pairs into "
                f"{', '.join(names)}: it has too few distinct source sentences"
            )
    return pair_counts


def _assign_groups(paths: tuple[str, str], seed: int, split_count: int) -> dict[bytes, int]:
    """Return the 1-based split index of each held-out group. The lowest hashes are held out."""
    group_sizes: Counter[bytes] = Counter()
    max_hash, pair_count = b"\xff" * 9, 0
    for group_hash, source_line, target_line in _hash_pairs(paths, seed):
        if _is_eligible(source_line, target_line):
            pair_count += 1
            if group_hash <= max_hash:
                group_sizes[group_hash] += 1
            if len(group_sizes) > 2 * _MAX_CANDIDATE_GROUPS:
                group_sizes = Counter(dict(sorted(group_sizes.items())[:_MAX_CANDIDATE_GROUPS]))
                max_hash = max(group_sizes)
    size = compute_held_out_size(pair_count)
    # A frequent source would dominate the scores of a held-out set.
    max_group_size = max(size // 20, min(size, 5))
    groups = (item for item in sorted(group_sizes.items()) if item[1] <= max_group_size)
    split_indices = {}
    for index in range(split_count, 0, -1):
        remaining_count = size
        while remaining_count > 0 and (group := next(groups, None)):
            split_indices[group[0]] = index
            remaining_count -= group[1]
    return split_indices


def _is_eligible(*lines: str) -> bool:
    return all(0 < len(line.strip()) <= _MAX_HELD_OUT_CHARACTERS for line in lines)


def _hash_pairs(paths: tuple[str, str], seed: int) -> Iterator[tuple[bytes, str, str]]:
    for _, columns in read_blocks(*paths):
        for source_line, target_line in zip(*columns, strict=True):
            key = _NON_ALPHANUMERIC.sub("", unicodedata.normalize("NFC", source_line).casefold())
            digest = hashlib.blake2b(f"{seed} {key}".encode(), digest_size=8).digest()
            yield digest, source_line, target_line
