"""The report's figures, as SVG text."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

# Okabe and Ito's blue and vermilion, which colour-blind readers can tell apart.
BLUE, RED, _GREY = "#0072b2", "#d55e00", "#999999"


def figures(
    test: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> Iterator[tuple[str, str]]:
    """Yields the caption and the SVG of each figure that the metrics and the tables allow."""
    if "coverage" in tables:
        caption = "Accuracy against coverage on the test split; the dot is this model"
        yield caption, _svg(_coverage(tables["coverage"], test))
    if "caught" in tables and test["positives"]:
        yield "Disagreements caught on the test split", _svg(_caught(tables["caught"]))
    if "groups" in test:
        yield "Share deferred by group, on the test split", _svg(_groups(test["groups"]))
    if test.get("auroc") is not None:
        yield "ROC curve on the test split", _svg(_roc(tables["outcomes"]))
    if test.get("calibration_slope") is not None:
        yield (
            "Calibration on the test split, by tenth of risk",
            _svg(_calibration(tables["outcomes"])),
        )
    if len(tables.get("selection", ())):
        yield "AUROC on the validation split as terms are added", _svg(_terms(tables["selection"]))


def new_axes(x: str, y: str) -> Axes:
    """Returns the axes of a small figure, with their labels."""
    axes = Figure(figsize=(3.4, 3.2), layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _roc(predictions: pd.DataFrame) -> Axes:
    axes = new_axes("1 − specificity", "sensitivity")
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":")
    axes.plot(*roc_curve(predictions["label"].astype(int), predictions["score"])[:2], color=BLUE)
    return axes


def _calibration(predictions: pd.DataFrame) -> Axes:
    tenth = np.ceil(10 * predictions["score"].rank(pct=True))
    means = predictions[["score", "label"]].astype(float).groupby(tenth).mean()
    axes = new_axes("predicted risk", "observed rate")
    axes.plot(*[[0, means.max().max()]] * 2, color=_GREY, linestyle=":")
    axes.plot(means["score"], means["label"], "o-", color=BLUE, markersize=4)
    return axes


def _coverage(curve: pd.DataFrame, test: Mapping[str, Any]) -> Axes:
    axes = new_axes("share of cases that the model keeps", "accuracy")
    # The first few kept cases are noise, and would set the scale.
    kept = curve[curve["coverage"] >= 0.1]
    axes.plot(kept["coverage"], kept["kept_accuracy"], "--", color=RED, label="on cases kept")
    key, color = "kept_accuracy", RED
    if test["system_accuracy"] is not None:
        axes.plot(curve["coverage"], curve["system_accuracy"], color=BLUE, label="with the expert")
        key, color = "system_accuracy", BLUE
    axes.plot([1 - test["deferral_rate"]], [test[key]], "o", color=color)
    axes.legend(frameon=False)
    return axes


def _caught(curve: pd.DataFrame) -> Axes:
    axes = new_axes("share of cases with a second opinion", "share of disagreements caught")
    axes.plot(curve["referred"], curve["at_best"], "--", color=RED, label="at best")
    axes.plot(curve["referred"], curve["caught"], color=BLUE, label="by the model's rank")
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":", label="at random")
    axes.legend(frameon=False, loc="lower right")
    return axes


def _groups(attributes: Mapping[str, Mapping[str, Any]]) -> Axes:
    groups = [(name, group) for groups in attributes.values() for name, group in groups.items()]
    largest = sorted(sorted(range(len(groups)), key=lambda at: -groups[at][1]["cases"])[:12])
    axes = new_axes("share deferred", "")
    axes.barh(
        range(len(largest)), [groups[at][1]["deferral_rate"] for at in largest], 0.6, color=BLUE
    )
    names = [textwrap.fill(groups[at][0][:40], 16) for at in largest]
    axes.set_yticks(range(len(largest)), names, parse_math=False)
    axes.set_xlim(0, 1)
    axes.invert_yaxis()
    return axes


def _terms(selection: pd.DataFrame) -> Axes:
    axes = new_axes("terms", "AUROC")
    styles = (BLUE, "-"), (RED, "--")
    for (method, curve), (color, style) in zip(
        selection.groupby("method", sort=False), styles, strict=True
    ):
        axes.plot(curve["terms"], curve["validation_auroc"], style, color=color, label=method)
    axes.legend(title="selection", frameon=False, loc="lower right")
    return axes


def _svg(axes: Axes) -> str:
    text = io.StringIO()
    metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": axes.get_xlabel()}
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        axes.figure.figure.savefig(text, format="svg", metadata=metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
