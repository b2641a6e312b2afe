"""The `phrase` key of an experiment file, which configures the phrase-based systems."""

from dataclasses import fields
from typing import Annotated, Any

from pydantic import BaseModel, Field

from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.phrase_based.search.settings import (
    MAX_DISTORTION_LIMIT,
    MAX_SEARCH_LIMIT,
    SearchSettings,
)
from fairseq_reorder.phrase_based.settings import TableSettings, TuningSettings
from fairseq_reorder.workflow.experiment.inputs.schema import WRAP_IN_LIST

_Limit = Annotated[int, Field(ge=1, le=MAX_SEARCH_LIMIT)]


class PhraseOptions(BaseModel, extra="forbid", frozen=True):
    """The fields of `TableSettings`, `SearchSettings` and `TuningSettings`, and further inputs."""

    max_phrase_length: int = Field(default=TableSettings.max_phrase_length, ge=1, le=7)
    max_sentence_length: int = Field(default=TableSettings.max_sentence_length, ge=1, le=1000)
    language_model_order: int = Field(default=TableSettings.language_model_order, ge=1, le=7)
    monolingual: Annotated[list[str], WRAP_IN_LIST] = []
    classes: int = Field(default=50, ge=1, le=1000)
    # A spaCy model, or a tokenized text file and the file of its tags.
    source_tagger: str | tuple[str, str] | None = None
    target_tagger: str | tuple[str, str] | None = None
    neural_epochs: int = Field(default=ModelSettings.epochs, ge=1)
    distortion_limit: int = Field(
        default=SearchSettings.distortion_limit, ge=0, le=MAX_DISTORTION_LIMIT
    )
    pop_limit: _Limit = SearchSettings.pop_limit
    stack_size: _Limit = SearchSettings.stack_size
    table_limit: _Limit = SearchSettings.table_limit
    neural_limit: _Limit = SearchSettings.neural_limit
    tuning_sentences: _Limit = TuningSettings.tuning_sentences
    tuning_iterations: _Limit = TuningSettings.tuning_iterations
    tuning_pop_limit: _Limit = TuningSettings.tuning_pop_limit
    nbest_size: int = Field(default=TuningSettings.nbest_size, ge=2, le=1000)

    def build_settings[Settings](self, settings_class: type[Settings]) -> Settings:
        """Return the dataclass `settings_class` with the values of the keys that it shares."""
        dataclass_type: Any = settings_class
        names = {field.name for field in fields(dataclass_type)}
        return settings_class(**self.model_dump(include=names))
