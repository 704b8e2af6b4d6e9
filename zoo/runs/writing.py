"""Training a model, scoring it, and filling a run folder with the results."""

import json
import platform
from contextlib import closing
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.description import flow_table, variable_table
from clinzoo.datasets.progress import stage
from clinzoo.inputs import apply
from clinzoo.report.page import render_page
from clinzoo.runs.csv_files import write_csv
from clinzoo.runs.export import export
from clinzoo.runs.predictions import prediction_table
from clinzoo.runs.run import FORMAT_VERSION
from clinzoo.training.board import Board
from clinzoo.training.fitting import fit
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


def write_run(plan: Plan, folder: Path) -> None:
    """Carries out the plan. config.json is written last."""
    splits = plan.splits.named()
    with closing(Board(folder / "logs")) as board:
        fitted = fit(plan, board)
        with stage("Scoring"):
            outputs = {name: apply(fitted.model, cohort) for name, cohort in splits.items()}
            metrics = {name: fitted.head.score(outputs[name], c) for name, c in splits.items()}
            tables = fitted.tables | fitted.head.tables(outputs["test"], splits["test"])
        board.finish(asdict(plan.architecture) | plan.settings_in_use(), metrics, tables)
        if plan.splits.test.images is not None and "uncertainty" in outputs["test"]:
            board.show_extremes(plan.splits.test.images, outputs["test"]["uncertainty"])

    config = _config(plan) | {"operating_point": fitted.operating_point}
    members = [pd.DataFrame({"id": c.ids, "split": name}) for name, c in splits.items()]
    tables |= {
        "predictions": prediction_table(outputs["test"], fitted.head, splits["test"]),
        "split": pd.concat(members),
        "flow": flow_table(plan.data.origin),
        "variables": variable_table(plan.data),
    }
    with stage("Saving"):
        outcomes = fitted.head.outcomes(outputs["test"], splits["test"])
        page = render_page(config, metrics, tables | {"outcomes": outcomes})
        for stem, table in tables.items():
            write_csv(table, folder / f"{stem}.csv")
        fitted.model.save(folder / "model.keras")
        export(fitted.model, folder / "saved_model")
        (folder / "report.html").write_text(page, "utf-8")
        for stem, content in (
            ("schema", asdict(plan.schema)),
            ("metrics", metrics),
            ("config", config),
        ):
            text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
            (folder / f"{stem}.json").write_text(text + "\n", "utf-8")


def _config(plan: Plan) -> dict[str, Any]:
    def record(cohort: Cohort) -> dict[str, Any]:
        return {**asdict(cohort.origin), "cases": len(cohort), "fingerprint": cohort.fingerprint()}

    return {
        "format_version": FORMAT_VERSION,
        **asdict(plan.architecture),
        "seed": plan.settings.seed,
        "settings": asdict(plan.settings),
        "simulated_expert": plan.splits.train.origin.simulated_expert,
        "data": record(plan.data),
        "test_data": None if plan.test_data is None else record(plan.test_data),
        "versions": {"python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}},
    }
