"""A rolling model's answers through one stay, and what drove each alert."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.doubts import case_warnings
from clinzoo.datasets.names import is_used
from clinzoo.datasets.stays import WholeStays
from clinzoo.evaluation.alert_policy import AlertPolicy
from clinzoo.evaluation.calibration import logits_of
from clinzoo.evaluation.tallies import Array
from clinzoo.inputs import apply
from clinzoo.runs.predictions import prediction_table
from clinzoo.runs.run import Run
from clinzoo.runtime.progress import log

# The other windows that lend their values, the most alerts explained, and the drivers of each.
_OTHERS, _MOST_ALERTS, _DRIVERS = 16, 24, 3
_DRIVER_COLUMNS = ["hour", "risk", "variable", "finding", "log_odds", "risk_without"]


class Moment(NamedTuple):
    """One window of each stay, the hour of the first stay's, and the tables about that stay."""

    cases: Cohort
    hour: float | None
    tables: dict[str, pd.DataFrame]


def moment_of(run: Run, stays: WholeStays, of_case: bool, hour: float | None) -> Moment:
    """Picks a step of each stay at random. `of_case` is about the first stay.

    Its step is that of `hour`, else its first alert, else its highest risk.
    """
    rows = stays.first_rows + np.random.default_rng(run.settings.seed).integers(stays.lengths)
    if not of_case:
        return Moment(replace(stays.windows(rows), ids=stays.ids), None, {})
    stay = stays.take([0])
    outputs = apply(run.model, stay)
    raised = AlertPolicy.of(run.settings).raised(stay, outputs["alert"])
    timeline = prediction_table(outputs, run.head, stay).drop(columns="id")
    timeline["raised"], timeline["hours_to_event"] = raised.astype(int), stay.leads
    timeline["hours_to_event"] = timeline["hours_to_event"].replace(np.inf, np.nan)
    rows[0] = (raised if raised.any() else outputs["risk"]).argmax()
    if hour is not None:
        rows[0] = np.abs(stay.hours - hour).argmin()
    if doubt := case_warnings(stay, run.schema, run.used)[rows[0]]:
        log.warning("The answer for case %s is doubtful: %s.", stay.ids[0], doubt)
    others, alerts = stays.windows(rows[1:][:_OTHERS]), np.flatnonzero(raised)[:_MOST_ALERTS]
    drivers = [_drivers(run, stay, row, outputs["risk"][row], others) for row in alerts]
    tables = {
        "timeline": timeline,
        "alerts": pd.concat(drivers) if drivers else pd.DataFrame(columns=_DRIVER_COLUMNS),
    }
    return Moment(replace(stays.windows(rows), ids=stays.ids), float(stay.hours[rows[0]]), tables)


def _drivers(run: Run, stay: WholeStays, row: int, risk: float, others: Cohort) -> pd.DataFrame:
    """The inputs whose values, in place of other patients', raise the log-odds most."""
    own = stay.windows(np.array([row]))
    inputs = [("series", at, name) for at, name in enumerate(own.variables)]
    inputs += [("static", at, name) for at, name in enumerate(own.static_names)]
    found = []
    for kind, at, name in inputs:
        if not is_used(name, run.used):
            continue
        swapped = {key: array.repeat(len(others), axis=0) for key, array in own.inputs.items()}
        swapped[kind][..., at] = others.inputs[kind][..., at]
        without = logits_of(run.model.predict_on_batch(swapped)["risk"]).mean()
        finding = _finding(own, name, own.inputs[kind][..., at])
        gain = logits_of(np.array(risk)) - without
        found.append((stay.hours[row], risk, name, finding, gain, expit(without)))
    return pd.DataFrame(found, columns=_DRIVER_COLUMNS).nlargest(_DRIVERS, "log_odds")


def _finding(case: Cohort, name: str, values: Array) -> str:
    """An input's values in a window, in words."""
    known = values[~np.isnan(values)]
    if not len(known):
        return "not measured"
    levels = {code: level for level, code in case.categories.get(name, {}).items()}
    last = levels.get(known[-1], f"{known[-1]:.4g} {case.units.get(name, '')}".strip())
    return f"{known.min():.4g} to {known.max():.4g}, last {last}" if np.ptp(known) else last
