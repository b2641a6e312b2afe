"""Patches the modules that make `import fairseq` fail on current Python and torch.

The fairseq commands import fairseq before `--user-dir`, so `fairseq-reorder.pth` installs this hook
at startup. `setup.py` copies this file to the top-level module
`_fairseq_reorder_import_hook`, so a change takes effect after reinstalling. Every program of the
environment loads it: import only lightweight standard modules here, and never `fairseq_reorder`.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType, NoneType, UnionType

TYPE_CHECKING = False  # Importing it from `typing` would cost more than it saves.
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

_PATCHED_MODULES = (
    "fairseq.dataclass.configs",
    "fairseq.dataclass.utils",
    "fairseq.models.model_utils",
)


def install() -> None:
    """Add the import hook to `sys.meta_path`, unless it is already there."""
    if _Finder not in sys.meta_path:  # A virtual environment's `.pth` files may be read twice.
        sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _PATCHED_MODULES else None
        if spec and spec.origin:
            spec.loader = _PatchingLoader(name, spec.origin)
        return spec


class _PatchingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        from dataclasses import MISSING
        from unittest.mock import patch

        # Python 3.15 and torch removed these names. They are restored only while the module loads.
        with (
            patch("dataclasses._MISSING_TYPE", type(MISSING), create=True),
            patch("torch.jit.script", lambda function: function, create=True),
        ):
            super().exec_module(module)
        if original := vars(module).get("interpret_dc_type"):
            vars(module)["interpret_dc_type"] = _add_optional_support(original)


def _add_optional_support(original: Callable[[object], object]) -> Callable[[object], object]:
    """Wrap `interpret_dc_type` so that it unwraps `T | None`.

    fairseq detects `Optional[int]` by its `repr`, which is `int | None` since Python 3.14.
    """

    def interpret_type(field_type: object) -> object:
        if isinstance(field_type, UnionType) and NoneType in field_type.__args__:
            return next(member for member in field_type.__args__ if member is not NoneType)
        return original(field_type)

    return interpret_type
