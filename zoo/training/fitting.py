"""From training data to a final, calibrated model. The test split plays no part."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import pandas as pd
from threadpoolctl import threadpool_limits

from clinzoo.concepts.distinctness import concept_metrics
from clinzoo.concepts.sparse import Readout
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.progress import stage
from clinzoo.encoders.base import Encoder, Step
from clinzoo.encoders.frozen import Frozen
from clinzoo.heads.base import Arrays, Head
from clinzoo.inputs import apply
from clinzoo.registry import ENCODERS, HEADS
from clinzoo.training.board import Board
from clinzoo.training.descent import Descent
from clinzoo.training.plan import Plan


@dataclass(frozen=True)
class Fitted:
    """The model to save, its parts, the tables that describe it, and what it promises.

    Attributes:
        validation: If the model was fitted to the validation split too, the metrics on that split
            of the model that was fitted without it.
    """

    model: keras.Model
    head: Head
    tables: dict[str, pd.DataFrame]
    operating_point: dict[str, Any] | None = None
    encoder: Encoder | None = None
    validation: dict[str, Any] | None = None

    def score(self, outputs: Arrays, cohort: Cohort) -> dict[str, Any]:
        """Returns the head's metrics, and those of any concepts."""
        metrics = self.head.score(outputs, cohort)
        if "concepts" in self.tables:
            metrics |= concept_metrics(self.tables["concepts"], outputs.get("concepts"))
        return metrics


def fit(
    plan: Plan,
    board: Board | None = None,
    checkpoints: Path | None = None,
    encoder: Encoder | None = None,
    validate: bool = True,
) -> Fitted:
    """Trains the encoder and the head together, or where they cannot be, one after the other.

    Terms are selected for their worth to a plain classifier, and EM needs a fixed encoding. In
    both cases the encoder is finished under a plain head first. A head may also ask for that.

    Args:
        plan: The model and the data.
        board: Where to log.
        checkpoints: A folder in which descent keeps its state, and from which it resumes.
        encoder: Another encoder than the plan's.
        validate: False skips a fit that serves only to score the validation split.
    """
    architecture, settings, schema = plan.architecture, plan.settings, plan.schema
    train, validation = plan.splits.train, plan.splits.validation
    keras.utils.set_random_seed(settings.seed)
    encoder = encoder or ENCODERS[architecture.encoder](schema, settings)
    head: Head = HEADS[architecture.head](schema, settings)
    plain = "risk" if len(schema.class_names) == 2 else "classes"
    needs_plain = architecture.head != plain and (encoder.selects_terms or head.solves_itself)
    first: Head = HEADS[plain](schema, settings) if needs_plain else head.forerunner() or head
    in_stages, validated = first is not head, None

    def descent(name: str, network: keras.Model, encoder: Encoder, head: Head) -> pd.DataFrame:
        checkpoint = checkpoints and checkpoints / f"{name}.npz"
        return Descent(network, encoder, head, train, validation).run(name, board, checkpoint)

    encoder.build(train)
    if encoder.solves_itself:
        again = settings.use_validation and not in_stages
        if validate or not again:
            network = join(encoder, first, train, encoder.solve(train, validation))
        if again:
            if validate:
                trial = Fitted(network, head, encoder.tables(head.readout))
                validated = trial.score(apply(network, validation), validation)
            network = join(encoder, first, train, encoder.solve(plan.development(), None))
        history = pd.DataFrame([{"epoch": n, **s.logs} for n, s in enumerate(encoder.steps, 1)])
        if board:
            board.replay(encoder.steps)
    else:
        network = join(encoder, first, train)
        name = f"the {architecture.encoder} encoder" if in_stages else architecture.model
        history = descent(name, network, encoder, first)
        if encoder.selects_terms and first.readout:
            network = join(
                encoder, first, train, encoder.finalize(first.readout, train, validation)
            )
        first.calibrate(apply(network, validation), validation)
    tables = {"encoder_history" if in_stages else "history": history}

    if in_stages:
        frozen = Frozen(encoder)
        frozen.build(train)
        network = join(frozen, head, train)
        head.adopt(first)
        if head.solves_itself:
            with stage(f"Fitting {architecture.model}"), threadpool_limits(1):
                tables["history"] = head.solve(apply(encoder.network, train)["encoding"], train)
            if board:
                board.replay([Step({"loss": loss}, {}) for loss in tables["history"]["loss"]])
        else:
            tables["history"] = descent(architecture.model, network, frozen, head)
        head.calibrate(apply(network, validation), validation)

    point = None
    if (calibration := plan.splits.calibration) is not None:
        point = head.operate(apply(network, validation), apply(network, calibration), calibration)
    served = {
        k: v for k, v in network.output.items() if k in (*head.served, *encoder.network.output)
    }
    model = keras.Model(network.input, served, name=architecture.model)
    tables = encoder.tables(head.readout) | {k: v for k, v in tables.items() if len(v)}
    return Fitted(model, head, tables, point, encoder, validated)


def join(
    encoder: Encoder, head: Head, train: Cohort, readout: Readout | None = None
) -> keras.Model:
    """Puts a new head on the encoder's network, with any weights that it is to have."""
    outputs = dict(encoder.network.output)
    outputs = head.build(outputs.pop("encoding"), train) | outputs
    if readout:
        head.readout = readout
    return keras.Model(encoder.network.input, outputs)
