"""Trains the count-based components of a phrase-based model, and writes its directory."""

import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.ngram.arpa import read_arpa
from fairseq_reorder.lm.ngram.operation_model import OperationModel, train_operation_model
from fairseq_reorder.lm.word_classes import cluster_words
from fairseq_reorder.lm.word_tags import read_word_tags, tag_words
from fairseq_reorder.phrase_based.features.feed_forward import FeedForwardModel
from fairseq_reorder.phrase_based.model_directory import (
    CLASS_MODEL,
    LANGUAGE_MODEL,
    OPERATION_MODEL,
    PHRASE_TABLE,
    RECORD_FILE,
    TAG_MODEL,
    ModelRecord,
    get_component_path,
    get_neural_model_name,
    read_model_record,
)
from fairseq_reorder.phrase_based.search.settings import SearchSettings
from fairseq_reorder.phrase_based.settings import TableSettings
from fairseq_reorder.phrase_based.training import (
    TrainingCorpus,
    read_training_corpus,
    train_language_model,
    train_phrase_table,
)
from fairseq_reorder.runtime.cpu import get_core_count
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.writer import check_output_paths

logger = logging.getLogger(__name__)

_CLASS_MODEL_ORDER = 7

# The name of a spaCy model, or the paths of a tokenized text and of its tags.
type Tagger = str | tuple[str, str]


class _Component(Protocol):
    def save(self, path: StrPath) -> None: ...


type Trainers = Mapping[str, Callable[[], _Component]]


def build_base_trainers(
    corpus: TrainingCorpus, settings: TableSettings, monolingual: Sequence[StrPath] = ()
) -> Trainers:
    """Return the functions that train the phrase table, the language model and the word OSM."""
    pairs, vocabulary, dropped_count = corpus
    logger.info(
        "Training on %d sentence pairs; dropped %d that are empty or have over %d words",
        len(pairs.source),
        dropped_count,
        settings.max_sentence_length,
    )
    return {
        PHRASE_TABLE: partial(train_phrase_table, pairs, vocabulary, settings.max_phrase_length),
        LANGUAGE_MODEL: partial(
            train_language_model,
            pairs.target,
            vocabulary,
            settings.language_model_order,
            monolingual,
        ),
        OPERATION_MODEL: partial(train_operation_model, pairs, vocabulary),
    }


def train_class_model(corpus: TrainingCorpus, class_count: int, seed: int) -> OperationModel:
    """Train the OSM over `class_count` word classes of each language."""
    pairs, vocabulary, _ = corpus
    source, target = (cluster_words(side, vocabulary, class_count, seed) for side in pairs[:2])
    return train_operation_model(pairs, vocabulary, _CLASS_MODEL_ORDER, (source, target))


def train_tag_model(corpus: TrainingCorpus, taggers: Sequence[Tagger]) -> OperationModel:
    """Train the OSM over tags. `taggers` has the tagger of the source and of the target."""
    pairs, vocabulary, _ = corpus
    source, target = (
        tag_words(side, vocabulary, tagger) if isinstance(tagger, str) else read_word_tags(*tagger)
        for side, tagger in zip(pairs[:2], taggers, strict=True)
    )
    return train_operation_model(pairs, vocabulary, _CLASS_MODEL_ORDER, (source, target))


def train_components(trainers: Trainers, directory: Path, threads: int | None) -> None:
    """Run `trainers` concurrently, and save each result to `directory` under its name."""

    def train_component(name: str) -> None:
        trainers[name]().save(get_component_path(directory, name))

    with ThreadPoolExecutor(get_core_count(threads)) as pool:
        list(pool.map(train_component, trainers))


def train_model_directory(
    files: tuple[str, str, str],
    directory: StrPath,
    settings: TableSettings | None = None,
    search: SearchSettings | None = None,
    *,
    monolingual: Sequence[str] = (),
    arpa_path: str | None = None,
    taggers: Sequence[Tagger] = (),
    class_count: int | None = None,
    neural_model_paths: Sequence[str] = (),
    one_based: bool = False,
    seed: int = 1,
    threads: int | None = None,
) -> None:
    """Train an untuned model on the source, target and word alignment `files`.

    `arpa_path` replaces the trained language model. An earlier model in `directory` is replaced
    once training has succeeded.

    Raises `InputError` if that would overwrite any other file, or if two of `neural_model_paths`
    model the same stream.
    """
    directory, settings = Path(directory), settings or TableSettings()
    search = search or SearchSettings()
    neural_models = {
        get_neural_model_name(FeedForwardModel.load(path).stored.settings.kind): path
        for path in neural_model_paths
    }
    if len(neural_models) < len(neural_model_paths):
        raise InputError("expected at most one neural model of each kind: osm, lexreo and lex")
    class_models = [TAG_MODEL] * bool(taggers) + [CLASS_MODEL] * bool(class_count)
    record = ModelRecord(class_models=class_models, neural_models=[*neural_models], search=search)
    previous_paths = _check_destination(directory, record)
    tag_files = [path for tagger in taggers if not isinstance(tagger, str) for path in tagger]
    outputs = {directory, *record.list_files(directory), *previous_paths}
    check_output_paths(outputs, [*files, *monolingual, arpa_path, *tag_files])
    corpus = read_training_corpus(
        *files, max_sentence_length=settings.max_sentence_length, one_based=one_based
    )
    trainers = dict(build_base_trainers(corpus, settings, monolingual))
    if arpa_path:
        trainers[LANGUAGE_MODEL] = partial(read_arpa, arpa_path)
    if taggers:
        trainers[TAG_MODEL] = partial(train_tag_model, corpus, taggers)
    if class_count:
        trainers[CLASS_MODEL] = partial(train_class_model, corpus, class_count, seed)
    directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=directory) as staging_name:
        train_components(trainers, Path(staging_name), threads)
        for name, path in neural_models.items():
            shutil.copyfile(path, get_component_path(staging_name, name))
        for previous_path in previous_paths:  # The record first, so that no mixture ever loads.
            previous_path.unlink(missing_ok=True)
        for name, destination in record.locate_components(directory).items():
            get_component_path(staging_name, name).replace(destination)
    record.save(directory)


def _check_destination(directory: Path, record: ModelRecord) -> list[Path]:
    """Return the files of the model in `directory`, which are all that `record` may overwrite."""
    has_model = (directory / RECORD_FILE).exists()
    previous_paths = read_model_record(directory).list_files(directory) if has_model else []
    for path in record.list_files(directory):
        if path.exists() and path not in previous_paths:
            raise InputError(
                f"{path} was not written by `phrase train`; move it or choose another --save-dir"
            )
    return previous_paths
