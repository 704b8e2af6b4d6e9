"""Gradient descent on a network, until its validation loss stops falling."""

from pathlib import Path
from typing import Any

import keras
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.pipeline import Inputs, batches
from clinzoo.datasets.progress import log, stage
from clinzoo.encoders.base import Encoder
from clinzoo.heads.base import Head
from clinzoo.inputs import apply
from clinzoo.training.board import Board
from clinzoo.training.checkpoint import Checkpoint
from clinzoo.training.learner import Learner

_LEAST_STEPS = 8
_SHOWN = {"val_data_loss": "loss", "val_auroc": "AUROC", "val_accuracy": "accuracy"}


class Descent:
    """A network made ready for Adam.

    Attributes:
        learner: The compiled model.
    """

    def __init__(
        self, network: keras.Model, encoder: Encoder, head: Head, train: Cohort, validation: Cohort
    ) -> None:
        self.encoder, self.settings, self.cases = encoder, (settings := head.settings), len(train)
        assert settings.batch_size
        network, (inputs, held_out) = _trained_part(network, encoder, train, validation)
        self._data = inputs, head.targets(train)
        self._size = min(settings.batch_size, max(len(train) // _LEAST_STEPS, 16))
        # The fairness penalty compares rates within a batch, and large batches measure them best.
        validation_size = settings.batch_size * (16 if settings.fairness else 1)
        self._validating = batches(held_out, head.targets(validation), validation_size)
        self.learner = Learner(network, encoder, head, next(self._validating.as_numpy_iterator()))
        averaging = {"use_ema": encoder.averaging > 0, "ema_momentum": encoder.averaging}
        optimizer = keras.optimizers.Adam(settings.learning_rate, **averaging)
        self.learner.compile(optimizer)
        self.learner.optimizer.build(self.learner.trainable_weights)  # or it is traced twice

    def batches(self, seed: int) -> Any:
        return batches(*self._data, self._size, seed)

    def run(self, name: str, board: Board | None, state: Path | None) -> pd.DataFrame:
        """Trains, keeps the best weights, and returns one row an epoch. It resumes from `state`."""
        encoder, settings = self.encoder, self.settings
        checkpoint = Checkpoint(self.learner, state, settings.patience or 1, encoder.warmup_epochs)
        if done := len(checkpoint.history):
            log.info("Resuming %s after epoch %d", name, done)
        logging = [board.follow(self.learner.network, encoder)] if board else []
        if checkpoint.finished or not self.learner.trainable_weights:
            return pd.DataFrame(checkpoint.history)
        with stage(f"Training {name} on {self.cases:,} cases", settings.epochs) as advance:
            callbacks = [
                *(
                    [keras.callbacks.SwapEMAWeights(swap_on_epoch=True)]
                    if encoder.averaging
                    else []
                ),
                checkpoint,
                *logging,
                keras.callbacks.LambdaCallback(
                    on_epoch_begin=lambda epoch, _: encoder.begin_epoch(epoch),
                    on_epoch_end=lambda epoch, logs: advance(epoch + 1, _note(epoch, logs)),
                ),
            ]
            self.learner.fit(
                self.batches(settings.seed + done),
                validation_data=self._validating,
                initial_epoch=done,
                epochs=settings.epochs,
                callbacks=callbacks,
                shuffle=False,
                verbose=0,
            )
        return pd.DataFrame(checkpoint.history)


def _trained_part(
    network: keras.Model, encoder: Encoder, *cohorts: Cohort
) -> tuple[keras.Model, list[Inputs]]:
    """The network from where training changes it, and what goes in there."""
    if encoder.fixed is None:
        return network, [cohort.inputs for cohort in cohorts]
    fixed = {encoder.fixed.name: encoder.fixed}
    trunk = keras.Model(network.input, fixed)
    with stage("Encoding the cases once"):
        inputs: list[Inputs] = [apply(trunk, cohort) for cohort in cohorts]
    outputs = {k: v for k, v in network.output.items() if k not in encoder.network.output}
    return keras.Model(fixed, outputs), inputs


def _note(epoch: int, logs: dict[str, float]) -> str:
    figures = ", ".join(f"{label} {logs[key]:.3f}" for key, label in _SHOWN.items() if key in logs)
    return f"epoch {epoch + 1}: validation {figures}"
