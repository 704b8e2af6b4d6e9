"""Early stopping whose whole state is on disk, so that training resumes from its last epoch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from clinzoo.datasets.atomic import new_file
from clinzoo.datasets.errors import InputError


class Checkpoint(keras.callbacks.Callback):
    """Stops once the validation loss has not fallen for a while, and keeps the best weights.

    Keras's `BackupAndRestore` would forget the best weights and the history.

    Attributes:
        history: Each finished epoch's logs.
        finished: Whether training has ended, and the model has its best weights.
    """

    def __init__(self, learner: keras.Model, path: Path | None, patience: int, warmup: int) -> None:
        """Restores the compiled learner from `path`, if that exists."""
        super().__init__()
        self.path, self.patience, self.warmup = path, patience, warmup
        self.state = [*learner.variables, *learner.optimizer.variables]
        self.history: list[dict[str, float]] = []
        self.best: list[Any] = []
        self.finished = False
        if path and path.exists():
            with np.load(path) as file:
                self.history, self.finished = json.loads(file["progress"].item())
                arrays = [file[f"arr_{at}"] for at in range(len(file.files) - 1)]
            for variable, array in zip(self.state, arrays, strict=False):
                variable.assign(array)
            self.best = arrays[len(self.state) :]

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Not at an epoch's end, when the model may hold averaged weights in place of its own.
        if self.history:
            self._save()

    def on_epoch_end(self, epoch: int, logs: Mapping[str, float]) -> None:
        self.history.append({"epoch": epoch + 1, **{k: float(v) for k, v in logs.items()}})
        losses = [row["val_data_loss"] for row in self.history]
        if not np.isfinite([losses[-1], logs["loss"]]).all():
            raise InputError(
                f"Training diverged in epoch {epoch + 1}: the loss is not finite. Lower "
                "--learning-rate, or any penalty that you raised."
            )
        if epoch >= self.warmup:
            waited = epoch - self.warmup - np.argmin(losses[self.warmup :])
            self.model.stop_training = bool(waited >= self.patience)
            if not waited:
                self.best = self.model.get_weights()

    def on_train_end(self, logs: Any = None) -> None:
        self.model.set_weights(self.best)
        self.best, self.finished = [], True
        self._save()

    def _save(self) -> None:
        if self.path:
            with new_file(self.path, overwrite=True) as draft, draft.open("wb") as file:
                arrays = [*(variable.numpy() for variable in self.state), *self.best]
                np.savez(file, *arrays, progress=json.dumps([self.history, self.finished]))
