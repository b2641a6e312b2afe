"""Tests loading compiled kernels from numba's cache in a new process."""

import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
from numba import njit
from fairseq_reorder.runtime.jit import cached_njit

@cached_njit()
def find_maximum(size):
    return np.argmax(np.arange(size))

print(find_maximum(4), len(find_maximum.stats.cache_hits), "scipy.linalg" in sys.modules)
print(njit(lambda size: size + 1)(4))
"""


def test_cached_kernel_loads_without_scipy_and_compilation_still_works(tmp_path):
    (path := tmp_path / "program.py").write_text(PROGRAM)
    first, second = (subprocess.check_output([sys.executable, path], text=True) for _ in range(2))
    assert first.startswith("3 0 ")
    assert second == "3 1 False\n5\n"
