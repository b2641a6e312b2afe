"""Format the syntax and validation errors of an experiment file."""

import difflib
import typing
from collections.abc import Iterable

from pydantic import BaseModel, ValidationError


def format_suggestion(value: str, valid_values: Iterable[str]) -> str:
    """Suggest the closest match for `value`, or list `valid_values` if none is close."""
    candidates = list(valid_values)
    matches = difflib.get_close_matches(value.lower(), candidates, 1)
    return f"did you mean {matches[0]}?" if matches else f"choose from {', '.join(candidates)}"


def format_yaml_error(file_name: str, error: Exception) -> str:
    """Format a YAML parser's `error` as one line, with its line number if it has one."""
    location, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
    if not (location and problem):
        return f"{file_name} is not valid YAML: {str(error).splitlines()[0]}"
    if "'\\t'" in problem:
        problem = "YAML requires spaces here, not a tab"
    return f"{file_name}, line {location.line + 1}: {problem.partition(' with value')[0]}"


def format_validation_error(exception: ValidationError, model: type[BaseModel]) -> str:
    """Format the most specific error that pydantic reported for `model`, with its key's path."""
    # A misspelled key is reported as both unknown and missing; the former is more specific.
    error = min(exception.errors(), key=lambda details: details["type"] != "extra_forbidden")
    if not error["loc"]:
        return error["msg"].removeprefix("Value error, ")
    *parents, key = error["loc"]
    key_path = _format_key_path(error["loc"])
    if error["type"] == "extra_forbidden":
        valid_keys = _get_nested_model(model, parents).model_fields
        section = f" in {_format_key_path(parents)}" if parents else ""
        return f"unknown key {key!r}{section}; {format_suggestion(str(key), valid_keys)}"
    if error["type"] == "missing":
        return f"the key {key_path} is missing"
    if error["type"] == "value_error":
        return f"{key_path}: {error['ctx']['error']}"
    if error["type"] == "model_type":
        keys = ", ".join(_get_nested_model(model, error["loc"]).model_fields)
        return f"{key_path} must be a mapping with the keys {keys}"
    if {"train", "stage1"} & set(parents[:-1]):
        return f"{_format_key_path(parents)} must be a number, a string or a boolean"
    return f"{key_path}: {error['msg'][0].lower()}{error['msg'][1:]}"


def _format_key_path(location: Iterable[str | int]) -> str:
    components = (f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in location)
    return "".join(components)[1:]


def _get_nested_model(model: type[BaseModel], location: Iterable[str | int]) -> type[BaseModel]:
    annotation: typing.Any = model
    for key in location:
        annotation = (
            typing.get_args(annotation)[-1]
            if typing.get_origin(annotation) in (list, dict)
            else annotation.model_fields[key].annotation
        )
    return annotation
