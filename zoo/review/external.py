"""`clinzoo.evaluate`: finished runs on other data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clinzoo.comparators.choice import Kind, chosen_comparators
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.description import flow_table, variable_table
from clinzoo.datasets.expert import with_simulated_expert
from clinzoo.datasets.logged import collected_warnings
from clinzoo.datasets.names import name_key
from clinzoo.datasets.registry import Data
from clinzoo.datasets.splits import check_labels
from clinzoo.evaluation.comparison import Answers
from clinzoo.evaluation.independence import check_independence
from clinzoo.evaluation.opinions import measured
from clinzoo.evaluation.shift import profile_table, shift_table
from clinzoo.registry import HEADS
from clinzoo.report.provenance import change_of, overlap_warnings, shown_warnings
from clinzoo.runs.doubts import counted_doubts
from clinzoo.runs.files import write_files
from clinzoo.runs.folder import check_folder, new_folder, next_folder
from clinzoo.runs.run import FORMAT_VERSION, Run, all_warnings, load_run, source_record
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import log, stage
from clinzoo.runtime.startup import import_tensorflow
from clinzoo.training.comparing import Comparators, Compared
from clinzoo.training.stored_plan import plan_again


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` returns.

    Attributes:
        folder: Where its files are.
        metrics: The first run's figures, under "test".
        shift: Each variable and concept, in the first run's training data and in the new data.
        comparison: Of several runs, their figures and their paired differences to the first.
        comparators: The same for the first run and what `compare` names.
    """

    folder: Path
    metrics: dict[str, Any]
    shift: pd.DataFrame
    comparison: pd.DataFrame | None
    comparators: pd.DataFrame | None = None


def evaluate(
    runs: Run | str | Path | Sequence[Run | str | Path],
    data: Data,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    allow_missing: bool = False,
    compare: Sequence[str] = (),
    train_data: Data | None = None,
    **options: Any,
) -> Evaluation:
    """Scores one or more runs on labelled data, and writes a report. Nothing is fitted to it.

    Args:
        runs: A run, or several to compare. The report is about the first.
        data: A cohort, a DataFrame or a source. Its variables are matched by name.
        out: The folder to write. By default, a fresh numbered one under evaluations/.
        overwrite: Replace a finished evaluation in `out`.
        allow_missing: Count a variable that the data lacks as never measured.
        compare: What to test beside the first run: "trees", "news2", "qsofa", or a column.
        train_data: Where the first run's own data is, if it has moved. Trees are fitted to that.
        **options: How to read a source, where that differs from the training data.
    """
    given = [runs] if isinstance(runs, Run | str | Path) else runs
    loaded = {str(run.folder): run for run in map(load_run, given)}
    if not loaded:
        raise InputError("Name at least one run to evaluate.")
    first, *others = loaded.values()
    folder = Path(out).expanduser() if out else next_folder(first.config["model"], "evaluations")
    for run in loaded.values():
        run.check_outside(folder)
    check_folder(folder, overwrite, "evaluation")
    names = [compare] if isinstance(compare, str) else list(compare)
    _check_comparable(first, others, names)
    with collected_warnings() as warnings:
        as_read = _with_columns(first, data, options, names)
        cohorts = {
            name: _cases(run, as_read if run is first else run.read(data, options), allow_missing)
            for name, run in loaded.items()
        }
        cohort = next(iter(cohorts.values()))
        comparators = _comparators(first, chosen_comparators(names, as_read), train_data)
        doubts = counted_doubts(cohort, first.schema, first.used)
        for run in others:
            for warning in overlap_warnings(_independence(run, cohorts[str(run.folder)])):
                log.warning("%s: %s", run.folder.name, warning)
    earlier = [f"In training: {text}" for text in shown_warnings(first.config, first.schema)]
    checks: dict[str, Any] = {
        "independence": _independence(first, cohort),
        "warnings": all_warnings([*warnings, *earlier], cohort),
    }
    for warning in overlap_warnings(checks["independence"]):
        log.warning("%s", warning)
    with new_folder(folder, overwrite, "evaluation") as draft:
        import_tensorflow()
        from clinzoo.inputs import apply
        from clinzoo.runs.predictions import answers

        with stage("Scoring"):
            models = {
                n: answers(apply(r.model, cohorts[n]), r.head, cohorts[n])
                for n, r in loaded.items()
            }
            tested = next(iter(models.values()))
            compared = comparators.beside(tested, as_read)
            if others:
                compared.tables["comparison"] = first.head.compare(models)
            files = _files(first, tested, compared, [*loaded], checks)
        files["predictions"]["warning"] = doubts
        write_files(draft, files)
    tables = files.get("comparison"), files.get("comparators")
    return Evaluation(folder, files["metrics"], files["shift"], *tables)


