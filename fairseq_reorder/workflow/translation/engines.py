"""The table of translation engines, and the choice of one for a system."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.data.manifest import read_manifest
from fairseq_reorder.decoding.candidates import Candidate
from fairseq_reorder.decoding.coverage import CoverageScorer, Lexicon
from fairseq_reorder.decoding.ctranslate2_engine import (
    CTranslate2Search,
    has_ctranslate2,
    is_gpu_unsupported,
)
from fairseq_reorder.decoding.engine import TranslationEngine
from fairseq_reorder.decoding.subword_engine import SubwordEngine
from fairseq_reorder.runtime.cpu import limit_torch_threads
from fairseq_reorder.workflow.translation.system_directory import (
    CTRANSLATE2_DIRECTORY,
    PHRASE_MODEL_DIRECTORY,
    TRANSLATION_MODEL_FILE,
    SystemRecord,
)

if TYPE_CHECKING:
    from fairseq_reorder.plugins.tasks.translation_task import ReorderTranslationTask


class SystemContext(NamedTuple):
    """An opened system, and the caller's options for running it."""

    directory: Path
    record: SystemRecord
    codec: Codec
    lexicon: Lexicon | None
    beam_size: int
    thread_count: int
    allows_ctranslate2: bool
    checkpoints: Sequence[Path]  # The translation models. More than one form an ensemble.

    def build_coverage_scorer(self) -> CoverageScorer:
        """Return a scorer with the system's lexicon and coverage weight."""
        return CoverageScorer(self.lexicon, self.record.decoding.coverage)


class EngineClass(Protocol):
    """The class of a `TranslationEngine`, as a row of `ENGINES`."""

    def supports_system(self, system: SystemContext) -> bool:
        """Return whether the engine can run `system` on this machine."""
        ...

    def __call__(self, system: SystemContext) -> TranslationEngine:
        """Load the models of `system`."""
        ...


class CTranslate2Engine(SubwordEngine):
    """Runs a Transformer with CTranslate2."""

    @staticmethod
    def supports_system(system: SystemContext) -> bool:
        """Require one convertible model, the package, and its CUDA libraries if there is a GPU."""
        is_single_model = len(system.checkpoints) == 1
        is_eligible = system.allows_ctranslate2 and system.record.convertible and is_single_model
        return is_eligible and has_ctranslate2() and not is_gpu_unsupported()

    def __init__(self, system: SystemContext) -> None:
        model_directory = system.directory / CTRANSLATE2_DIRECTORY
        if model_directory.is_dir():
            search = CTranslate2Search(model_directory, system.beam_size, system.thread_count)
        else:  # The system was built without the extra. Its directory may be read-only or shared.
            with tempfile.TemporaryDirectory() as temporary_directory:
                model_directory = Path(temporary_directory)
                _convert_checkpoint(system, model_directory)
                search = CTranslate2Search(model_directory, system.beam_size, system.thread_count)
        super().__init__(search, system.codec, system.build_coverage_scorer())


class FairseqEngine(SubwordEngine):
    """Runs a checkpoint of any architecture, or an ensemble, with fairseq."""

    @staticmethod
    def supports_system(system: SystemContext) -> bool:
        """Accept every system, as the fallback."""
        return True

    def __init__(self, system: SystemContext) -> None:
        task = build_translation_task(system.directory)
        from fairseq_reorder.plugins.generation.fairseq_engine import FairseqSearch

        self._thread_count = system.thread_count
        checkpoints = list(map(str, system.checkpoints))
        with limit_torch_threads(self._thread_count):
            search = FairseqSearch(task, checkpoints, system.beam_size)
        super().__init__(search, system.codec, system.build_coverage_scorer())

    def search(self, sources: Sequence[Sequence[str]]) -> list[list[Candidate]]:
        """Search with the system's thread count, and then restore torch's."""
        with limit_torch_threads(self._thread_count):
            return super().search(sources)


class PhraseBasedEngine:
    """Runs the stack decoder, without torch or fairseq. The beam size is the n-best list's size."""

    @staticmethod
    def supports_system(system: SystemContext) -> bool:
        """Require a phrase-based system."""
        return system.record.engine == "phrase"

    def __init__(self, system: SystemContext) -> None:
        from fairseq_reorder.phrase_based.engine import PhraseBasedSearch
        from fairseq_reorder.phrase_based.model import PhraseBasedModel

        directory = system.directory / PHRASE_MODEL_DIRECTORY
        model = PhraseBasedModel(directory, threads=system.thread_count)
        lowercase = read_manifest(system.directory).settings.lowercase
        self._search = PhraseBasedSearch(model, system.codec, lowercase, system.beam_size)

    def search(self, sources: Sequence[Sequence[str]]) -> list[list[Candidate]]:
        """Return the candidates for each source stream, best first."""
        return self._search.search(sources)


ENGINES: list[EngineClass] = [  # In order of preference.
    PhraseBasedEngine,
    CTranslate2Engine,
    FairseqEngine,
]


def load_engine(system: SystemContext) -> TranslationEngine:
    """Load `system` with the first engine in `ENGINES` that supports it."""
    engine_class = next(row for row in ENGINES if row.supports_system(system))
    return engine_class(system)


def build_translation_task(directory: Path) -> ReorderTranslationTask:
    """Import fairseq, and build a translation task for a system or a prepared dataset."""
    from fairseq_reorder.plugins import registry  # noqa: F401
    from fairseq_reorder.plugins.generation.fairseq_engine import build_task_args
    from fairseq_reorder.plugins.tasks.translation_config import ReorderTranslationConfig
    from fairseq_reorder.plugins.tasks.translation_task import ReorderTranslationTask

    return ReorderTranslationTask(build_task_args(ReorderTranslationConfig, data=str(directory)))


def _convert_checkpoint(system: SystemContext, output_directory: Path) -> None:
    task = build_translation_task(system.directory)
    from fairseq_reorder.plugins.generation.fairseq_engine import load_model
    from fairseq_reorder.plugins.models.export import export_to_ctranslate2

    model = load_model(task, str(system.directory / TRANSLATION_MODEL_FILE))
    export_to_ctranslate2(model, output_directory)
