"""`clinzoo.evaluate`: finished runs on other data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.description import flow_table, variable_table
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.expert import with_simulated_expert
from clinzoo.datasets.progress import log, stage
from clinzoo.datasets.splits import check_labels
from clinzoo.datasets.startup import import_tensorflow
from clinzoo.evaluation.comparison import Answers, compare
from clinzoo.evaluation.opinions import measured
from clinzoo.evaluation.shift import profile_table, shift_table
from clinzoo.registry import HEADS
from clinzoo.runs.files import write_files
from clinzoo.runs.folder import check_folder, new_folder, next_folder
from clinzoo.runs.run import FORMAT_VERSION, Run, load_run
from clinzoo.training.plan import Data


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` returns.

    Attributes:
        folder: Where its files are.
        metrics: The first run's figures, under "test".
        shift: Each variable and concept, in the first run's training data and in the new data.
        comparison: Of several runs, their figures and their paired differences to the first.
    """

    folder: Path
    metrics: dict[str, Any]
    shift: pd.DataFrame
    comparison: pd.DataFrame | None


def evaluate(
    runs: Run | str | Path | Sequence[Run | str | Path],
    data: Data,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    allow_missing: bool = False,
    **options: Any,
) -> Evaluation:
    """Scores one or more runs on labelled data, and writes a report. Nothing is fitted.

    Args:
        runs: A run, or several to compare. The report is about the first.
        data: A cohort or a source. Its variables are matched by name.
        out: The folder to write. By default, a fresh numbered one under evaluations/.
        overwrite: Replace a finished evaluation in `out`.
        allow_missing: Count a variable that the data lacks as never measured.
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
    cohorts = {name: _cases(run, data, allow_missing, options) for name, run in loaded.items()}
    with new_folder(folder, overwrite, "evaluation") as draft:
        import_tensorflow()
        from clinzoo.inputs import apply
        from clinzoo.runs.predictions import answers

        with stage("Scoring"):
            models = {
                n: answers(apply(r.model, cohorts[n]), r.head, cohorts[n])
                for n, r in loaded.items()
            }
            comparison = compare(models, first.settings.seed) if others else None
            files = _files(first, next(iter(models.values())), comparison, [*loaded])
        write_files(draft, files)
    return Evaluation(folder, files["metrics"], files["shift"], comparison)


def _cases(run: Run, data: Data, allow_missing: bool, options: Mapping[str, Any]) -> Cohort:
    cohort = run.schema.align(run.read(data, options), allow_missing)
    check_labels(cohort)
    if run.settings.simulate_expert and cohort.expert is None:
        cohort = with_simulated_expert(cohort, cohort, run.settings.expert_accuracy)
    if HEADS[run.config["head"]].raters and np.isnan(measured(cohort, run.settings.measure)).all():
        raise InputError(f"{cohort.origin.source} has no case with two raters. Add their grades.")
    seen = np.isin(cohort.ids, run.table("split").query("split != 'test'")["id"].to_numpy(str))
    if seen.any():
        log.warning(
            "%s was fitted to cases with %d of these %d ids. If they are the same cases, the "
            "figures are too good.",
            *(run.folder, seen.sum(), len(cohort)),
        )
    return cohort


def _files(
    run: Run, tested: Answers, comparison: pd.DataFrame | None, names: list[str]
) -> dict[str, Any]:
    from clinzoo.report.page import make_report
    from clinzoo.runs.predictions import prediction_table
    from clinzoo.runs.writing import source_record
    from clinzoo.training.fitting import Fitted

    cohort, outputs, _ = tested
    head, own = run.head, run.tables("concepts")
    metrics = {"test": Fitted(run.model, head, own).score(outputs, cohort)}
    profile = profile_table(cohort, outputs.get("concepts"), run.concept_names)
    tables = {
        **head.tables(outputs, cohort),
        "predictions": prediction_table(outputs, head, cohort),
        "flow": flow_table(cohort.origin),
        "variables": variable_table(cohort),
        "shift": shift_table(run.table("profile"), profile),
        **({} if comparison is None else {"comparison": comparison}),
    }
    config = run.config | {
        "test_data": source_record(cohort),
        "simulated_expert": cohort.origin.simulated_expert,
        "settings": run.config["settings"] | {"report_cases": 0},
    }
    page, further = make_report(config, run.schema, metrics, tables | own, tested)
    record = {"format_version": FORMAT_VERSION, "runs": names, "data": config["test_data"]}
    return {**tables, **further, "report": page, "metrics": metrics, "evaluation": record}
