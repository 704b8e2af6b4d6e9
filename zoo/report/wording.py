"""A run's results in words, for the terminal and the page alike."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

_METRICS = {
    "cases": ("cases", ","),
    "positives": ("positive", ","),
    "auroc": ("AUROC", ".3f"),
    "auprc": ("AUPRC", ".3f"),
    "brier": ("Brier score", ".3f"),
    "calibration_slope": ("calibration slope", ".2f"),
}


def headline(test: Mapping[str, Any]) -> str:
    """Returns the test result in one sentence."""
    if test["auroc"] is None:
        return f"The test AUROC is undefined: all {test['cases']:,} cases are of one class."
    low, high = test["auroc_interval"]
    return (
        f"Test AUROC {test['auroc']:.3f} (95% interval {low:.3f} to {high:.3f}) "
        f"on {test['cases']:,} cases, {test['positives']:,} of them positive."
    )


def data_note(config: Mapping[str, Any]) -> str:
    """Says what the model was trained and tested on."""

    def named(data: Mapping[str, Any]) -> str:
        return data["source"] + (" (simulated data)" if data["simulated"] else "")

    test = named(config["test_data"]) if config["test_data"] else "patients set aside from it"
    return f"Trained on {named(config['data'])}; tested on {test}."


def metric_rows(metrics: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """Returns a header, and a row for each figure with one column a split."""
    rows = [
        [
            label,
            *(
                "–" if split[key] is None else format(split[key], spec)
                for split in metrics.values()
            ),
        ]
        for key, (label, spec) in _METRICS.items()
        if key in metrics["test"]
    ]
    return [["", *metrics], *rows]


def concept_groups(concepts: pd.DataFrame) -> list[tuple[str, list[tuple[str, float]]]]:
    """Returns each concept's title, and its terms' descriptions and weights."""
    groups = []
    for name, terms in concepts.groupby("concept", sort=False):
        title = str(name)
        if "concept_weight" in terms:
            title += f" (weight {terms['concept_weight'].iloc[0]:.2f})"
        groups.append((title, list(zip(terms["description"], terms["weight"], strict=True))))
    return groups
