"""The trained system that the `finetune` key names."""

import re
from pathlib import Path
from typing import NamedTuple

from fairseq_reorder.data.layout import MANIFEST_FILE_NAME
from fairseq_reorder.errors import InputError
from fairseq_reorder.workflow.experiment.schema import TrainingFlags
from fairseq_reorder.workflow.experiment.snapshots import SNAPSHOT_DIRECTORY, plan_file_snapshot
from fairseq_reorder.workflow.experiment.steps import InputFile, compute_digest
from fairseq_reorder.workflow.translation.system_directory import (
    TRANSLATION_MODEL_FILE,
    open_system,
)

# The flags that determine the parameters of a Transformer or an LSTM, or their meaning.
_ARCHITECTURE_FLAGS = re.compile(
    r"arch|activation_fn|layernorm_embedding|no_scale_embedding"
    r"|share_(all_embeddings|decoder_input_output_embed)"
    r"|(en|de)coder_(layers|(ffn_|out_)?embed_dim|hidden_size|attention_heads|normalize_before"
    r"|learned_pos|bidirectional)"
)


class BaseSystem(NamedTuple):
    """The vocabulary and the translation model from which fine-tuning starts."""

    vocabulary_directory: str  # The directory of the snapshots in `vocabulary_files`.
    vocabulary_files: list[InputFile]
    flags: TrainingFlags

    def merge_flags(self, user_flags: TrainingFlags) -> TrainingFlags:
        """Add `flags` to `user_flags`. Raises `InputError` if they conflict."""
        for name, value in user_flags.items():
            if self.flags.get(name, value) != value:
                raise InputError(
                    f"finetune sets {name} to {self.flags[name]}; remove it from `train`"
                )
        return user_flags | self.flags


def read_base_system(directory: Path) -> BaseSystem:
    """Read the system in `directory`. Raises `InputError` if it is incomplete or corrupt."""
    from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint

    record, manifest, layout = open_system(directory)
    if record.engine != "neural":
        raise InputError(f"finetune requires a neural system, and {directory} is phrase-based")
    layout.verify_files()
    files = {  # `prepare` opens a directory only if it has every file that its manifest lists.
        name: plan_file_snapshot(directory / name, "finetune")
        for name in (MANIFEST_FILE_NAME, *manifest.files)
    }
    checksums = [files[path.name].sha256 for path in layout.vocabulary_paths]
    digest = compute_digest(files[MANIFEST_FILE_NAME].sha256, checksums)
    snapshot = f"{SNAPSHOT_DIRECTORY}/{digest[:12]}"
    checkpoint_path = str(directory / TRANSLATION_MODEL_FILE)
    flags = {
        name.replace("_", "-"): value
        for name, value in vars(read_checkpoint(checkpoint_path)["cfg"]["model"]).items()
        if _ARCHITECTURE_FLAGS.fullmatch(name) and value
    }
    return BaseSystem(
        snapshot,
        [
            file.model_copy(update={"snapshot": f"{snapshot}/{name}"})
            for name, file in files.items()
        ],
        flags | {"finetune-from-model": checkpoint_path},
    )
