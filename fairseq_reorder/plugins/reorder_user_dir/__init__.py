"""Registers the plugins when this directory is passed to fairseq as `--user-dir`."""

import fairseq_reorder.plugins.registry  # noqa: F401
