"""The keys of an experiment file that name corpora and sentence score files."""

import re
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ValidationError, field_validator, model_validator

from fairseq_reorder.workflow.corpus.spec import CorpusSpec
from fairseq_reorder.workflow.experiment.config_errors import format_validation_error

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}$"  # Of a name that becomes a file name.
WRAP_IN_LIST = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class EvaluationSet(BaseModel, frozen=True):
    """A named test set. `references` are the paths of its further reference files."""

    name: str
    corpus: CorpusSpec
    references: list[str] = []


def _parse_corpus(value: object) -> CorpusSpec:
    if not isinstance(value, str | int | dict):
        raise ValueError("expected a path, or a mapping such as {path: FILE, columns: [1, 2]}")
    try:
        return CorpusSpec.model_validate(value if isinstance(value, dict) else str(value))
    except ValidationError as error:
        raise ValueError(format_validation_error(error, CorpusSpec)) from None


def _parse_corpora(value: object) -> list[CorpusSpec]:
    if value == []:
        raise ValueError("expected at least one corpus")
    return list(map(_parse_corpus, value if isinstance(value, list) else [value]))


def _parse_test_set(name: str, value: object) -> EvaluationSet:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError(f"invalid test set name {name!r}; use letters, digits and _ . + -")
    references = []
    if isinstance(value, dict):
        value = dict(value)
        references = value.pop("references", [])
        references = references if isinstance(references, list) else [references]
    if not all(isinstance(path, str) for path in references):
        raise ValueError("references must be a path or a list of paths")
    return EvaluationSet(name=name, corpus=_parse_corpus(value), references=references)


def _parse_test_sets(value: object) -> list[EvaluationSet]:
    """Parse one corpus, or a mapping of names to corpora. A key of a corpus is not a name."""
    if isinstance(value, list):
        raise ValueError("name each test set, as in {news: news.tsv, talks: talks.tsv}")
    corpus_keys = {*CorpusSpec.model_fields, "references"}
    if not isinstance(value, dict) or not value or value.keys() & corpus_keys:
        return [_parse_test_set("test", value)]
    if len({str(name).lower() for name in value}) < len(value):
        raise ValueError("the names of two test sets differ only in case")
    return [_parse_test_set(str(name), corpus) for name, corpus in value.items()]


_Corpora = Annotated[list[CorpusSpec], BeforeValidator(_parse_corpora)]


class CorpusKeys(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """The corpora of the `data` key. An omitted `valid` or `test` is split from the others."""

    corpus: _Corpora = []
    train: _Corpora = []
    valid: _Corpora = []
    test: Annotated[list[EvaluationSet], BeforeValidator(_parse_test_sets)] = []

    @model_validator(mode="after")
    def _require_training_corpus(self) -> Self:
        if bool(self.corpus) == bool(self.train):
            raise ValueError("expected exactly one of the keys corpus and train")
        return self


class ScoreFiles(BaseModel, extra="forbid"):
    """One value of `sentence_scores`. `path` has the placeholders {system} and {seed}."""

    path: str
    lower_is_better: bool = False

    @model_validator(mode="before")
    @classmethod
    def _expand_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value

    @field_validator("path")
    @classmethod
    def _require_placeholders(cls, path: str) -> str:
        if "{system}" not in path or "{seed}" not in path:
            raise ValueError(f"{path!r} must contain {{system}} and {{seed}}")
        return path

    def format_path(self, system: str, seed: int) -> str:
        """Return the path of the scores of `system` with `seed`."""
        return self.path.replace("{system}", system).replace("{seed}", str(seed))
