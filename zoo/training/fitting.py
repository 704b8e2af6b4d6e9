"""From training data to a final, calibrated model. The test split plays no part."""

from dataclasses import dataclass
from typing import Any

import keras
import pandas as pd
from threadpoolctl import threadpool_limits

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.progress import stage
from clinzoo.encoders.base import Encoder
from clinzoo.encoders.frozen import Frozen
from clinzoo.heads.base import Head
from clinzoo.inputs import apply
from clinzoo.registry import ENCODERS, HEADS
from clinzoo.training.board import Board
from clinzoo.training.descent import descend
from clinzoo.training.plan import Plan


@dataclass(frozen=True)
class Fitted:
    """The model to save, its head, the tables that describe it, and what it promises."""

    model: keras.Model
    head: Head
    tables: dict[str, pd.DataFrame]
    operating_point: dict[str, Any] | None


def fit(plan: Plan, board: Board | None = None) -> Fitted:
    """Trains the encoder and the head together, or where they cannot be, one after the other.

    Terms are selected for their worth to a plain classifier, and EM needs a fixed encoding. In
    both cases the encoder is finished under a plain head first. A head may also ask for that.
    """
    architecture, settings, schema = plan.architecture, plan.settings, plan.schema
    train, validation, calibration = (
        plan.splits.train,
        plan.splits.validation,
        plan.splits.calibration,
    )
    keras.utils.set_random_seed(settings.seed)
    encoder: Encoder = ENCODERS[architecture.encoder](schema, settings)
    head: Head = HEADS[architecture.head](schema, settings)
    plain = "risk" if len(schema.class_names) == 2 else "classes"
    needs_plain = architecture.head != plain and (encoder.selects_terms or head.solves_itself)
    first: Head = HEADS[plain](schema, settings) if needs_plain else head.forerunner() or head
    in_stages = first is not head

    encoder.build(train)
    network = _join(encoder, first, train)
    name = f"the {architecture.encoder} encoder" if in_stages else architecture.model
    tables = {"history": descend(name, network, encoder, first, train, validation, board)}
    if encoder.selects_terms and first.readout:
        readout = encoder.finalize(first.readout, train, validation)
        network = _join(encoder, first, train)
        first.readout = readout
    first.calibrate(apply(network, validation), validation)

    if in_stages:
        frozen = Frozen(encoder)
        frozen.build(train)
        network = _join(frozen, head, train)
        head.adopt(first)
        if head.solves_itself:
            with stage(f"Fitting {architecture.model}"), threadpool_limits(1):
                history = head.solve(apply(encoder.network, train)["encoding"], train)
        else:
            history = descend(architecture.model, network, frozen, head, train, validation, board)
        head.calibrate(apply(network, validation), validation)
        tables = {"encoder_history": tables["history"], "history": history}

    point = None
    if calibration is not None:
        point = head.operate(apply(network, validation), apply(network, calibration), calibration)
    served = {
        k: v for k, v in network.output.items() if k in (*head.served, *encoder.network.output)
    }
    model = keras.Model(network.input, served, name=architecture.model)
    return Fitted(model, head, encoder.tables(head.readout) | tables, point)


def _join(encoder: Encoder, head: Head, train: Cohort) -> keras.Model:
    """Puts a new head on the encoder's network."""
    outputs = dict(encoder.network.output)
    return keras.Model(encoder.network.input, head.build(outputs.pop("encoding"), train) | outputs)
