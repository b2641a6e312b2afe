"""Matches the language labels and the scripts in a corpus file with language codes."""

from collections.abc import Sequence
from functools import lru_cache

import regex

from fairseq_reorder.errors import InputError
from fairseq_reorder.text.languages import normalize_language_code
from fairseq_reorder.text.reader import StrPath

# For ISO 15924 codes that are not Unicode scripts: the scripts that nearly every sentence has.
_UNICODE_SCRIPTS = {"Kore": ["Hang"], "Jpan": ["Hira", "Kana"], "Hans": ["Hani"], "Hant": ["Hani"]}


@lru_cache(maxsize=1024)
def parse_language_label(label: str) -> tuple[str | None, str]:
    """Return the language code and the remaining subtags of `pt_BR`, `kor` or `German`."""
    name, _, subtags = label.strip().lower().replace("_", "-").partition("-")
    if len(name) <= 3:
        return normalize_language_code(name), subtags
    from translate.lang.data import languages

    codes = (
        code
        for code, (names, *_) in sorted(languages.items())
        if name in regex.split(r"; | \(.*", names.lower())
    )
    return normalize_language_code(next(codes, "")), subtags


@lru_cache(maxsize=1024)
def find_language_indices(labels: tuple[str, ...], code: str) -> list[int]:
    """Return the indices of the `labels` that equal `code`, or else of those compatible with it.

    `pt` is compatible with `pt-BR`, but `pt-PT` is not.
    """
    language, subtags = parse_language_label(code)
    equal, compatible = [], []
    for index, label in enumerate(labels):
        label_language, label_subtags = parse_language_label(label)
        if language is None:
            if label.strip().lower() == code.lower():
                equal.append(index)
        elif label_language == language:
            if label_subtags == subtags:
                equal.append(index)
            elif not (label_subtags and subtags):
                compatible.append(index)
    return equal or compatible


def is_reversed(path: StrPath, labels: tuple[str, str], source: str, target: str) -> bool:
    """Return whether a bilingual file with the language `labels` translates `target` to `source`.

    An empty label matches any language. Raises `InputError` if neither direction matches.
    """

    def is_match(label: str, code: str) -> bool:
        return not (label and parse_language_label(code)[0]) or bool(
            find_language_indices((label,), code)
        )

    if all(map(is_match, labels, (source, target), strict=True)):
        return False
    if all(map(is_match, labels, (target, source), strict=True)):
        return True
    raise build_language_error(path, labels, source, target)


def build_language_error(
    path: StrPath, labels: Sequence[str], source: str, target: str
) -> InputError:
    """Return the error for a file whose `labels` do not identify `source` and `target`."""
    return InputError(
        f"{path}: cannot match {source} and {target} with its languages "
        f"{list(filter(None, labels))[:20]}. Set `languages: [SOURCE, TARGET]` to two of them."
    )


def has_language_script(texts: Sequence[str], code: str) -> bool:
    """Return whether most non-empty `texts` have the script of `code`. True for unknown codes."""
    language, _ = parse_language_label(code)
    if language is None:
        return True
    from langcodes import Language

    script = Language.get(language).maximize().script or "Latn"
    classes = "".join(rf"\p{{Script={name}}}" for name in _UNICODE_SCRIPTS.get(script, [script]))
    pattern = regex.compile(f"[{classes}]")
    texts = list(filter(str.strip, texts))
    return 2 * sum(1 for text in texts if pattern.search(text)) > len(texts)
