import keras
import numpy as np
import pytest


@pytest.fixture
def gradients():
    """Differentiates the sum of a function, on either backend, by its arguments and `weights`."""

    def differentiate(function, *arguments, weights=()):
        def total(values):
            with keras.StatelessScope(list(zip(weights, values[len(arguments) :], strict=True))):
                return keras.ops.sum(function(*values[: len(arguments)]))

        values = [keras.ops.convert_to_tensor(np.float32(v)) for v in (*arguments, *weights)]
        if keras.backend.backend() == "jax":
            import jax

            return [*map(np.asarray, jax.grad(total)(values))]
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(values)
            found = total(values)
        by_value = tape.gradient(found, values, unconnected_gradients="zero")
        return [tf.convert_to_tensor(gradient).numpy() for gradient in by_value]

    return differentiate
