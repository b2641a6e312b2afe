"""Opens a system directory: a prepared dataset without text, plus models and their settings."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from fairseq_reorder.data.digests import verify_checkpoint_crc
from fairseq_reorder.data.layout import MANIFEST_FILE_NAME, DatasetLayout
from fairseq_reorder.data.manifest import Manifest, open_prepared_dataset
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.preorderers import PREORDERER_KINDS, PreordererKind
from fairseq_reorder.serialization import read_versioned_json
from fairseq_reorder.syntax.parsers.protocol import DEFAULT_PARSER
from fairseq_reorder.text.reader import StrPath

# Version 1 lacks `decoding.coverage` and the lexicon. Versions 1 and 2 have a version 1 manifest.
FORMAT_VERSION = 3
RECORD_FILE = "system.json"
TRANSLATION_MODEL_FILE = "translator.pt"
CTRANSLATE2_DIRECTORY = "ctranslate2"
PHRASE_MODEL_DIRECTORY = "phrase"
ALIGNER_FILE = "aligner.model"
TEST_TRANSLATIONS_FILE = "test.hyp"

Engine = Literal["neural", "phrase"]
ReorderingModelName = Literal[
    "osm", "lexreo", "lex", "osm-reverse", "lexreo-reverse", "lex-reverse"
]


def _validate_preordering(value: str) -> str:
    valid_values = ["none", "oracle", *PREORDERER_KINDS]
    if value not in valid_values:
        raise ValueError(f"expected one of {', '.join(valid_values)}, got {value!r}")
    return value


# A key of `PREORDERER_KINDS`, "none" for the source order, or "oracle" for the reference's order.
Preordering = Annotated[str, AfterValidator(_validate_preordering)]


def get_reordering_model_file(name: str) -> str:
    """Return the file name of the reordering model `name` in a system directory."""
    return f"{name}.model"


class Decoding(BaseModel, extra="forbid", frozen=True):
    """The search settings of a system, which are an experiment's `decode` keys."""

    beam: int = Field(default=5, ge=1, le=100)
    lenpen: float | None = Field(default=None, ge=0, le=10)  # If None, `run` tunes it.
    coverage: float = Field(default=0, ge=0, le=10)
    stage1_beam: int = Field(default=2, ge=1, le=100)
    free_running: bool = False


# The stack search has its own limits. Its score is tuned, so it is not normalized by length.
PHRASE_DECODING = Decoding(beam=1, lenpen=0)


class SystemRecord(BaseModel, frozen=True):
    """The content of `system.json`."""

    format: Literal["fairseq-reorder system"] = "fairseq-reorder system"
    version: int = FORMAT_VERSION
    # Omitting the default keeps the digests of existing build steps.
    engine: Engine = Field(default="neural", exclude_if=lambda engine: engine == "neural")
    preordering: Preordering
    parser: str = DEFAULT_PARSER
    decoding: Decoding
    convertible: bool = False  # Whether CTranslate2 can run the translation model.
    rescoring_models: list[ReorderingModelName] = []
    rescoring_weights: dict[str, float] = {}
    # The number of translation models. Omitting 1 keeps the digests of existing build steps.
    ensemble_size: int = Field(default=1, ge=1, le=1000, exclude_if=lambda size: size == 1)

    @property
    def translation_model_files(self) -> list[str]:
        """The file name of each neural translation model."""
        if self.engine == "phrase":
            return []
        numbers = range(2, self.ensemble_size + 1)
        return [TRANSLATION_MODEL_FILE, *(f"translator-{number}.pt" for number in numbers)]

    @property
    def preorderer_kind(self) -> PreordererKind | None:
        """The system's row of `PREORDERER_KINDS`, or None if it has no preorderer."""
        return PREORDERER_KINDS.get(self.preordering)

    @property
    def is_oracle(self) -> bool:
        """Whether the system's input derives from the reference."""
        return self.preordering == "oracle"

    @property
    def uses_parser(self) -> bool:
        """Whether the system's preorderer parses its input."""
        return self.preorderer_kind is not None and self.preorderer_kind.uses_parser


def open_system(directory: StrPath) -> tuple[SystemRecord, Manifest, DatasetLayout]:
    """Read the metadata of the system in `directory`. Raises `InputError` if a file is missing."""
    path = Path(directory) / RECORD_FILE
    if not path.is_file():
        patterns = f"*/{RECORD_FILE}", f"systems/*/*/{RECORD_FILE}"
        nested_records = [match for pattern in patterns for match in path.parent.glob(pattern)]
        default_example = "OUT/systems/NAME/SEED, which `run` writes"
        example = min(nested_records).parent if nested_records else default_example
        raise InputError(
            f"{directory} has no {RECORD_FILE}; pass a system directory, such as {example}"
        )
    record = read_versioned_json(path, SystemRecord, "run")
    try:
        return record, *open_prepared_dataset(directory)
    except InputError:
        raise InputError(
            f"{directory} lacks some of the files that its {MANIFEST_FILE_NAME} lists; "
            "copy the complete directory, or `run` its experiment again"
        ) from None


def verify_models(manifest: Manifest, layout: DatasetLayout, fast: bool) -> None:
    """Raise `FormatError` if a model is corrupt. `fast` also checks CTranslate2's model."""
    names = [
        name for name in manifest.files if fast or Path(name).parts[0] != CTRANSLATE2_DIRECTORY
    ]
    layout.verify_files(names)
    for name in names:
        if name.endswith(".pt") and name not in manifest.digests:
            verify_checkpoint_crc(layout.root / name)
