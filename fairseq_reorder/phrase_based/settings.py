"""The settings for training and tuning a phrase-based model. `--help` imports this module."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TableSettings:
    """The settings of the phrase table and the language model."""

    max_phrase_length: int = 5
    max_sentence_length: int = 100  # Longer training pairs are dropped.
    language_model_order: int = 5


@dataclass(frozen=True)
class TuningSettings:
    """The limits of `tune_weights`. Each must be positive."""

    tuning_sentences: int = 4000  # A larger tuning set is sampled.
    tuning_iterations: int = 20
    tuning_pop_limit: int = 200  # Caps the search's pop limit during tuning.
    nbest_size: int = 100
