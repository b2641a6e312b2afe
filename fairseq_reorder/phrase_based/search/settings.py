"""The limits of the stack search."""

from dataclasses import dataclass

from fairseq_reorder.errors import InputError

# The distortion limit and two phrases must fit in a 64-bit coverage mask.
MAX_DISTORTION_LIMIT = 32
MAX_SEARCH_LIMIT = 100_000


@dataclass(frozen=True)
class SearchSettings:
    """The limits of the stack search. Invalid values raise `InputError`."""

    distortion_limit: int = 6  # The longest jump between phrases, in source words.
    pop_limit: int = 1000  # The candidates that cube pruning scores for each stack.
    stack_size: int = 200  # The hypotheses that a stack keeps after recombination.
    table_limit: int = 20  # The translation options of each source phrase.
    neural_limit: int = 200  # The candidates of each stack that feed-forward models score.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_distortion = name == "distortion_limit"
            minimum, maximum = (0, MAX_DISTORTION_LIMIT) if is_distortion else (1, MAX_SEARCH_LIMIT)
            if not minimum <= value <= maximum:
                raise InputError(f"{name} ({value}) must be between {minimum} and {maximum}")
