"""The kit's one page: what the model is for, what it takes in, and how to check it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clinzoo.bedside.sql import status_of
from clinzoo.datasets.variables import Variable
from clinzoo.registry import MODELS
from clinzoo.report.page import render
from clinzoo.report.provenance import data_note, outcome_note
from clinzoo.report.wording import headline
from clinzoo.runs.intake import Intake
from clinzoo.runs.run import Run

ASSUMED = (
    "The training data came in steps already, and did not say how they were made. So no value is "
    "left out as implausible, known amounts such as urine are summed, and all else is averaged."
)


def sheet_page(run: Run, intake: Intake, kit: Mapping[str, Any]) -> str:
    """Returns sheet.html, given the contents of kit.json."""
    read = [feed for feed in intake.feeds if intake.reads(feed.variable.name)]
    names_read = {feed.observed for feed in read}
    others = dict.fromkeys(f.observed for f in intake.feeds if f.observed not in names_read)
    variables = [_number_row(f.variable, "series", intake) for f in read if f.level is None]
    variables += [_level_row(name, levels) for name, levels in intake.levels_read.items()]
    return render(
        "sheet.html",
        title=f"{MODELS[run.config['model']].title}: {kit['export']}",
        kit=kit,
        intake=intake,
        takes_expert=run.config["head"] == "combine",
        use=intended_use(run, intake),
        status=kit["dialect"] and status_of(kit["dialect"]),
        assumed=ASSUMED
        if intake.binning.is_assumed and not run.config["data"]["simulated"]
        else "",
        variables=variables,
        others=[*others],
        statics=[_static_row(name, intake) for name in intake.statics],
    )


def intended_use(run: Run, intake: Intake) -> list[str]:
    """Returns what the model predicts, when, and how well it did."""
    window, step = intake.window_hours, intake.schema.step_hours
    notes = [outcome_note(run.config, run.schema)]
    if intake.is_rolling:
        notes.append(f"It predicts after each {step:g} h of a stay, from the last {window:g} h.")
    elif intake.schema.variables:
        notes.append(f"It predicts once a stay, from the first {window:g} h, when those are over.")
    return [*notes, data_note(run.config), headline(run.metrics["test"])]


def _number_row(variable: Variable, kind: str, intake: Intake) -> dict[str, Any]:
    schema, name = intake.schema, variable.name
    usual = schema.ranges[kind].get(name)
    # Training data that stated no unit may have shown it by its values.
    meaning = schema.meaning(name)
    guessed = f"{meaning.unit}, by its values" if meaning and meaning.unit else "not stated"
    return {
        "name": name,
        "unit": schema.units.get(name) or guessed,
        "usual": _span(*(float(f"{end:.3g}") for end in usual)) if usual else "",
        "plausible": _span(variable.low, variable.high),
        "is_summed": variable.summed,
    }


def _level_row(name: str, levels: Sequence[str]) -> dict[str, Any]:
    return {"name": name, "levels": levels}


def _static_row(name: str, intake: Intake) -> dict[str, Any]:
    if name in intake.schema.categories:
        return _level_row(name, [*intake.schema.categories[name]])
    return _number_row(intake.binning.static(name), "static", intake)


def _span(low: float, high: float) -> str:
    if np.isfinite([low, high]).all():
        return f"{low:g} to {high:g}"
    return (
        f"from {low:g}" if np.isfinite(low) else f"up to {high:g}" if np.isfinite(high) else "any"
    )
