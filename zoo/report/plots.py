"""The report's figures, as SVG text."""

import io
from collections.abc import Iterator, Mapping

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

# Okabe and Ito's blue and vermilion, which colour-blind readers can tell apart.
_BLUE, _RED, _GREY = "#0072b2", "#d55e00", "#999999"


def figures(tables: Mapping[str, pd.DataFrame]) -> Iterator[tuple[str, str]]:
    """Yields the caption and the SVG of each figure that the tables allow."""
    predictions = tables["predictions"]
    if "risk" in predictions and predictions["label"].nunique() > 1:
        yield "ROC curve on the test split", _svg(_roc(predictions))
        yield "Calibration on the test split, by tenth of risk", _svg(_calibration(predictions))
    if len(tables.get("selection", ())):
        yield "AUROC on the validation split as terms are added", _svg(_terms(tables["selection"]))


def _axes(x: str, y: str) -> Axes:
    axes = Figure(figsize=(3.4, 3.2), layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _roc(predictions: pd.DataFrame) -> Axes:
    axes = _axes("1 − specificity", "sensitivity")
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":")
    axes.plot(*roc_curve(predictions["label"].astype(int), predictions["risk"])[:2], color=_BLUE)
    return axes


def _calibration(predictions: pd.DataFrame) -> Axes:
    tenth = np.ceil(10 * predictions["risk"].rank(pct=True))
    means = predictions[["risk", "label"]].astype(float).groupby(tenth).mean()
    axes = _axes("predicted risk", "observed rate")
    axes.plot(*[[0, means.max().max()]] * 2, color=_GREY, linestyle=":")
    axes.plot(means["risk"], means["label"], "o-", color=_BLUE, markersize=4)
    return axes


def _terms(selection: pd.DataFrame) -> Axes:
    axes = _axes("terms", "AUROC")
    styles = (_BLUE, "-"), (_RED, "--")
    for (method, curve), (color, style) in zip(
        selection.groupby("method", sort=False), styles, strict=True
    ):
        axes.plot(curve["terms"], curve["validation_auroc"], style, color=color, label=method)
    axes.legend(title="selection", frameon=False, loc="lower right")
    return axes


def _svg(axes: Axes) -> str:
    text = io.StringIO()
    metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": axes.get_xlabel()}):
        axes.figure.figure.savefig(text, format="svg", metadata=metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
