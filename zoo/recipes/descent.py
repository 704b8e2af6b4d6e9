"""Gradient descent on a whole model, until its validation loss stops falling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import pandas as pd

from clinzoo.datasets.pipeline import Inputs, batches, epoch_batches, targets_of
from clinzoo.inputs import BACKBONE_FEATURES, CONTEXT, apply
from clinzoo.models import DeferModel, ZooModel
from clinzoo.models.building import built
from clinzoo.recipes.checkpoint import Checkpoint
from clinzoo.recipes.fallback import with_fallback
from clinzoo.recipes.job import Fitted, Job
from clinzoo.runtime.progress import log, stage
from clinzoo.settings.training import DescentSettings

_LEAST_STEPS = 8
_SHOWN = {"val_data_loss": "loss", "val_auroc": "AUROC", "val_accuracy": "accuracy"}


def by_descent(job: Job) -> Fitted:
    """Trains the encoder and the head together."""
    model = built(job.architecture, job.settings, job.train)
    return finished(model, job, descend(model, job).table())


def finished(model: ZooModel, job: Job, history: pd.DataFrame) -> Fitted:
    """Calibrates a trained model, checks any gate, and sets any operating point."""
    model.calibrate(job.validation)
    promise, partnership = None, None
    if isinstance(model, DeferModel):
        if job.architecture.head == "defer":
            partnership = with_fallback(model, job)
        if job.calibration is not None:
            promise = model.set_operating_point(job.validation, job.calibration, job.train)
        if partnership and partnership["used"] == "expert":
            # A guarantee would let the model keep some cases. Keeping none breaks no guarantee.
            model.fall_back("expert")
    tables = {"history": history}
    return Fitted(model, tables=tables, operating_point=promise, partnership=partnership)


def descend(
    model: ZooModel,
    job: Job,
    settings: DescentSettings | None = None,
    *,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    warmup: int = 0,
    snapshot: Callable[[], Any] | None = None,
    prefix: str = "",
) -> Checkpoint:
    """Trains the model in place and keeps its best weights. It resumes from any checkpoint.

    Args:
        model: The model.
        job: Its data, and the journal.
        settings: How to train; by default as the encoder's settings say.
        callbacks: Further ones.
        warmup: Early stopping ignores this many epochs.
        snapshot: Returns an array to keep of each epoch.
        prefix: Sets this descent's logs apart from those of an earlier stage.
    """
    settings = settings or job.settings.of(job.architecture.encoder_part(job.settings.recipe))
    name = f"the {job.architecture.encoder} encoder" if job.is_first_stage else model.name
    trained, inputs, held_out = _trained_part(model, job)
    compile_adam(trained, settings)
    path = job.journal.checkpoint(name)
    checkpoint = Checkpoint(trained, path, settings.patience, warmup, snapshot)
    if done := len(checkpoint.history):
        log.info("Resuming %s after epoch %d", name, done)

    def report(epoch: int, logs: dict[str, float]) -> None:
        job.journal.log(epoch + 1, logs, prefix)
        job.journal.watch(epoch + 1, {f"weights/{w.path}": w for w in trained.trainable_weights})
        figures = (f"{label} {logs[key]:.3f}" for key, label in _SHOWN.items() if key in logs)
        advance(epoch + 1, f"epoch {epoch + 1}: validation {', '.join(figures)}")

    if not checkpoint.finished and trained.trainable_weights:
        # The fairness penalty compares rates within a batch, and large batches measure them best.
        size = settings.batch_size * (16 if job.settings.fairness else 1)
        averaged = [keras.callbacks.SwapEMAWeights(swap_on_epoch=True)] * (settings.averaging > 0)
        reporting = keras.callbacks.LambdaCallback(on_epoch_end=report)
        with stage(f"Training {name} on {len(job.train):,} cases", settings.epochs) as advance:
            fit_epochs(
                trained,
                inputs,
                targets_of(job.train),
                range(done, settings.epochs),
                settings.batch_size,
                job.settings.seed,
                validation_data=batches(held_out, targets_of(job.validation), size),
                callbacks=[*averaged, checkpoint, *callbacks, reporting],
            )
    if trained is not model:
        model.copy_head(trained)
    return checkpoint


def compile_adam(model: ZooModel, settings: DescentSettings) -> None:
    """Gives the model a fresh optimiser."""
    averaging = {"use_ema": settings.averaging > 0, "ema_momentum": settings.averaging}
    model.compile(keras.optimizers.Adam(settings.learning_rate, **averaging))
    # An optimiser that first made its variables in the training step would have that traced twice.
    model.optimizer.build(model.trainable_weights)


def fit_epochs(
    model: ZooModel,
    inputs: Inputs,
    targets: Inputs,
    epochs: range,
    batch_size: int,
    seed: int,
    **arguments: Any,
) -> keras.callbacks.History:
    """Calls `model.fit` on shuffled batches, which are smaller where there are few cases."""
    cases = len(targets["label"])
    size = min(batch_size, max(cases // _LEAST_STEPS, 16))
    return model.fit(
        epoch_batches(inputs, targets, size, seed, epochs),
        steps_per_epoch=math.ceil(cases / size),
        initial_epoch=epochs.start,
        epochs=epochs.stop,
        shuffle=False,
        verbose=0,
        **arguments,
    )


def _trained_part(model: ZooModel, job: Job) -> tuple[ZooModel, Inputs, Inputs]:
    """Returns the model from where training changes it, and both splits' inputs to that.

    What comes before is frozen, so it is computed once and not in every epoch.
    """
    encoding = model.output["encoding"]
    cuts = [encoding, *(layer.output for layer in model.layers if layer.name == BACKBONE_FEATURES)]
    context = {CONTEXT: model.output[CONTEXT]} if CONTEXT in model.output else {}
    for cut in cuts:
        frozen = keras.Model(model.input, {"frozen": cut, **context})
        if not frozen.trainable_weights:
            train, validation = (apply(frozen, part) for part in (job.train, job.validation))
            return model.on(_between(cut, encoding, context)), train, validation
    return model, job.train.inputs, job.validation.inputs


def _between(cut: Any, encoding: Any, context: dict[str, Any]) -> keras.Model:
    """Returns an encoder from the input "frozen", which takes the place of the tensor `cut`."""
    features = keras.Input(cut.shape[1:], name="frozen")
    rest = keras.layers.Identity() if cut is encoding else keras.Model(cut, encoding)
    further = {name: keras.Input(tensor.shape[1:], name=name) for name, tensor in context.items()}
    passed = {name: keras.layers.Identity()(tensor) for name, tensor in further.items()}
    return keras.Model({"frozen": features, **further}, {"encoding": rest(features), **passed})
