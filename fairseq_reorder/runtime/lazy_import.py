"""Lazy imports of slow modules on behalf of third-party libraries."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

_DYNAMO = "torch._dynamo"


@contextmanager
def lazy_imports(*module_names: str) -> Iterator[None]:
    """Replace the modules in `module_names` with proxies within the block.

    A function imported from a proxy imports the real module when it is called. Imports after the
    block get the real modules.
    """
    proxies = {name: _ModuleProxy(name) for name in module_names if name not in sys.modules}
    sys.modules.update(proxies)
    try:
        yield
    finally:
        for name in proxies:
            del sys.modules[name]


def defer_dynamo_import() -> None:
    """Import torch, and defer the import of its compiler, which takes as long, until it is used.

    Every optimizer imports `torch._dynamo`, only to exclude its methods from compilation. This
    changes the whole process, so only entry points may call it.
    """
    import torch  # noqa: F401

    sys.modules.setdefault(_DYNAMO, _DynamoProxy(_DYNAMO))


class _DynamoProxy(ModuleType):
    """Implements the two functions that optimizers call. Any other name imports the module."""

    def disable(self, function: object = None, *args: Any, **kwargs: Any) -> Any:
        if kwargs == {"wrapping": False}:  # Only `torch._disable_dynamo` passes this.
            return function
        return self.__getattr__("disable")(function, *args, **kwargs)

    def graph_break(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__path__":
            raise AttributeError(name)
        if sys.modules.get(_DYNAMO) is self:
            del sys.modules[_DYNAMO]
        return getattr(importlib.import_module(_DYNAMO), name)


class _ModuleProxy(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)

        def import_and_call(*args: Any, **kwargs: Any) -> Any:
            return getattr(importlib.import_module(self.__name__), name)(*args, **kwargs)

        return sys.modules.get(f"{self.__name__}.{name}", import_and_call)
