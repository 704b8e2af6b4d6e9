"""The right answers for raw records, by the code that bins training data and that predicts.

It shares no computing with the SQL or the signature, so it can check both.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.bedside.records import Records
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.doubt_words import IMPLAUSIBLE, NO_DATA_READ, UNKNOWN_LEVEL, UNKNOWN_NAMES
from clinzoo.datasets.doubts import case_warnings, range_warnings
from clinzoo.datasets.grid import Grid
from clinzoo.datasets.variables import Variable
from clinzoo.runs.intake import LARGEST, Intake

Outputs = Mapping[str, NDArray[Any]]
# For each reason to warn, its words for each case, or empty text.
Reasons = list[list[str]]


class Binned(NamedTuple):
    """Stays in steps, the warnings of what had to be left out, and which stays have a risk yet."""

    cohort: Cohort
    reasons: Reasons
    has_risk: NDArray[np.bool_]


def expected_answers(
    records: Records, intake: Intake, model: Callable[[Cohort], Outputs]
) -> pd.DataFrame:
    """Returns each stay's `stay_id`, answer and `warning`.

    Args:
        records: The stays.
        intake: What the model takes in.
        model: The model, from cases in steps to its named outputs.
    """
    cohort, reasons, has_risk = binned(records, intake)
    reasons = [*_doubts(cohort, intake), *reasons]
    joined = ["; ".join(filter(None, own)) for own in zip(*reasons, strict=True)]
    answers = answer_columns(model(cohort), intake)
    answers[~has_risk] = np.nan
    answers.insert(0, "stay_id", cohort.ids)
    return answers.assign(warning=np.where(has_risk, joined, intake.too_soon))


def answer_columns(outputs: Outputs, intake: Intake) -> pd.DataFrame:
    """Returns the outputs that are a model's answer, named as in predictions.csv."""
    columns = {
        name: outputs[name] for name in ("risk", "uncertainty", "defer_score") if name in outputs
    }
    if "risk" not in outputs and "probabilities" in outputs:
        names = [f"p_{name}" for name in intake.schema.class_names]
        columns |= dict(zip(names, outputs["probabilities"].T, strict=True))
    return pd.DataFrame(columns, dtype=float)


def binned(records: Records, intake: Intake) -> Binned:
    """Returns each stay as the one case that the model sees at `as_of`."""
    schema, count = intake.schema, len(records.stays)
    static, implausible, unknown = _statics(records.stays, intake)
    fields: dict[str, Any] = {
        "ids": records.stays["stay_id"].to_numpy(str),
        "static": static,
        "label": np.full(count, np.nan),
        "variables": schema.variables,
        "static_names": schema.static_names,
        "class_names": schema.class_names,
    }
    if not schema.variables:
        return Binned(Cohort(**fields), [*implausible, *unknown], np.ones(count, bool))

    grid = Grid(intake.window_hours, schema.step_hours)
    now, rows = records.timed()
    whole_steps = grid.step_of(now)
    rows = rows[(rows["hours"] >= 0) & (rows["hours"] < now[rows["case"]])]
    if intake.binning.drops_copies:
        rows = rows.drop_duplicates()
    lasts = _events(rows, intake).groupby("case")["hours"].max()
    last_hours = lasts.reindex(range(count)).to_numpy()
    rows = _in_window(rows, whole_steps, grid, intake)
    events = _events(rows, intake)
    series, _ = grid.fill(events, count, [feed.variable for feed in intake.feeds])
    unlimited, _ = grid.fill(events, count, [Variable(name) for name in schema.variables])
    if intake.clock:
        static[:, schema.static_names.index(intake.clock)] = whole_steps * schema.step_hours
    cohort = Cohort(**fields, series=series, last_hours=last_hours, step_hours=schema.step_hours)
    reasons = [_implausible(series, unlimited, intake), *implausible]
    reasons += [*_strangers(rows, count, intake), *unknown]
    return Binned(cohort, reasons, whole_steps >= 1 if intake.is_rolling else now >= 0)


