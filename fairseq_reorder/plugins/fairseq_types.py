"""Type aliases for the values that fairseq passes to tasks, datasets and generators."""

from argparse import Namespace
from typing import Any

from omegaconf import DictConfig

type FairseqArgs = Namespace | DictConfig  # fairseq passes either, depending on the entry point.
type Sample = dict[str, Any]  # A collated batch.
