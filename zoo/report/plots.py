"""The report's figures, each drawn from a table."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from clinzoo.report.style import BLUE, GREY, RED, new_axes, svg


def figures(
    test: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> Iterator[tuple[str, str]]:
    """Yields the caption and the SVG of each figure that the tables allow."""
    for stem, (draw, caption) in _FIGURES.items():
        if stem in tables and len(tables[stem].iloc[:, 1:].dropna(how="all")):
            yield caption, svg(draw(tables[stem], test))


def _band(axes: Axes, x: "pd.Series[float]", curve: pd.DataFrame, y: str, **style: Any) -> None:
    axes.fill_between(x, curve["low"], curve["high"], color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(x, curve[y], color=BLUE, **style)


def _roc(curve: pd.DataFrame, test: Mapping[str, Any]) -> Axes:
    axes = new_axes("1 − specificity", "sensitivity")
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    _band(axes, curve["false_positive_rate"], curve, "sensitivity")
    return axes


def _precision(curve: pd.DataFrame, test: Mapping[str, Any]) -> Axes:
    axes = new_axes("sensitivity (recall)", "PPV (precision)")
    axes.plot([0, 1], [test["positives"] / test["cases"]] * 2, ":", color=GREY)
    _band(axes, curve["sensitivity"], curve, "ppv")
    axes.set_ylim(0, 1.03)
    return axes


def _calibration(curve: pd.DataFrame, test: Mapping[str, Any]) -> Axes:
    axes = new_axes("predicted risk", "observed rate")
    axes.plot(*[[0, curve[["predicted", "high"]].max().max()]] * 2, ":", color=GREY)
    axes.vlines(curve["predicted"], curve["low"], curve["high"], color=BLUE)
    axes.plot(curve["predicted"], curve["observed"], "o", color=BLUE, markersize=4)
    return axes


def _distribution(bins: pd.DataFrame, test: Mapping[str, Any]) -> Axes:
    axes = new_axes("predicted risk", "share of the class")
    edges = [*bins["risk_from"], 1]
    negatives, positives = (bins[name] / bins[name].sum() for name in ("negatives", "positives"))
    axes.stairs(negatives, edges, fill=True, color=BLUE, alpha=0.5, label="negative cases")
    axes.stairs(positives, edges, color=RED, linewidth=2, label="positive cases")
    axes.set_ylim(0, 1.35 * max(*negatives, *positives))
    axes.legend(frameon=False, loc="upper right")
    return axes


def _decision(curve: pd.DataFrame, test: Mapping[str, Any]) -> Axes:
    axes, rate = (
        new_axes("risk at which to alert", "net benefit"),
        test["positives"] / test["cases"],
    )
    curve = curve[curve["threshold"] <= min(max(5 * rate, 0.2), 0.9)]
    _band(axes, curve["threshold"], curve, "net_benefit", label="model")
    axes.plot(curve["threshold"], curve["alert_all"], "--", color=RED, label="alert for all")
    axes.axhline(0, color=GREY, linestyle=":", label="alert for none")
    axes.set_ylim(-0.15 * rate, 1.45 * rate)
    axes.legend(frameon=False, loc="upper right")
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


def _caught(curve: pd.DataFrame, test: Mapping[str, Any]) -> Axes:
    axes = new_axes("share of cases with a second opinion", "share of disagreements caught")
    axes.plot(curve["referred"], curve["at_best"], "--", color=RED, label="at best")
    axes.plot(curve["referred"], curve["caught"], color=BLUE, label="by the model")
    axes.plot([0, 1], [0, 1], ":", color=GREY, label="at random")
    axes.legend(frameon=False, loc="lower right")
    return axes


def _asking(curve: pd.DataFrame, test: Mapping[str, Any]) -> Axes:
    axes = new_axes("share of cases asked about", "fall in the Brier score")
    axes.plot(curve["asked"], curve["gain"], color=BLUE, label="chosen by the model")
    axes.plot(curve["asked"], curve["at_random"], ":", color=GREY, label="at random")
    axes.legend(frameon=False, loc="lower right")
    return axes


def _expert_calibration(tenths: pd.DataFrame, test: Mapping[str, Any]) -> Axes:
    axes = new_axes("the expert's probability", "observed rate")
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    sizes = 10 + 150 * tenths["cases"] / tenths["cases"].max()
    axes.scatter(tenths["predicted"], tenths["observed"], sizes, BLUE)
    return axes


def _terms(selection: pd.DataFrame, test: Mapping[str, Any]) -> Axes:
    axes = new_axes("terms", "AUROC")
    styles = (BLUE, "-"), (RED, "--")
    for (method, curve), (color, style) in zip(
        selection.groupby("method", sort=False), styles, strict=False
    ):
        axes.plot(
            curve["terms"],
            curve["validation_auroc"],
            style,
            color=color,
            label=f"{method} selection",
        )
    axes.legend(frameon=False, loc="lower right")
    return axes


_FIGURES = {
    "coverage": (_coverage, "Accuracy as the model keeps more cases. The dot is this model."),
    "asking": (_asking, "What the expert adds, as more cases are asked about."),
    "expert_calibration": (
        _expert_calibration,
        "The expert's calibration. A dot's area is its cases.",
    ),
    "caught": (_caught, "Disagreements caught as more cases get a second opinion."),
    "roc": (_roc, "ROC curve. The dotted line is chance."),
    "precision_recall": (_precision, "Precision-recall curve. The dotted line is chance."),
    "calibration": (_calibration, "Calibration by tenth of risk. The dotted line is perfect."),
    "distribution": (_distribution, "The distribution of risk."),
    "decision_curve": (_decision, "Decision curve. The model helps where it is above both lines."),
    "selection": (_terms, "AUROC against the number of terms, on the validation split."),
}
