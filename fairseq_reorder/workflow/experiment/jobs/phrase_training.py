"""The jobs that train and tune the models of a phrase-based system."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, override

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.phrase_based.model_directory import (
    CLASS_MODEL,
    TAG_MODEL,
    ModelRecord,
    get_component_path,
    get_neural_model_name,
)
from fairseq_reorder.phrase_based.settings import TableSettings, TuningSettings
from fairseq_reorder.text.writer import open_output
from fairseq_reorder.workflow.experiment.jobs.phrase_corpus import PhraseText, get_corpus_files
from fairseq_reorder.workflow.experiment.jobs.training_log import read_log_tail
from fairseq_reorder.workflow.experiment.steps import LOG_FILE, Job
from fairseq_reorder.workflow.report.inputs import Setting

if TYPE_CHECKING:
    from fairseq_reorder.phrase_based.training import TrainingCorpus

TUNING_FILE = "tuning.json"  # The fields of `TuningResult`.


class _CountBasedJob(Job):
    corpus: str  # The directory of a `WritePhraseCorpus` step.
    settings: TableSettings

    def read_corpus(self) -> TrainingCorpus:
        """Read the training pairs that are within the length limit."""
        from fairseq_reorder.phrase_based.training import read_training_corpus

        max_length = self.settings.max_sentence_length
        return read_training_corpus(*get_corpus_files(self.corpus), max_sentence_length=max_length)


class TrainPhraseTables(_CountBasedJob):
    """Train the phrase table, the language model and the word OSM."""

    text: PhraseText
    monolingual: list[str]

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.phrase_based import model_training

        path = directory / "monolingual.txt"
        with open_output(path) as file:
            file.write_lines(self.text.read_monolingual_text(self.monolingual))
        paths = [path] if self.monolingual else []
        trainers = model_training.build_base_trainers(self.read_corpus(), self.settings, paths)
        model_training.train_components(trainers, directory, threads)
        path.unlink()


class TrainClassModel(_CountBasedJob):
    """Train the OSM over word classes."""

    class_count: int
    seed: int

    @property
    def report_settings(self) -> dict[str, Setting]:
        """The settings that the report lists."""
        return {"word_classes": self.class_count}

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.phrase_based.model_training import train_class_model

        model = train_class_model(self.read_corpus(), self.class_count, self.seed)
        model.save(get_component_path(directory, CLASS_MODEL))


class TrainTagModel(_CountBasedJob):
    """Train the OSM over the tags of the source and target `taggers`."""

    taggers: list[str | tuple[str, str]]

    @property
    def report_settings(self) -> dict[str, Setting]:
        """The settings that the report lists."""
        return {
            f"{side}_tags": Path(tagger).name if isinstance(tagger, str) else "from a file"
            for side, tagger in zip(("source", "target"), self.taggers, strict=True)
        }

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.phrase_based.model_training import train_tag_model

        model = train_tag_model(self.read_corpus(), self.taggers)
        model.save(get_component_path(directory, TAG_MODEL))


class TrainNeuralFeature(Job):
    """Train a feed-forward model on the text of the `WritePhraseCorpus` step in `corpus`."""

    corpus: str
    settings: ModelSettings

    @property
    def report_settings(self) -> dict[str, Setting]:
        """The settings that the report lists."""
        names = "target_context", "source_window", "embedding_width", "hidden_width"
        sizes = {name: getattr(self.settings, name) for name in names}
        return sizes | {"max_epochs": self.settings.epochs}

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.lm.training import train_from_files

        path = get_component_path(directory, get_neural_model_name(self.settings.kind))
        train_from_files(get_corpus_files(self.corpus), path, self.settings)


class TunePhraseWeights(Job):
    """Tune `record` on the validation split of `text`, and save it with its weights."""

    text: PhraseText
    record: ModelRecord
    component_paths: dict[str, str]
    settings: TuningSettings
    seed: int

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.phrase_based.engine import mask_sentences
        from fairseq_reorder.phrase_based.tuning import tune_weights

        models = self.record.load_models(self.component_paths)
        manifest, layout = open_prepared_dataset(self.text.data)
        lowercase = manifest.settings.lowercase
        sentences = list(self.text.read_sources("valid", threads))
        masked = mask_sentences(sentences, models.phrase_table, Codec(layout, lowercase), lowercase)
        result = tune_weights(
            models,
            self.record.search,
            [sentence.words for sentence in masked],
            list(self.text.read_targets("valid")),
            self.settings,
            seed=self.seed,
            threads=threads,
        )
        (directory / TUNING_FILE).write_text(json.dumps(result._asdict()), "utf-8")
        self.record.model_copy(update={"weights": result.weights}).save(directory)

    @override
    def read_progress(self, directory: Path) -> str:
        log = read_log_tail(directory / LOG_FILE)
        return "".join(re.findall(r"^Iteration \d+: BLEU [\d.]+", log, re.M)[-1:])
