"""The pydantic models of the options in `prepare_options`."""

from collections.abc import Sequence
from typing import Any, Self, get_args

from pydantic import BaseModel, Field, create_model

from fairseq_reorder.data.prepare_options import PrepareOptions, iterate_options
from fairseq_reorder.errors import InputError
from fairseq_reorder.text.reader import check_segmentation, is_unsegmented
from fairseq_reorder.text.subwords.model import SubwordType
from fairseq_reorder.text.tokenizer import Tokeniser

GOLD_ORDER = "gold"  # The name of the reference permutation, which the word alignments define.


class Settings(PrepareOptions, BaseModel, extra="forbid", frozen=True):
    """The settings of a prepared dataset. `PrepareOptions` declares the fields."""

    @classmethod
    def from_options(
        cls, *, characters: bool = False, order: Sequence[str] | None = None, **fields: Any
    ) -> Self:
        """Build the settings from the user-facing options of `iterate_options`.

        Raises `InputError` if an entry of `order` is not `NAME=VALUE` or repeats a name.
        """
        orders: dict[str, str] = {}
        for entry in order or ():
            name, _, value = entry.partition("=")
            if not value or name in orders:
                raise InputError(
                    f"--order expects NAME=MODEL|RULES|SUFFIX with a unique NAME, got {entry!r}"
                )
            orders[name] = value
        segmentation = "characters" if characters else "words"
        return cls.model_validate({"segmentation": segmentation, "orders": orders, **fields})

    @property
    def subword_model_path(self) -> str | None:
        """The path of the user's subword model, or None if `subwords` names a type."""
        return None if self.subwords in get_args(SubwordType) else self.subwords

    @property
    def learns_subwords(self) -> bool:
        """Whether `prepare` learns a subword model, whose size is `merges`."""
        return self.vocabulary_from is None and self.subwords in (None, "bpe", "sentencepiece")

    def check_source_script(self, sources: Sequence[str], name: str) -> None:
        """Raise `InputError` if `sources` are Japanese or Chinese and would not be segmented.

        `name` identifies the input in the error message.
        """
        language = self.source_language or self.source
        if self.tokenized:
            check_segmentation(sources, name)
        elif is_unsegmented(sources) and not Tokeniser(language, version=2).is_unspaced:
            raise InputError(
                f"{name} appears to be Japanese or Chinese without spaces, "
                f"but the model translates from {self.source} to {self.target}"
            )


def build_data_options_model(base: type[BaseModel]) -> Any:
    """Return a subclass of `base` with the options of an experiment file's `data` section."""
    fields: dict[str, Any] = {
        name: (
            annotation,
            Field(default, description=option.description, ge=option.min, le=option.max),
        )
        for name, annotation, default, option in iterate_options()
        if option.in_data_section
    }
    return create_model("DataOptions", __base__=base, **fields)
