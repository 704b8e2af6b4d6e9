"""Variables that clinicians work out from others, such as the shock index."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from clinzoo.layers.carry_forward import last_known
from clinzoo.layers.tensor import Shape, Tensor

_OPERATIONS = {"ratio": ops.divide, "difference": ops.subtract}


@keras.saving.register_keras_serializable(package="clinzoo")
class DerivedVariables(keras.layers.Layer):
    """Appends one variable for each formula to a series of raw values.

    A formula has one or two `operands`. At each step, an operand is the first of its `columns`
    that was measured, times its `factor`, and held between its `low` and `high`. With two, the
    `operation` is "ratio" or "difference". It is taken wherever the first was measured, with the
    last known value of the second.

    Shapes:
        `[batch, steps, variables]`, NaN where not measured, to
        `[batch, steps, variables + formulas]`.

    Example:
        >>> heart_rate, pressure = {"columns": [0]}, {"columns": [1]}
        >>> layer = DerivedVariables([{"operation": "ratio", "operands": [heart_rate, pressure]}])
        >>> series = np.array([[[60.0, 120.0], [90.0, np.nan]]])
        >>> ops.convert_to_numpy(layer(series))[0, :, 2].tolist()
        [0.5, 0.75]
    """

    def __init__(self, formulas: Sequence[Mapping[str, Any]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for formula in formulas:
            if len(formula["operands"]) != (2 if formula.get("operation") in _OPERATIONS else 1):
                raise ValueError(
                    f"A formula has one operand, or two and an operation of {list(_OPERATIONS)}. "
                    f"Received: {formula}"
                )
        self.formulas = [dict(formula) for formula in formulas]

    def call(self, series: Tensor) -> Tensor:
        results = []
        for formula in self.formulas:
            result, *others = (_operand(series, operand) for operand in formula["operands"])
            if others:
                result = _OPERATIONS[formula["operation"]](result, last_known(others[0]))
            results.append(result[..., None])
        return ops.concatenate([series, *results], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return *input_shape[:-1], (input_shape[-1] or 0) + len(self.formulas)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "formulas": [dict(formula) for formula in self.formulas]}


def _operand(series: Tensor, operand: Mapping[str, Any]) -> Tensor:
    values, *fallbacks = (series[..., column] for column in operand["columns"])
    for fallback in fallbacks:
        values = ops.where(ops.isnan(values), fallback, values)
    values = values * operand.get("factor", 1.0)
    # Backends differ in what clip makes of NaN.
    held = ops.clip(values, operand.get("low", -np.inf), operand.get("high", np.inf))
    return ops.where(ops.isnan(values), np.nan, held)
