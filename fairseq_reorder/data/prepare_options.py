"""The options of `prepare`, each declared once with its description, bounds and default.

`Settings`, the command-line flags and the `data` section of an experiment file derive from
`PrepareOptions`. `--help` imports this module, so it must not import pydantic or NumPy.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, dataclass_transform

from fairseq_reorder.alignment.pretrained.reference import (
    DEFAULT_ENCODER_PAIRS,
    RECOMMENDED_ENCODER,
)
from fairseq_reorder.syntax.parsers.protocol import DEFAULT_PARSER
from fairseq_reorder.text.tokenization.segmenters import Segmentation

TrainOrders = Literal["true", "predicted"]


@dataclass(frozen=True)
class Option:
    """How the command line and the experiment file present a field of `PrepareOptions`."""

    description: str
    flags: tuple[str, ...] = ()  # By default, the flag is derived from the name.
    metavar: str | None = None
    min: int | None = None
    max: int | None = None
    in_data_section: bool = True  # Whether it is a key under `data` in an experiment file.
    # The name, type and default that users see, if they differ from those of the field.
    # `Settings.from_options` converts the value.
    exposed_as: tuple[str, object, object] | None = None


@dataclass_transform(kw_only_default=True, frozen_default=True)
class _TypedFields:
    """Tells type checkers that the attributes of a subclass are constructor arguments."""


class PrepareOptions(_TypedFields):
    """The fields of `Settings`. Their names and order are stored in manifests and step digests."""

    source: Annotated[
        str, Option("Suffix of the source files.", ("--source-lang", "-s"), in_data_section=False)
    ]
    target: Annotated[
        str, Option("Suffix of the target files.", ("--target-lang", "-t"), in_data_section=False)
    ]
    source_language: Annotated[
        str | None, Option("Source language, if its suffix is not a language code.", metavar="CODE")
    ] = None
    target_language: Annotated[
        str | None, Option("Target language, if its suffix is not a language code.", metavar="CODE")
    ] = None
    tokenized: Annotated[bool, Option("The text is already tokenized; keep its tokens.")] = False
    segmentation: Annotated[
        Segmentation,
        Option(
            "Segment Japanese and Chinese into characters instead of words.",
            exposed_as=("characters", bool, False),
        ),
    ] = "words"
    lowercase: Annotated[bool, Option("Train and translate in lowercase.")] = False
    deduplicate: Annotated[bool, Option("Remove duplicate training pairs.")] = False
    keep_overlap: Annotated[
        bool, Option("Keep training pairs whose source is in the validation or test split.")
    ] = False
    merges: Annotated[
        int | None,
        Option(
            "Number of BPE merges or SentencePiece pieces. The default depends on the corpus size.",
            min=0,
        ),
    ] = None
    max_length: Annotated[
        int, Option("Drop training pairs with more tokens than this on a side.", min=1, max=1000)
    ] = 250
    align_suffix: Annotated[
        str | None, Option("Read word alignments from PREFIX.SUFFIX.", metavar="SUFFIX")
    ] = None
    one_based: Annotated[bool, Option("Alignment indices start at 1.")] = False
    orders: Annotated[
        dict[str, str],
        Option(
            "Store source permutations from a model, from rules or from PREFIX.SUFFIX. Repeatable.",
            metavar="NAME=MODEL|RULES|SUFFIX",
            in_data_section=False,
            exposed_as=("order", list[str] | None, None),
        ),
    ] = {}  # noqa: RUF012  (pydantic copies the default)
    parser: Annotated[
        str, Option("Constituency parser for preordering rules.", in_data_section=False)
    ] = DEFAULT_PARSER
    train_orders: Annotated[
        TrainOrders,
        Option(
            "Training permutations of a learned preorderer: reference (true) or out-of-fold.",
            in_data_section=False,
        ),
    ] = "true"
    seed: Annotated[int, Option("Random seed.", min=0, in_data_section=False)] = 1
    subwords: Annotated[
        str | None,
        Option(
            "bpe (the default), sentencepiece, none, or a SentencePiece model or BPE codes file.",
            metavar="TYPE|FILE",
        ),
    ] = None
    vocabulary_from: Annotated[
        str | None,
        Option(
            "Reuse the dictionary, subwords and tokenization of a dataset or system, to fine-tune.",
            metavar="DIR",
            in_data_section=False,
        ),
    ] = None
    encoder: Annotated[
        str | None,
        Option(
            f"Align words with this pretrained encoder too, such as {RECOMMENDED_ENCODER}.",
            metavar="NAME|DIR",
        ),
    ] = None
    encoder_pairs: Annotated[
        int, Option("Encode a sample of at most this many training pairs.", min=1)
    ] = DEFAULT_ENCODER_PAIRS


def iterate_options() -> Iterator[tuple[str, object, object, Option]]:
    """Yield the user-facing name, type and default of each option, and its `Option`.

    The default of a required option is `...`, as in pydantic and typer.
    """
    for name, annotation in PrepareOptions.__annotations__.items():
        (option,) = annotation.__metadata__
        field = name, annotation.__origin__, getattr(PrepareOptions, name, ...)
        yield *(option.exposed_as or field), option
