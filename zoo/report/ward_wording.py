"""A rolling model's results in words and in rows, as a ward would ask for them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from clinzoo.comparators.choice import CLOCK_ALONE
from clinzoo.report.cells import Rows, cell, interval, with_ends

_BUDGETS = (2, 5, 10, 20, 50, 100)
_FEW_EVENTS = 25
# From this share of the model's figure on, the clock's is worth a caution.
_CLOCK_SHARE = 0.5


def ward_headline(test: Mapping[str, Any]) -> str:
    """Says what the alerts came to on the test stays."""
    caught, rate = (
        with_ends(test, "events_caught", ".0%"),
        with_ends(test, "alerts_per_100_days", ".1f"),
    )
    text = (
        f"In {test['stays']:,} test stays, the model catches {caught} of {test['events']:,} "
        f"events, with {rate} alerts for each 100 patient-days."
    )
    if test["median_lead_hours"] is not None:
        text += (
            f" {with_ends(test, 'true_alerts', '.0%')} of the alerts are true, and the median lead "
            f"time is {test['median_lead_hours']:.3g} h."
        )
    utility = f" Utility {with_ends(test, 'utility', '.3f')}." if "utility" in test else ""
    return f"{text} AUROC {with_ends(test, 'auroc', '.3f')} on {test['cases']:,} steps.{utility}"


def ward_cautions(test: Mapping[str, Any]) -> list[str]:
    """Warns of a test with few events. Its many steps would hide that."""
    if test["events"] >= _FEW_EVENTS:
        return []
    return [f"The test split has only {test['events']:,} events, so its figures mean little."]


def policy_note(policy: Mapping[str, Any]) -> str:
    """Says what raises an alert, and how that was set."""
    aim = "the best utility"
    if policy["alert_budget"] is not None:
        aim = f"at most {policy['alert_budget']:g} alerts for each 100 patient-days"
    elif policy["catch_share"] is not None:
        aim = f"catching {100 * policy['catch_share']:g}% of the events"
    return (
        f"A risk of {100 * policy['threshold']:.3g}% or more raises an alert, which silences "
        f"further ones for {policy['silence_hours']:g} h. An alert is true, and catches an event, "
        f"if that follows within {policy['catch_hours']:g} h. The threshold was set for {aim} on "
        f"{policy['stays']:,} validation stays, where it catches {policy['events_caught']:.0%} of "
        f"{policy['events']:,} events with {policy['alerts_per_100_days']:.1f} alerts for each 100 "
        "patient-days."
    )


def clock_cautions(comparators: pd.DataFrame | None, has_clock: bool | None) -> list[str]:
    """Says so if the time since admission alone does much of what the model does."""
    if comparators is None:
        return []
    of_clock = comparators[comparators["run"] == CLOCK_ALONE].set_index("figure")
    for figure, chance in (("utility", 0.0), ("AUROC", 0.5)):
        if figure not in of_clock.index:
            continue
        clock, gap = (float(of_clock[column][figure]) for column in ("value", "difference"))
        if clock - chance >= _CLOCK_SHARE * (clock - gap - chance) > 0:
            cure = " To train without it, pass --no-clock." if has_clock else ""
            return [
                f"The time since admission alone has the {figure} {clock:.3f}, and the model "
                f"{clock - gap:.3f}. That may come from how the records were cut, and may not hold "
                f"on a ward.{cure}"
            ]
    return []


def budget_rows(curve: pd.DataFrame) -> Rows:
    """Returns the lowest threshold of the curve within each of some round budgets."""
    last = np.searchsorted(curve["alerts_per_100_days"], _BUDGETS, "right") - 1
    header = [
        "alert from risk",
        "alerts for 100 patient-days",
        "events caught",
        "alerts that are true",
    ]
    rows = [[*header, "median lead"]]
    for row in curve.iloc[np.unique(last[last >= 0])].to_dict("records"):
        figures = [
            interval(row[name], row[f"{name}_low"], row[f"{name}_high"], spec)
            for name, spec in (
                ("alerts_per_100_days", ".1f"),
                ("events_caught", ".0%"),
                ("true_alerts", ".0%"),
            )
        ]
        lead = f"{cell(row['median_lead_hours'], '.3g')} h".replace("– h", "–")
        rows.append([f"{100 * row['threshold']:.3g}%", *figures, lead])
    return rows


def by_hour_rows(parts: pd.DataFrame) -> Rows:
    """Returns a row for each part of a stay."""
    return [["hours since admission", "stays", "positive steps", "mean risk", "AUROC"]] + [
        [
            part_name(row),
            f"{row['stays']:,}",
            f"{row['observed']:.1%}",
            f"{row['predicted']:.1%}",
            interval(row["auroc"], row["low"], row["high"]),
        ]
        for row in parts.to_dict("records")
    ]


def part_name(part: Mapping[Any, Any]) -> str:
    """Names a row of by_hour.csv."""
    return f"{part['from']:g}–{part['to']:g}" if part["to"] < np.inf else f"over {part['from']:g}"
