"""Deferring against rejecting as the cost γ varies: overall and lowest-subgroup accuracy."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from clinzoo.benchmarks.deferral import scores
from clinzoo.benchmarks.spread import with_spread
from clinzoo.datasets.atomic import check_free, new_file
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.progress import log
from clinzoo.report.plots import BLUE, RED
from clinzoo.settings import Settings

COSTS = {"defer": (0, 0.03, 0.06, 0.1, 0.2), "reject": (0.25, 0.3, 0.35, 0.4, 0.45)}
_SHOWN = {
    "deferred": "deferral_rate",
    "accuracy": "system_accuracy",
    "lowest subgroup": "lowest_subgroup_accuracy",
}


def sweep_costs(
    data: Cohort, test: Cohort | None, settings: Settings, repeats: int, out: Path, overwrite: bool
) -> pd.DataFrame:
    """Writes the figure as a PNG, and returns each model's test figures at each cost."""
    check_free(out, overwrite)
    if not (data.groups or settings.simulate_expert):
        raise InputError(f"{data.origin.source} has no groups. Name them with --group-column.")
    rows = []
    for model, costs in COSTS.items():
        for cost in costs:
            for seed in range(settings.seed, settings.seed + repeats):
                found = scores(model, data, test, replace(settings, defer_cost=cost, seed=seed))[
                    "test"
                ]
                last = list(found["groups"].values())[-1]
                rows.append(
                    {"model": model, "cost": cost}
                    | {label: found[key] for label, key in _SHOWN.items()}
                    | {f"deferred: {name}": group["deferral_rate"] for name, group in last.items()}
                )
    runs = pd.DataFrame(rows)
    with new_file(out, overwrite) as draft:
        _plot(runs).savefig(draft, format="png", dpi=110)
    log.info("Wrote %s", out)
    return with_spread(runs, dict.fromkeys(runs.columns[2:], 3))


def _plot(runs: pd.DataFrame) -> Figure:
    """Draws the accuracy against the share deferred, and against the lowest subgroup's."""
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    panels = {
        "deferred": "share of cases deferred",
        "lowest subgroup": "lowest accuracy of a subgroup",
    }
    for axes, (x, label) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for model, color, style in (("defer", BLUE, "o-"), ("reject", RED, "s--")):
            own = runs[runs["model"] == model]
            means = own.groupby("cost")[[x, "accuracy"]].mean()
            axes.plot(own[x], own["accuracy"], style[0], color=color, alpha=0.25, markersize=3)
            axes.plot(means[x], means["accuracy"], style, color=color, label=model, markersize=5)
        axes.set_xlabel(label)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("system accuracy")
    figure.axes[0].legend(frameon=False)
    return figure
