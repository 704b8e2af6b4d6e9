"""Gradient descent on a network, until its validation loss stops falling."""

import keras
import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.pipeline import Inputs, batches
from clinzoo.datasets.progress import stage
from clinzoo.encoders.base import Encoder
from clinzoo.heads.base import Head
from clinzoo.inputs import apply
from clinzoo.training.board import Board
from clinzoo.training.learner import Learner

_LEAST_STEPS = 8
_SHOWN = {"val_data_loss": "loss", "val_auroc": "AUROC", "val_accuracy": "accuracy"}


def descend(
    name: str,
    network: keras.Model,
    encoder: Encoder,
    head: Head,
    train: Cohort,
    validation: Cohort,
    board: Board | None,
) -> pd.DataFrame:
    """Runs Adam, keeps the best weights, and returns one row an epoch."""
    settings = head.settings
    assert settings.batch_size
    network, (train_inputs, validation_inputs) = _trained_part(network, encoder, train, validation)
    size = min(settings.batch_size, max(len(train) // _LEAST_STEPS, 16))
    # The fairness penalty compares rates within a batch, and large batches measure them best.
    validation_size = settings.batch_size * (16 if settings.fairness else 1)
    validating = batches(validation_inputs, head.targets(validation), validation_size)
    learner = Learner(network, encoder, head, example=next(iter(validating)))
    averaging = {"use_ema": encoder.averaging > 0, "ema_momentum": encoder.averaging}
    learner.compile(keras.optimizers.Adam(settings.learning_rate, **averaging))
    learner.optimizer.build(learner.trainable_weights)  # or the step would be traced twice
    with stage(f"Training {name} on {len(train):,} cases", settings.epochs) as advance:
        callbacks = [
            *([keras.callbacks.SwapEMAWeights(swap_on_epoch=True)] if encoder.averaging else []),
            *([board.follow(network, encoder)] if board else []),
            keras.callbacks.LambdaCallback(
                on_epoch_begin=lambda epoch, _: encoder.begin_epoch(epoch),
                on_epoch_end=lambda epoch, logs: advance(epoch + 1, _note(epoch, logs)),
            ),
            keras.callbacks.EarlyStopping(
                "val_data_loss",
                mode="min",
                patience=settings.patience,
                start_from_epoch=encoder.warmup_epochs,
                restore_best_weights=True,
            ),
            keras.callbacks.TerminateOnNaN(),
        ]
        history = learner.fit(
            batches(train_inputs, head.targets(train), size, seed=settings.seed),
            validation_data=validating,
            epochs=settings.epochs,
            callbacks=callbacks,
            shuffle=False,
            verbose=0,
        )
    if not all(np.isfinite(weights).all() for weights in network.get_weights()):
        raise InputError("Training diverged: the loss is not finite. Lower --learning-rate.")
    return pd.DataFrame({"epoch": np.add(history.epoch, 1), **history.history})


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
