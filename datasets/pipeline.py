"""Arrays, and images on disk, to tf.data batches."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from clinzoo.datasets.images import Images

Inputs = Mapping[str, NDArray[Any] | Images]


def batches(inputs: Inputs, targets: Inputs, size: int, seed: int | None = None) -> tf.data.Dataset:
    """Returns (inputs, targets) batches: in order, or with a seed shuffled anew each epoch.

    Only positions are shuffled, and images are read a batch at a time.
    """
    cases = len(next(iter(targets.values())))
    positions = tf.data.Dataset.range(cases)
    if seed is not None:
        positions = positions.shuffle(cases, seed=seed)
    # Nothing here needs tuning, and the tuner's thread holds up the end of every epoch.
    options = tf.data.Options()
    options.autotune.enabled = False
    return (
        positions.batch(size)
        .map(
            lambda rows: tuple({k: _take(v, rows) for k, v in p.items()} for p in (inputs, targets))
        )
        .prefetch(2)
        .with_options(options)
    )


def _take(values: NDArray[Any] | Images, rows: tf.Tensor) -> tf.Tensor:
    if not isinstance(values, Images):
        with tf.init_scope():  # or the array would be copied into the graph
            tensor = tf.convert_to_tensor(values)
        return tf.gather(tensor, rows)
    pixels = tf.numpy_function(lambda at: np.asarray(values[at]), [rows], tf.uint8, stateful=False)
    return tf.cast(tf.ensure_shape(pixels, (None, *values.shape[1:])), tf.float32)
