"""Imports fairseq without its warnings and its slow optional dependencies."""

import logging
import warnings

from fairseq_reorder.runtime.lazy_import import lazy_imports

_IGNORED_WARNING_PATTERNS = (
    "hydra",
    "version_base",
    "torch.cuda.amp",
    "pin_memory",
    "mismatched key_padding_mask",
)


def import_fairseq_quietly() -> None:
    """Import fairseq, and filter the warnings from its code, which users cannot act on."""
    for pattern in _IGNORED_WARNING_PATTERNS:
        warnings.filterwarnings("ignore", f"(?s).*{pattern}")
    warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*/fairseq/")
    # While the root logger has a handler, fairseq's `logging.basicConfig` has no effect.
    placeholder = logging.NullHandler()
    logging.root.addHandler(placeholder)
    # These take half of the import time, and only two classification tasks use them.
    with lazy_imports("sklearn", "sklearn.metrics", "scipy.stats"):
        import fairseq  # noqa: F401

    logging.root.removeHandler(placeholder)
