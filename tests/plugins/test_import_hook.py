"""The import hook must make fairseq importable without importing this package."""

import subprocess
import sys


def run_python(program, working_directory):
    return subprocess.check_output(
        [sys.executable, "-c", program], cwd=working_directory, text=True
    )


def test_fairseq_imports_without_plugins_and_parses_optional_flag(tmp_path):
    program = """
import torch
original_script = getattr(torch.jit, "script", None)
from fairseq import options
flags = options.get_training_parser().parse_args(["--max-tokens", "7"])
is_restored = getattr(torch.jit, "script", None) is original_script
print(repr(flags.max_tokens), flags.batch_size, is_restored)
"""
    assert run_python(program, tmp_path).endswith("7 None True\n")
