"""Read and validate an experiment file."""

from pathlib import Path

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.reader import STANDARD_STREAM, StrPath, get_display_name, read_small_file
from fairseq_reorder.workflow.experiment.config_errors import (
    format_validation_error,
    format_yaml_error,
)
from fairseq_reorder.workflow.experiment.schema import Experiment
from fairseq_reorder.workflow.experiment.systems.kinds import SYSTEM_KINDS

_MAX_FILE_CHARACTERS = 100_000


def read_experiment(path: StrPath) -> tuple[Experiment, Path]:
    """Return the experiment at `path`, and the base directory of its relative paths.

    Raises `InputError` for the first syntax error, unknown key or invalid value.
    """
    file_name = get_display_name(path)
    text = "\n".join(read_small_file(path, _MAX_FILE_CHARACTERS, "an experiment file"))
    try:
        document = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        raise InputError(format_yaml_error(file_name, error)) from None
    if not isinstance(document, dict):
        raise InputError(
            f"{file_name} is not an experiment file: expected the keys source, target and data"
        )
    try:
        experiment = Experiment.model_validate(document)
    except ValidationError as error:
        raise InputError(f"{file_name}: {format_validation_error(error, Experiment)}") from None
    for position, entry in enumerate(experiment.systems, 1):
        try:
            SYSTEM_KINDS[entry.definition.kind].validate_entry(entry)
        except InputError as error:
            raise InputError(f"{file_name}: systems[{position}]: {error}") from None
    return experiment, Path.cwd() if path == STANDARD_STREAM else Path(path).absolute().parent
