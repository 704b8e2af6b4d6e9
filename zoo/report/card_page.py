"""The report's first page for a points card, which is also a calculator."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clinzoo.concepts.card import as_terms, lines_of, risk_by_points, steps_of_card, whole_card
from clinzoo.concepts.clinical_words import percent
from clinzoo.concepts.plausibility import table_signs
from clinzoo.concepts.vocabulary import band_words, line_words
from clinzoo.datasets.schema import Schema

_SCRIPT = Path(__file__).parent / "templates/calculator.js"


def card_page(
    concepts: pd.DataFrame, schema: Schema, threshold: float | None = None
) -> dict[str, Any]:
    """Returns what the template shows of a card's concepts.csv, and of any alert `threshold`."""
    card = whole_card(concepts)
    card["unit"] = [schema.units.get(name, "") for name in card["variable"]]
    steps = steps_of_card(card)
    terms, sides = as_terms(steps)
    signs = table_signs(terms, schema) if len(steps) else np.zeros(0)
    against = steps[~(signs * sides >= 0)]
    risks = risk_by_points(concepts) if "risk_bias" in concepts else pd.DataFrame()
    alerting = [] if threshold is None else risks["points"][risks["risk"] >= threshold].tolist()
    script = _SCRIPT.read_text("utf-8")
    return {
        "script": script,
        # The page allows no script but the one with this digest.
        "digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "lines": [_line(rows) for rows in lines_of(card)],
        "risks": [(points, percent(risk)) for points, risk in risks.itertuples(index=False)],
        "alert_points": min(alerting, default=None),
        "hours": schema.steps * schema.step_hours,
        "step_hours": schema.step_hours,
        "ruled": steps["variable"][signs != 0].nunique(),
        "implausible": list(dict.fromkeys(map(line_words, against.itertuples()))),
    }


def _line(rows: pd.DataFrame) -> dict[str, Any]:
    first = next(rows.itertuples())
    return {
        "words": line_words(first),
        "unit": first.unit,
        "bands": [(band_words(band), band.points) for band in rows.itertuples()],
        "is_category": first.summary == "category",
    }
