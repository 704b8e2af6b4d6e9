"""Finding a run's data again. A run holds none, only where it was and its fingerprint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from clinzoo.datasets import errors
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.expert import with_simulated_expert
from clinzoo.datasets.registry import NOT_INHERITED, SOURCES, Source
from clinzoo.datasets.splits import Splits
from clinzoo.runs.run import Run
from clinzoo.training.plan import Data, Plan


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
    cohort = moved_to if isinstance(moved_to, Cohort) else _read(str(moved_to), record["options"])
    if cohort.fingerprint() != record["fingerprint"]:  # the run may have had a part of it
        cohort = cohort.take(np.isin(cohort.ids, run.table("split")["id"].to_numpy(str)))
    if cohort.fingerprint() != record["fingerprint"]:
        raise InputError(
            f"{cohort.origin.source} is not the data that the run had, or has changed. {cure}."
        )
    return cohort


def _read(source: str, options: Mapping[str, Any]) -> Cohort:
    parsed = Source.parse(source.removesuffix(":"))
    exact = {k: options[k] for k in NOT_INHERITED if k in options and k in parsed.defaults}
    return parsed.load(exact, like=options)


def plan_again(run: Run, data: Data | None = None, test_data: Data | None = None) -> Plan:
    """Returns the plan that a run was made by, with each case in the split that it was in."""
    cohort = found_again(run, "data", data)
    test = found_again(run, "test_data", test_data) if run.config["test_data"] else None
    parts = {}
    for name, rows in run.table("split").groupby("split"):
        whole = test if name == "test" and test is not None else cohort
        part = whole.take(np.isin(whole.ids, rows["id"].to_numpy(str)))
        parts[str(name)] = run.schema.align(part, allow_missing=True, quietly=True)
    if run.settings.simulate_expert:
        accuracy = run.settings.expert_accuracy
        parts = {n: with_simulated_expert(c, parts["train"], accuracy) for n, c in parts.items()}
    return Plan(run.architecture, run.settings, cohort, test, Splits(**parts), run.schema)
