"""The figures of a rolling model's report, each drawn from a table."""

from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from clinzoo.report import plots
from clinzoo.report.style import BLUE, COLORS, GREY, RED, new_axes
from clinzoo.report.ward_wording import part_name

_RATE = "alerts_per_100_days"


def ward_figures(
    test: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> Iterator[tuple[str, str]]:
    """Yields the caption and the SVG of each figure."""
    caught = _against_alerts(tables["alerts"], test, "events_caught", "events caught")
    _add_comparators(caught, tables["comparator_alerts"])
    true = _against_alerts(tables["alerts"], test, "true_alerts", "alerts that are true")
    for caption, axes in (
        ("Events caught as the threshold falls. The dot is the stored threshold.", caught),
        ("The share of alerts that an event follows.", true),
        (
            "How early the first true alert came, for each event caught.",
            _leads(tables["lead_times"]),
        ),
        ("Calibration through the stay.", _rates(tables["by_hour"])),
        ("Discrimination within each part of the stay.", _rankings(tables["by_hour"])),
    ):
        yield caption, plots.svg(axes)


def _against_alerts(curve: pd.DataFrame, test: Mapping[str, Any], name: str, label: str) -> Axes:
    axes, end = new_axes("alerts for each 100 patient-days", label), max(2.5 * test[_RATE], 20)
    axes.fill_between(
        curve[_RATE], curve[f"{name}_low"], curve[f"{name}_high"], color=BLUE, alpha=0.2, lw=0
    )
    axes.plot(curve[_RATE], curve[name], color=BLUE, label="this model")
    if test[name] is not None:
        axes.plot([test[_RATE]], [test[name]], "o", color=BLUE)
    axes.set(xlim=(0, end), ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _add_comparators(axes: Axes, curves: pd.DataFrame) -> None:
    styles = zip(cycle([*COLORS[1:], GREY]), cycle(["--", "-.", ":"]))
    for (name, curve), (color, line) in zip(
        curves.groupby("run", sort=False), styles, strict=False
    ):
        # The space keeps a name that begins with an underscore in the legend.
        axes.plot(curve[_RATE], curve["events_caught"], line, color=color, label=f"{name} ")
    legend = axes.figure.legend(
        frameon=False, fontsize="small", ncols=3, loc="outside upper center"
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _leads(bins: pd.DataFrame) -> Axes:
    axes = new_axes("hours before the event", "events")
    axes.stairs(bins["events"], [*bins["from"], bins["to"].max()], fill=True, color=BLUE, alpha=0.6)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return axes


def _by_part(parts: pd.DataFrame, label: str) -> Axes:
    axes = new_axes("hours since admission", label)
    names = [part_name(part) for part in parts.to_dict("records")]
    axes.set_xticks(range(len(parts)), names, rotation=30, fontsize="small")
    return axes


def _rates(parts: pd.DataFrame) -> Axes:
    axes = _by_part(parts, "share of steps")
    axes.plot(range(len(parts)), parts["observed"], "s--", color=RED, label="positive")
    axes.plot(range(len(parts)), parts["predicted"], "o-", color=BLUE, label="mean risk")
    axes.set_ylim(0, 1.35 * parts[["observed", "predicted"]].max().max())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, ncols=2, loc="upper left")
    return axes


def _rankings(parts: pd.DataFrame) -> Axes:
    axes = _by_part(parts, "AUROC")
    axes.axhline(0.5, color=GREY, linestyle=":")
    axes.vlines(range(len(parts)), parts["low"], parts["high"], color=BLUE)
    axes.plot(range(len(parts)), parts["auroc"], "o", color=BLUE)
    return axes
