"""What a report says of a model and a clinician together."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from clinzoo.report.wording import Rows, cell

_NAMES = {"model": "the model alone", "expert": "the expert alone", "together": "together"}
_FALLBACKS = {
    ("defer", "model"): "its gate never defers",
    ("defer", "expert"): "it always defers",
    ("combine", "model"): "it does not use the judgement",
    ("combine", "expert"): "it uses only the judgement, recalibrated, wherever there is one",
}


def partnership_note(config: Mapping[str, Any]) -> str:
    """Says what the held-out training cases showed of the gain, and what came of that."""
    if not (found := config.get("partnership")):
        return ""
    losses = found["losses"]
    shown = (
        f"On {found['cases']:,} held-out training cases, the {found['figure']} was "
        f"{losses['together']:.3f} together and {losses[found['better']]:.3f} for "
        f"{_NAMES[found['better']]}, with a standard error of {found['error']:.3f}."
    )
    if found["used"] == "together":
        is_limited = config["head"] == "defer" and config["operating_point"]
        return shown + " That was without the budget or the guarantee." * bool(is_limited)
    return f"{shown} That is no real gain, so {_FALLBACKS[config['head'], found['used']]}."


def judgement_line(config: Mapping[str, Any]) -> str:
    """Returns the one line that the judgement adds to a model of two classes."""
    found = config.get("partnership") or {}
    if len(found.get("bias", ())) != 2:
        return ""
    (own, theirs), constant = found["trust"], found["bias"][1] - found["bias"][0]
    return (
        f"With a judgement, the risk's log-odds are {own:.2f} × the model's + {theirs:.2f} × the "
        f"clinician's {'−' if constant < 0 else '+'} {abs(constant):.2f}. A judgement counts as "
        "at least 2% and at most 98%. Without one, the risk is the model's own."
    )


def partner_rows(test: Mapping[str, Any]) -> Rows:
    """Returns each partner's figures on the test cases that have a judgement."""
    figures = {"AUROC": "auroc", "Brier score": "brier", "accuracy": "accuracy"}
    return [[f"{test.get('answered_cases', 0):,} test cases with a judgement", *figures]] + [
        [_NAMES[name], *(cell(own[key], ".3f") for key in figures.values())]
        for name, own in test.get("partners", {}).items()
    ]


def partner_subgroup_rows(groups: pd.DataFrame) -> Rows:
    return [
        ["Brier score", "cases", "model", "expert", "together", "expert adds", "model adds"]
    ] + [
        [name, f"{cases:,}", *(f"{score:.3f}" for score in scores), f"{theirs:+.3f}", f"{own:+.3f}"]
        for name, cases, *scores, theirs, own in groups.to_numpy()
    ]
