"""Saves and loads the HMM alignment model."""

import numpy as np

from fairseq_reorder.alignment.hmm.model import MAX_JUMP_DISTANCE, FormParameters, HmmModel
from fairseq_reorder.alignment.hmm.translation_table import TranslationTable
from fairseq_reorder.alignment.hmm.word_forms import FormVocabularies
from fairseq_reorder.alignment.pretrained.prior import LinkPrior
from fairseq_reorder.errors import FormatError
from fairseq_reorder.serialization import load_archive, save_archive
from fairseq_reorder.text.ragged import compute_offsets
from fairseq_reorder.text.reader import StrPath

_KIND = "aligner"
_PLAIN_VERSION, _VERSION = 1, 2  # Version 2 adds the link prior of a pretrained encoder.
_LEVEL_NAMES = ("stems", "words")
_MAX_SCORE = 1e12


def save_model(
    path: StrPath, vocabularies: FormVocabularies, model: HmmModel, prior: LinkPrior | None
) -> None:
    """Save the model with its vocabularies sorted.

    Training assigns ids in order of first occurrence, which would reveal the training text.
    """
    arrays = {"jumps": model.jumps}
    level_vocabularies = vocabularies.stems, vocabularies.words
    for name, level, vocabulary in zip(_LEVEL_NAMES, model.levels, level_vocabularies, strict=True):
        forms = vocabulary.get_words()
        old_ids = np.array(sorted(range(len(forms)), key=forms.__getitem__), np.int64)
        columns = np.append(
            old_ids, len(forms)
        )  # The column of out-of-vocabulary forms stays last.
        arrays[f"{name}.spellings"] = np.frombuffer(" ".join(sorted(forms)).encode(), np.uint8)
        arrays[f"{name}.trust"] = level.interpolation_weights[:, columns]
        arrays[f"{name}.match_scores"] = level.match_scores[columns]
        table = _renumber_table(level.table, old_ids)
        arrays |= {f"{name}.{field}": array for field, array in table._asdict().items()}
        if vocabulary is vocabularies.words:
            arrays |= {
                "unlinked": model.unaligned_scores[:, columns],
                "classes": model.classes[:, columns],
            }
    metadata, prior_arrays = prior.export_state() if prior else ({}, {})
    version = _VERSION if prior else _PLAIN_VERSION
    save_archive(path, _KIND, version, metadata, arrays | prior_arrays)


def _renumber_table(table: TranslationTable, old_ids: np.ndarray) -> TranslationTable:
    """Assign the id k to the form `old_ids[k]`, and sort each row by target id."""
    new_ids = np.argsort(old_ids)
    row_lengths = np.diff(table.offsets)
    targets = new_ids[table.targets]
    order = np.argsort(np.repeat(new_ids, row_lengths) << 32 | targets)
    return TranslationTable(
        compute_offsets(row_lengths[old_ids]), targets[order].astype(np.int32), table.scores[order]
    )


def load_model(path: StrPath) -> tuple[FormVocabularies, HmmModel, LinkPrior | None]:
    """Load the arguments of `save_model`. Raises `FormatError` if the file is invalid."""
    version, metadata, arrays = load_archive(path, _KIND, _VERSION)
    try:
        prior = LinkPrior.from_state(metadata, arrays) if version > _PLAIN_VERSION else None
        return *_build_validated_model(arrays), prior
    except KeyError, TypeError, ValueError:
        raise FormatError(f"{path} is a corrupt aligner model; train it again") from None


def _build_validated_model(arrays: dict[str, np.ndarray]) -> tuple[FormVocabularies, HmmModel]:
    """Build the model, validating every shape and index because the kernels check no bounds."""

    def get_array(
        name: str,
        dtype: type,
        shape: tuple[int, ...],
        minimum: float = 0,
        maximum: float = _MAX_SCORE,
    ) -> np.ndarray:
        array = arrays[name]
        if (
            array.dtype != dtype
            or array.shape != shape
            or not np.all((minimum <= array) & (array <= maximum))
        ):
            raise ValueError(name)
        return array

    stems, words = (arrays[f"{name}.spellings"].tobytes().decode().split() for name in _LEVEL_NAMES)
    vocabularies = FormVocabularies(words, stems)
    levels = []
    for name, size in zip(
        _LEVEL_NAMES, (len(vocabularies.stems), len(vocabularies.words)), strict=True
    ):
        entry_count = len(arrays[f"{name}.targets"])
        table = TranslationTable(
            get_array(f"{name}.offsets", np.int64, (size + 1,), maximum=entry_count),
            get_array(f"{name}.targets", np.int32, (entry_count,), maximum=size - 1),
            get_array(f"{name}.scores", np.float32, (entry_count,)),
        )
        interpolation_weights = get_array(f"{name}.trust", np.float32, (2, size + 1), maximum=1)
        levels.append(
            FormParameters(
                table,
                interpolation_weights,
                get_array(f"{name}.match_scores", np.float32, (size + 1,)),
            )
        )
    word_shape = (2, len(vocabularies.words) + 1)
    class_count = len(arrays["jumps"].reshape(2, -1, 2 * MAX_JUMP_DISTANCE + 1)[0])
    return vocabularies, HmmModel(
        tuple(levels),
        get_array("unlinked", np.float32, word_shape),
        get_array("classes", np.int32, word_shape, maximum=class_count - 1),
        get_array("jumps", np.float32, (2, class_count, 2 * MAX_JUMP_DISTANCE + 1), minimum=1e-9),
    )
