"""The keys of an experiment file, with their types and defaults."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from fairseq_reorder.data.settings import Settings, build_data_options_model
from fairseq_reorder.text.languages import normalize_language_code
from fairseq_reorder.workflow.experiment.config_errors import format_suggestion
from fairseq_reorder.workflow.experiment.inputs.phrase_options import PhraseOptions
from fairseq_reorder.workflow.experiment.inputs.schema import (
    NAME_PATTERN,
    WRAP_IN_LIST,
    CorpusKeys,
    ScoreFiles,
)
from fairseq_reorder.workflow.experiment.systems.registry import (
    CUSTOM_RULES_SYSTEMS,
    SystemDefinition,
    get_system_definitions,
)
from fairseq_reorder.workflow.report.inputs import StreamName
from fairseq_reorder.workflow.translation.system_directory import Decoding, ReorderingModelName

_RESCORING_BEAM_SIZE = 20

_FLAG_ALIASES = {"max-sentences": "batch-size", "max-sentences-valid": "batch-size-valid"}


def _normalize_flags(flags: object) -> object:
    """Canonicalize the flag names and convert quoted integers, since the plan reads both."""
    if not isinstance(flags, dict):
        return flags
    normalized = {}
    for key, value in flags.items():
        name = str(key).lstrip("-").replace("_", "-")
        name = _FLAG_ALIASES.get(name, name)
        if name in normalized:
            raise ValueError(f"duplicate flag {name!r}")
        is_integer = isinstance(value, str) and re.fullmatch(r"0|[1-9][0-9]{0,17}", value)
        normalized[name] = int(value) if is_integer else value
    return normalized


TrainingFlags = dict[str, Any]  # Flags of fairseq-train, named without their leading dashes.
_UserFlags = Annotated[dict[str, bool | int | float | str], BeforeValidator(_normalize_flags)]


class _Section(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """Base class of the mappings in an experiment file."""


class DataSection(build_data_options_model(CorpusKeys)):  # type: ignore[misc]
    """The `data` key: the corpora, and the options of `prepare`."""

    @field_validator("source_language", "target_language")
    @classmethod
    def _validate_language(cls, code: str | None) -> str | None:
        if code is not None and not normalize_language_code(code):
            raise ValueError(f"{code!r} is not a language code such as en, kor or pt-BR")
        return code


class SystemOverrides(_Section):
    """The keys that can be set for the whole experiment and overridden for one system."""

    max_updates: int | None = Field(None, ge=1)
    train: _UserFlags = {}
    stage1: _UserFlags = {}
    decode: Decoding = Decoding()
    phrase: PhraseOptions = PhraseOptions()
    processes: int = Field(1, ge=1)
    checkpoint_metric: Literal["auto", "last", "loss", "bleu"] = "auto"
    bidirectional: float = Field(0, ge=0, lt=1)  # A fraction of the updates.
    average_checkpoints: int = Field(1, ge=1, le=100)  # With 1, `checkpoint_metric` selects it.
    ensemble: bool = False  # Whether to add the system NAME-ensemble, which combines the seeds.


def _format_setting(value: object) -> str:
    """Format `value` for the report, which must not disclose the directories of a path."""
    if isinstance(value, list | tuple):
        return " ".join(map(_format_setting, value))
    return Path(value).name if isinstance(value, str) and "/" in value else str(value)


class SystemEntry(SystemOverrides):
    """One element of `systems`. `SystemKind.validate_entry` checks the kind-specific keys."""

    name: str = Field(pattern=NAME_PATTERN)
    system: str
    tags: Literal["both", "source", "target"] = "both"
    rules: str | None = None
    parser: str | None = None
    encoder: str | None = None  # The pretrained encoder of a learned preorderer.
    rescore: Annotated[list[ReorderingModelName], WRAP_IN_LIST] = []

    @model_validator(mode="before")
    @classmethod
    def _fill_name_and_system(cls, entry: object) -> object:
        """Let `name` and `system` default to each other."""
        if isinstance(entry, str):
            entry = {"name": entry}
        if isinstance(entry, dict) and (name := entry.get("name") or entry.get("system")):
            return {"name": name, "system": name} | entry
        raise ValueError("expected a system name, or a mapping such as {name: NAME, ...}")

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        definitions = get_system_definitions()
        if self.system not in definitions:
            suggestion = format_suggestion(self.system, definitions)
            raise ValueError(f"unknown system {self.system!r}; {suggestion}")
        if (self.system in CUSTOM_RULES_SYSTEMS) != bool(self.rules):
            name = CUSTOM_RULES_SYSTEMS[self.system.startswith("phrase")]
            raise ValueError(f"`rules: FILE` and `system: {name}` require each other")
        if self.encoder and not self.definition.kind.endswith("learned"):
            raise ValueError(f"{self.system} has no learned preorderer; remove `encoder`")
        if self.name in definitions and self.name != self.system:
            raise ValueError(f"name {self.name!r} is reserved for another system")
        return self

    @property
    def description(self) -> str:
        """The definition's description, followed by the keys that this entry overrides."""
        overrides = self.model_dump(exclude_unset=True, exclude={"name", "system", "ensemble"})
        settings = overrides.pop("train", {}) | overrides.pop("decode", {})
        settings |= overrides.pop("phrase", {})
        settings |= {
            f"stage 1 {name}": value for name, value in overrides.pop("stage1", {}).items()
        } | overrides
        formatted_settings = (
            f"{name}: {_format_setting(value)}" for name, value in settings.items()
        )
        return "; ".join([self.definition.description, *formatted_settings])

    @property
    def source_stream(self) -> StreamName:
        """The stream that the translation model reads. Without source tags, that is `lex`."""
        return "lex" if self.tags == "target" else self.definition.stream

    @property
    def definition(self) -> SystemDefinition:
        """The definition of the system that `system` names."""
        return get_system_definitions()[self.system]