def _check_comparable(first: Run, others: Sequence[Run], names: Sequence[str]) -> None:
    if any(run.schema.rolling != first.schema.rolling for run in others):
        raise InputError("Some of these runs are rolling, and some are not. Evaluate each alone.")
    if names and first.config["head"] != "risk":
        raise InputError(
            f"--compare is for a risk model, and {first.folder} is none. Leave it out."
        )


def _with_columns(run: Run, data: Data, options: Mapping[str, Any], names: Sequence[str]) -> Cohort:
    """Reads the data like the run's own, and also those of these columns that the run has not."""
    cohort, keys = run.read(data, options), set(map(name_key, names))
    series, static = (
        [name for name in cohort.origin.unread.get(kind, ()) if name_key(name) in keys]
        for kind in ("series", "static")
    )
    if isinstance(data, Cohort) or not (series or static):
        return cohort
    schema = replace(
        run.schema,
        variables=[*run.schema.variables, *series],
        static_names=[*run.schema.static_names, *static],
    )
    used = run.used and {*run.used, *series, *static}
    return schema.read(data, options, run.config["data"]["options"], used)


def _comparators(run: Run, kinds: Mapping[str, Kind], train_data: Data | None) -> Comparators:
    """The comparators, with the clock and the thresholds that the run has stored."""
    plan = plan_again(run, train_data, flag="--train-data") if "trees" in kinds.values() else None
    records = run.config.get("comparators", {})
    thresholds = {name: record["threshold"] for name, record in records.items()}
    settings = run.architecture.completed(run.settings)
    return Comparators(kinds, settings, plan, run.tables("clock").get("clock"), thresholds)


def _cases(run: Run, as_read: Cohort, allow_missing: bool) -> Cohort:
    cohort = run.align(as_read, allow_missing)
    check_labels(cohort)
    if run.settings.simulate_expert and cohort.expert is None:
        cohort = with_simulated_expert(cohort, cohort, run.settings.expert_accuracy)
    if HEADS[run.config["head"]].raters and np.isnan(measured(cohort, run.settings.measure)).all():
        raise InputError(f"{cohort.origin.source} has no case with two raters. Add their grades.")
    return cohort


def _independence(run: Run, cohort: Cohort) -> dict[str, Any]:
    check = check_independence(run.fitted_cases(), cohort)
    if change_of(run.config) == "edited":
        own_test = check_independence(run.table("split").query("split == 'test'"), cohort)
        check["seen_by_editor"] = own_test["same_cases"] > 0
    return check


def _files(
    run: Run,
    tested: Answers,
    compared: Compared,
    names: list[str],
    checks: dict[str, Any],
) -> dict[str, Any]:
    from clinzoo.report.page import make_report
    from clinzoo.runs.predictions import prediction_table

    cohort, outputs, _ = tested
    head, own = run.head, run.tables("concepts")
    metrics = {"test": head.metrics(outputs, cohort, own.get("concepts"))}
    profile = profile_table(cohort, outputs.get("concepts"), run.concept_names)
    tables = {
        **head.tables(outputs, cohort),
        "predictions": prediction_table(outputs, head, cohort),
        "flow": flow_table(cohort.origin),
        "variables": variable_table(cohort),
        "shift": shift_table(run.table("profile"), profile),
        **compared.tables,
    }
    config = (
        run.config
        | checks
        | {
            "test_data": source_record(cohort),
            "comparators": compared.records,
            "simulated_expert": cohort.origin.simulated_expert,
            "settings": run.config["settings"] | {"report_cases": 0},
        }
    )
    page, further = make_report(config, run.schema, metrics, tables | own, tested)
    record = {
        "format_version": FORMAT_VERSION,
        "runs": names,
        "data": config["test_data"],
        "comparators": compared.records,
        **checks,
    }
    return {**tables, **further, "report": page, "metrics": metrics, "evaluation": record}
