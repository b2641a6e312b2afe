"""The base task for the output of `fairseq-preprocess`: dictionaries, shards and checkpoints."""

from pathlib import Path
from typing import Any

import torch
from fairseq.models import BaseFairseqModel
from fairseq.search import DiverseBeamSearch

from fairseq_reorder.data.digests import compute_fingerprint
from fairseq_reorder.data.symbols import TAG_IDS
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.datasets.provenance import get_reference_provenance
from fairseq_reorder.plugins.datasets.upstream_corpus import UpstreamCorpus
from fairseq_reorder.plugins.datasets.upstream_dictionary import UpstreamDictionary, load_dictionary
from fairseq_reorder.plugins.fairseq_types import FairseqArgs, Sample
from fairseq_reorder.plugins.generation.beam_search import install_optimized_search
from fairseq_reorder.plugins.generation.generators import FairseqGenerator, patch_ngram_blocker
from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint
from fairseq_reorder.plugins.tasks.split_task import SplitTask
from fairseq_reorder.plugins.tasks.task_state import TrainingRecord
from fairseq_reorder.text.ragged import Ragged


class UpstreamTask(SplitTask):
    """A task on the user's dictionaries. Text handling is that of fairseq's `translation` task."""

    def __init__(self, cfg: FairseqArgs) -> None:
        self.corpus = UpstreamCorpus(
            cfg.data, cfg.source_lang, cfg.target_lang, cfg.train_subset, cfg.word_alignments
        )
        cfg.source_lang, cfg.target_lang = self.corpus.source, self.corpus.target
        super().__init__(cfg, self.corpus.dictionaries[0], self.get_output_dictionary())
        self.record = self.build_record_from_flags()
        self._add_tags()
        self._training_shard = 0
        self._uses_diverse_search = False

    def get_output_dictionary(self) -> UpstreamDictionary:
        """Return the dictionary of the model's output."""
        raise NotImplementedError

    def _add_tags(self) -> None:
        """Extend both dictionaries if the stream has tags, so that a joint one remains joint."""
        if self.record.kind != "lex":
            for dictionary in self.corpus.dictionaries:
                dictionary.add_tags()

    # Datasets.

    def load_dataset(self, split: str, epoch: int | None = None, **kwargs: Any) -> None:
        """Load `split`. The training split is read from the shard of `epoch`."""
        if split == self.cfg.train_subset:
            self._training_shard = ((epoch or 1) - 1) % len(self.corpus.directories)
        super().load_dataset(split, epoch, **kwargs)

    def get_shard(self, split: str) -> int:
        """Return the index of the directory from which `split` is read."""
        return self._training_shard if split == self.cfg.train_subset else 0

    def read_sources(self, split: str) -> Ragged:
        """Return the source ids of `split` in their original order."""
        return self.corpus.read_side(split, self.corpus.source, self.get_shard(split))

    # Checkpoints.

    def create_record(self, **fields: Any) -> TrainingRecord:
        """Return a record for this task and these dictionaries, with the additional `fields`."""
        source, target = self.corpus.dictionaries
        return TrainingRecord(
            task=self.name,
            languages=f"{self.corpus.source}-{self.corpus.target}",
            fingerprint=compute_fingerprint([*source.file_symbols, *target.file_symbols]),
            **fields,
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Adopt a checkpoint's record, and add the tags of its stream to the dictionaries."""
        super().load_state_dict(state_dict)
        self._add_tags()

    def validate_checkpoint_dataset(self, stored: TrainingRecord, checkpoint_name: str) -> None:
        """Raise `InputError` if `stored` records other dictionaries."""
        if stored.fingerprint != self.record.fingerprint:
            raise InputError(
                f"{checkpoint_name} was trained with other {stored.languages} dictionaries "
                f"than the {self.record.languages} ones in {self.cfg.data}"
            )
        if stored.task != self.name and not self.corpus.has_joint_dictionary:
            raise InputError(
                f"{checkpoint_name} was trained with {stored.flags}, not {self.record.flags}"
            )

    def validate_upstream_dictionary(self, path: str) -> None:
        """Compare the dictionaries of the checkpoint at `path`, if they are at its data path."""
        state = read_checkpoint(path)
        task_cfg = state.get("args") or (state.get("cfg") or {}).get("task") or {}
        task_cfg = task_cfg if isinstance(task_cfg, dict) else vars(task_cfg)
        for key, dictionary in (("source_lang", self.src_dict), ("target_lang", self.tgt_dict)):
            name = f"dict.{task_cfg.get(key) or getattr(self.cfg, key)}.txt"
            original = Path(str(task_cfg.get("data")).split(":")[0], name)
            if original.is_file() and load_dictionary(original) != dictionary:
                raise InputError(
                    f"{path} was trained with {original}, unlike {self.cfg.data}.\n"
                    "Binarize with that model's dictionaries, as --srcdict and --tgtdict."
                )

    def build_model(self, cfg: FairseqArgs, from_checkpoint: bool = False) -> BaseFairseqModel:
        """Build the model. In training, it loads weights with or without tag embeddings."""
        model = super().build_model(cfg, from_checkpoint)
        if not from_checkpoint:
            model.register_load_state_dict_pre_hook(_resize_embeddings)
        return model

    # Generation.

    def build_generator(
        self, models: list[BaseFairseqModel], args: FairseqArgs, **kwargs: Any
    ) -> FairseqGenerator:
        """Return the generator of `build_search`."""
        return self.build_search(models, args, **kwargs)

    def build_search(
        self, models: list[BaseFairseqModel], args: FairseqArgs, **kwargs: Any
    ) -> FairseqGenerator:
        """Return fairseq's generator."""
        generator = super().build_generator(models, args, **kwargs)
        if not getattr(args, "score_reference", False):
            self._uses_diverse_search = isinstance(generator.search, DiverseBeamSearch)
            patch_ngram_blocker(generator)
            install_optimized_search(generator)
        return generator

    def inference_step(
        self, generator: FairseqGenerator, models: Any, sample: Sample, *args: Any, **kwargs: Any
    ) -> Any:
        """Generate the outputs for `sample`."""
        if self._uses_diverse_search and not get_reference_provenance(sample):
            # The search takes dataset indices for indices into the batch.
            sample = {key: value for key, value in sample.items() if key != "id"}
        return super().inference_step(generator, models, sample, *args, **kwargs)


def convert_to_tensors(rows: Ragged) -> list[torch.Tensor]:
    """Return each of `rows` as a tensor of ids."""
    return list(torch.from_numpy(rows.values.astype("int64")).split(rows.lengths.tolist()))


def _resize_embeddings(model: BaseFairseqModel, weights: dict[str, Any], *args: Any) -> None:
    """Add or remove the rows of the tags in `weights`. New rows keep their initial values."""
    for name, initial in model.state_dict().items():
        stored = weights.get(name, initial)
        if stored.dim() and abs(len(stored) - len(initial)) == len(TAG_IDS):
            weights[name] = torch.cat([stored.to(initial)[: len(initial)], initial[len(stored) :]])
