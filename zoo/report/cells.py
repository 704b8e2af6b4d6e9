"""Figures as text."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

Rows = list[list[str]]  # a header, and the rows below it


def cell(value: Any, spec: str) -> str:
    """Returns a figure as text, or a dash for none."""
    return "–" if pd.isna(value) else format(value, spec)


def interval(value: float, low: float, high: float, spec: str = ".3f") -> str:
    """Returns a figure with its interval."""
    ends = "" if pd.isna(low) else f" ({cell(low, spec)} to {cell(high, spec)})"
    return cell(value, spec) + ends


def with_ends(figures: Mapping[str, Any], key: str, spec: str) -> str:
    """Returns a figure of metrics.json with its interval, if it has one."""
    low, high = figures.get(f"{key}_interval") or (float("nan"),) * 2
    return interval(figures[key], low, high, spec)