class Experiment(SystemOverrides):
    """The top level of an experiment file."""

    source: str
    target: str
    data: DataSection
    systems: Annotated[list[SystemEntry], WRAP_IN_LIST] = Field(
        ["baseline", "recommended", "learned", "osm"], min_length=1, validate_default=True
    )
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], WRAP_IN_LIST] = Field(
        [1], min_length=1
    )
    finetune: str | None = None  # The path of a system directory.
    metric: str = "BLEU"  # The metric of the verdict.
    sentence_scores: dict[str, ScoreFiles] = {}
    threads: int | None = Field(None, ge=1)  # For each training process.
    gpu: bool | None = None
    tensorboard: bool = False
    jobs_per_gpu: int = Field(8, ge=1, le=32)
    time_limit_hours: float | None = Field(None, gt=0, allow_inf_nan=False)

    @field_validator("systems", "seeds")
    @classmethod
    def _validate_unique[Value](cls, values: list[Value]) -> list[Value]:
        names = Counter(str(getattr(value, "name", value)).lower() for value in values)
        name, count = names.most_common(1)[0]
        if count > 1:
            raise ValueError(f"duplicate value {name!r}")
        return values

    @property
    def settings(self) -> Settings:
        """The settings for preparing the dataset."""
        options = self.data.model_dump(exclude=set(CorpusKeys.model_fields))
        return Settings.from_options(source=self.source, target=self.target, **options)

    def resolve_overrides(self, entry: SystemEntry) -> SystemOverrides:
        """Merge the overrides of `entry` with the experiment's; the entry takes precedence."""
        decode = entry.definition.decoding | (
            {"beam": _RESCORING_BEAM_SIZE} if entry.rescore else {}
        )
        for overrides in (self, entry):
            decode |= overrides.decode.model_dump(exclude_unset=True)
        scalars = {
            key: getattr(entry if key in entry.model_fields_set else self, key)
            for key in (
                "processes",
                "checkpoint_metric",
                "bidirectional",
                "average_checkpoints",
                "ensemble",
            )
        }
        return SystemOverrides(
            max_updates=entry.max_updates or self.max_updates,
            train=self.train | entry.train,
            stage1=self.train | self.stage1 | entry.stage1,
            decode=Decoding.model_validate(decode),
            phrase=self.phrase.model_copy(update=entry.phrase.model_dump(exclude_unset=True)),
            **scalars,
        )
