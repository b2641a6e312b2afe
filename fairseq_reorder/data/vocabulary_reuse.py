"""The settings that `vocabulary_from` inherits from a prepared dataset or a system directory."""

from pathlib import Path
from typing import Any

from fairseq_reorder.data.layout import MANIFEST_FILE_NAME
from fairseq_reorder.data.manifest import read_manifest
from fairseq_reorder.data.settings import Settings
from fairseq_reorder.errors import InputError
from fairseq_reorder.text.languages import normalize_language_code


def inherit_settings(settings: Settings) -> Settings:
    """Return `settings` with the values that the directory `settings.vocabulary_from` determines.

    Raises `InputError` if that directory has no manifest or another language pair, or if one of
    those settings is neither its default nor the inherited value.
    """
    directory = settings.vocabulary_from
    if directory is None:
        return settings
    if not Path(directory, MANIFEST_FILE_NAME).is_file():
        raise InputError(
            f"cannot reuse the vocabulary of {directory}, which has no {MANIFEST_FILE_NAME}; "
            "pass a prepared dataset or a system directory, such as OUT/systems/NAME/SEED"
        )
    manifest = read_manifest(directory)
    stored = manifest.settings
    if (settings.source, settings.target) != (stored.source, stored.target):
        raise InputError(
            f"the vocabulary of {directory} is for {stored.source}-{stored.target}, not "
            f"{settings.source}-{settings.target}; the source and target suffixes must be the same"
        )
    inherited: dict[str, Any] = {
        "source_language": stored.source_language,
        "target_language": stored.target_language,
        "tokenized": stored.tokenized,
        "segmentation": stored.segmentation,
        "lowercase": stored.lowercase,
        "subwords": manifest.subword_type,
        "merges": stored.merges,
    }
    languages = {
        "source_language": manifest.source_language,
        "target_language": manifest.target_language,
    }
    for name, expected in inherited.items():
        value = getattr(settings, name)
        if value in (expected, Settings.model_fields[name].default) or (
            name in languages and normalize_language_code(value) == languages[name]
        ):
            continue
        raise InputError(
            f"{name} is {value}, but {directory} was prepared with {name} "
            f"{languages.get(name, 'unset' if expected is None else expected)}.\n"
            "Omit that option: it is inherited with the vocabulary."
        )
    return settings.model_copy(update=inherited)
