"""Using the plugins as a library must not change process-wide settings."""

import subprocess
import sys

from flag_fixtures import USER_DIRECTORY

PROGRAM = """
import gc, multiprocessing, os, sys
import torch
from fairseq.models.transformer import TransformerModel
from fairseq_reorder.runtime.process import disable_malloc_trimming

def get_settings():
    return (
        sys.excepthook,
        gc.get_freeze_count(),
        gc.get_threshold(),
        dict(os.environ),
        torch.get_num_threads(),
        multiprocessing.get_start_method(allow_none=True) == "fork",
        disable_malloc_trimming.cache_info().misses,
    )

expected = get_settings()
*paths, user_directory = sys.argv[1:]
TransformerModel.from_pretrained(*paths, user_dir=user_directory).translate("the fox sees .")
changes = [pair for pair in zip(get_settings(), expected) if pair[0] != pair[1]]
assert not changes, changes
"""


def test_from_pretrained_preserves_process_settings(workspace):
    checkpoint = workspace["baseline"]
    arguments = checkpoint.parent, checkpoint.name, workspace.data, USER_DIRECTORY
    subprocess.run([sys.executable, "-c", PROGRAM, *arguments], check=True, timeout=300)
