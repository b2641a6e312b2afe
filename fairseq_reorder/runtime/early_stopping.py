"""Early stopping on a validation loss, for the trainers that do not run in fairseq."""

import math
from dataclasses import dataclass


@dataclass
class EarlyStopping:
    """Tracks the epoch with the lowest validation loss. Epochs are numbered from 1."""

    patience: int  # The number of consecutive epochs without improvement that stops training.
    best_epoch: int = 0
    best_loss: float = math.inf

    def record_loss(self, epoch: int, loss: float) -> bool:
        """Record the validation `loss` of `epoch`, and return whether it is a new minimum."""
        is_best = loss < self.best_loss
        if is_best:
            self.best_epoch, self.best_loss = epoch, loss
        return is_best

    def should_stop(self, last_epoch: int) -> bool:
        """Return whether none of the `patience` epochs up to `last_epoch` improved the loss."""
        return last_epoch - self.best_epoch >= max(self.patience, 1)
