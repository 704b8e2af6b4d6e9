"""Training a model, scoring it, and filling a run folder with the results."""

import platform
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import keras
import pandas as pd
import tensorflow as tf

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.description import flow_table, variable_table
from clinzoo.datasets.progress import stage
from clinzoo.evaluation.comparison import compare
from clinzoo.evaluation.shift import profile_table, shift_table
from clinzoo.inputs import apply
from clinzoo.report.page import make_report
from clinzoo.runs.export import export
from clinzoo.runs.files import write_files
from clinzoo.runs.folder import CHECKPOINTS
from clinzoo.runs.predictions import answers, prediction_table
from clinzoo.runs.run import ASSETS, FORMAT_VERSION, Run
from clinzoo.training.board import Board
from clinzoo.training.fitting import Fitted, fit
from clinzoo.training.plan import Plan

_LIBRARIES = (
    "clinzoo",
    "keras",
    "tensorflow",
    "numpy",
    "pandas",
    "scipy",
    "scikit-learn",
    "duckdb",
)
# How TensorFlow says that the disk is full, a file is too large, or the folder is closed.
_NO_ROOM = (
    tf.errors.ResourceExhaustedError,
    tf.errors.OutOfRangeError,
    tf.errors.PermissionDeniedError,
)


class Parent(NamedTuple):
    """The run that a new one is made from, what was changed, and how the new model is fitted."""

    run: Run
    edits: Sequence[str]
    fit: Callable[[Plan, Board], Fitted]


def write_run(plan: Plan, folder: Path, parent: Parent | None = None) -> None:
    """Carries out the plan. config.json is written last."""
    try:
        with closing(Board(folder / "logs")) as board:
            fitted = parent.fit(plan, board) if parent else fit(plan, board, folder / CHECKPOINTS)
            _write(plan, fitted, board, folder, parent)
    except _NO_ROOM as error:
        if folder.name not in error.message:  # such as a device out of memory
            raise
        cause = error.message.splitlines()[0].rpartition("; ")[2]
        raise OSError(f"{folder} could not be written ({cause})") from None


def _write(plan: Plan, fitted: Fitted, board: Board, folder: Path, parent: Parent | None) -> None:
    splits, test = plan.splits.named(), plan.splits.test
    with stage("Scoring"):
        outputs = {name: apply(fitted.model, cohort) for name, cohort in splits.items()}
        metrics = {name: fitted.score(outputs[name], cohort) for name, cohort in splits.items()}
        metrics["validation"] = fitted.validation or metrics["validation"]
        tested = answers(outputs["test"], fitted.head, test)
        terms = fitted.tables.get("concepts")
        names = [] if terms is None else [*terms["concept"].unique()]
        profiles = [
            profile_table(splits[n], outputs[n].get("concepts"), names) for n in ("train", "test")
        ]
        tables = {
            **fitted.tables,
            **fitted.head.tables(outputs["test"], test),
            "predictions": prediction_table(outputs["test"], fitted.head, test),
            "split": pd.concat(pd.DataFrame({"id": c.ids, "split": n}) for n, c in splits.items()),
            "flow": flow_table(plan.data.origin),
            "variables": variable_table(plan.data),
            "profile": profiles[0],
            "shift": shift_table(*profiles),
        }
        if parent:
            before = answers(apply(parent.run.model, test), fitted.head, test)
            tables["comparison"] = compare({"before": before, "after": tested}, plan.settings.seed)
    board.finish(asdict(plan.architecture) | plan.settings_in_use(), metrics, tables)
    if test.images is not None and "uncertainty" in outputs["test"]:
        board.show_extremes(test.images, outputs["test"]["uncertainty"])

    config = _config(plan, parent) | {"operating_point": fitted.operating_point}
    with stage("Saving"):
        page, further = make_report(config, plan.schema, metrics, tables, tested)
        fitted.model.save(folder / "model.keras")
        export(fitted.model, folder / "saved_model")
        if terms is not None:
            (folder / ASSETS).mkdir()
            write_files(folder / ASSETS, {"concepts": terms})
        records = {"schema": asdict(plan.schema), "metrics": metrics, "config": config}
        write_files(folder, {**tables, **further, "report": page, **records})


def source_record(cohort: Cohort) -> dict[str, Any]:
    """Returns what config.json says of some data."""
    return {**asdict(cohort.origin), "cases": len(cohort), "fingerprint": cohort.fingerprint()}


def _config(plan: Plan, parent: Parent | None) -> dict[str, Any]:
    libraries = {name: version(name) for name in _LIBRARIES}
    return {
        "format_version": FORMAT_VERSION,
        **asdict(plan.architecture),
        "seed": plan.settings.seed,
        "settings": asdict(plan.settings),
        "simulated_expert": plan.splits.train.origin.simulated_expert,
        "data": source_record(plan.data),
        "test_data": None if plan.test_data is None else source_record(plan.test_data),
        "parent": parent and {"run": str(parent.run.folder), "edits": list(parent.edits)},
        "versions": {
            "python": platform.python_version(),
            **libraries,
            "backend": keras.backend.backend(),
        },
    }
