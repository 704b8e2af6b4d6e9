"""Arrays, and images on disk, to tf.data batches.

Only positions are shuffled, and images are read a batch at a time.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.images import Images

Inputs = Mapping[str, NDArray[Any] | Images]


def targets_of(cohort: Cohort) -> dict[str, NDArray[np.float32]]:
    """Returns all that a model may learn from and never reads as an input. NaN is unknown."""
    targets = {"label": cohort.label, "expert": cohort.expert, "votes": cohort.votes}
    targets["expert_risk"] = cohort.expert_risk
    if cohort.groups:
        group = next(iter(cohort.groups.values()))
        targets["group"] = group[:, None] == np.setdiff1d(group, [""])
    return {name: array.astype(np.float32) for name, array in targets.items() if array is not None}


def cohort_batches(cohort: Cohort, size: int, shuffle: bool, seed: int | None) -> tf.data.Dataset:
    """Returns what `Cohort.dataset` does."""
    positions = tf.data.Dataset.range(len(cohort))
    if shuffle:
        positions = positions.shuffle(len(cohort), seed=seed)
    return _gathered(positions.batch(size), cohort.inputs, targets_of(cohort))


def batches(inputs: Inputs, targets: Inputs, size: int) -> tf.data.Dataset:
    """Returns (inputs, targets) batches in the order of the cases."""
    cases = len(next(iter(targets.values())))
    return _gathered(tf.data.Dataset.range(cases).batch(size), inputs, targets)


def epoch_batches(
    inputs: Inputs, targets: Inputs, size: int, seed: int, epochs: range
) -> tf.data.Dataset:
    """Returns the batches of several epochs, one epoch after the other.

    An epoch's order depends on the seed and its number alone, so a resumed fit sees the same.
    """
    cases = len(next(iter(targets.values())))

    def one_epoch(epoch: tf.Tensor) -> tf.data.Dataset:
        key = tf.stack([tf.constant(seed, tf.int64), epoch])
        order = tf.argsort(tf.random.stateless_uniform([cases], key), stable=True)
        return tf.data.Dataset.from_tensor_slices(order).batch(size)

    positions = tf.data.Dataset.range(epochs.start, epochs.stop).flat_map(one_epoch)
    return _gathered(positions, inputs, targets)


def _gathered(positions: tf.data.Dataset, inputs: Inputs, targets: Inputs) -> tf.data.Dataset:
    def take_rows(rows: tf.Tensor) -> tuple[dict[str, tf.Tensor], ...]:
        return tuple(
            {name: _take(values, rows) for name, values in part.items()}
            for part in (inputs, targets)
        )

    # Nothing here needs tuning, and the tuner's thread holds up the end of every epoch.
    options = tf.data.Options()
    options.autotune.enabled = False
    return positions.map(take_rows).prefetch(2).with_options(options)


def _take(values: NDArray[Any] | Images, rows: tf.Tensor) -> tf.Tensor:
    if not isinstance(values, Images):
        with tf.init_scope():  # or the array would be copied into the graph
            tensor = tf.convert_to_tensor(values)
        return tf.gather(tensor, rows)
    pixels = tf.numpy_function(lambda at: np.asarray(values[at]), [rows], tf.uint8, stateful=False)
    return tf.cast(tf.ensure_shape(pixels, (None, *values.shape[1:])), tf.float32)
