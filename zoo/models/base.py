"""What the zoo's models share: named outputs, a loss of their own, and saving."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import keras
from keras import ops

from clinzoo.datasets.cohort import Cohort
from clinzoo.inputs import CONTEXT
from clinzoo.layers import RegularizerSum
from clinzoo.layers.tensor import Tensor
from clinzoo.settings.training import DescentSettings

Tensors = Mapping[str, Tensor]


class Monitor(NamedTuple):
    """A metric, with the names of its target, its output, and any target that weighs the cases."""

    metric: keras.metrics.Metric
    target: str
    output: str
    weight: str | None = None


class ZooModel(keras.Model):
    """A head on an encoder, as a functional model from raw inputs to a dict of outputs.

    An encoder is any Keras model that gives `[batch, features]`, or a dict with that under
    "encoding". `fit` takes `Cohort.dataset()`, or inputs and labels as arrays. It minimises the
    head's loss plus every regularizer of every layer, and logs each part. "data_loss" is the
    head's loss alone.

    `compile` keeps that loss unless you give another. A loss or a metric of your own compares the
    labels with the `main_output`, or as a dict with the outputs that it names.

    Attributes:
        main_output: The output that answers the model's question.
        served: The head's outputs that a deployed model keeps. The others are for training.
        first_layers: The names of the head's layers that may read the encoding.
    """

    main_output: ClassVar[str]
    served: ClassVar[tuple[str, ...]]
    first_layers: ClassVar[tuple[str, ...]]

    def __init__(
        self, encoder: keras.Model, outputs: Tensors, arguments: Mapping[str, Any], **kwargs: Any
    ) -> None:
        """`outputs` are the head's, and `arguments` are those that would make that head again."""
        encoded = outputs_of(encoder)
        super().__init__(encoder.input, {**encoded, **outputs}, **kwargs)
        self._encoder_outputs = tuple(encoded)
        self._arguments = dict(arguments)
        self._monitors = self.monitors()
        names = ("data_loss", *self.loss_names(), *self._penalty_names())
        self._trackers = {name: keras.metrics.Mean(name=name) for name in names}
        self.compile()

    @classmethod
    def arguments_for(cls, train: Cohort, settings: Any) -> dict[str, Any]:
        """Returns the head's arguments for some training data and its settings."""
        raise NotImplementedError

    def loss_names(self) -> tuple[str, ...]:
        return ("cross_entropy",)

    def prepare(self, targets: Tensors) -> Tensors:
        """Returns the targets with what the head derives from them."""
        return targets

    def case_losses(self, targets: Tensors, outputs: Tensors) -> dict[str, Tensor]:
        """Returns each part of the head's loss, for each case."""
        raise NotImplementedError

    def monitors(self) -> list[Monitor]:
        """Returns new metrics to follow in training."""
        accuracy = keras.metrics.SparseCategoricalAccuracy(name="accuracy")
        return [Monitor(accuracy, "label", "probabilities")]

    def calibrate(self, cohort: Cohort) -> Any:
        """Makes its probabilities match the rates of cases that it was not trained on."""
        return

    def get_encoder(self) -> keras.Model:
        """Returns the encoder, which shares its layers with this model."""
        outputs = {name: self.output[name] for name in self._encoder_outputs}
        return keras.Model(self.input, outputs, name="encoder")

    def for_serving(self) -> keras.Model:
        """Returns a plain Keras model of the same layers, without the outputs for training."""
        kept = {*self.served, *self._encoder_outputs} - {"encoding", CONTEXT}
        outputs = {name: tensor for name, tensor in self.output.items() if name in kept}
        return keras.Model(self.input, outputs, name=self.name)

    def on(self, encoder: keras.Model) -> Self:
        """Returns a copy of the head on another encoder."""
        model = type(self)(encoder, **self._arguments, name=self.name)
        model.copy_head(self)
        return model

    def copy_head(self, other: keras.Model) -> None:
        """Takes the weights of another model's layers that are named like those of this head."""
        theirs = {layer.name: layer for layer in other.layers}
        encoder = {id(layer) for layer in self.get_encoder().layers}
        for layer in self.layers:
            if layer.weights and id(layer) not in encoder and layer.name in theirs:
                layer.set_weights(theirs[layer.name].get_weights())
                layer.trainable = theirs[layer.name].trainable

    def compile(
        self,
        optimizer: Any = None,
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        **kwargs: Any,
    ) -> None:
        def by_output(given: Any) -> Any:
            return given if isinstance(given, Mapping | None) else {self.main_output: given}

        loss, metrics, weighted_metrics = map(by_output, (loss, metrics, weighted_metrics))
        self._loss_outputs = tuple(loss or ())
        self._metric_outputs = tuple({**(metrics or {}), **(weighted_metrics or {})})
        optimizer = optimizer or keras.optimizers.Adam(DescentSettings.learning_rate)
        super().compile(optimizer, loss, loss_weights, metrics, weighted_metrics, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_variables)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        targets, penalty = self._targets(y), sum(map(ops.sum, self.losses), ops.zeros(()))
        if self._loss_outputs:
            compared = _compared(targets, y_pred, self._loss_outputs)
            parts = {}
            data_loss = super().compute_loss(x, *compared, sample_weight, training) - penalty
        else:
            weight = 1.0 if sample_weight is None else ops.cast(ops.ravel(sample_weight), "float32")
            losses = self.case_losses(targets, y_pred)
            parts = {name: ops.mean(weight * loss) for name, loss in losses.items()}
            data_loss = sum(parts.values())
        cases = ops.shape(y_pred["encoding"])[0]
        logged = {"data_loss": data_loss, **parts, **self._penalties(penalty)}
        for name in logged.keys() & self._trackers.keys():
            self._trackers[name].update_state(logged[name], sample_weight=cases)
        return data_loss + penalty

    def compute_metrics(
        self, x: Any, y: Any, y_pred: Tensors, sample_weight: Tensor = None
    ) -> dict[str, Tensor]:
        targets = self._targets(y)
        for metric, target, output, weight in self._monitors:
            metric.update_state(targets[target], y_pred[output], weight and targets[weight])
        compared = _compared(targets, y_pred, self._metric_outputs)
        return super().compute_metrics(x, *compared, sample_weight)

    def _targets(self, y: Any) -> Tensors:
        targets = dict(y) if isinstance(y, Mapping) else {"label": y}
        if "label" not in targets:
            raise ValueError(f'Expected labels, or a dict with "label". Received: {list(targets)}')
        targets = {name: ops.cast(target, "float32") for name, target in targets.items()}
        label = targets["label"]
        if len(label.shape) > 1 and label.shape[1] != 1:
            raise ValueError(f"Expected one class number a case. Received labels of {label.shape}")
        return self.prepare(targets | {"label": ops.ravel(label)})

    def _penalty_names(self) -> list[str]:
        has_activity = any(layer.activity_regularizer for layer in self.layers)
        return [*self._weight_penalties(), *["activity"] * has_activity]

    def _penalties(self, total: Tensor) -> dict[str, Tensor]:
        """Takes the sum of `losses` apart, for the logs."""
        parts = self._weight_penalties()
        return parts | {"activity": total - sum(parts.values())}

    def _weight_penalties(self) -> dict[str, Tensor]:
        totals: dict[str, Tensor] = {}
        for weight in self.trainable_weights:
            if isinstance(weight.regularizer, RegularizerSum):
                parts = weight.regularizer.parts(weight)
            elif weight.regularizer:
                parts = {type(weight.regularizer).__name__.lower(): weight.regularizer(weight)}
            else:
                continue
            for name, part in parts.items():
                totals[name] = totals.get(name, 0.0) + part
        return totals

    def get_config(self) -> dict[str, Any]:
        config = {"encoder": self.get_encoder(), **self._arguments, "name": self.name}
        return {name: keras.saving.serialize_keras_object(value) for name, value in config.items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{k: keras.saving.deserialize_keras_object(v) for k, v in config.items()})


def outputs_of(encoder: keras.Model) -> dict[str, Tensor]:
    """Returns an encoder's outputs by name."""
    outputs = encoder.output
    return dict(outputs) if isinstance(outputs, Mapping) else {"encoding": outputs}


def scale_layer(dense: keras.layers.Dense, slope: float, intercept: float = 0.0) -> None:
    """Folds `slope · output + intercept` into a layer's weights."""
    kernel, bias = dense.get_weights()
    dense.set_weights([slope * kernel, slope * bias + intercept])


def _compared(targets: Tensors, outputs: Tensors, names: tuple[str, ...]) -> tuple[Any, Any]:
    """Pairs each named output with the target of that name, or else with the labels."""
    truths = {name: targets.get(name, targets["label"]) for name in names}
    return truths, {name: outputs[name] for name in names}
