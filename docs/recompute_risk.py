"""Recompute a cbm or logistic run's risks from concepts.csv and schema.json, with NumPy alone.

    python docs/recompute_risk.py RUN PREPARED.npz > risks.csv

The prepared file must have the run's variables, statics and category codes.
"""

import csv
import json
import re
import sys
from pathlib import Path

import numpy as np


def sigmoid(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2


def z_score(x: np.ndarray, term: dict) -> np.ndarray:
    if (offset := float(term["value_log_offset"])) > 0:
        x = np.log(np.maximum(x, 0) + offset)
    clip = float(term["clip"])
    return np.clip((x - float(term["value_center"])) / float(term["value_scale"]), -clip, clip)


def summarize(series: np.ndarray, term: dict, step_hours: float) -> float:
    """One case's summary of one variable."""
    steps = len(series)
    window = round(float(term["window_hours"]) / step_hours) if term["window_hours"] else steps
    measured = ~np.isnan(series[-window:])
    t = np.arange(1, steps + 1)[-window:][measured]
    z = z_score(series[-window:][measured], term)
    if term["threshold"] != "":
        side = 1 if term["summary"].endswith("above") else -1
        beyond = side * (z - z_score(np.array(float(term["threshold"])), term))
    match term["summary"], len(z):
        case "ever_measured", count:
            return np.tanh(count / 0.2)
        case "indicator_mean", _:
            return measured.mean()
        case "indicator_variance", _:
            return measured.var(ddof=1) if window > 1 else 0
        case "switches", _:
            return np.sum(measured[1:] != measured[:-1]) / window
        case "first_measured", _:
            return t.min(initial=steps + 1)
        case "last_measured", _:
            return t.max(initial=0)
        case "latest_mask", _:
            return measured[-1]
        case "slope_error", count:
            return 1 / np.sum((t - t.mean()) ** 2) if count > 1 else 2
        case "total", _:
            total = series[-window:][measured].sum()
            return total / np.sqrt(abs(total) + 1e-6)
        case (_, 0) | ("variance" | "slope", 1):
            return 0
        case "variance", _:
            return z.var(ddof=1)
        case "slope", _:
            return np.polyfit(t, z, 1)[0]
        case "change", _:
            before = series[:-window][~np.isnan(series[:-window])]
            return z.mean() - z_score(before, term).mean() if len(before) else 0
        case "share_above" | "share_below", _:
            softness = float(term["softness"])
            return np.mean(sigmoid(beyond / softness) if softness else beyond > 1e-4)
        case "mean_above" | "mean_below", _:
            return beyond.clip(0).mean()
        case "maximum_above" | "minimum_below", _:
            return max(beyond.max(), 0)
        case "latest_above" | "latest_below", _:
            return max(beyond[-1], 0)
    plain = {"mean": z.mean(), "minimum": z.min(), "maximum": z.max(), "latest": z[-1]}
    return plain[term["summary"]]


def variable_values(term: dict, data: dict) -> np.ndarray:
    """Each case's series of the term's variable, which a formula may derive from others."""

    def column(name: str) -> np.ndarray:
        return data["series"][..., list(data["variables"]).index(name)].astype(float)

    if not term.get("formula"):
        return column(term["variable"])
    formula, operands = json.loads(term["formula"]), []
    for operand in formula["operands"]:
        values = np.nan
        for name in operand["variables"]:
            values = np.where(np.isnan(values), column(name), values)
        operands.append(np.clip(values * operand["factor"], operand["low"], operand["high"]))
    if not formula["operation"]:
        return operands[0]
    first, second = operands
    for step in range(1, second.shape[1]):  # The second operand is carried forward.
        second[:, step] = np.where(np.isnan(second[:, step]), second[:, step - 1], second[:, step])
    return first / second if formula["operation"] == "ratio" else first - second


def term_values(term: dict, schema: dict, data: dict) -> np.ndarray:
    if term["summary"] in ("value", "category", "above", "known", "value_above", "value_below"):
        x = data["static"][:, list(data["static_names"]).index(term["variable"])].astype(float)
        if term["summary"] == "category":
            values = x == schema["categories"][term["variable"]][term["category"]]
        elif term["summary"] == "above":
            values = x.astype(np.float32) > np.float32(term["threshold"])
        elif term["summary"] == "known":
            values = ~np.isnan(x)
        elif term["summary"] == "value_above":
            values = np.nan_to_num(z_score(np.maximum(x, float(term["threshold"])), term))
        elif term["summary"] == "value_below":
            values = -np.nan_to_num(z_score(np.minimum(x, float(term["threshold"])), term))
        else:
            values = np.nan_to_num(z_score(x, term))
    else:
        series = variable_values(term, data)
        values = np.array([summarize(case, term, schema["step_hours"]) for case in series])
    clip = float(term["clip"])
    return np.clip((values - float(term["term_center"])) / float(term["term_scale"]), -clip, clip)


def risks(run: Path, data: dict) -> np.ndarray:
    schema = json.loads((run / "schema.json").read_text("utf-8"))
    with (run / "concepts.csv").open(encoding="utf-8", newline="") as file:
        # An apostrophe guards text that a spreadsheet would take for a formula.
        terms = [
            {key: re.sub(r"^'(?='*[=+\-@\t\r])", "", cell) for key, cell in row.items()}
            for row in csv.DictReader(file)
        ]
    logit = np.full(len(data["ids"]), float(terms[0]["risk_bias"]))
    for name in {term["concept"] for term in terms}:
        own = [term for term in terms if term["concept"] == name]
        total = sum(float(term["weight"]) * term_values(term, schema, data) for term in own)
        if "concept_weight" in own[0]:
            total = float(own[0]["concept_weight"]) * sigmoid(total + float(own[0]["concept_bias"]))
        logit += total
    return sigmoid(logit)


if __name__ == "__main__":
    prepared = dict(np.load(sys.argv[2]))
    rows = zip(prepared["ids"], risks(Path(sys.argv[1]), prepared), strict=True)
    csv.writer(sys.stdout).writerows([("id", "risk"), *rows])
