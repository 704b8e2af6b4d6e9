"""Filling a run's folder."""

from dataclasses import asdict
from pathlib import Path

from clinzoo.report.page import make_report
from clinzoo.runs.export import export
from clinzoo.runs.files import write_files
from clinzoo.runs.intake import Intake
from clinzoo.runs.run import ASSETS
from clinzoo.runtime.progress import stage
from clinzoo.training.board import Board
from clinzoo.training.results import Results


def write_run(results: Results, folder: Path, board: Board) -> None:
    """Writes the model, its tables and its records, and the last of TensorBoard's logs."""
    plan, tables = results.plan, results.tables
    with stage("Saving"):
        settings = asdict(plan.architecture) | plan.architecture.in_use(plan.settings)
        board.finish(settings, results.metrics, tables)
        board.show_extremes(results.tested)
        results.model.save(folder / "model.keras")
        used = plan.architecture.variables_used(tables.get("concepts"), plan.settings)
        export(results.model, folder / "saved_model", Intake.of(plan.schema, used))
        assets = {"concepts": tables["concepts"]} if "concepts" in tables else {}
        if plan.schema.rolling:
            assets["alert_policy"] = results.config["operating_point"]
        if assets:
            (folder / ASSETS).mkdir()
            write_files(folder / ASSETS, assets)
        records = {"schema": asdict(plan.schema), "metrics": results.metrics}
        write_files(folder, {**tables, **records, "config": results.config})


def write_report(results: Results, folder: Path) -> None:
    """Writes report.html, and the tables behind its plots."""
    page, tables = make_report(
        results.config, results.plan.schema, results.metrics, results.tables, results.tested
    )
    write_files(folder, {**tables, "report": page})
