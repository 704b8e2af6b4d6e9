"""From training data to a final, calibrated model. The test split never comes here."""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.pipeline import batches
from clinzoo.datasets.progress import stage
from clinzoo.datasets.schema import Schema
from clinzoo.encoders.base import Encoder
from clinzoo.heads.base import Head
from clinzoo.inputs import apply
from clinzoo.registry import ENCODERS, HEADS, Architecture
from clinzoo.settings import Settings
from clinzoo.training.board import Board
from clinzoo.training.learner import Learner

_LEAST_STEPS = 8


@dataclass(frozen=True)
class Fitted:
    """The model to save, its head, and the tables that describe it and its training."""

    model: keras.Model
    head: Head
    tables: dict[str, pd.DataFrame]


def fit(
    architecture: Architecture,
    settings: Settings,
    schema: Schema,
    train: Cohort,
    validation: Cohort,
    board: Board | None = None,
) -> Fitted:
    """Trains the encoder under the head, lets the encoder finalize, and calibrates the head."""
    keras.utils.set_random_seed(settings.seed)
    encoder: Encoder = ENCODERS[architecture.encoder](schema, settings)
    head: Head = HEADS[architecture.head](settings)
    encoder.build(train)
    network = _join(encoder, head, train)
    callbacks = [board.follow(network, encoder)] if board else []
    with stage(
        f"Training {architecture.model} on {len(train):,} cases", settings.epochs
    ) as advance:
        callbacks.append(
            keras.callbacks.LambdaCallback(
                on_epoch_begin=lambda epoch, _: encoder.begin_epoch(epoch),
                on_epoch_end=lambda epoch, logs: advance(epoch + 1, _note(epoch, logs)),
            )
        )
        history = _descend(network, encoder, head, train, validation, callbacks)

    readout = encoder.finalize(head.readout, train, validation)
    network = _join(encoder, head, train)
    head.readout = readout
    head.calibrate(apply(network, validation), validation)
    served = [name for name in network.output if name in (*head.served, *encoder.network.output)]
    model = keras.Model(
        network.input, {name: network.output[name] for name in served}, name=architecture.model
    )
    return Fitted(model, head, {**encoder.tables(head.readout), "history": history})


def _join(encoder: Encoder, head: Head, train: Cohort) -> keras.Model:
    """Puts a new head on the encoder's network."""
    outputs = dict(encoder.network.output)
    return keras.Model(encoder.network.input, head.build(outputs.pop("encoding"), train) | outputs)


def _descend(
    network: keras.Model,
    encoder: Encoder,
    head: Head,
    train: Cohort,
    validation: Cohort,
    callbacks: Sequence[keras.callbacks.Callback],
) -> pd.DataFrame:
    """Runs Adam until the validation loss stops falling, and keeps the best weights."""
    settings = head.settings
    size = min(settings.batch_size, max(len(train) // _LEAST_STEPS, 16))
    validating = batches(validation.inputs, head.targets(validation), settings.batch_size)
    learner = Learner(network, encoder, head, example=next(iter(validating)))
    averaging = {"use_ema": encoder.averaging > 0, "ema_momentum": encoder.averaging}
    learner.compile(keras.optimizers.Adam(settings.learning_rate, **averaging))
    if encoder.averaging:
        callbacks = [keras.callbacks.SwapEMAWeights(swap_on_epoch=True), *callbacks]
    stopping = keras.callbacks.EarlyStopping(
        "val_data_loss",
        mode="min",
        patience=settings.patience,
        start_from_epoch=encoder.warmup_epochs,
        restore_best_weights=True,
    )
    history = learner.fit(
        batches(train.inputs, head.targets(train), size, seed=settings.seed),
        validation_data=validating,
        epochs=settings.epochs,
        callbacks=[*callbacks, stopping, keras.callbacks.TerminateOnNaN()],
        shuffle=False,
        verbose=0,
    )
    if not all(np.isfinite(weights).all() for weights in network.get_weights()):
        raise InputError("Training diverged: the loss is not finite. Lower --learning-rate.")
    return pd.DataFrame({"epoch": np.add(history.epoch, 1), **history.history})


def _note(epoch: int, logs: dict[str, float]) -> str:
    shown = {"loss": "val_data_loss", "AUROC": "val_auroc"}
    figures = ", ".join(f"{label} {logs[key]:.3f}" for label, key in shown.items() if key in logs)
    return f"epoch {epoch + 1}: validation {figures}"
