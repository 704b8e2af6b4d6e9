"""Arrays to tf.data batches."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]


def batches(inputs: Arrays, targets: Arrays, size: int, seed: int | None = None) -> tf.data.Dataset:
    """Returns (inputs, targets) batches: in order, or with a seed shuffled anew each epoch."""
    dataset = tf.data.Dataset.from_tensor_slices((dict(inputs), dict(targets)))
    if seed is not None:
        dataset = dataset.shuffle(dataset.cardinality(), seed=seed)
    return dataset.batch(size).prefetch(1)
