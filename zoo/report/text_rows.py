"""The report's further tables, as rows of text."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from clinzoo.report.cells import Rows, cell, interval


def comparison_rows(comparison: pd.DataFrame) -> Rows:
    return [["figure", "of", "value", "difference (95% interval)"]] + [
        [
            row["figure"],
            row["run"],
            cell(row["value"], ".3f"),
            interval(row["difference"], row["low"], row["high"], "+.3f"),
        ]
        for row in comparison.to_dict("records")
    ]


def comparator_notes(config: Mapping[str, Any]) -> list[str]:
    """Says how each comparator was made. An older run has none."""
    return [f"{name}: {own['note']}" for name, own in config.get("comparators", {}).items()]


def threshold_rows(thresholds: pd.DataFrame) -> Rows:
    return [["alert from risk", "sensitivity", "specificity", "PPV", "alerts per 100"]] + [
        [
            f"{row['threshold']:.0%}",
            interval(row["sensitivity"], row["sensitivity_low"], row["sensitivity_high"], ".0%"),
            f"{row['specificity']:.0%}",
            interval(row["ppv"], row["ppv_low"], row["ppv_high"], ".0%"),
            f"{row['alerts_per_100']:.1f}",
        ]
        for row in thresholds.to_dict("records")
    ]


def subgroup_rows(subgroups: pd.DataFrame, unit: str = "cases") -> Rows:
    return [["subgroup", unit, "positive", "mean score", "AUROC (95% interval)"]] + [
        [name, f"{cases:,}", f"{observed:.1%}", f"{mean:.3f}", interval(*ranking)]
        for name, cases, observed, mean, *ranking in subgroups.to_numpy()
    ]


def flow_rows(flow: pd.DataFrame) -> Rows:
    return [["cohort", "removed", "left"]] + [
        [rule, f"{gone:,}", f"{left:,}"] for rule, gone, left in flow.to_numpy()
    ]


def characteristic_rows(shift: pd.DataFrame) -> Rows:
    def typical(row: Mapping[Any, Any], split: str) -> str:
        if row["kind"] == "share":
            return cell(row[f"mean_{split}"], ".1%")
        median, q1, q3 = (row[f"{name}_{split}"] for name in ("median", "q1", "q3"))
        return interval(median, q1, q3, ",.0f" if abs(median) >= 100 else ".3g")

    return [["", "training", "test", "difference in SD"]] + [
        [_named(row), typical(row, "train"), typical(row, "test"), cell(row["difference"], "+.2f")]
        for row in shift.to_dict("records")
    ]


def missingness_rows(shift: pd.DataFrame, variables: pd.DataFrame) -> Rows:
    dropped = dict(zip(variables["variable"], variables["implausible"], strict=True))
    gappy = shift[
        (shift["kind"] == "series") | (shift[["coverage_train", "coverage_test"]].min(axis=1) < 1)
    ]
    return [
        ["", "missing in training", "missing in test", "values a case", "dropped as implausible"]
    ] + [
        [
            row["variable"],
            *(f"{1 - row[f'coverage_{split}']:.0%}" for split in ("train", "test")),
            cell(row["rate_test"], ".1f"),
            cell(dropped.get(row["variable"]), ","),
        ]
        for row in gappy.to_dict("records")
    ]


def shifted_rows(shift: pd.DataFrame) -> Rows:
    """Returns what differs between the training data and the test data, the most first."""
    moved = shift[shift["shifted"].fillna("") != ""].sort_values(
        "difference", key=abs, ascending=False
    )
    return [["shifted", "how", "difference in SD"]] + [
        [_named(row), row["shifted"], cell(row["difference"], "+.2f")]
        for row in moved.to_dict("records")
    ]


def frame_rows(table: pd.DataFrame) -> Rows:
    """Returns any table, with its figures to three decimals, or if small to two digits."""

    def shown(value: Any) -> str:
        if isinstance(value, float):
            return cell(value, ".2g" if 0 < abs(value) < 0.01 else ".3f")
        return cell(value, "")

    return [list(table.columns), *([*map(shown, row)] for row in table.astype(object).to_numpy())]


def method_rows(config: Mapping[str, Any], in_use: Mapping[str, Any]) -> Rows:
    """Returns the model's parts, its data's fingerprints, its settings and the versions."""

    def pairs() -> Iterator[tuple[str, Any]]:
        yield from ((name, config[name]) for name in ("encoder", "head"))
        for name in ("data", "test_data"):
            if config[name]:
                yield (
                    name,
                    f"{config[name]['cases']:,} cases, SHA-256 {config[name]['fingerprint'][:12]}…",
                )
        yield (
            "settings",
            ", ".join(f"{k} {v}" for k, v in in_use.items() if v not in (None, (), [])),
        )
        yield "versions", ", ".join(f"{k} {v}" for k, v in config["versions"].items())

    return [[name.replace("_", " "), str(value)] for name, value in pairs()]


def _named(row: Mapping[Any, Any]) -> str:
    unit = f", {row['unit']}" if isinstance(row["unit"], str) and row["unit"] else ""
    return f"{'concept: ' * (row['kind'] == 'concept')}{row['variable']}{unit}"
