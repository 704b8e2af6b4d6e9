"""Finding a run's data again. A run holds none, only where it was and its fingerprint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.registry import NOT_INHERITED, SOURCES, Data, Source
from clinzoo.datasets.splits import Splits
from clinzoo.runs.run import Run
from clinzoo.runtime import errors
from clinzoo.runtime.errors import InputError
from clinzoo.training.plan import Plan, with_simulated_answers


def found_again(
    run: Run, key: str, moved_to: Data | None = None, flag: str | None = None
) -> Cohort:
    """Returns the very cohort that config.json records under "data" or "test_data"."""
    record, cure = run.config[key], f"Say where it is now with {flag or errors.flag(key)}"
    if moved_to is None:
        name, location = record["source"].partition(":")[0].lower(), record["location"]
        if (location and not Path(location).exists()) or not (location or name in SOURCES):
            raise InputError(
                f"The run's data, {location or record['source']}, is not there. {cure}."
            )
        moved_to = f"{name}:{location or ''}" if name in SOURCES else location
    cohort = moved_to if isinstance(moved_to, Cohort) else _read(moved_to, record["options"])
    if cohort.fingerprint() != record["fingerprint"]:  # the run may have had a part of it
        cohort = cohort.take(np.isin(cohort.ids, run.table("split")["id"].to_numpy(str)))
    if cohort.fingerprint() != record["fingerprint"]:
        raise InputError(
            f"{cohort.origin.source} is not the data that the run had, or has changed. {cure}."
        )
    return cohort


def _read(source: pd.DataFrame | str | Path, options: Mapping[str, Any]) -> Cohort:
    parsed = Source.parse(source.removesuffix(":") if isinstance(source, str) else source)
    exact = {k: options[k] for k in NOT_INHERITED if k in options and k in parsed.defaults}
    return parsed.load(exact, like=options)


def plan_again(
    run: Run, data: Data | None = None, test_data: Data | None = None, flag: str | None = None
) -> Plan:
    """Returns the plan that a run was made by, with each case in the split that it was in.

    A command that finds the data by another `flag` than --data needs no separate test data. The
    plan's test split is then empty.
    """
    cohort = found_again(run, "data", data, flag)
    test = None
    if run.config["test_data"]:
        test = cohort.take(slice(0)) if flag else found_again(run, "test_data", test_data)
    parts = {}
    _check_whole(run)
    for name, rows in run.table("split").groupby("split"):
        whole = test if name == "test" and test is not None else cohort
        part = whole.take(np.isin(whole.ids, rows["id"].to_numpy(str)))
        parts[str(name)] = run.schema.align(part, allow_missing=True, quietly=True)
    splits, settings = Splits(**parts), run.architecture.completed(run.settings)
    if settings.simulate_expert:
        splits = with_simulated_answers(splits, settings.expert_accuracy)
    check = run.config.get("split")
    return Plan(run.architecture, settings, cohort, test, splits, run.schema, split_check=check)


def _check_whole(run: Run) -> None:
    """Refuses an older run's split.csv that has lost its last rows."""
    tested = run.table("split").query("split == 'test'")
    if len(tested) != run.predictions["id"].nunique():
        raise InputError(
            f"The run in {run.folder} is damaged (split.csv is cut off). Copy it again."
        )
