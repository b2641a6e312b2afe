"""A phrase-based model on disk: `phrase.json`, and one safetensors file for each component."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, Field

from fairseq_reorder.errors import InputError
from fairseq_reorder.phrase_based.search.settings import SearchSettings
from fairseq_reorder.serialization import read_versioned_json
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.writer import open_output

if TYPE_CHECKING:
    from fairseq_reorder.phrase_based.search.decoder import DecoderModels

FORMAT_VERSION = 1
RECORD_FILE = "phrase.json"
PHRASE_TABLE, LANGUAGE_MODEL, OPERATION_MODEL = "phrase_table", "language_model", "osm"
BASE_COMPONENTS = PHRASE_TABLE, LANGUAGE_MODEL, OPERATION_MODEL
TAG_MODEL, CLASS_MODEL = "osm_pos", "osm_classes"

_ComponentName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,63}$")]


class ModelRecord(BaseModel, extra="forbid", frozen=True):
    """The content of `phrase.json`. The name of a further model is also that of its feature."""

    format: Literal["fairseq-reorder phrase-based model"] = "fairseq-reorder phrase-based model"
    version: int = FORMAT_VERSION
    class_models: list[_ComponentName] = []  # OSMs over tags or word classes.
    neural_models: list[_ComponentName] = []
    search: SearchSettings = SearchSettings()
    weights: dict[str, float] = {}  # Empty until the model is tuned.

    @property
    def components(self) -> list[str]:
        """The names of all components."""
        return [*BASE_COMPONENTS, *self.class_models, *self.neural_models]

    def list_files(self, directory: StrPath) -> list[Path]:
        """Return the paths of the record and the components in `directory`."""
        return [Path(directory, RECORD_FILE), *self.locate_components(directory).values()]

    def locate_components(self, directory: StrPath) -> dict[str, Path]:
        """Return the path of each component in `directory`, by name."""
        return {name: get_component_path(directory, name) for name in self.components}

    def save(self, directory: StrPath) -> None:
        """Write the record to `directory`."""
        with open_output(Path(directory, RECORD_FILE)) as file:
            file.write_lines([self.model_dump_json(indent=2)])

    def load_models(self, paths: Mapping[str, StrPath]) -> DecoderModels:
        """Load the components from `paths`. Raises `FormatError` if a file is corrupt."""
        from fairseq_reorder.lm.ngram.model import NgramModel
        from fairseq_reorder.lm.ngram.operation_model import OperationModel
        from fairseq_reorder.phrase_based.features.feed_forward import FeedForwardModel
        from fairseq_reorder.phrase_based.phrase_table import PhraseTable
        from fairseq_reorder.phrase_based.search.decoder import DecoderModels

        return DecoderModels(
            PhraseTable.load(paths[PHRASE_TABLE]),
            NgramModel.load(paths[LANGUAGE_MODEL]),
            OperationModel.load(paths[OPERATION_MODEL]),
            {name: OperationModel.load(paths[name]) for name in self.class_models},
            {name: FeedForwardModel.load(paths[name]) for name in self.neural_models},
        )


def get_component_path(directory: StrPath, name: str) -> Path:
    """Return the path of the component `name` in `directory`."""
    return Path(directory, f"{name}.model")


def get_neural_model_name(kind: str) -> str:
    """Return the component name of the feed-forward model of the stream `kind`."""
    return f"neural_{kind}"


def read_model_record(directory: StrPath) -> ModelRecord:
    """Read the record in `directory`. Raises `InputError` if it is missing or invalid."""
    path = Path(directory, RECORD_FILE)
    if not path.is_file():
        raise InputError(
            f"{directory} has no {RECORD_FILE}; pass a directory that `phrase train` wrote, "
            "or the `phrase` subdirectory of a system"
        )
    return read_versioned_json(path, ModelRecord, "phrase train")
