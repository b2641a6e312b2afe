"""Estimate the threads, memory, GPUs and time limit of each step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fairseq_reorder.plugins.models.recipes import ARCHITECTURES
from fairseq_reorder.runtime.cpu import get_core_count
from fairseq_reorder.workflow.experiment.corpus_size import CorpusSize
from fairseq_reorder.workflow.experiment.defaults import get_default_thread_count
from fairseq_reorder.workflow.experiment.schema import Experiment
from fairseq_reorder.workflow.experiment.steps import Resources
from fairseq_reorder.workflow.experiment.systems.training_flags import (
    get_recipe_flags,
    get_update_frequency,
)

_MAX_DATA_THREADS = 8
_DEFAULT_TIME_LIMIT_MINUTES = 12 * 60
_SECONDS_PER_BATCH = 1  # Over ten times what the default models take on their hardware.
_MAX_UPDATES_WITHOUT_LIMIT = 200_000

_GPU_OVERHEAD_MB = 2000  # The CUDA context, library workspaces and compiled kernels.
_MIN_GPU_MEMORY_MB = 4000  # Covers beam search, the learned preorderer and the rescoring models.
_GPU_SAFETY_FACTOR = 1.5
_BYTES_PER_PARAMETER = 24  # Weights, gradients, optimizer state and a working copy.
_BYTES_PER_LOGIT = 16  # Logits, log-probabilities and their gradients in float32.
_BASE_VOCABULARY_SIZE = 4000  # Characters and tags, in addition to the merges.
_TWO_PASS_FLAGS = ("consistency-weight", "token-cutoff")


@dataclass(frozen=True)
class ResourceEstimator:
    """The resources of an experiment's steps. They do not affect the step keys."""

    experiment: Experiment
    corpus: CorpusSize
    merges: int
    gpu: bool

    def estimate_data_step(self) -> Resources:
        """Return the resources for preparing or preordering the corpus."""
        pairs = self.corpus.pairs
        return Resources(
            threads=min(get_core_count(), _MAX_DATA_THREADS),
            mem_mb=3000 + 3 * min(pairs, 1_000_000) // 1000,
            runtime=self._limit_runtime(60 + pairs // 1000),
        )

    def estimate_phrase_step(self) -> Resources:
        """Return the resources for training, tuning or running a phrase-based model."""
        pairs = self.corpus.pairs
        return Resources(
            threads=self.experiment.threads or min(get_core_count(), _MAX_DATA_THREADS),
            mem_mb=3000 + self.corpus.subwords // 2000,
            runtime=self._limit_runtime(240 + pairs // 1000),
        )

    def estimate_report_step(self) -> Resources:
        """Return the resources for scoring and writing the report."""
        return Resources(threads=1, mem_mb=4000, runtime=self._limit_runtime(60))

    def estimate_model_step(
        self, minutes: int, gpu_memory_mb: int | None = _MIN_GPU_MEMORY_MB, processes: int = 1
    ) -> Resources:
        """Return the resources for running a model. `gpu_memory_mb=None` is exclusive use."""
        return Resources(
            threads=(self.experiment.threads or get_default_thread_count(self.gpu)) * processes,
            mem_mb=(5000 + self.corpus.pairs // 1000) * processes * (2 if self.gpu else 1),
            runtime=self._limit_runtime(minutes),
            gpu=processes if self.gpu else 0,
            gpu_memory_mb=gpu_memory_mb,
        )

    def estimate_training_step(self, flags: Mapping[str, Any], processes: int) -> Resources:
        """Return the resources for fairseq-train with `flags`."""
        batches = flags.get("max-update", _MAX_UPDATES_WITHOUT_LIMIT) * get_update_frequency(flags)
        minutes = self._get_explicit_time_limit() or 60 + batches * _SECONDS_PER_BATCH // 60
        return self.estimate_model_step(minutes, self._estimate_gpu_memory(flags), processes)

    def _get_explicit_time_limit(self) -> int | None:
        hours = self.experiment.time_limit_hours
        return None if hours is None else max(round(hours * 60), 1)

    def _limit_runtime(self, minutes: int) -> int:
        return min(minutes, self._get_explicit_time_limit() or _DEFAULT_TIME_LIMIT_MINUTES)

    def _estimate_gpu_memory(self, flags: Mapping[str, Any]) -> int | None:
        """Return the peak MB in float32, or None unless the model is one of our Transformers."""
        architecture = ARCHITECTURES.get(flags["arch"])
        if architecture is None or architecture.model != "transformer":
            return None
        model_args = {name.replace("_", "-"): value for name, value in architecture.shape.items()}
        settings = model_args | get_recipe_flags(flags["arch"]) | dict(flags)

        def get_size(name: str) -> int:  # An invalid value is reported by `check_flags`.
            return value if isinstance(value := settings.get(name), int) else 0

        vocabulary_size = self.merges + _BASE_VOCABULARY_SIZE
        max_length = self.experiment.data.max_length
        parameter_count, bytes_per_token = 0, vocabulary_size * _BYTES_PER_LOGIT
        for side, attention_count in (("encoder", 1), ("decoder", 2)):
            layers, embed_dim, ffn_dim, heads = (
                get_size(f"{side}-{name}")
                for name in ("layers", "embed-dim", "ffn-embed-dim", "attention-heads")
            )
            parameter_count += vocabulary_size * embed_dim
            parameter_count += layers * embed_dim * (4 * attention_count * embed_dim + 2 * ffn_dim)
            attention_floats = attention_count * (8 * embed_dim + 3 * heads * max_length)
            bytes_per_token += 4 * layers * (attention_floats + 4 * embed_dim + 3 * ffn_dim)
        passes = 2 if any(map(settings.get, _TWO_PASS_FLAGS)) else 1
        total_bytes = parameter_count * _BYTES_PER_PARAMETER
        total_bytes += passes * get_size("max-tokens") * bytes_per_token
        estimate = _GPU_OVERHEAD_MB + round(_GPU_SAFETY_FACTOR * total_bytes / 2**20)
        return max(estimate, _MIN_GPU_MEMORY_MB)
