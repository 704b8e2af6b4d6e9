"""Several experts under a gate that shares each case out among them."""

from collections.abc import Sequence
from typing import Any, Self

import keras
from keras import ops

from clinzoo.layers.seeds import Seeds
from clinzoo.layers.tensor import Shape, Tensor


@keras.saving.register_keras_serializable(package="clinzoo")
class MixtureOfExperts(keras.layers.Layer):
    """Blends its experts' outputs by a softmax gate (Jordan and Jacobs 1994).

        gates  = softmax(features · kernel + bias)
        output = Σ gates_i · expert_i(features)

    Where experts give probabilities, the output is the mixture's likelihood, so the usual
    cross-entropy fits it; so does `clinzoo.fit_em`. An expert may be another `MixtureOfExperts`,
    which makes a hierarchy, or a finished model with `trainable = False`.

    Args:
        experts: Layers or models with outputs of one shape, or a number of new linear experts.
        units: The outputs of a new expert.
        activation: The inverse link of a new expert: "sigmoid", "softmax", or None.
        gating: "soft" blends. "hard" gives each case to the one expert with the largest gate,
            except in training, where it blends so that every expert gets a gradient.
        return_gates: Also return each case's share for each of the `leaves`.
        kernel_regularizer: On the kernels of the gate and of new experts.
        seed: Seeds their first weights.

    Shapes:
        `[batch, features]` to an expert's output, and with `return_gates` also `[batch, leaves]`.

    Example:
        >>> pair = [MixtureOfExperts(2), MixtureOfExperts(3)]
        >>> risk, gates = MixtureOfExperts(pair, return_gates=True)(np.ones((4, 7)))
        >>> tuple(risk.shape), tuple(gates.shape)
        ((4, 1), (4, 5))
    """

    def __init__(
        self,
        experts: int | Sequence[keras.layers.Layer] = 2,
        units: int = 1,
        activation: Any = "sigmoid",
        gating: str = "soft",
        return_gates: bool = False,
        kernel_regularizer: Any = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.seed = seed
        self._seeds = Seeds(seed)
        if isinstance(experts, int):
            experts = [self._dense(units, activation, f"expert_{i + 1}") for i in range(experts)]
        if not experts or gating not in ("soft", "hard"):
            raise ValueError(
                'Expected at least one expert, and the gating "soft" or "hard". '
                f"Received: {len(experts)} and {gating!r}"
            )
        self.experts = list(experts)
        self.gating = gating
        self.return_gates = return_gates

    def build(self, input_shape: Shape) -> None:
        self.gate = self._dense(len(self.experts), "softmax", "gate")
        self.gate.build(input_shape)
        for expert in self.experts:
            if not expert.built:
                expert.build(input_shape)

    def _dense(self, units: int, activation: Any, name: str) -> keras.layers.Dense:
        shared = {"kernel_regularizer": self.kernel_regularizer, "dtype": self.dtype_policy}
        return self._seeds.dense(units, activation, name=name, **shared)

    def call(self, features: Tensor, training: bool = False) -> Tensor:
        gates = self.gates(features, training)
        output = 0.0
        for expert, share in zip(self.leaves(), ops.unstack(gates, axis=1), strict=True):
            # A frozen expert also keeps its dropout off and its batch statistics.
            answer = expert(features, training=training and expert.trainable)
            output += answer * ops.reshape(share, (-1, *[1] * (len(answer.shape) - 1)))
        return (output, gates) if self.return_gates else output

    def leaves(self) -> list[keras.layers.Layer]:
        """Returns the experts that are no mixtures themselves, depth first."""
        nested = [e.leaves() if isinstance(e, MixtureOfExperts) else [e] for e in self.experts]
        return [leaf for leaves in nested for leaf in leaves]

    def gates(self, features: Tensor, training: bool = False) -> Tensor:
        """Returns each case's share for each of the `leaves`, `[batch, leaves]`. Rows sum to 1."""
        gates = self.gate(features)
        if self.gating == "hard" and not training:
            gates = ops.one_hot(ops.argmax(gates, axis=-1), len(self.experts), dtype=gates.dtype)
        shares = [
            gates[:, i, None]
            * (e.gates(features, training) if isinstance(e, MixtureOfExperts) else 1)
            for i, e in enumerate(self.experts)
        ]
        return ops.concatenate(shares, axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Any:
        shape = self.leaves()[0].compute_output_shape(input_shape)
        return (shape, (input_shape[0], len(self.leaves()))) if self.return_gates else shape

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "experts": [keras.layers.serialize(expert) for expert in self.experts],
            "gating": self.gating,
            "return_gates": self.return_gates,
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "seed": self.seed,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        others = {key: value for key, value in config.items() if key != "experts"}
        return cls([keras.layers.deserialize(expert) for expert in config["experts"]], **others)
