"""CPU core counts, thread limits and instruction-set detection."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


def get_core_count(threads: int | None = None) -> int:
    """Return `threads` if it is set, or else the number of cores in the CPU affinity mask."""
    return threads or os.process_cpu_count() or 1


@contextmanager
def limit_torch_threads(thread_count: int | None) -> Iterator[None]:
    """Set torch's intra-op thread count within the block. None leaves it unchanged."""
    import torch

    original_count = torch.get_num_threads()
    if not thread_count or thread_count == original_count:
        yield
        return
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(original_count)


@contextmanager
def limit_numpy_threads(thread_count: int) -> Iterator[None]:
    """Set the thread count of NumPy's BLAS within the block. NumPy must already be imported."""
    with _find_blas_libraries().limit(limits=thread_count):
        yield


@cache
def _find_blas_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def supports_native_bfloat16() -> bool:
    """Return whether the CPU has AVX-512 BF16, which is several times as fast as float32."""
    import torch

    return torch.cpu._is_avx512_bf16_supported()
