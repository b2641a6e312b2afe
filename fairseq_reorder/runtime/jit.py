"""Decorators that compile functions with numba.

`kernel`, `subroutine` and `inlined_subroutine` are for functions that do not allocate. They disable
reference counting, which removes the cost of slicing. Hot loops also index with unsigned integers,
which skips numba's check for a negative index.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import config, njit
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from fairseq_reorder.runtime.cache_directory import find_cache_directory
from fairseq_reorder.runtime.lazy_import import lazy_imports

_UNPICKLING_ERRORS = (ImportError, AttributeError, EOFError, pickle.UnpicklingError)


class _TolerantCacheFile(IndexDataCacheFile):
    """Treats a cache file that cannot be unpickled as a cache miss.

    The files name the classes in a kernel's signature. numba unpickles an index before it checks
    the source's timestamp, so an upgrade that moves one of these classes would raise.
    """

    def _load_index(self) -> dict[object, str]:
        try:
            return super()._load_index()
        except _UNPICKLING_ERRORS:
            return {}

    def _load_data(self, name: str) -> object:
        try:
            return super()._load_data(name)
        except _UNPICKLING_ERRORS:
            return None


class _DirectFunctionCache(FunctionCache):
    """Loads compiled code without first importing numba's implementations of NumPy and Python.

    Only compilation needs those, and importing them takes half of the time of a short command.
    """

    def load_overload(self, sig: object, target_context: Any) -> object:
        rtsys.initialize(target_context)  # Compiled code links to the allocator's symbols.
        # numba imports SciPy's BLAS only to test that it exists. No kernel calls it.
        with self._guard_against_spurious_io_errors(), lazy_imports("scipy.linalg.cython_blas"):
            return self._load_overload(sig, target_context)
        return None


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `njit(cache=True, **options)`, extended to read-only installations.

    If none of numba's cache directories is writable, the cache is in `find_cache_directory()`.
    If that is None too, each process compiles the function again.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher: Any = njit(**options)(function)
        if not config.DISABLE_JIT:  # type: ignore[attr-defined]
            _enable_caching(dispatcher)
            if cache_file := getattr(dispatcher._cache, "_cache_file", None):
                cache_file.__class__ = _TolerantCacheFile
                dispatcher._cache.__class__ = _DirectFunctionCache
        return dispatcher

    return decorate


def _enable_caching(dispatcher: Any) -> None:
    with suppress(RuntimeError):  # numba raises it if no cache directory is writable.
        return dispatcher.enable_caching()
    if cache_directory := find_cache_directory():
        settings = vars(config)
        original_directory = settings["CACHE_DIR"]
        settings["CACHE_DIR"] = str(cache_directory / "numba")
        try:
            dispatcher.enable_caching()
        finally:
            settings["CACHE_DIR"] = original_directory


_KERNEL_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

kernel: Any = cached_njit(nogil=True, **_KERNEL_OPTIONS)
# Called by kernels only. Omitting the CPython wrapper shortens the first compilation.
_SUBROUTINE_OPTIONS: dict[str, Any] = _KERNEL_OPTIONS | {"no_cpython_wrapper": True}
subroutine: Any = njit(**_SUBROUTINE_OPTIONS)
inlined_subroutine: Any = njit(forceinline=True, **_SUBROUTINE_OPTIONS)