def _in_window(
    rows: pd.DataFrame, whole_steps: NDArray[Any], grid: Grid, intake: Intake
) -> pd.DataFrame:
    """Returns the rows inside the window, with the `hours` from its beginning to their step."""
    steps = grid.step_of(rows["hours"].to_numpy())
    if intake.binning.includes_end:
        steps -= rows["hours"].to_numpy() == grid.hours
    if intake.is_rolling:
        steps -= whole_steps[rows["case"]] - grid.steps
    return rows.assign(hours=steps * grid.step_hours)[(steps >= 0) & (steps < grid.steps)]


def _doubts(cohort: Cohort, intake: Intake) -> Reasons:
    """Returns the warnings that `predict` gives."""
    if not intake.is_rolling:
        return [case_warnings(cohort, intake.schema, intake.used).tolist()]
    # A window that reaches back before admission is complete, so only an empty one counts.
    is_read = [*map(intake.reads, cohort.variables)]
    is_empty = np.isnan(cohort.series[..., is_read]).all(axis=(1, 2)) & any(is_read)
    checked = [own.name for own in intake.checked]
    return [
        np.where(is_empty, NO_DATA_READ, "").tolist(),
        range_warnings(cohort, intake.schema, checked),
    ]


def _statics(stays: pd.DataFrame, intake: Intake) -> tuple[NDArray[np.float32], Reasons, Reasons]:
    """Returns `[cases, statics]`, and the warnings of implausible numbers and unknown levels."""
    schema, implausible, unknown = intake.schema, [], []
    static = np.full((len(stays), len(schema.static_names)), np.nan, np.float32)
    for name in intake.statics:
        given = stays[name]
        if name in schema.categories:
            values = given.map(intake.spellings(name)).map(schema.categories[name])
            is_unknown = values.isna() & (given.fillna("") != "")
            unknown.append([(UNKNOWN_LEVEL + name) * own for own in is_unknown])
        else:
            limits = intake.binning.static(name)
            values = given.where(given.between(limits.low, limits.high))
            implausible.append(
                [(IMPLAUSIBLE + name) * own for own in values.isna() & given.notna()]
            )
        static[:, schema.static_names.index(name)] = values
    return static, implausible, unknown


def _events(rows: pd.DataFrame, intake: Intake) -> pd.DataFrame:
    """Returns the rows as `Grid.fill` takes them. A text gives a row for each level."""
    rows = rows[rows["value"].notna() & (rows["value"] != "")]
    parts = []
    for at, (_, observed, level) in enumerate(intake.feeds):
        own = rows[rows["variable"] == observed]
        values = own["value"] if level is None else own["value"] == level
        parts.append(own[["case", "hours"]].assign(variable=at, value=values.astype(float)))
    events = pd.concat(parts)
    return events[events["value"].abs() <= LARGEST]


def _implausible(series: NDArray[Any], unlimited: NDArray[Any], intake: Intake) -> list[str]:
    """Returns the warning of each case's first variable whose values were all left out."""
    names = np.array(intake.schema.variables)
    is_dropped = np.isnan(series).all(axis=1) & ~np.isnan(unlimited).all(axis=1)
    is_dropped &= np.array([*map(intake.reads, intake.schema.variables)])
    return [IMPLAUSIBLE + names[own][0] if own.any() else "" for own in is_dropped]


def _strangers(rows: pd.DataFrame, count: int, intake: Intake) -> Reasons:
    """Returns the warnings of unknown names, and of each text variable's unknown levels."""
    unknown = rows[~rows["variable"].isin([feed.observed for feed in intake.feeds])]
    names = unknown.groupby("case")["variable"].nunique().reindex(range(count), fill_value=0)
    reasons = [[f"{UNKNOWN_NAMES}{own}" if own else "" for own in names]]
    for name, levels in intake.levels_read.items():
        own = rows[(rows["variable"] == name) & ~rows["value"].fillna("").isin([*levels, ""])]
        cases = set(own["case"])
        reasons.append([(UNKNOWN_LEVEL + name) * (case in cases) for case in range(count)])
    return reasons
