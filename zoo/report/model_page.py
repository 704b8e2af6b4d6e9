"""The report's first page: the whole model, by concept and variable, in clinical units."""

from typing import Any

import numpy as np
import pandas as pd

from clinzoo.concepts.clinical_words import number, percent, usual_step
from clinzoo.concepts.derived import formula_words, formulas_of, is_merger, with_derived
from clinzoo.concepts.plausibility import implausible, is_event, table_signs
from clinzoo.concepts.term_model import Term
from clinzoo.concepts.vocabulary import HABITS, SHARP, worded
from clinzoo.datasets.schema import Schema
from clinzoo.models.term_reader import TermReader

# The size of a curve's drawing, in its own units.
_WIDTH, _HEIGHT = 100, 24


def model_page(concepts: pd.DataFrame, schema: Schema) -> tuple[dict[str, Any], pd.DataFrame]:
    """Returns what the template shows of a concepts.csv, and the table behind its curves.

    Where another head than a risk reads the concepts, the terms have weights and no curves.
    """
    formulas = formulas_of(concepts)
    named = with_derived(schema, formulas)
    table = concepts.assign(unit=concepts["unit"].astype("str").fillna(""))
    if "firmness" not in table:
        table["firmness"] = np.nan
    table[["name", "words"]] = [worded(row, schema.step_hours)[::2] for row in table.itertuples()]
    # The page is tight, and "24 h" must not break.
    table["words"] = table["words"].str.replace(
        r",? over the last (\S+) h", ", last\xa0\\1\xa0h", regex=True
    )
    table["is_habit"] = table["summary"].isin(HABITS) & ~is_event(table, schema)
    table["is_implausible"] = implausible(concepts, schema)
    curves, average = pd.DataFrame(columns=["variable", "value", "risk"]), None
    if "risk_bias" in concepts:
        reader = TermReader(concepts, schema)
        curves, average = reader.curves(), reader.risks(np.zeros((1, len(table))))[0]
        table["effect"], table["per"] = _effects(reader, table)
    else:
        table["effect"], table["per"] = table["weight"], "per SD"
    top = max([0.01, *curves["risk"]])
    ruled = table["variable"][table_signs(table, named) != 0].nunique()
    page = {
        "concepts": [
            {"name": name, "variables": [*_variables(own, curves, named, top)]}
            for name, own in table.groupby("concept", sort=False)
        ],
        "has_concepts": "concept_bias" in concepts,
        "average": average and percent(average),
        "top": percent(top),
        "has_firmness": table["firmness"].notna().any(),
        "is_gradual": (table["softness"] > 2 * SHARP).any(),
        "formulas": [
            f"{name} is {formula_words(formula, schema)}."
            for name, formula in formulas.items()
            if not is_merger(formula)
        ],
        "ruled": ruled,
        "implausible": table["description"][table["is_implausible"]].tolist(),
    }
    return page, curves


def _effects(reader: TermReader, table: pd.DataFrame) -> tuple[list[float], list[str]]:
    """Returns the percentage points that each term's usual step adds for the average patient."""
    steps = [
        usual_step(Term.of(row), row["unit"], reader.schema) for row in table.to_dict("records")
    ]
    before, after, words = zip(*steps, strict=True)
    clipped = np.minimum(after, table["clip"])
    points = 100 * (reader.risks(np.diag(clipped)) - reader.risks(np.diag(before)))
    return points.tolist(), list(words)


def _variables(
    terms: pd.DataFrame, curves: pd.DataFrame, schema: Schema, top: float
) -> list[dict[str, Any]]:
    """Returns one concept's variables, each with its terms and any curve."""
    found = []
    for name, own in terms.groupby("name", sort=False):
        curve = curves[curves["variable"] == name]
        drawing = (
            _drawing(curve, schema, top) if len(curve) and curve["value"].nunique() > 1 else None
        )
        found.append({"name": name, "terms": own.to_dict("records"), "curve": drawing})
    return found


def _drawing(curve: pd.DataFrame, schema: Schema, top: float) -> dict[str, Any]:
    """Returns a curve's points, its ends in words, and the span of the normal range."""
    name, values = curve["variable"].iloc[0], curve["value"].to_numpy()
    across = np.linspace(0, _WIDTH, len(curve))
    down = (_HEIGHT - 1) * (1 - curve["risk"].to_numpy() / top) + 0.5
    meaning, normal = schema.meaning(name), None
    if meaning and not np.isnan([meaning.normal_low, meaning.normal_high]).any():
        # The normal range of an amount is per hour, and a value is per step.
        ends = np.multiply(
            [meaning.normal_low, meaning.normal_high], schema.step_hours if meaning.summed else 1
        )
        left, right = np.interp(ends, values, across)
        words = " to ".join(dict.fromkeys(map(number, ends)))
        normal = {"left": min(left, _WIDTH - 2), "width": max(right - left, 2), "words": words}
    return {
        "points": " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True)),
        "low": number(values[0]),
        "high": number(values[-1]),
        "unit": schema.units.get(name, ""),
        "risks": f"{percent(curve['risk'].min())} to {percent(curve['risk'].max())}",
        "normal": normal,
    }
